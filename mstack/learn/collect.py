"""Recording and grading examples. Each result is stored as it comes, so a stopped run goes on from there."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from mstack.config import Endpoint, Route
from mstack.control.states import START
from mstack.errors import ConfigError, InputError, MStackError, OutOfTime, ProviderError
from mstack.hashing import hashed
from mstack.learn.engine import LearningEngine
from mstack.learn.fit.planning import validate_budget
from mstack.learn.fit.solver import Goal
from mstack.learn.identity import manifest, recordings_id
from mstack.learn.labels.examples import Example, Examples
from mstack.learn.labels.graders import grade
from mstack.learn.recordings import Labelled, Recording, key_of
from mstack.learn.traffic import pin_of
from mstack.runtime.workers import each
from mstack.text.words import wording

_FAILURES_IN_A_ROW = 20
_MOST_FAILED = 0.05  # with more, the rest may no longer be like the traffic
_PILOT = 10  # rows, after which a budget that cannot work is refused
_GUESSED_REPLY, _TEMPLATE = 100, 50  # tokens
_QUICK_GRADERS = ("match", "numeric")  # graders whose verdicts are not worth storing
_PASSAGE = 600  # characters


@contextmanager
def _no_progress(total: int, done: int) -> Iterator[Callable[[], None]]:
    yield lambda: None


@dataclass(frozen=True)
class Watch:
    """Callbacks with which a long job reports messages and progress."""

    tell: Callable[[str], None]
    progress: Callable[[int, int], AbstractContextManager[Callable[[], None]]] = _no_progress


def workers_for(model: Endpoint | None) -> int:
    """How many rows to work on at once: a hosted model's concurrency, or else one."""
    return model.concurrency if model and not model.model.startswith("local/") else 1


class Collector:
    """Records and labels the examples of one calibration, reusing the recordings that are stored."""

    def __init__(
        self, engine: LearningEngine, name: str, route: Route, examples: Examples, watch: Watch
    ) -> None:
        self._engine, self._name, self._route, self._examples = engine, name, route, examples
        self._watch, self._manifest = watch, manifest(route)
        self._recordings_id = recordings_id(self._manifest)
        kept = engine.log.kept(key_of(self._recordings_id, route, example.id) for example in examples.all)
        self._recordings = {key.rpartition("/")[2]: Recording.from_dict(data) for key, data in kept.items()}
        self._waiting = [example for example in examples.all if example.id not in self._recordings]
        self.tokens = 0  # spent on recording
        self.used_grader = False
        self.unlabelled = 0  # answers to drawn requests that wait for a person
        self.unseen = 0  # those of them that nobody has been asked about yet
        self.pin: str | None = None  # a hash of the questions that novelty was measured against
        self.precision: str | None = None  # of the local models, in these recordings

    def estimate(self) -> str:
        """A message that says how many rows are still to be recorded, and about what that will cost."""
        route, total = self._route, len(self._examples.all)
        head = f"{len(self._waiting):,} of {total:,} rows are to be recorded"
        generates = self._examples.kind == "answer"
        calls = len(route.sample_sizes) + 2 if generates else int(route.has_judge(generates))
        grading = "" if isinstance(route.grader, str) else " The grader takes a call for each new answer."
        if not (self._waiting and calls):
            return f"{head}, with no provider calls.{grading}"
        prompt = calls * sum(map(self._prompt_tokens, self._waiting))
        if route.judges_claims:  # its instructions may be longer than all the rest
            prompt += len(self._waiting) * len(route.prompt("claims")) // 4
        replies = len(self._waiting) * _GUESSED_REPLY * (route.sample_sizes[-1] + 3 if generates else 1)
        price = route.price if generates or not route.judge else route.judge.price
        dollars = f", or ${(prompt * price.input + replies * price.output) / 1e6:,.2f}" if price else ""
        return (
            f"{head}: about {calls * len(self._waiting):,} calls and {prompt + replies:,} tokens{dollars}, "
            f"if an answer takes {_GUESSED_REPLY} tokens.{grading}"
        )

    def _prompt_tokens(self, example: Example) -> int:
        request, most = example.request, self._route.passages * _PASSAGE
        usual: list[str | Path] = [*self._route.docs, *self._route.beliefs.values()]
        usual += [Path()] * bool(self._route.retriever)  # which fills the prompt as a folder does
        sources = usual if request.sources is None else request.sources.values()
        shown = min(sum(most if isinstance(source, Path) else len(source) for source in sources), most)
        shown *= not request.are_in_messages
        return _TEMPLATE + (len(str(request.messages)) + shown) // 4

    async def record(self, goal: Goal) -> None:
        """Record and store each example that has no recording yet.

        A few rows may fail, and count as not answered. If many do, or a failure is permanent, it is raised.
        """
        stats = await asyncio.to_thread(
            self._engine.traffic.pin, self._name, self._route, self._recordings_id
        )
        self.pin = pin_of(stats) if self._route.novelty else None
        self.precision = stats.precision
        failures, in_a_row, before = list[MStackError](), 0, len(self._recordings)

        async def one(example: Example) -> None:
            nonlocal in_a_row
            try:
                recording, tokens = await self._engine.record(example.request, self._route, stats)
            except (InputError, OutOfTime, ProviderError) as error:
                failures.append(error)
                in_a_row += 1
                is_final = isinstance(error, ConfigError) or getattr(error, "permanent", False)
                if is_final or in_a_row >= _FAILURES_IN_A_ROW:
                    raise
                return
            entry = {key_of(self._recordings_id, self._route, example.id): recording.to_dict()}
            await asyncio.to_thread(self._engine.log.keep, entry, example.drawn)
            self._recordings[example.id], self.tokens, in_a_row = recording, self.tokens + tokens, 0
            if len(self._recordings) == _PILOT:
                self._validate_budget(goal)
            if len(self._recordings) - before == _PILOT and self.tokens:
                likely = round(self.tokens / _PILOT * len(self._waiting), -2)
                self._watch.tell(
                    f"Going by the first {_PILOT} rows, it will take about {likely:,.0f} tokens."
                )

        self._validate_budget(goal)
        generator = self._route if self._examples.kind == "answer" else self._route.judge
        await self._each(one, self._waiting, generator)
        if len(failures) > _MOST_FAILED * len(self._examples.all):
            failures[-1].args = (
                f"{len(failures)} rows failed, and a new run tries just those. {failures[-1]}",
            )
            raise failures[-1]
        if failures:
            self._watch.tell(f"{len(failures)} rows failed, and count as not answered. {failures[-1]}")

    def _validate_budget(self, goal: Goal) -> None:
        """Refuse a budget under even the cheapest first sample's cost, before the rest is paid for."""
        firsts = [cost for r in self._recordings.values() for cost in r.costs.get(START, {}).values()]
        if len(self._recordings) >= _PILOT and firsts:
            validate_budget(goal, min(cost.tokens for cost in firsts), min(cost.seconds for cost in firsts))

    async def _each(
        self,
        work: Callable[[Example], Awaitable[None]],
        examples: Sequence[Example],
        model: Endpoint | None,
        quick: bool = False,
    ) -> None:
        total = len(self._examples.all)
        with (_no_progress if quick else self._watch.progress)(total, total - len(examples)) as advance:
            await each(work, examples, workers_for(model), advance)

    async def label(self) -> list[Labelled]:
        """For each example, in order, its recording and whether the answer at each state is right."""
        found: dict[str, Labelled] = {}
        drawn = await asyncio.to_thread(self._examples.draws.all) if self._examples.draws else []
        known = {draw.request_id: draw.answers for draw in drawn}

        async def one(example: Example) -> None:
            recording = self._recordings.get(example.id) or Recording({}, {}, usual=["abstain"])
            verdicts = {text: await self._verdict(example, text) for text in set(recording.texts.values())}
            unsettled = [text for text, right in verdicts.items() if right is None]
            if unsettled and self._examples.draws:
                self.unlabelled += len(unsettled)
                self.unseen += sum(text not in known[example.drawn] for text in unsettled)
                await asyncio.to_thread(
                    self._examples.draws.update, example.drawn, dict.fromkeys(unsettled), None
                )
            # An answer with no label counts as wrong. Leaving such answers out of the fit would hide
            # just the rows where the first answer was wrong.
            right = {
                node: bool(verdicts[text]) for node, text in recording.texts.items() if example.is_labelled
            }
            found[example.id] = Labelled(recording, right)

        grader = self._route.grader
        await self._each(
            one, self._examples.all, None if isinstance(grader, str) else grader, grader in _QUICK_GRADERS
        )
        return [found[example.id] for example in self._examples.all]

    async def _verdict(self, example: Example, answer: str) -> bool | None:
        """An answer's label: a person's if there is one, else the grader's, else None.

        An answer that is unlike the approved ones gets None, as it may still be right.
        """
        for text, right in example.verdicts.items():
            if text.strip() == answer.strip() or (not right and wording(text) == wording(answer)):
                return right
        if example.reference is not None:
            return await self._grade(example.request.question, answer, example.reference)
        approved = [text for text, right in example.verdicts.items() if right]
        return (approved and await self._grade(example.request.question, answer, approved)) or None

    async def _grade(self, question: str, answer: str, references: list[str]) -> bool | None:
        """The grader's verdict. That of a model is stored, so that it is paid for once."""
        self.used_grader, log = True, self._engine.log
        if self._route.grader in _QUICK_GRADERS:
            return await grade(self._route, self._engine.meter, question, answer, references)
        key = f"grade/{self._manifest['grader']}/{hashed([question, answer, references])}"
        if not (kept := await asyncio.to_thread(log.kept, [key])):
            kept = {key: [await grade(self._route, self._engine.meter, question, answer, references)]}
            await asyncio.to_thread(log.keep, kept)
        verdict: bool | None = kept[key][0]
        return verdict
