"""Telling from measured rates which jobs cannot finish within their caps, and how long the line is."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from mstack.errors import Overloaded
from mstack.runtime.jobs import Job

_DOUBT = 1.25  # a job with the thread to itself is refused only if it would miss its cap by this factor
# A request's first pass is seldom its last, so it starts only with time for this many. Under lasting overload
# each request would otherwise reach the front just too late, and none would finish.
_ROOM = 8

_sheds_until = 0.0  # when the work should be done that last crowded a job out


def refuse_the_hopeless(line: Sequence[Job]) -> None:
    """Mark each job in line that cannot finish within its request's cap, so that it ends with Overloaded."""
    global _sheds_until
    ahead = 0.0
    for job in line:
        if job.error or not (own := job.remaining()):
            continue
        if job.clock and not job.is_batch:
            left = job.clock.left()
            needs = own if job.account.has_begun else max(own, min(_ROOM * own, job.clock.limit / 2))
            # A rate that is remembered may be stale, so alone it refuses nothing. The job measures it anew.
            is_too_large = job.remaining(only_firm=True) > _DOUBT * left
            if is_too_large or (ahead and ahead + needs > left):
                job.error = job.clock.refusal = _refusal(own, job.served, ahead, job.clock.limit)
                _sheds_until = _sheds_until if is_too_large else time.monotonic() + ahead
                continue
        ahead += own


def _refusal(own: float, served: float, ahead: float, cap: float) -> Overloaded:
    waits = f" after {ahead:.1f} s of other requests' work" if ahead else ""
    advice = "Send less text, or raise the cap." if served + own > cap else "Try again shortly."
    return Overloaded(
        f"The local checks need about {own:.1f} s more{waits}, and cannot finish within the time cap of "
        f"{cap:g} s (budget.timeout_s). {advice}",
        math.ceil(ahead or own),
    )


def note_a_lost_wait(job: Job, seconds: float) -> None:
    """Blame overload if a job's cap has passed `seconds` after it came, and it spent half the cap in line."""
    clock, waited = job.clock, seconds - job.served_so_far()
    if clock and not job.is_batch and clock.left() <= 0 and waited > clock.limit / 2:
        said = f"The local checks were kept waiting for most of the time cap of {clock.limit:g} s."
        clock.refusal = clock.refusal or Overloaded(f"{said} Try again shortly.")


def shedding(jobs: Sequence[Job]) -> float:
    """The seconds for which the work that last crowded a job out should go on, or 0 if it is done."""
    return max(_sheds_until - time.monotonic(), 0.0) if any(job.remaining() for job in jobs) else 0.0


def backlog(jobs: Sequence[Job]) -> float:
    """The seconds that a new request of ordinary size would wait for the model thread.

    The largest job is left out, as smaller ones pass it. A job that cannot be paused, such as a slow plug-in,
    shows in how long the others have waited.
    """
    live = [job for job in jobs if job.clock and not (job.is_batch or job.error)]
    return max([sum(sorted(job.remaining() for job in live)[:-1]), *(job.waited() for job in live)])
