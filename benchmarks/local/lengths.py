"""How long the local checks take on a long reply, and how that grows with its length."""

from pathlib import Path

from benchmarks.local.versions import run
from benchmarks.replies.rows import rows


def long_replies(code: Path, count: int) -> float:
    """The mean seconds for `count` of the assistant set's long replies, evenly spaced."""
    long = [row for row in rows("assistant", None) if row["kind"] == "long"]
    done = run(code, "checking.py", rows=long[:: len(long) // count][:count])
    return sum(one["seconds"] for one in done) / len(done)


def growth(code: Path) -> float:
    """The time for ten replies joined into one, as a multiple of the mean time for each alone.

    All are checked against all of their documents, which an untimed check has indexed.
    """
    ten = [row for row in rows("assistant", None) if row["kind"] == "paraphrase"]
    context = list(dict.fromkeys(text for row in ten for text in row["context"]))
    replies = [row["response"] for row in ten]

    def seconds(responses: list[str]) -> float:
        asked = [{"response": one, "context": context} for one in ["The office is open.", *responses]]
        return sum(one["seconds"] for one in run(code, "checking.py", rows=asked)[1:]) / len(responses)

    return seconds(["\n\n".join(replies)]) / seconds(replies)
