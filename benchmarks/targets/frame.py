"""What a task is given: its data, a capable judge that replays, and the recorded results of local models."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import openai

import mstack
from benchmarks.relayed import RECORDINGS, Relayed, read_keyed, wordless, write_keyed
from mstack.config import Route
from mstack.episode import Sample
from mstack.evaluate.judge.yes_no import judge_prompt, read_verdict
from mstack.hashing import hashed

T = TypeVar("T")
R = TypeVar("R")


class Unrecorded(Exception):
    """The recordings lack something, so the task cannot be scored."""


class Said(NamedTuple):
    """A baseline's reply, with the tokens of its prompt and reply together."""

    text: str
    tokens: int


class Gated(NamedTuple):
    """Judge-Gate's verdict. A reply that says neither yes nor no does not pass."""

    passes: bool
    tokens: int


class Run:
    """One task's run. `urls` names the endpoints to record from, as `judge` and `baseline`.

    Development rows have recordings of their own, which are not committed.
    """

    def __init__(
        self, task: str, data: Path, part: str, urls: dict[str, str | None], model: str, afresh: bool
    ) -> None:
        self.data, self.develops = data, part == "develop"
        name = f"targets/{'develop/' * self.develops}{task}"
        self.judge = Relayed(name, urls["judge"], model)  # M-Stack's own calls
        self.baseline = Relayed(f"{name}.baseline", urls["baseline"], model)
        self.judge.scrub = wordless
        self.endpoint = {"model": "openai/judge", "base_url": self.judge.url}
        self._records, self._afresh = any(urls.values()), afresh
        self._file = RECORDINGS / f"{name}.local.jsonl.gz"
        self._kept, self._used = read_keyed(self._file), set[str]()
        self._client = openai.OpenAI(base_url=self.baseline.url, api_key="none", max_retries=0)
        self._homes = ExitStack()

    def stack(self, **route: Any) -> mstack.Stack:
        """A stack with an empty home, whose route has the shipped defaults except for these settings."""
        return mstack.Stack(
            {"defaults": route}, home=self._homes.enter_context(tempfile.TemporaryDirectory())
        )

    def ask(self, prompt: str) -> Said:
        """The capable model's reply to a baseline's prompt."""
        reply = self._client.chat.completions.create(
            model="judge", messages=[{"role": "user", "content": prompt}]
        )
        return Said(reply.choices[0].message.content, reply.usage.total_tokens)

    def gate(self, question: str, answer: str, sources: Sequence[str] = ()) -> Gated:
        """Judge-Gate: the capable model's yes or no, on the prompt that `mstack bench` gives that system."""
        self.baseline.scrub = _verdict_alone
        try:
            said = self.ask(judge_prompt(Route(), question, answer, sources))
        finally:
            self.baseline.scrub = str
        return Gated(said.text == "Yes", said.tokens)

    def kept(self, key: object, compute: Callable[[], R]) -> R:
        """What `compute` gave when it was recorded. It is for work that runs a local model or a program.

        The result must be plain JSON, with no public text.
        """
        name = hashed(key)[:16]
        if name not in self._kept or (self._afresh and name not in self._used):
            if not (self._records or self._afresh):
                raise Unrecorded
            missing = self._missing()
            found = compute()
            if self._missing() > missing:  # M-Stack went on without a reply, which is not what is measured
                raise Unrecorded
            self._kept[name] = {"key": name, "value": found}
            write_keyed(self._file, self._kept, self._kept)  # these are slow, so a stopped run loses none
            self.judge.save(prunes=False)
        self._used.add(name)
        return self._kept[name]["value"]

    def each(self, rows: Iterable[T], *systems: Callable[[T], Any]) -> list[list[Any]]:
        """For each system, its result on each row. Every row is tried before Unrecorded is raised."""
        rows, found = list(rows), [[] for _ in systems]
        for system, results in zip(systems, found, strict=True):
            for row in rows:
                missing = self._missing()
                try:
                    with suppress(Unrecorded):
                        results.append(system(row))
                except (mstack.ProviderError, openai.PermissionDeniedError):
                    if self._missing() == missing:
                        raise
        lacking = sum(len(rows) - len(results) for results in found)
        if lacking or self._missing():
            raise Unrecorded(
                f"{self._missing()} prompts have no recorded reply, and {lacking} rows no result"
            )
        return found

    def close(self, is_whole: bool) -> None:
        """Save what was recorded. A run that computed everything drops what it did not use."""
        prunes = is_whole and self._afresh
        for server in (self.judge, self.baseline):
            server.close()
            if self._records or self._afresh:
                server.save(prunes)
        if prunes:
            write_keyed(self._file, self._kept, self._used)
        self._homes.close()

    def _missing(self) -> int:
        return self.judge.missing + self.baseline.missing


def _verdict_alone(text: str) -> str:
    """A yes or no without its reasons, which may repeat a public set's text."""
    return {1.0: "Yes", 0.0: "No", None: "Unclear"}[read_verdict(Sample(text))]
