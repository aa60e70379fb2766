"""Running the paired probes on a request, and logging what they show."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Collection
from dataclasses import replace

from mstack.actions import Tools, probes
from mstack.actions.views import View
from mstack.episode import Episode
from mstack.errors import ConfigError, InputError
from mstack.runtime.clock import Clock
from mstack.store.log import Log


async def probe(
    log: Log,
    name: str,
    id: str,
    under: str,
    answer: str,
    episode: Episode,
    tools: Tools,
    only: Collection[str] = (),
) -> int:
    """The tokens that it took. Each pair has the route's caps to itself, and one over them is left out."""
    rng, tokens = random.Random(), 0
    for bias, pair in probes.pairs(View.of(episode, tools), answer, rng).items():
        if only and bias not in only:
            continue
        tools.meter.restart(clock := Clock(episode.route.budget.timeout_s))
        try:
            score = await clock.within(probes.score(pair, replace(episode, samples=()), tools))
        except ConfigError:
            raise
        except InputError:
            continue
        finally:
            tokens += tools.meter.usage.total_tokens
        facts = {"request": id, "under": under, "score": score, "tokens": tools.meter.usage.total_tokens}
        await asyncio.to_thread(log.history.add, name, "probe", bias, facts)
    return tokens
