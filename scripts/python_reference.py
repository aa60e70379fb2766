"""Render the Python reference from the Google-style docstrings of the public interface."""

import functools
import inspect
from collections.abc import Iterator
from typing import Any

from docstring_parser import Docstring, DocstringStyle, parse

import mstack
from mstack.audit import Audit
from mstack.conversation.turns import Turn
from mstack.conversation.user import Appraisal, Belief, UserModel
from mstack.learn.certify.report import Report
from mstack.learn.proposals.manage import Proposal, Proposals
from mstack.result import Level

PYTHON_OPENING = """\
# Python

```python
import mstack

policy = "Refunds are paid within 14 days. Opened software cannot be returned."

r = mstack.answer("How long does a refund take?", context=policy)
print(r.action, "14 days" in r.text, r.claims[0].citations[0].text)

r = mstack.check("Opened software can be returned.", context=policy)
print(r.action, r.claims[0].verdict)

mstack.feedback(r.id, correct=False)
```

```text
emit True Refunds are paid within 14 days.
abstain contradicted
```

`python -m scripts.reference` makes this page from the docstrings. Each example assumes `import mstack`, and a
method's example continues that of its class. `mstack.classify` has [its own page](python-classify.md).
"""

CLASSIFY_OPENING = """\
# Python: classifiers

```python
import mstack

rows, labels = [[0.9, 0.1], [0.2, 0.8]] * 20, ["bug", "billing"] * 20
sets = mstack.classify.calibrate(rows, labels, classes=["bug", "billing"], randomize=False)
print(sets.predict_one([0.95, 0.05]).reason)
```

```text
The 90% prediction set holds one label.
```

These names are in `mstack.classify`. `python -m scripts.reference` makes this page from their docstrings.
"""


def named(module: Any, names: str) -> list[Any]:
    return [getattr(module, name) for name in names.split()]


# The sections of each page. A test fails if a public name is in none of them.
PYTHON = {
    "Calls": named(mstack, "answer check feedback wrap aanswer acheck afeedback extract"),
    "The result": [
        *named(mstack, "Result Claim Citation Step Event Usage Guarantee Review Discrepancy Conflict"),
        Level,
    ],
    "Errors": named(mstack, "MStackError InputError ConfigError ProviderError OutOfTime StoreError"),
    "Your own routes": [mstack.Stack],
    "Certifying and learning": [
        mstack.Ladder,
        mstack.certify,
        mstack.Certificate,
        Report,
        Proposals,
        Proposal,
    ],
    "The log": [Audit, mstack.Health],
    "Plug-ins": named(mstack, "Checker Evidence Findings Candidate Withheld"),
    "Conversations": [mstack.Conversation, Turn, UserModel, Belief, Appraisal],
    "Agents": named(mstack, "verify_plan PlanCheck Simulator StepReview"),
}
CLASSIFY = {
    "Prediction sets": named(mstack.classify, "calibrate load SetClassifier Prediction LLM"),
    "The SCI controller": named(mstack.classify, "Controller Decision"),
    "Time series": named(mstack.classify, "FeatureBank Interpreter Rule Reading Update"),
}
PAGES = {"python.md": (PYTHON_OPENING, PYTHON), "python-classify.md": (CLASSIFY_OPENING, CLASSIFY)}


def parsed(thing: Any) -> Docstring:
    return parse(thing.__doc__ or "", DocstringStyle.GOOGLE)


def items(doc: Docstring, kind: str) -> dict[str, str]:
    """Return the descriptions in a docstring's Args (kind "param") or Attributes ("attribute"), by name."""
    return {one.arg_name: one.description or "" for one in doc.params if one.args[0] == kind}


def members(thing: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the public methods and the public properties that a class defines, by name."""
    own = {name: getattr(one, "__func__", one) for name, one in vars(thing).items() if name[0] != "_"}
    return (
        {name: one for name, one in own.items() if inspect.isfunction(one)},
        {name: one for name, one in own.items() if isinstance(one, property | functools.cached_property)},
    )


def signature(thing: Any) -> str:
    """Return the arguments and their defaults, without annotations."""
    bare = [
        one.replace(annotation=one.empty)
        for one in inspect.signature(thing).parameters.values()
        if one.name not in ("self", "cls")
    ]
    return str(inspect.Signature(bare))


def call(name: str, thing: Any) -> str:
    return f"`{'await ' * inspect.iscoroutinefunction(thing)}{name}{signature(thing)}`"


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def description(doc: Docstring) -> str:
    return one_line(f"{doc.short_description} {doc.long_description or ''}")


def bullets(described: dict[str, str]) -> str:
    """Return a Markdown list. Names that have the same description share a line."""
    names: dict[str, list[str]] = {}
    for name, text in described.items():
        names.setdefault(one_line(text), []).append(f"`{name}`")
    return "\n".join(f"- {', '.join(own)}: {text}" for text, own in names.items())


def sections(doc: Docstring, properties: dict[str, Any]) -> Iterator[str]:
    """Yield the Markdown blocks that follow a description. Some may be empty."""
    arguments = bullets(items(doc, "param"))
    attributes = bullets(items(doc, "attribute") | {k: description(parsed(v)) for k, v in properties.items()})
    yield from (arguments, "Attributes:" * bool(arguments and attributes), attributes)
    if doc.returns:
        yield f"**Returns:** {one_line(doc.returns.description)}"
    if errors := bullets({one.type_name: one.description for one in doc.raises}):
        yield f"**Raises:**\n\n{errors}" if len(doc.raises) > 1 else f"**Raises** {errors[2:]}"
    yield from (f"```pycon\n{example.description}\n```" for example in doc.examples)


def entry(thing: Any) -> Iterator[str]:
    """Yield the Markdown blocks for one function, or for one class with its methods."""
    name, doc = thing.__name__, parsed(thing)
    methods, properties = members(thing)
    yield f"### {name}"
    if inspect.isfunction(thing) or items(doc, "param"):
        yield call(name, thing)
    is_derived_error = inspect.isclass(thing) and issubclass(thing.__base__, mstack.MStackError)
    yield description(doc) + (f" Its base is `{thing.__base__.__name__}`." if is_derived_error else "")
    yield from sections(doc, properties)
    docs = {key: parsed(method) for key, method in methods.items()}
    brief = [key for key in methods if not docs[key].meta]  # those with no sections need one line each
    if brief:
        yield "Methods:"
        yield "\n".join(f"- {call(key, methods[key])}: {description(docs[key])}" for key in brief)
    for key in (key for key in methods if key not in brief):
        yield from (f"#### {name}.{key}", call(key, methods[key]), description(docs[key]))
        yield from sections(docs[key], {})


def render(page: str) -> str:
    """Return the Markdown of one of `PAGES`."""
    opening, groups = PAGES[page]
    blocks = []
    for title, things in groups.items():
        blocks += [f"## {title}", *(block for thing in things for block in entry(thing) if block)]
    return opening + "\n" + "\n\n".join(blocks) + "\n"
