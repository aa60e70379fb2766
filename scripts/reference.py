"""Write the config reference from the code: python -m scripts.reference"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mstack.config.schema import file_schema

DOCS = Path(__file__).parent.parent / "docs"
PAGE = DOCS / "reference" / "config.md"
SECTIONS = {"price": "Price", "risk": "Risk", "budget": "Budget", "checkers": "Checkers"}


def link(found: re.Match[str]) -> str:
    (target,) = DOCS.rglob(f"{found[1]}.md")
    return f"See [{found[1]}]({Path(os.path.relpath(target, PAGE.parent)).as_posix()}{found[2] or ''})"


def rows(parts: dict[str, Any], name: str, prefix: str = "") -> Iterator[str]:
    for key, field in parts[name]["properties"].items():
        if "description" in field:
            default = field.get("default")
            shown = default if isinstance(default, str) else json.dumps(default)
            meaning = re.sub(r"See ([\w-]+)\.md(#[\w-]+)?", link, " ".join(field["description"].split()))
            if values := field.get("items", field).get("enum"):
                meaning += f" Values: {', '.join(f'`{value}`' for value in values)}."
            is_empty = default in (None, [], {}) or key in SECTIONS
            yield f"| `{prefix}{key}` | {'' if is_empty else f'`{shown}`'} | {meaning} |"
        if key in SECTIONS:
            yield from rows(parts, SECTIONS[key], f"{key}.")


def page() -> str:
    head = [
        "# Config reference",
        "",
        "Every key of a route. `python -m scripts.reference` makes this page from `mstack/config/`.",
        "",
        "| key | default | meaning |",
        "|---|---|---|",
    ]
    return "\n".join([*head, *rows(file_schema()["$defs"], "Route")]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
