import re

import pytest
import yaml

from mstack.config import Route, parse_config
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    found = [
        (page.name, code)
        for page in PAGES
        for code in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    ]
    return [pytest.param(code, id=name) for name, code in found]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_run_and_their_assertions_hold(code, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    exec(code, {})


@pytest.mark.parametrize("code", blocks("yaml"))
def test_config_examples_load(code):
    assert parse_config(yaml.safe_load(code), ROOT).routes


def test_every_route_key_is_described():
    page = (ROOT / "docs" / "routes.md").read_text("utf-8")
    assert [key for key in Route.model_fields if not re.search(rf"^\| `{key}[`.]", page, re.MULTILINE)] == []


def test_links_lead_somewhere():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert [link for link in links if not link.exists()] == []
