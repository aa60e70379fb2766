"""Builds mstack-slim from the full project's code and metadata, less the libraries that run local models."""

import runpy
import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

_COPY = "full"  # the folder in which a source distribution holds the full project


def _full_project(root: str) -> tuple[Path, dict[str, Any]]:
    """The full project's folder, and its pyproject.toml."""
    folder = Path(root, _COPY) if Path(root, _COPY).is_dir() else Path(root).parent
    return folder, tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))


class Metadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        folder, full = _full_project(self.root)
        project, left_out = full["project"], full["tool"]["mstack"]["local-models"]
        metadata |= {key: project[key] for key in ("license", "requires-python", "scripts")}
        version = runpy.run_path(str(folder / full["tool"]["hatch"]["version"]["path"]))
        metadata["version"] = version["__version__"]
        metadata["dependencies"] = [d for d in project["dependencies"] if Requirement(d).name not in left_out]
        extras = project["optional-dependencies"]
        metadata["optional-dependencies"] = {name: extras[name] for name in extras if name != "dev"}


class Files(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder, full = _full_project(self.root)
        wheel = full["tool"]["hatch"]["build"]["targets"]["wheel"]
        places = {name: name for name in wheel["packages"]} | wheel["force-include"]
        if self.target_name == "sdist":
            places = {name: f"{_COPY}/{name}" for name in (*places, "pyproject.toml", "LICENSE")}
        else:
            build_data["extra_metadata"][str(folder / "LICENSE")] = "LICENSE"
        build_data["force_include"] |= {str(folder / name): place for name, place in places.items()}
