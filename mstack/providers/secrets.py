"""Keeping API keys out of everything that a provider sends back."""

from __future__ import annotations

import os
import re

from mstack.errors import ConfigError

_SECRET_NAME = re.compile(r"(?:^|_)(?:KEY|TOKEN|SECRET|PASSWORD)$")
_KEY_SHAPE = re.compile(r"\b(?:sk-|AIza|hf_|gsk_)[\w*.-]{8,}[\w*]|(?<=Bearer )[\w*.=-]{8,}")
_SHORTEST = 8  # shorter ones are placeholders such as "ollama", and ordinary words too


def read_key(variable: str) -> str | None:
    key = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise ConfigError(f"The key in {variable} holds a space or a character that is not ASCII.")
    return key or None


def redact(text: str, key: str | None) -> str:
    """Remove this key, and any other in the environment: LiteLLM finds its own there."""
    secrets = {value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)} | {key or ""}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "[key]")
    return text


def redact_error(text: str, key: str | None) -> str:
    """An error is no answer, so here even short, shortened and masked keys can go."""
    if key and len(key) > 3:
        text = text.replace(key, "[key]")
    return _KEY_SHAPE.sub("[key]", redact(text, key))
