"""Prompt templates, and quoting so that other people's text stays data inside them."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from pathlib import Path
from string import Template

from mstack.files import read_text

# The placeholders of each prompt. An override must use all of them and no others.
PLACEHOLDERS: dict[str, set[str]] = {
    "answer": {"sources", "question"},
    "answer_no_sources": {"question"},
    "answer_in_full": {"sources", "question"},
    "claims": set(),
    "mend": set(),
    "premise": set(),
    "topics": set(),
    "judge": {"sources", "question", "answer"},
    "judge_no_sources": {"question", "answer"},
    "steps": {"sources", "question", "steps"},
    "step": {"sources", "question", "earlier", "step"},
    "rework": {"sources", "question", "earlier", "step", "why"},
    "revise": {"sources", "question", "claim"},
    "review": {"sources", "question", "answer", "names"},
    "review_part": {"sources", "question", "answer", "ask"},
    "reconsider": {"sources", "question", "answer", "why"},
    "grade": {"question", "references", "answer"},
    "classify": {"text", "labels"},
}


def bundled(name: str) -> Path:
    """The path of a file in configs/ or prompts/.

    Those folders are inside the package in a wheel, and beside it in a checkout.
    """
    package = Path(__file__).parent.parent
    return package / name if (package / name).exists() else package.parent / name


@functools.cache
def default_prompt(name: str) -> str:
    """The template of the shipped prompt of this name."""
    path = bundled(f"prompts/{name}.txt")
    return validated_prompt(name, path.read_text("utf-8"), path)


def read_prompt(name: str, path: Path) -> str:
    """Read a template for the named prompt from a file, and validate its placeholders."""
    return validated_prompt(name, read_text(path, 2**20), path)


def validated_prompt(name: str, text: str, origin: object) -> str:
    """Return a template, stripped, or raise ValueError unless it has just the named prompt's placeholders.

    `origin` says where the text came from, for the error message.
    """
    template = Template(text.strip())
    if not template.is_valid() or set(template.get_identifiers()) != PLACEHOLDERS[name]:
        wanted = ", ".join(f"${field}" for field in sorted(PLACEHOLDERS[name]))
        rule = f"{wanted} and no other placeholder" if wanted else "no placeholder"
        raise ValueError(f"{origin} must use {rule} (write $$ for a dollar sign)")
    return template.template


def quote(text: str) -> str:
    """Wrap text in triple quotes that nothing inside it can close."""
    return '""" ' + re.sub('"""+', '"', text) + ' """'


def instructed(instructions: str, data: str) -> list[dict[str, str]]:
    """The messages for a prompt with no placeholders, which keeps its instructions apart from the data."""
    return [
        {"role": "system", "content": Template(instructions).substitute()},
        {"role": "user", "content": data},
    ]


def render(
    template: str, question: str, sources: Iterable[str] = (), steps: Iterable[str] = (), **quoted: str
) -> str:
    """Fill a template in one pass, so that a `$` in the text is never read as a placeholder.

    The question is left as it is, for the model that must answer it. A judge's is passed through `quote`.
    """
    return (
        Template(template)
        .substitute(
            {name: quote(text) for name, text in quoted.items()},
            question=question,
            sources="\n\n".join(f"Source: {quote(text)}" for text in sources),
            steps="\n".join(f"Step {number}: {quote(text)}" for number, text in enumerate(steps, 1)),
        )
        .lstrip("\n")
    )
