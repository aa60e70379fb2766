"""The scripts that set up and test, with stand-ins for the tools and the machine, so nothing is installed."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.conftest import LONGEST, ROOT

CPU_INDEX = "https://download.pytorch.org/whl/cpu"


@pytest.mark.parametrize(
    ("machine", "asked"),
    [
        ({}, ["usual index"]),
        ({"REFUSED": "usual"}, ["usual index", "CPU index"]),
        ({"REFUSED": "all"}, ["usual index", "CPU index"]),
        ({"GPU": "1"}, []),
        ({"GPU": "1", "MSTACK_TORCH": "cpu"}, ["usual index"]),
        ({"MSTACK_TORCH": "default"}, []),
        ({"HAS_TORCH": "1"}, []),
        ({"SYSTEM": "Darwin"}, []),
    ],
)
def test_the_cpu_build_is_taken_only_where_pip_would_bring_cuda_for_nothing(tmp_path, machine, asked):
    programs = {
        "uname": 'echo "${SYSTEM:-Linux}"',
        "nvidia-smi": '[ -n "$GPU" ]',
        "python": """case "$*" in *show*) [ -n "$HAS_TORCH" ]; exit ;; esac
echo "$*" >> calls
case "$REFUSED $*" in usual*--index-url*) ;; usual*|all*) exit 1 ;; esac""",
    }
    for name, body in programs.items():
        Path(name).write_text(f"#!/bin/sh\n{body}\n")
        Path(name).chmod(0o755)
    Path("calls").touch()
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", **machine}
    done = subprocess.run([ROOT / "scripts/install-torch", "python"], env=env, capture_output=True, text=True)
    calls = Path("calls").read_text().splitlines()
    assert ["CPU index" if CPU_INDEX in call else "usual index" for call in calls] == asked
    assert all("torch==2.13.0+cpu" in call for call in calls)
    assert (done.returncode, "out of reach" in done.stderr) == (0, machine.get("REFUSED") == "all")


@pytest.fixture
def script(tmp_path):
    """Run a copy of scripts/test on a machine with no browser or OCR. Return the run, and the calls that it made."""

    def stand_in(path, body=""):
        path.parent.mkdir(parents=True, exist_ok=True)
        fails = f'[ -z "$FAILS" ] || case "{path.name} $*" in *"$FAILS"*) exit 1 ;; esac'
        path.write_text(f'#!/bin/sh\necho "{path.name} $*" >> calls\n{fails}\n{body}\n')
        path.chmod(0o755)

    def run(*args, user=0, programs=("apt-get",), fails=""):
        tools = tmp_path / "tools"
        for name in ("ruff", "lint-imports", "mypy", "python"):
            stand_in(tmp_path / ".venv/bin" / name)
        stand_in(tmp_path / "scripts/setup")
        stand_in(tools / "id", f"echo {user}")
        for name in ("initdb", "pgbouncer", *programs):
            stand_in(tools / name, 'exec "$@"' if name == "sudo" else "")
        for name in ("bash", "dirname", "env", "getconf", "nice", "true", "xargs", "echo"):
            (tools / name).symlink_to(shutil.which(name))
        copy = shutil.copy(ROOT / "scripts/test", tmp_path / "scripts")
        env = {"PATH": str(tools), "FAILS": fails}
        done = subprocess.run([copy, *args], env=env, capture_output=True, text=True)
        return done, Path("calls").read_text()

    return run


@pytest.mark.parametrize(
    ("user", "programs", "installs"),
    [(0, ["apt-get"], True), (1000, ["apt-get", "sudo"], True), (1000, ["apt-get"], False), (0, [], False)],
)
def test_a_missing_browser_is_installed_where_it_can_be_and_else_named(script, user, programs, installs):
    done, calls = script(user=user, programs=programs)
    assert ("apt-get -qq install -y --no-install-recommends chromium tesseract-ocr\n" in calls) == installs
    assert ("sudo env" in calls) == ("sudo" in programs)
    assert (
        "need Chromium" in done.stderr and "need Tesseract" in done.stderr
    )  # as the stand-in installs nothing
    assert done.returncode == 0 and "pytest -q" in calls


@pytest.mark.parametrize(
    "step", ["setup dev", "ruff check", "ruff format", "lint-imports", "mypy", "tests.models", "pytest"]
)
def test_any_step_that_fails_fails_the_whole_run(script, step):
    assert script(fails=step)[0].returncode == 1


def test_with_arguments_only_those_tests_run(script):
    _, calls = script("tests/control", "-k", "cap")
    assert calls.endswith("python -m pytest tests/control -k cap\n") and "ruff" not in calls


def test_the_quick_subset_installs_no_program_and_names_files_that_exist(script):
    _, calls = script("--quick")
    paths = [word for word in calls.split() if word.startswith("tests/")]
    assert "tests/golden" in paths and all((ROOT / path).exists() for path in paths)
    assert "apt-get" not in calls and "mypy" not in calls


def test_the_files_that_run_first_exist():
    assert [name for name in LONGEST if not (ROOT / "tests" / name).exists()] == []
