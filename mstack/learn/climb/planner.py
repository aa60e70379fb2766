"""Which ladder a route is on, and the account of delta across its ladders and its fitted tests.

One ladder is one test, however often it is looked at or carried on. Another alpha, cap, plan or behaviour on
the same rows is another test, and gets half of the delta that is left.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, replace

from mstack.config import Route
from mstack.errors import InputError
from mstack.hashing import hashed
from mstack.learn.certify import frozen, testing
from mstack.learn.climb.journal import EXTEND, PLAN, RESTART, Journal
from mstack.learn.climb.plan import MOST_REFERENCE, Plan, Terms, entries, split
from mstack.learn.identity import BEHAVIOUR, changed
from mstack.request import content_hash
from mstack.store.ladders import Ladders
from mstack.store.log import Log
from mstack.store.outcomes import Outcomes
from mstack.store.registry import Attempt
from mstack.text.documents.sources import sources_of


class Planner:
    """Finds, drafts, stores and extends the plans of one route and kind."""

    def __init__(self, log: Log, name: str, kind: str) -> None:
        self._log, self._name, self._kind = log, name, kind
        self.journal, self.outcomes = Journal(Ladders(log, name, kind)), Outcomes(log, name, kind)
        self._paid: dict[str, float] = {}  # what each test took from the account
        self._noted: dict[str, int] = {}  # how many of each test's rows the account is known to have

    def find(self, route: Route) -> Plan | None:
        """The route's stored plan, or else a draft of the one that it would get. Nothing is stored.

        It is None if the route has changed since its requests were labelled.
        """
        self.journal.refresh()
        terms, plans = Terms.of(route), self.journal.plans[::-1]
        for plan in plans:
            if plan.terms == terms and self._is_affordable(plan):
                return plan
        if base := next((plan for plan in plans if plan.terms.behaviour == terms.behaviour), None):
            return self.priced(replace(base, terms=terms))
        return None if self.last_labelled() else self._drawn(route, terms)

    def last_labelled(self, terms: Terms | None = None) -> Plan | None:
        """The latest stored plan that has had a label, and of those one that asks the same as `terms`."""
        plans = [plan for plan in reversed(self.journal.plans) if self.is_charged(plan)]
        alike = [plan for plan in plans if terms and replace(plan.terms, behaviour=terms.behaviour) == terms]
        return next(iter(alike or plans), None)

    def _drawn(self, route: Route, terms: Terms) -> Plan:
        """A plan of the requests that the log has under this behaviour, in its commonest variant."""
        counts = self.counts(terms)
        variant = max(counts, key=counts.__getitem__)
        drawn = self.outcomes.draw(
            variant.admits(terms.behaviour), terms.batch + MOST_REFERENCE, self.journal.taken
        )
        about = variant, frozen.fingerprint(route), documents_of(route)
        plan = self.priced(Plan("", terms, self.journal.start, 0, 0, *about, *split(drawn)))
        # Until the log is large enough, every answer is labelled. That gives the error rates, at least.
        everything = entries(drawn, plan.traffic)
        return plan if plan.rungs else replace(plan, reference=[], pool=everything)

    def counts(self, terms: Terms) -> dict[frozen.Variant, int]:
        """How many usable requests the log has under these terms' behaviour, in each variant."""
        found = self.outcomes.counts(variant.of(terms.behaviour) for variant in frozen.VARIANTS)
        return {
            variant: sum(found.get(name, 0) for name in variant.admits(terms.behaviour))
            for variant in frozen.VARIANTS
        }

    def priced(self, plan: Plan, follows: Plan | None = None) -> Plan:
        """A new plan with its id, its share of delta and its rungs.

        If only M-Stack changed since the plan that it `follows`, nobody chose the change by these labels. It
        then has the same share as that one, and takes nothing from the account.
        """
        rescored = sorted({entry.rescored for entry in plan.pool} - {""})
        test = hashed([asdict(plan.terms), plan.start, rescored, follows and follows.test])
        plan = replace(plan, test=f"ladder {test[:16]}")
        if follows and _is_an_upgrade(follows, plan):
            return replace(plan, level=follows.level, spent=0.0).with_rungs()
        level = self._level(plan)
        return replace(plan, level=level, spent=level).with_rungs()

    def _attempts(self) -> list[Attempt]:
        return self._log.registry.attempts(self._name, self._kind)

    def _level(self, plan: Plan) -> float:
        return testing.share(plan.terms.delta, plan.test, plan.by_group, self._attempts())

    def is_charged(self, plan: Plan) -> bool:
        """Whether the plan's whole share of delta has been taken from the account."""
        if plan.test not in self._paid:
            self._paid = {one.test: one.spent for one in self._attempts()}
        return plan.spent <= self._paid.get(plan.test, -1)

    def _is_affordable(self, plan: Plan) -> bool:
        """Whether a plan still has its share. Another test may take that of one which has had no label."""
        return self.is_charged(plan) or plan.spent <= max(self._level(plan), 0)

    def charge(self, plan: Plan) -> None:
        """Take the plan's share of delta, once. That is due before any label counts on it.

        The account follows the pool as it grows, so that another test on the later rows shares this delta.
        """
        if plan.level > 0 and self._noted.get(plan.test) != len(plan.pool):
            attempt = Attempt(plan.test, plan.spent, 0, sorted(plan.by_group))
            testing.charge(self._log.registry, self._name, self._kind, attempt, plan.terms.delta)
            self._noted[plan.test] = len(plan.pool)

    def charge_for(self, route: Route, request_id: str) -> Plan | None:
        """Charge the plan that a label of this request is for, and return it.

        That is the route's own, or the latest with the request if the route changed while a sheet was out.
        """
        for plan in (self.begin(route), *reversed(self.journal.plans)):
            if plan and request_id in plan.by_request:
                if not self._is_affordable(plan):
                    self.store(plan := self.priced(plan))
                self.charge(plan)
                return plan
        return None

    def begin(self, route: Route) -> Plan | None:
        """The route's plan as `find` gives it, but if it has rungs, stored, and charged for any labels."""
        while (plan := self.find(route)) and plan.rungs and not self.is_stored(plan):
            self.store(plan)
        if plan and plan.rungs and self.journal.labelled(plan):
            self.charge(plan)
        return plan

    def is_stored(self, plan: Plan) -> bool:
        return any(plan is one for one in self.journal.plans)

    def store(self, plan: Plan) -> None:
        self.journal.store.add(PLAN, plan.to_dict(), self.journal.last_move)

    def extension(self, plan: Plan) -> list[list[object]]:
        """The entries that would lengthen a plan's pool: requests of its variant that no test has used."""
        tested = (one.rows for one in self._attempts() if one.test != plan.test)
        taken = self.journal.taken.union(plan.groups, *(one.groups for one in self.journal.plans), *tested)
        drawn = self.outcomes.draw(plan.variant.admits(plan.terms.behaviour), plan.terms.batch, taken)
        return list(map(list, entries(drawn, plan.traffic)))

    def extend(self, plan: Plan) -> bool:
        """Lengthen a stored plan's pool, and say whether the log had any request to add."""
        if more := self.extension(plan):
            self.journal.store.add(EXTEND, {"test": plan.test, "pool": more}, self.journal.last_move)
        return bool(more)

    def restart(self, route: Route) -> bool:
        """Set aside the rows of all tests so far, so that the next has new rows and the whole of delta.

        Return False, and do nothing, if that is so already.
        """
        plan = self.find(route)
        is_whole = plan and plan.level == testing.level(plan.terms.delta, ()) and not self.is_charged(plan)
        if is_whole and not self.last_labelled():
            return False
        tested = {row for one in self._attempts() for row in one.rows} - self.journal.taken
        groups = tested.difference(*(one.groups for one in self.journal.plans))
        self.journal.store.add(RESTART, {"groups": sorted(groups)}, self.journal.last_move)
        return True


def _is_an_upgrade(old: Plan, new: Plan) -> bool:
    moved = set(changed(old.fingerprint, new.fingerprint)) - {"grader"}
    has_same_terms = replace(old.terms, behaviour="") == replace(new.terms, behaviour="")
    return bool(moved) and moved <= BEHAVIOUR and has_same_terms and old.documents == new.documents


def documents_of(route: Route) -> str | None:
    """A hash of the route's own documents and beliefs, or None if they cannot be read from here."""
    with suppress(InputError, OSError):
        return content_hash(sources_of(route))[:16]
    return None
