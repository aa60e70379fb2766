"""Keeping API keys out of everything that a provider sends back."""

from __future__ import annotations

import json
import os
import re
from typing import Any, TypeVar, cast

from mstack.errors import ConfigError

T = TypeVar("T")

_KEY_NAME = re.compile(r"(?:API|ACCESS)_(?:KEY|TOKEN)$")
_SECRET_NAME = re.compile(r"(?:^|_)(?:KEY|TOKEN|SECRET|PASSWORD)$")
_KEY_SHAPE = re.compile(r"\b(?:sk-|AIza|hf_|gsk_)[\w*.-]{8,}[\w*]|(?<=Bearer )[\w*.=-]{8,}")
_SHORTEST = 8  # shorter ones are placeholders such as "ollama", and ordinary words too
_HARMLESS = 3  # characters at the start of a key, which name only its vendor
_MARK = "[key]"


def read_key(variable: str) -> str | None:
    """The key in an environment variable, or None. Raises ConfigError if it cannot go in a header."""
    key = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise ConfigError(f"The key in {variable} holds a space or a character that is not ASCII.")
    return key or None


def _secrets(key: str | None, names: re.Pattern[str] = _KEY_NAME) -> list[str]:
    """This key and any other API key in the environment, where LiteLLM finds its own, longest first."""
    found = {os.environ[name].strip() for name in os.environ if names.search(name)} | {key or ""}
    return sorted((secret for secret in found if len(secret) >= _SHORTEST), key=len, reverse=True)


def redact(text: str, key: str | None, names: re.Pattern[str] = _KEY_NAME) -> str:
    """Remove this key, and any other API key in the environment, from a text."""
    return str(_without(text, _secrets(key, names)))


def _without(data: Any, secrets: list[str]) -> Any:
    """The data with each secret replaced. Logprobs beside a secret spell it, so they go too."""
    if isinstance(data, str):
        for secret in secrets:
            data = data.replace(secret, _MARK)
    elif isinstance(data, list):
        data = [_without(item, secrets) for item in data]
    elif isinstance(data, dict):
        clean = {name: _without(value, secrets) for name, value in data.items()}
        if data.get("logprobs") and clean != data:
            clean["logprobs"] = [] if isinstance(data["logprobs"], list) else None
        data = clean
    return data


class Scrubber:
    """Removes the keys from one text that arrives in deltas, even a key that is split between them.

    It holds back only an end that could be the start of a key, until the next delta shows whether it is.
    """

    def __init__(self, key: str | None) -> None:
        self._secrets = _secrets(key)
        self._pattern = re.compile("|".join(map(re.escape, self._secrets)) or "(?!)")
        self._tail = ""  # the end of the text, if a key could start with it
        self._shown = 0  # how much of the tail has been given out
        self._before = ""  # the character before the tail
        self.removed = 0  # how many keys it has found

    @property
    def is_holding(self) -> bool:
        return len(self._tail) > self._shown

    def feed(self, delta: str) -> str:
        """Take the next delta, and return the text that is now safe to give out."""
        text, safe, done, clear = self._tail + delta, "", self._shown, 0
        for found in self._pattern.finditer(text):
            safe += text[done : found.start()] + _MARK
            done = clear = found.end()
            self.removed += 1
        places = range(max(clear, len(text) - max(map(len, self._secrets), default=0)), len(text))
        start = next((at for at in places if any(s.startswith(text[at:]) for s in self._secrets)), len(text))
        self._before = text[start - 1] if start else self._before
        # The "s" that ends a word is not held for a key that starts with "sk-". The rest is still caught.
        ends_a_word = self._before.isalnum() and len(text) - start <= _HARMLESS
        end = len(text) if ends_a_word else max(start, done)
        self._tail, self._shown = text[start:], end - start
        return safe + text[done:end]

    def flush(self) -> str:
        """Return what was held back, now that the text has ended."""
        rest, self._tail, self._shown = self._tail[self._shown :], "", 0
        return rest

    def whole(self, data: T) -> T:
        """Remove the keys from JSON data that is not in pieces. It does not affect the deltas."""
        text = json.dumps(data, default=str)
        found = [secret for secret in self._secrets if json.dumps(secret)[1:-1] in text]
        return cast(T, _without(data, found)) if found else data


def redact_error(text: str, key: str | None) -> str:
    """Remove secrets from an error's text, including passwords and short, shortened or masked keys.

    It can remove more than `redact` does, because an error is not an answer.
    """
    text = redact(text, key, _SECRET_NAME)
    return _KEY_SHAPE.sub(_MARK, text.replace(key, _MARK) if key and len(key) > 3 else text)
