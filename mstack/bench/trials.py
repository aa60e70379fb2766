"""Recording what a question gets from Judge-Gate, from the route as it is set, and from other settings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from mstack.bench.entries import Gated, RouteSettings, Trial
from mstack.config import Route
from mstack.control.confidence import PRIOR
from mstack.control.states import START, action_to
from mstack.episode import Action, Episode
from mstack.errors import ConfigError, InputError, NoVerdict, OutOfTime
from mstack.evaluate.judge import judge_prompt, read_verdict
from mstack.evaluate.judge.brief import brief
from mstack.evaluate.judge.claims import claims_of
from mstack.evaluate.judge.replies import ask
from mstack.learn.recorder import usual_path
from mstack.learn.recordings import Cost
from mstack.loop.moves.assess import assess
from mstack.loop.moves.tools import Tools
from mstack.loop.reply import passes_the_decline
from mstack.providers.base import text_of
from mstack.runtime.clock import Clock
from mstack.runtime.threads import compute

# Under 0.5 a reply with a failing claim could go out, so no lower threshold is tried.
_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)

Costs = dict[str, dict[str, Cost]]


def settings_of(route: Route, generates: bool) -> RouteSettings:
    """The route's values of the settings that a bench varies."""
    found: RouteSettings = {"judge_when": route.judge_when, "min_confidence": route.min_confidence}
    if generates:
        found["revise"] = route.revise
    if generates and route.local_checks:  # without them, a request draws one sample
        found["samples"] = list(route.samples)
    return found


async def judge_gate(episode: Episode, tools: Tools) -> Gated | None:
    """The judge's plain yes or no on the first sample, or None if there is no judge.

    It reads the evidence and the turns that M-Stack's judge reads. A failed call is raised, so that the row
    is tried again later.
    """
    if not episode.has_judge:
        return None
    answer, route, meter = episode.samples[0].text, episode.route, tools.meter
    said = [(m["role"], text_of(m.get("content"))) for m in tools.messages]
    shows_all = episode.has_claims_judge and not episode.sourced  # else the others are among the evidence
    turns = [f"{role}: {text}" for role, text in said if shows_all or role in ("user", "assistant")]
    question = "\n".join(turns) if len(turns) > 1 else episode.question or "(none was given)"
    prompt = judge_prompt(route, question, answer, await compute(_evidence, answer, episode, tools))
    meter.restart(clock := Clock(route.budget.timeout_s))
    try:
        score = await clock.within(ask(meter, [{"role": "user", "content": prompt}], read_verdict))
    except InputError as error:
        if isinstance(error, ConfigError) and not isinstance(error, NoVerdict):
            raise
        score = None
    return Gated(score, meter.usage.total_tokens)


def _evidence(answer: str, episode: Episode, tools: Tools) -> list[str]:
    """The text that the claims judge is shown of each source, or else the retrieved passages."""
    if not episode.has_claims_judge:
        return list(tools.sources)
    shown = brief(answer, claims_of(answer), tools.evidence(episode), episode.route)
    texts = defaultdict[str, list[str]](list)
    for place, (line, said) in enumerate(zip(shown.lines, shown.said, strict=True)):
        if place not in shown.by_user:
            texts[line.doc_id].append(said)
    return ["\n".join(lines) for lines in texts.values()]


async def without_a_judge(episode: Episode, tools: Tools) -> tuple[Episode, float] | None:
    """The episode as the local checks alone would leave it, and the time that they took.

    It is None if the route has no local checks, or they run out of time.
    """
    route = episode.route.model_copy(update={"judge_when": "never"})
    if not (route.local_checks and episode.draft):
        return None
    if not episode.judges_claims(episode.draft) or episode.draft.checked_by:
        return replace(episode, route=route), 0.0  # they have run already
    tools.meter.restart(clock := Clock(route.budget.timeout_s))
    try:
        return await clock.within(assess(replace(episode, route=route), tools)), clock.charged()
    except OutOfTime:
        return None


def trials(
    own: RouteSettings, episodes: dict[str, Episode], costs: Costs, alone: tuple[str, Episode] | None
) -> list[Trial]:
    """What the threshold policy does under the route's own settings, which come first, and under others.

    `alone` is the node where a route with no judge would decide, and the episode that it would have there.
    """
    ways = [(own, episodes)]
    if own.get("revise") == "auto":
        ways.append((own | {"revise": "never"}, episodes))
    if alone and episodes[START].has_judge:
        node, episode = alone
        changes: RouteSettings = {"revise": "never", "samples": [int(node)]} if episode.generates else {}
        ways.append((own | changes | {"judge_when": "never"}, {START: episodes[START], node: episode}))
    thresholds = dict.fromkeys((own["min_confidence"], *_THRESHOLDS))
    return [
        _trial(settings | {"min_confidence": least}, reached, costs)
        for settings, reached in ways
        for least in thresholds
    ]


def _trial(settings: RouteSettings, episodes: dict[str, Episode], costs: Costs) -> Trial:
    route = episodes[START].route.model_copy(update=dict(_as_on_a_route(settings)))
    episodes = {node: replace(episode, route=route) for node, episode in episodes.items()}
    *nodes, action = usual_path(episodes, costs)
    path = [START, *nodes]
    spent = [(action_to(to) == Action.SAMPLE, costs[node][to].tokens) for node, to in pairwise(path)]
    answering, judging = (sum(n for samples, n in spent if samples == wanted) for wanted in (True, False))
    last = episodes[path[-1]]
    declines = bool(last.draft and last.draft.kind == "declined")  # its confidence is 0, and no estimate
    is_out = action == "emit" or (declines and passes_the_decline(last))
    return Trial(settings, path[-1], is_out, None if declines else PRIOR(last), answering, judging)


def _as_on_a_route(settings: RouteSettings) -> Iterator[tuple[str, object]]:
    return ((name, tuple(value) if isinstance(value, list) else value) for name, value in settings.items())
