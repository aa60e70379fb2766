"""Answers that are programs: telling them from prose, and choosing among them."""

from __future__ import annotations

import math

from mstack.actions.tools import Tools
from mstack.actions.verifiers import candidate
from mstack.config import Route
from mstack.episode import Claim, Draft, Episode, Sample
from mstack.evaluate import code, plugins
from mstack.monitor.tokens import token_signals
from mstack.text.code import python_in, shape


def program(sample: Sample, route: Route) -> Draft | None:
    """On a route with a code verifier, a reply that holds Python is one claim, for that verifier to test."""
    if set(code.NAMES) & set(route.verifiers) and sample.ending == "complete" and python_in(sample.text):
        return Draft(sample, "claims", (Claim(sample.text, 0, len(sample.text), ""),))
    return None


def leading_program(programs: list[Draft], episode: Episode, tools: Tools) -> Draft:
    """The one that passes the most checks, and then the one that the most samples repeat."""
    shapes = [shape(sample.text) for sample in episode.samples]

    def measured(draft: Draft) -> Draft:
        signals = {"checks_passed": math.log1p(sum(not step.failing for step in draft.steps))}
        if len(shapes) > 1:
            signals["vote"] = shapes.count(shape(draft.sample.text)) / len(shapes)
        if len(programs) > 1:
            signals["passing_share"] = sum(not other.vetoed for other in programs) / len(shapes)
        return draft.with_signals(signals | token_signals(draft.sample.tokens))

    ranking = ("verified", "checks_passed", "vote", "token_probability")
    lead = max(map(measured, programs), key=lambda draft: [draft.signals.get(name, 0) for name in ranking])
    return lead.with_signals(plugins.own_signals(episode.route, candidate(lead, episode, tools)))
