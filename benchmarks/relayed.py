"""A provider on loopback that replays a capable model's recorded replies, and records any that it lacks."""

import gzip
import json
import os
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable
from pathlib import Path

from mstack.hashing import hashed
from tests.server import Raw, Server, choice, error, prompt_of

RECORDINGS = Path(__file__).parent / "recordings"


class Relayed(Server):
    """`url` is an OpenAI-compatible endpoint to ask for the replies that the recording does not have."""

    def __init__(self, name: str, url: str | None = None, model: str = "judge") -> None:
        super().__init__()
        self._file, self._url, self._model = RECORDINGS / f"{name}.jsonl.gz", url, model
        self._recorded = read_keyed(self._file)
        self._used: set[str] = set()
        self.first: str | None = None  # a stored reply, to give to the next request
        self.scrub: Callable[[str], str] = str  # takes a public set's words out of a reply before it is kept
        self.missing = 0
        self.fault = self._reply

    def _reply(self, request: dict) -> Raw:
        if self.first is not None:
            text, self.first = self.first, None
            return _completion(text, len(prompt_of(request)) // 4, len(text) // 4)
        key = hashed([request["messages"], request.get("response_format")])[:16]
        if key not in self._recorded and not self._record(key, request):
            self.missing += 1
            return error(403, "The recording has no reply to this prompt.")
        self._used.add(key)
        return _completion(self._recorded[key]["text"], *self._recorded[key]["tokens"])

    def _record(self, key: str, request: dict) -> bool:
        if not self._url:
            return False
        body = json.dumps(request | {"model": self._model}).encode()
        headers = {"Content-Type": "application/json"}
        headers |= (
            {"Authorization": f"Bearer {secret}"} if (secret := os.environ.get("JUDGE_API_KEY")) else {}
        )
        try:
            with urllib.request.urlopen(
                urllib.request.Request(f"{self._url}/chat/completions", body, headers)
            ) as got:
                reply = json.load(got)
        except urllib.error.HTTPError:
            return False
        text, usage = reply["choices"][0]["message"]["content"], reply["usage"]
        tokens = [usage["prompt_tokens"], usage["completion_tokens"]]
        self._recorded[key] = {"key": key, "text": self.scrub(text), "tokens": tokens}
        return True

    def save(self, prunes: bool = True) -> None:
        """Write the replies that this run used, or with `prunes` false all that it holds."""
        write_keyed(self._file, self._recorded, self._used if prunes else self._recorded)


def read_keyed(file: Path) -> dict[str, dict]:
    """A recording's lines by their keys. A file that is missing has none."""
    lines = gzip.decompress(file.read_bytes()).splitlines() if file.exists() else []
    return {row["key"]: row for row in map(json.loads, lines)}


def write_keyed(file: Path, rows: dict[str, dict], keys: Iterable[str]) -> None:
    """Write the lines with these keys, so that the same lines always give the same bytes."""
    if lines := "".join(json.dumps(rows[key], ensure_ascii=False) + "\n" for key in sorted(keys)):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(gzip.compress(lines.encode(), mtime=0))


def _completion(text: str, read: int, written: int) -> Raw:
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return Raw(200, {"id": "1", "object": "chat.completion", "choices": [choice(text)], "usage": usage})


def wordless(text: str) -> str:
    """A verdict on claims or on a premise, without its reasons. They do not change a decision."""
    try:
        verdict = json.loads(text)
        if "assumed" in verdict:
            return json.dumps(verdict | {name: "..." for name in ("assumed", "truth") if verdict[name]})
        return json.dumps(verdict | {"claims": [claim | {"why": ""} for claim in verdict["claims"]]})
    except (ValueError, KeyError, TypeError):
        return text
