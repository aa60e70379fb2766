"""`Stack`: a set of routes, and the public calls on them."""

from __future__ import annotations

import asyncio
import functools
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mstack.agents.step_review import StepReview, review_step
from mstack.assembly import StackEngine
from mstack.audit import Audit
from mstack.config import Config, find_config, load_config, parse_config
from mstack.config.sections import TinyPrm
from mstack.conversation.turns import Conversation
from mstack.errors import InputError
from mstack.files import user_path
from mstack.health import checkup
from mstack.health.figures import Health
from mstack.integrations import journal
from mstack.integrations.wrapper import Client, wrap
from mstack.learn.calibrate import Job, calibrate
from mstack.learn.certify.report import Report
from mstack.learn.collect import Watch
from mstack.learn.fit.distil import distil
from mstack.learn.proposals.manage import Proposals
from mstack.request import Query, Stakes, answer_request, check_request, validated_label, validated_text
from mstack.result import Result
from mstack.runtime.threads import compute, hand_over, wait
from mstack.text.documents.sources import Context, gather, sources_of

StrPath = str | os.PathLike[str]


class Stack:
    """A set of routes with their own log. One stack serves any number of threads and event loops.

    The module-level calls share one that `from_config` makes. In every method, `route` is a route's name and
    `model` replaces the route's model, as for `answer`. An unknown one raises `ConfigError`.

    Args:
        config: A mapping in the shape of the YAML file (see config.md), or None for the built-in settings.
        home: The folder for the log and the index. The default is `MSTACK_HOME`, or else `~/.mstack`.
        store: The log's URL. The default is `MSTACK_STORE`, then the config's, then SQLite in the home.

    Attributes:
        audit: The `Audit` of this stack's log.

    Raises:
        ConfigError: The config has an unknown key or a wrong value.

    Example:
        >>> stack = mstack.Stack({"routes": {"shop": {"beliefs": {"refunds": "Refunds take 14 days."}}}})
        >>> stack.answer("How long does a refund take?").route
        'shop'
    """

    def __init__(
        self,
        config: Config | Mapping[str, Any] | None = None,
        *,
        home: StrPath | None = None,
        store: str | None = None,
    ) -> None:
        self.config = config if isinstance(config, Config) else parse_config(config, Path.cwd())
        self.home = find_home(home)
        self.engine = StackEngine(self.home, store or os.environ.get("MSTACK_STORE") or self.config.store)
        self.log = self.engine.log
        self.audit = Audit(self.log)
        journal.recover(self.log)

    @classmethod
    def from_config(
        cls, path: StrPath | None = None, *, home: StrPath | None = None, store: str | None = None
    ) -> Stack:
        """Return a stack with the routes of a YAML file.

        Args:
            path: The file. The default is `MSTACK_CONFIG`, then `./mstack.yaml`, then the built-in settings.
            home: As for `Stack`.
            store: As for `Stack`.

        Raises:
            InputError: The file cannot be read, or is not a valid config.

        Example:
            >>> default = mstack.Stack.from_config(home="state")
        """
        found = find_config() if path is None else user_path(path)
        return cls(load_config(found) if found else None, home=home, store=store)

    def answer(
        self,
        query: Query,
        *,
        context: Context | None = None,
        route: str | None = None,
        model: str | None = None,
        stakes: Stakes | None = None,
    ) -> Result:
        """Like `mstack.answer`, on this stack."""
        return wait(self.aanswer(query, context=context, route=route, model=model, stakes=stakes))

    async def aanswer(
        self,
        query: Query,
        *,
        context: Context | None = None,
        route: str | None = None,
        model: str | None = None,
        stakes: Stakes | None = None,
    ) -> Result:
        """Like `mstack.answer`, on this stack, and awaited."""
        request = await asyncio.to_thread(answer_request, query, context, stakes)
        result, _ = await hand_over(self.engine.decide(request, *self.config.route(route, model)))
        return result

    def check(
        self,
        response: str,
        *,
        query: Query | None = None,
        context: Context | None = None,
        samples: Sequence[str] | None = None,
        route: str | None = None,
    ) -> Result:
        """Like `mstack.check`, on this stack."""
        return wait(self.acheck(response, query=query, context=context, samples=samples, route=route))

    async def acheck(
        self,
        response: str,
        *,
        query: Query | None = None,
        context: Context | None = None,
        samples: Sequence[str] | None = None,
        route: str | None = None,
    ) -> Result:
        """Like `mstack.check`, on this stack, and awaited."""
        request = await asyncio.to_thread(check_request, response, query, context, samples)
        result, _ = await hand_over(self.engine.decide(request, *self.config.route(route)))
        return result

    def conversation(
        self,
        route: str | None = None,
        *,
        context: Context | None = None,
        model: str | None = None,
        saved: StrPath | Mapping[str, Any] | None = None,
    ) -> Conversation:
        """Start a `Conversation`, or continue a saved one.

        Args:
            context: The sources for every turn. A saved conversation holds none, so give them again.
            saved: A file that `Conversation.save` wrote, or the data of `Conversation.to_dict`. Its route is
                used unless `route` is given.

        Raises:
            InputError: The saved conversation is damaged, or has another format version.

        Example:
            >>> stack.conversation("shop").turns
            []
        """
        return Conversation(self.engine, self.config, route, context, model, saved)

    def wrap(self, client: Client, *, route: str | None = None) -> Client:
        """Like `mstack.wrap`, on this stack."""
        return wrap(client, self.engine, *self.config.route(route))

    def feedback(
        self, id: str, correct: bool | None = None, *, reference: str | Sequence[str] | None = None
    ) -> None:
        """Like `mstack.feedback`, on this stack."""
        self.log.add_feedback(validated_text(id, "id"), "user", *validated_label(correct, reference))
        if reference:
            self.proposals.learn_from(id)

    async def afeedback(
        self, id: str, correct: bool | None = None, *, reference: str | Sequence[str] | None = None
    ) -> None:
        """Like `mstack.feedback`, on this stack, and awaited."""
        await asyncio.to_thread(self.feedback, id, correct, reference=reference)

    def calibrate(
        self,
        data: StrPath | None = None,
        *,
        route: str | None = None,
        model: str | None = None,
        context: Context | None = None,
        kind: str | None = None,
        alpha: float | None = None,
        delta: float | None = None,
        budget: float | None = None,
        scheduled: bool = False,
        dry_run: bool = False,
        method: str | None = None,
        sources_in_messages: bool = False,
        watch: Watch | None = None,
    ) -> Report:
        """Certify a route from labelled answers, and activate the policy that passes. See calibrate.md.

        Args:
            data: A question file. Without one, it uses the logged requests that `mstack review` drew.
            context: The sources for rows of the file that have none of their own.
            kind: `"answer"` or `"check"`: which logged requests to use, on a route that serves both.
            alpha: The cap on the share of emitted answers that are wrong. The default is the route's.
            delta: The allowed chance of a false certificate. The default is the route's.
            budget: The mean tokens that a request may spend. The default is the route's.
            scheduled: Whether the run is unattended. It then does nothing until a new test is due, and obeys
                the route's `auto_approve`.
            dry_run: Whether only to estimate the cost.
            method: `"ladder"` or `"fit"`. The default is the one that the labels were given for, and `"fit"`
                for a file.
            sources_in_messages: Whether the system and tool messages of the file's rows are sources, as they
                are for the wrapper and the server.
            watch: Where progress is reported. The default is the `mstack` logger.

        Returns:
            A `Report`. A policy that does not pass is an outcome, and no error.

        Raises:
            InputError: There are too few labels, an argument or row is wrong, or the route is already being
                calibrated.

        Example:
            >>> stack.calibrate("questions.jsonl", alpha=0.2, dry_run=True).outcome
            'dry run'
        """
        path = None if data is None else user_path(data)
        job = Job(path, context, kind, alpha, delta, budget, scheduled, dry_run, method, sources_in_messages)
        watch = watch or Watch(logging.getLogger("mstack").info)
        name, settings = self.config.route(route, model)
        if settings != self.config.route(route)[1]:
            watch.tell(f"A policy for {model} replaces the route's, and covers only requests to that model.")
        return wait(calibrate(self.engine, name, settings, job, watch))

    @functools.cached_property
    def proposals(self) -> Proposals:
        """The `Proposals` of this stack's routes: learned changes, and the decisions on them."""
        return Proposals(self.engine, self.config)

    def review_step(
        self,
        step: str,
        *,
        query: Query | None = None,
        earlier: Sequence[str] = (),
        context: Context | None = None,
        route: str | None = None,
        model: str | None = None,
    ) -> StepReview:
        """Score one step of an agent's reasoning, name its biases, and say whether to escalate.

        Args:
            step: The text of the step.
            query: The task that the agent is working on.
            earlier: Up to 1,000 steps that came before it.
            context: The sources to check the step against.

        Returns:
            A `StepReview`.

        Raises:
            InputError: The step is empty, or an argument is wrong or over a limit.
            MStackError: The judge or the log failed, as for `answer`.

        Example:
            >>> stack.review_step("Refunds take 90 days.", query="When is the customer paid?").escalate
            True
        """
        return wait(
            self.areview_step(step, query=query, earlier=earlier, context=context, route=route, model=model)
        )

    async def areview_step(
        self,
        step: str,
        *,
        query: Query | None = None,
        earlier: Sequence[str] = (),
        context: Context | None = None,
        route: str | None = None,
        model: str | None = None,
    ) -> StepReview:
        """Like `review_step`, but awaited."""
        name, settings = self.config.route(route, model)
        return await hand_over(review_step(self.engine, name, settings, step, query, earlier, context))

    def health(self, route: str | None = None) -> Health:
        """Return a route's `Health`, computed from its log. It calls no model.

        Example:
            >>> stack.health("shop").requests
            1
        """
        return checkup.health(self.engine, *self.config.route(route))

    def probe(
        self,
        route: str | None = None,
        *,
        count: int = 30,
        biases: Sequence[str] = (),
        model: str | None = None,
        watch: Watch | None = None,
    ) -> Health:
        """Test the model for biases by asking the route's latest questions again. See health.md#biases.

        Args:
            count: How many requests to probe, from 1 to 200. Each takes up to 12 calls.
            biases: The names of the biases to test. The default is all that have a probe.
            watch: As for `calibrate`.

        Returns:
            The route's `Health`, with what the probes found.

        Raises:
            InputError: A bias has no probe, the count is out of range, no logged request can be asked again,
                or the route has `local_checks: false`.

        Example:
            >>> stack.probe(count=1, biases=["framing"]).biases
            []
        """
        watch = watch or Watch(logging.getLogger("mstack").info)
        return wait(checkup.probe(self.engine, *self.config.route(route, model), count, biases, watch))

    def stop_interventions(self, route: str | None = None) -> list[str]:
        """End a route's interventions, and return their types. Fresh evidence can start them again.

        Example:
            >>> stack.stop_interventions("shop")
            []
        """
        return checkup.stop(self.engine, *self.config.route(route))

    def finish_audits(self) -> None:
        """Wait for the background recordings and probes that `audit_rate` and `probe_rate` start.

        It also waits up to two minutes for calls of `on_abstain`.

        If a recording is lost because the program ends first, `calibrate` makes it again.

        Example:
            >>> stack.finish_audits()
        """
        wait(self.engine.finish_background())

    def distil(self, out: StrPath, *, route: str | None = None) -> TinyPrm:
        """Fit a tiny PRM to the step scores that a route's judge has logged. See signals.md#the-tiny-prm.

        Args:
            out: The JSON file to write, which a route's `tiny_prm` can then name.

        Returns:
            The fitted model. Its `explained` is the share of the variance of the judge's scores that it
            predicts on unseen questions, and `skips` the share of those that would not go to the judge.

        Raises:
            InputError: Fewer than 20 questions have step scores, or the file cannot be written.

        Example:
            >>> judged = mstack.Stack({"defaults": {"verdict": "json", "judge_when": "always"}})
            >>> results = [judged.answer(f"How long does refund {n} take?") for n in range(20)]
            >>> model = judged.distil("prm.json")
        """
        name, settings = self.config.route(route)
        head = wait(compute(distil, self.log, name, settings.embedder, settings.aim.alpha))
        try:
            user_path(out).write_text(head.model_dump_json() + "\n")
        except OSError as error:
            raise InputError(f"Cannot write {out}: {error.strerror}.") from None
        return head

    async def aindex(self, context: Context | None = None, *, route: str | None = None) -> None:
        """Read and index documents now, so that the first question does not wait for that.

        Args:
            context: The documents. The default is the route's own.

        Raises:
            InputError: A file that is named cannot be read, no file of a folder can, or a limit is passed.

        Example:
            >>> import asyncio
            >>> asyncio.run(stack.aindex(route="shop"))
        """
        name, settings = self.config.route(route)
        settings = await asyncio.to_thread(self.engine.changes.applied, name, settings)
        settings = await asyncio.to_thread(self.engine.certificates.with_precision, name, settings)
        sources = await asyncio.to_thread(
            lambda: sources_of(settings) if context is None else gather(context)
        )
        await hand_over(self.engine.index.ready(sources, settings.embedder, settings.passages))


def find_home(home: StrPath | None = None) -> Path:
    return user_path(home or os.environ.get("MSTACK_HOME") or "~/.mstack").absolute()
