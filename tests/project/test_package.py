"""The package as users install it: outside the checkout, from a wheel and from a git URL."""

import json
import shutil
import subprocess
import sys
import tomllib
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import mstack
from mstack.runtime import hub
from tests.conftest import POLICY, ROOT, stack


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


def test_the_slim_wheel_has_the_same_files_and_all_dependencies_but_those_for_local_models():
    python("-m", "build", "--no-isolation", "--outdir", "dist", ROOT / "slim")  # by way of the sdist
    (path,) = Path("dist").glob(f"mstack_slim-{mstack.__version__}-*.whl")
    with zipfile.ZipFile(path) as wheel:
        names = wheel.namelist()
        about = {Path(name).name: wheel.read(name) for name in names if ".dist-info/" in name}
    files = {
        Path("mstack", file.relative_to(ROOT)).as_posix().replace("mstack/mstack/", "mstack/")
        for folder in ("mstack", "configs", "prompts")
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    assert {name for name in names if ".dist-info/" not in name} == files
    assert b"mstack = mstack.cli:run" in about["entry_points.txt"]
    metadata = message_from_bytes(about["METADATA"])
    full = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    ours = {one.name.lower() for one in map(Requirement, metadata.get_all("Requires-Dist")) if not one.marker}
    theirs = {Requirement(line).name.lower() for line in full["dependencies"]}
    assert ours < theirs and not ours & {"torch", "transformers", "sentence-transformers"}
    assert set(metadata.get_all("Provides-Extra")) == full["optional-dependencies"].keys() - {"dev"}


@pytest.fixture
def no_torch(monkeypatch):
    """Python finds no module whose entry in sys.modules is None."""
    for name in ("torch", "transformers", "sentence_transformers", "huggingface_hub"):
        monkeypatch.setitem(sys.modules, name, None)
    hub._missing_library.cache_clear()
    yield
    hub._missing_library.cache_clear()


def test_without_torch_a_judge_checks_and_what_needs_a_model_is_refused_before_any_call(
    server, cli, no_torch
):
    for call in (
        lambda: stack().answer("Describe the shop.", context=POLICY),
        lambda: stack().check("The shop is in Leeds.", context=POLICY),
        lambda: hub.pretrained("some/model", "SequenceClassification"),
    ):
        with pytest.raises(
            mstack.ConfigError, match=r"no torch, as with mstack-slim\. Use local_checks: false"
        ):
            call()
    assert "mstack-slim" in cli("serve", "--port", 0).err and not server.requests
    server.says("The shop is in Leeds.")
    assert stack(local_checks=False).answer("Describe the shop.", context=POLICY).action == "emit"
