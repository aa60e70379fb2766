"""Every error that M-Stack raises on purpose."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any


class MStackError(Exception):
    """The base of all M-Stack errors. The message names the cause and holds no API key.

    Attributes:
        usage: The `Usage` of a request that failed partway, or else None.
    """

    usage: Any = None


class InputError(MStackError, ValueError):
    """A question, document or argument is wrong, or over a limit. See documents.md#limits."""


class ConfigError(InputError):
    """The config, a route's name, a model's name or an API key is wrong or missing."""


class CheckerError(ConfigError):
    """A checking model or a plug-in failed on an answer. `on_checker_failure` says what happens next."""


class NoVerdict(CheckerError):
    """The judge's reply could not be read, twice. That is a failed check, and never an approval."""

    def __init__(self, is_cut: bool = False) -> None:
        cut = ", as it was cut off at its token cap (budget.max_tokens)" * is_cut
        super().__init__(f"The judge gave no readable verdict{cut}.")


class OutOfScope(InputError):
    """A request is about one of its route's known limitations. The caller sees an abstention instead."""


class ProviderError(MStackError):
    """The model stayed down, rejected the request, or could not be downloaded.

    Attributes:
        permanent: Whether later requests will fail in the same way.
        status: The HTTP status, if the provider rejected the request.
    """

    def __init__(self, message: str, permanent: bool = False, status: int | None = None) -> None:
        super().__init__(message)
        self.permanent, self.status = permanent, status


class OutOfTime(MStackError):
    """The route's time cap passed before the first reply, or was sure to."""


class Overloaded(OutOfTime):
    """The local checks or a model's line of calls would outlast the time cap, so the work stops now.

    If there is a reply already, that is a failed checker.

    Attributes:
        retry_after: About how many seconds the work in its way will take.
    """

    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class StoreError(MStackError):
    """The log or the document index cannot be read or written."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest known word, or "" when none is near."""
    close = difflib.get_close_matches(word.lower(), list(known))
    # Swapped letters are the commonest slip: "modle" means "model", though "mode" scores higher.
    close.sort(key=lambda other: sorted(other) != sorted(word.lower()))
    return f" Did you mean '{close[0]}'?" if close else ""
