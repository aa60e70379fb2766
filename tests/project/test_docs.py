import dataclasses
import doctest
import inspect
import json
import re

import pytest
import yaml
from jsonschema import Draft202012Validator

import mstack
from mstack.config import Route, parse_config
from mstack.errors import ConfigError
from scripts import python_reference, reference
from scripts.python_reference import items, members, parsed
from tests import interface
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(language):
    found = [
        (page.name, code)
        for page in PAGES
        for code in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    ]
    return [pytest.param(code, id=name) for name, code in found]


def python_examples(text):
    """Each Python block, with the text block that directly follows it, or else None."""
    found = re.finditer(r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", text, re.DOTALL)
    return [one.groups() for one in found]


@pytest.mark.parametrize(
    ("code", "printed"),
    [pytest.param(*one, id=page.name) for page in PAGES for one in python_examples(page.read_text("utf-8"))],
)
def test_python_examples_run_and_their_assertions_hold(code, printed, tmp_path, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    exec(code, {})
    if printed is not None:
        assert capsys.readouterr().out == printed


def test_only_a_text_block_directly_after_an_example_is_its_output():
    page = "```python\na\n```\n\n```text\n1\n```\n```python\nb\n```\nWords.\n```text\n2\n```\n"
    assert python_examples(page) == [("a\n", "1\n"), ("b\n", None)]


@pytest.mark.parametrize("code", blocks("yaml"))
def test_config_examples_load(code):
    assert parse_config(yaml.safe_load(code), ROOT).routes


def test_the_config_reference_is_current_and_describes_every_key():
    page = reference.PAGE.read_text("utf-8")
    assert page == reference.page(), "run python -m scripts.reference"
    assert [key for key in Route.model_fields if not re.search(rf"^\| `{key}[`.].*\. \|$", page, re.M)] == []


ENTRIES = [
    thing for _, groups in python_reference.PAGES.values() for things in groups.values() for thing in things
]
each_entry = pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.__name__)

# M-Stack calls these itself, or makes the object that they need, so a short example would show nothing.
WITHOUT_EXAMPLE = {
    "Evidence.cite",
    "Guarantee.in_words",
    "LLM.sample",
    "Proposals.learn_from",
    "UserModel.after",
}


def calls_of(entry):
    """A function alone, or a class's methods, after the class itself if callers may construct it."""
    is_callable = f".{entry.__name__}(" in interface.LIST.read_text("utf-8")
    is_protocol = entry is mstack.Checker
    return [entry] * (is_callable and not is_protocol) + list(members(entry)[0].values())


def model_of(call, entry):
    """The call whose documentation this one borrows by opening with "Like `name`", or None."""
    if found := re.match(r"Like `(mstack\.)?(\w+)`", call.__doc__):
        return getattr(mstack if found[1] else entry, found[2])
    return None


def documented_arguments(call, entry):
    """Those under Args, and those in backticks in the description of the call or of its class."""
    names = set(items(parsed(call), "param"))
    for one in (call, entry):
        names |= set(re.findall(r"`(\w+)`", python_reference.description(parsed(one))))
    model = model_of(call, entry)
    return names | (documented_arguments(model, entry) if model else set())


def examples_of(entry):
    """A class's example and then those of its methods, which continue it."""
    docs = map(parsed, [entry, *members(entry)[0].values()])
    return "\n\n".join(example.description for doc in docs for example in doc.examples)


def test_the_python_reference_is_current_and_has_every_public_name():
    for path, page in reference.python_pages().items():
        assert path.read_text("utf-8") == page, "run python -m scripts.reference"
    public = [getattr(module, name) for module in (mstack, mstack.classify) for name in module.__all__]
    assert [one for one in [*public, *interface.RETURNED] if callable(one) and one not in ENTRIES] == []


@each_entry
def test_a_public_name_documents_each_argument_and_field(entry):
    methods, properties = members(entry)
    assert [one for one in [entry, *methods.values(), *properties.values()] if not one.__doc__] == []
    for call in calls_of(entry):
        arguments = set(inspect.signature(call).parameters) - {"self", "cls"}
        assert arguments <= documented_arguments(call, entry), call.__qualname__
        assert set(items(parsed(call), "param")) <= arguments, call.__qualname__
    is_dataclass = dataclasses.is_dataclass(entry)
    fields = (
        [f.name for f in dataclasses.fields(entry)] if is_dataclass else getattr(entry, "model_fields", ())
    )
    if is_dataclass and entry.__base__ in ENTRIES:  # which documents the inherited fields
        fields = fields[len(dataclasses.fields(entry.__base__)) :]
    if fields:
        assert list(items(parsed(entry), "attribute")) == list(fields)


@each_entry
def test_a_public_call_is_shown_in_an_example(entry):
    examples = examples_of(entry)
    for call in calls_of(entry):
        if not (model_of(call, entry) or call.__name__ == "to_dict" or call.__qualname__ in WITHOUT_EXAMPLE):
            assert examples if inspect.isclass(call) else f"{call.__name__}(" in examples, call.__qualname__


@pytest.mark.parametrize("entry", [*filter(examples_of, ENTRIES)], ids=lambda entry: entry.__name__)
def test_docstring_examples_print_what_they_show(entry, server, tmp_path):
    server.says("Refunds are paid within 14 days.")
    server.judge = lambda request: json.dumps({"steps": [{"step": 1, "score": 0.9}], "score": 0.9})
    rows = ({"query": f"How long does refund {n} take?", "reference": "14 days"} for n in range(100))
    (tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    test = doctest.DocTestParser().get_doctest(
        examples_of(entry), {"mstack": mstack}, entry.__name__, None, 0
    )
    failures = []
    doctest.DocTestRunner(verbose=False).run(test, out=failures.append)
    assert not failures, "".join(failures)


def test_the_schema_takes_every_example_and_refuses_what_the_loader_does(cli):
    schema = json.loads(cli("schema").out)
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    files = [file.read_text("utf-8") for file in (ROOT / "configs").glob("*.yaml")]
    for text in files + [block.values[0] for block in blocks("yaml")]:
        validator.validate(yaml.safe_load(text))
    for route in [{"modle": "x"}, {"samples": 3}, {"budget": {"max_tokens": 0}}, {"mode": "on"}, {"paths": [{"risk": {}}]}, {"judge": {"docs": "."}}]:  # fmt: skip
        assert not validator.is_valid({"routes": {"a": route}})
        with pytest.raises(ConfigError):
            parse_config({"routes": {"a": route}}, ROOT)


def test_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    links = [
        (page.name, page.parent / (file or page.name), anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    ]
    assert [
        link for link in links if not link[1].exists() or (link[2] and link[2] not in anchors(link[1]))
    ] == []
