"""What the project says of other people's software still holds: the ranges of versions, and a model's name."""

import inspect
import re
import tomllib
from importlib import metadata
from typing import get_args

from openai.types.shared import chat_model
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tests.conftest import ROOT


def ranges(lines, extra=""):
    found = {}
    for one in map(Requirement, lines):
        if not one.marker or one.marker.evaluate({"extra": extra}):
            name = canonicalize_name(one.name)
            found[name] = found.get(name, SpecifierSet()) & one.specifier
    return found


def declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "dev"]
    return ranges(line for lines in (project["dependencies"], *extras) for line in lines)


def test_each_range_overlaps_that_of_litellms_proxy():
    ours, theirs = declared(), ranges(metadata.requires("litellm"), "proxy")
    both = {name: ours[name] & theirs[name] for name in ours.keys() & theirs.keys()}
    assert "sqlalchemy" in both
    # Two ranges that overlap hold one of their own bounds.
    apart = [
        name
        for name, wanted in both.items()
        if wanted and not any(wanted.contains(bound.version.removesuffix(".*")) for bound in wanted)
    ]
    assert apart == []


def test_torch_has_no_upper_cap_and_the_tests_have_a_pin():
    assert {bound.operator for bound in declared()["torch"]} == {">="}
    (pinned,) = re.findall(r"^torch==(.+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    assert pinned in declared()["torch"]


def test_one_page_names_a_hosted_model_and_the_sdk_has_no_date_for_its_shutdown():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *(ROOT / "configs").glob("*.yaml")]
    code = [path for folder in ("examples", "mstack") for path in (ROOT / folder).rglob("*.py")]
    hosted = re.compile(r"\b(?:gpt-\d|claude-[a-z]+-\d|gemini-\d)[\w.-]*\w")
    named = [
        (path.name, name)
        for path in pages + code
        if path.parent.name != "results"  # these say what was measured, and with which model
        for name in hosted.findall(path.read_text())
    ]
    assert [page for page, _ in named] == ["getting-started.md"]
    ((_, model),) = named
    _, heading, retired = inspect.getsource(chat_model).partition("Deprecated values:")
    assert model in get_args(chat_model.ChatModel) and heading and f'"{model}"' not in retired
