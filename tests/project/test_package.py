"""The package as users install it: outside the checkout, from a wheel and from a git URL."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import POLICY, ROOT


def python(*args, **options):
    return subprocess.run(
        [sys.executable, *map(str, args)], check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_ask_works_when_installed(server, tmp_path, monkeypatch, source):
    if source == "wheel":
        python("-m", "build", "--no-isolation", "--outdir", "dist", ROOT)  # by way of the sdist
        (wanted,) = Path("dist").glob("*.whl")
    else:
        shutil.copytree(ROOT, "clone", ignore=shutil.ignore_patterns(".*", "__pycache__"))
        identity = [
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=false",
        ]
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "copy"]):
            subprocess.run(["git", "-C", "clone", *identity, *step], check=True)
        wanted = f"git+{(tmp_path / 'clone').as_uri()}"
    python(
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        "site",
        wanted,
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert python("-c", "import mstack; print(mstack.__file__)").startswith(str(tmp_path / "site"))
    pages = (
        {path.name for path in (top / "mstack/console/static").iterdir()} for top in (ROOT, Path("site"))
    )
    assert next(pages) == next(pages)
    python("site/bin/mstack", "init")
    server.says("The shop is in Leeds.")
    result = json.loads(python("site/bin/mstack", "ask", "Describe the shop.", "--context", POLICY, "--json"))
    assert (result["action"], result["claims"][0]["verdict"]) == ("emit", "supported")
