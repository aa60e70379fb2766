"""`Simulator`: plans and what-ifs, on copies of the state, the log and the index."""

from __future__ import annotations

import contextlib
import copy
import shutil
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from mstack.agents.plan_format import Source, read_plan, read_rules
from mstack.agents.plans import Conditions, PlanCheck, verify
from mstack.agents.scratch import Scratch
from mstack.assembly import StackEngine
from mstack.audit import Audit
from mstack.config import Config
from mstack.config.variation import varied
from mstack.conversation.turns import Conversation
from mstack.conversation.turns import Source as Saved
from mstack.errors import InputError, StoreError
from mstack.files import sqlite_url
from mstack.loop.handoff import Handoff
from mstack.request import Query, Stakes
from mstack.result import Result
from mstack.stack import Stack
from mstack.store.registry import standing
from mstack.text.documents.sources import Context


class _Copy(Stack):
    """A stack on a temporary copy of another stack's log and index."""

    def __init__(self, real: Stack, config: Config, route: str, overridden: frozenset[str]) -> None:
        self.scratch = log = Scratch(real.log)
        # Its store is named, or MSTACK_STORE and the config would lead back to the real log.
        super().__init__(replace(config, store=None), home=log.home, store=sqlite_url(log.path))
        self.engine, self.log, self.audit = StackEngine(log.home, log=log), log, Audit(log)
        self.engine.policy = real.engine.policy
        self.engine.hooks = [one for one in self.engine.hooks if not isinstance(one, Handoff)]  # no tickets
        self.engine.most_background = 0  # it would spend tokens on records that are thrown away
        with contextlib.suppress(OSError):  # a cache: what is missing is indexed again
            shutil.copytree(real.home / "index", log.home / "index")
        # A what-if wins over what was learnt, even if it only goes back to the config's own value.
        for change in reversed(standing(log.registry.changes(route=route))):
            if change.key in overridden:
                log.registry.decide(change.id, "rollback")


class Simulator:
    """Tries plans, questions and settings on a copy of the state and the log. See agents.md.

    It copies the real log, policies and index at its first request, and writes to none of them. It calls no
    tool. Its model calls are real, and are paid for.

    Args:
        stack: The stack to copy. The default is `Stack.from_config()`.
        route: The route's name.
        rules: As for `verify_plan`.
        state: As for `verify_plan`.
        tools: As for `verify_plan`.
        always: As for `verify_plan`.

    Raises:
        InputError: The stack is no `Stack`, the route is unknown, or the rules are malformed.

    Example:
        >>> tools = {"refund": {"effects": {"path": "balance", "subtract": {"arg": "amount"}}}}
        >>> sim = mstack.Simulator(state={"balance": 50}, tools=tools)
        >>> sim.run([{"name": "refund", "arguments": {"amount": 20}}]).ok, sim.state
        (True, {'balance': 30})
        >>> with sim.what_if(abstain_message="Ask us.") as branch:
        ...     branch.check("Refunds take 90 days.", context="Refunds take 14 days.").text
        'Ask us.'
        >>> talk = sim.conversation(context="Refunds take 14 days.")
        >>> sim.close()
    """

    def __init__(
        self,
        stack: Stack | None = None,
        *,
        route: str | None = None,
        rules: Source | None = None,
        state: Mapping[str, Any] | None = None,
        tools: Conditions | None = None,
        always: Conditions | None = None,
    ) -> None:
        if not isinstance(stack, Stack | None):
            raise InputError(
                f"Simulator takes a Stack, not a {type(stack).__name__}. A state goes in state=."
            )
        self._real = stack or Stack.from_config()
        self._config = self._real.config
        self.route = self._config.route(route)[0]
        self._rules = read_rules(rules, state=state, tools=tools, always=always)
        read_plan([], self._rules)
        self._copy: _Copy | None = None
        self._overridden = frozenset[str]()
        self._lock, self._is_closed = threading.Lock(), False

    @property
    def state(self) -> dict[str, Any]:
        """A copy of the state that the plans so far have led to."""
        return dict(copy.deepcopy(self._rules.get("state", {})))

    def run(self, plan: Source, *, goal: Conditions | None = None) -> PlanCheck:
        """Verify `plan` and any `goal` from the present state, as `verify_plan` does.

        The state moves on if every step holds, even if the goal is not reached.
        """
        with self._lock:
            found = verify(read_plan(plan, self._rules | read_rules(None, goal=goal)))
            if found.failure in (None, "goal"):
                self._rules = self._rules | read_rules(None, state=found.state)
            return found

    def what_if(self, *, state: Mapping[str, Any] | None = None, **settings: Any) -> Simulator:
        """Return a new simulator that branches from this one. Neither affects the other.

        Args:
            state: A state to use in place of the present one.
            settings: Keys of the route to change, as keyword arguments.

        Raises:
            InputError: The state or a setting is wrong.
        """
        with self._lock:
            branch = copy.copy(self)
            branch._lock, branch._rules = threading.Lock(), self._rules | read_rules(None, state=state)
            read_plan([], branch._rules)
            if settings:
                route = varied(*self._config.route(self.route), settings)
                branch._config = replace(self._config, routes={**self._config.routes, self.route: route})
            keys = frozenset([*settings, *(f"prompts.{name}" for name in settings.get("prompts", ()))])
            branch._overridden = self._overridden | keys
            branch._copy = self._copy and _Copy(self._copy, branch._config, self.route, keys)
            return branch

    @property
    def stack(self) -> Stack:
        """The copy as a `Stack`, for feedback and the rest. After `close` it raises `StoreError`."""
        with self._lock:
            if self._is_closed:
                raise StoreError("The simulator is closed.")
            self._copy = self._copy or _Copy(self._real, self._config, self.route, self._overridden)
            return self._copy

    def answer(self, query: Query, *, context: Context | None = None, stakes: Stakes | None = None) -> Result:
        """Like `mstack.answer`, on the copy."""
        return self.stack.answer(query, context=context, route=self.route, stakes=stakes)

    def check(
        self,
        response: str,
        *,
        query: Query | None = None,
        context: Context | None = None,
        samples: Sequence[str] | None = None,
    ) -> Result:
        """Like `mstack.check`, on the copy."""
        return self.stack.check(response, query=query, context=context, samples=samples, route=self.route)

    def conversation(
        self, real: Conversation | Saved | None = None, *, context: Context | None = None
    ) -> Conversation:
        """Return a `Conversation` on the copy.

        Args:
            real: A live or saved conversation to continue. It is left as it is.
            context: The sources. The default is those of a live conversation.

        Raises:
            InputError: The live conversation is on another route, or the saved one is damaged.
        """
        if not isinstance(real, Conversation):
            return self.stack.conversation(self.route, context=context, saved=real)
        saved = real.to_dict()
        if saved["route"] != self.route:
            raise InputError(
                f"The conversation is on the route '{saved['route']}', and the simulator on '{self.route}'."
            )
        is_usual = self._config.route(self.route)[1].model == self._real.config.route(self.route)[1].model
        return self.stack.conversation(
            self.route,
            context=real.context if context is None else context,
            model=real.model if is_usual else None,
            saved=saved,
        )

    def close(self) -> None:
        """Delete the copy now. Otherwise it goes at the end of a `with` block, or when nothing uses it."""
        with self._lock:
            self._is_closed = True
            if self._copy:
                self._copy.scratch.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
