"""How chat servers differ, as data. Servers share no error codes, so their wording is matched here."""

from __future__ import annotations

import re
from dataclasses import dataclass

from mstack.episode import Ending


@dataclass(frozen=True)
class Optional:
    """A parameter that a server may refuse, and how a refusal names it."""

    name: str
    named_by: str  # a pattern for the error's message
    also_drops: tuple[str, ...] = ()
    replaced_by: str | None = None
    is_callers: bool = False  # the caller's own answer is never drawn without it


OPTIONAL = (
    # Ollama silently ignores max_completion_tokens, while those that dislike max_tokens say so.
    Optional(
        "max_tokens", r"max_completion_tokens|unsupported.{0,20}max_tokens", (), "max_completion_tokens"
    ),
    Optional("top_logprobs", r"top_logprobs"),
    Optional("logprobs", r"(?<!top_)log ?probs|log probabilities", ("top_logprobs",)),
    Optional("temperature", r"temperature"),
    Optional(
        "n",
        r"""['"`]n['"`]|(?<![\w\\'])n ?(?:[>=:]|must|is|param|should|not)|"""
        r"""(?:parameter|field|argument)s?\W+n\b"""
        r"|n_cmpl|candidate|completion choice|multiple (?:choices|completions)",
    ),
    # Without a seed, requests for more samples are all alike, and a cache would answer them alike.
    Optional("seed", r"\bseed\b", (), "user"),
    Optional("user", r"""['"`]user['"`]|\buser: Extra"""),
    Optional(
        "response_format", r"response_?(?:format|schema|mime)|json[ _](?:schema|mode)|structured output"
    ),
    Optional("stream_options", r"stream_options|include_usage"),
    Optional("reasoning_effort", r"reasoning.effort", is_callers=True),
    Optional("safety_identifier", r"safety_identifier", is_callers=True),
)

REFUSAL_STATUSES = (400, 403, 422, 500, 501)  # llama.cpp says 500 for some bad requests
_A_REFUSAL = re.compile(r"support|allowed|enabled|implemented|unknown|invalid|must|cannot be", re.IGNORECASE)
RETRY_STATUSES = (408, 409, 429)  # and every 5xx
_NO_QUOTA = re.compile(r"insufficient_quota|exceeded your current quota|credit balance is too low", re.I)
# Gemini words a limit for the minute as OpenAI does an empty account, and gives the wait in the body.
_WAIT = re.compile(r"""(?:retry in |retryDelay\W+)(\d+(?:\.\d+)?)(m?s)\b""")
CUT = re.compile(r"max_tokens or model output limit was reached")  # Azure, when reasoning took all of the cap
TOO_LONG = re.compile(
    r"context.?length.?exceeded|exceed_context_size|ContextWindowExceeded|maximum (?:context|model) length"
    r"|exceeds? the (?:available )?context|context (?:size|window) (?:has been |is )?exceeded"
    r"|(?:prompt|input) is too (?:long|large)|input token count.{0,40}exceeds",
    re.IGNORECASE,
)
FILTERED = re.compile(r"content_filter|content_policy_violation|ContentPolicyViolation", re.IGNORECASE)

# A finish reason that is not here counts as a failure: some servers report errors that way.
ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete"), "complete"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "cut"),
    **dict.fromkeys(("content_filter", "safety", "recitation"), "filtered"),
    **dict.fromkeys(("tool_calls", "function_call"), "empty"),
    "refusal": "refused",
}

LOWEST_LOGPROB = -30.0  # OpenAI's -9999 means "very unlikely", and would swamp any mean
KEPT_SHARE_OF_PROMPT = 0.5  # fewer reported tokens a word than this suggests that text was dropped


def is_out_of_quota(message: str) -> bool:
    """Whether an error says that no wait of seconds or minutes will help."""
    is_brief = _WAIT.search(message) or "PerMinute" in message or "RESOURCE_EXHAUSTED" in message
    return "PerDay" in message or bool(_NO_QUOTA.search(message) and not is_brief)


def wait_in(message: str) -> float | None:
    """The seconds that an error's text says to wait."""
    found = _WAIT.search(message)
    return float(found[1]) / (1000 if found[2] == "ms" else 1) if found else None


def window_taken_by_reply(message: str) -> int | None:
    """The context window, when a server such as vLLM says that the reply's cap does not fit in it."""
    window = re.search(r"maximum context length is (\d+)", message)
    return (
        int(window[1])
        if window and re.search(r"in the completion|max_(?:completion_)?tokens|output tokens", message)
        else None
    )


def reply_limit(message: str, cap: int) -> int | None:
    """The most tokens that a model may write, when an error says that `cap` is more than that."""
    if not re.search(r"max_?(?:completion_|output_?)?tokens", message, re.IGNORECASE):
        return None
    return max((n for n in map(int, re.findall(r"\b\d{4,6}\b", message)) if n < cap), default=None)


def refused(status: int, message: str, param: str | None, sent: set[str]) -> list[Optional]:
    """The optional parameters, among those sent, that an error complains about."""
    if status not in (400, 422) and not _A_REFUSAL.search(message):
        return []
    candidates = [option for option in OPTIONAL if option.name in sent]
    named = [option for option in candidates if option.name == param and option.name != "max_tokens"]
    return named or [option for option in candidates if re.search(option.named_by, message, re.IGNORECASE)]
