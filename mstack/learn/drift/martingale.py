"""A test for change that stays valid however often it is looked at, and however long it runs."""

from __future__ import annotations

import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

Tally = list[tuple[float, int]]  # each value, and how many rows had it

SIGNALS = {
    "entropy": "token entropy",
    "disagreement": "disagreement between samples",
    "citation_coverage": "citation coverage",
    "distance": "the distance from known questions",
    "wording": "the share of unusual words",
    "question_length": "the length of the questions",
    "prompt_length": "the length of the prompts",
    "kind": "the share of the rarer kinds of request",
}
LEVEL = 0.05  # the chance that a certificate ever has a false alarm, on independent requests like its rows

_TESTS = 2 * len(SIGNALS) + 1  # each signal may rise or fall, and the risk may rise
_LEVEL_PER_TEST = LEVEL / 2 / _TESTS  # half is for untypical calibration rows, and half for the stream
_BETS = np.array([0.1, 0.3, 0.6, 0.9])  # shares of the largest stake that cannot lose everything
_BUCKETS = 1024


def features(signals: Mapping[str, float], question: str, words: Sequence[int]) -> dict[str, float]:
    """The values that the drift tests watch, for a request as it ended.

    They are rounded, to keep the calibration's tallies short. `words` is from `word_counts`.
    """
    found = {
        "entropy": signals.get("token_entropy"),
        "disagreement": 1 - signals["vote"] if "vote" in signals else None,
        "citation_coverage": signals.get("citation_coverage"),
        "distance": signals.get("distance"),
        "wording": surprise(question, words),
        "question_length": _size(len(question)),
        "prompt_length": _size(signals["prompt_length"]) if "prompt_length" in signals else None,
    }
    return {name: round(value, 2) for name, value in found.items() if value is not None}


def _size(characters: float) -> int:
    """A length on a log scale of half octaves, so that a word more in a template is seldom a change."""
    return round(2 * math.log2(1 + characters))


def word_counts(questions: Iterable[str]) -> list[int]:
    """How many questions have a word in each hash bucket.

    Many words share a bucket, so a certificate that stores the counts holds no text.
    """
    counts = Counter(bucket for question in questions for bucket in set(_buckets(question)))
    return [counts[bucket] for bucket in range(_BUCKETS)]


def surprise(question: str, words: Sequence[int]) -> float | None:
    """How unusual a question's words are: the mean of -log(each word's share in the counts `words`).

    It is a distance that needs no model. It is None if the question or the counts have no words.
    """
    buckets, total = _buckets(question), sum(words) + 0.1 * _BUCKETS
    if not (buckets and any(words)):
        return None
    return sum(-math.log((words[bucket] + 0.1) / total) for bucket in buckets) / len(buckets)


def _buckets(question: str) -> list[int]:
    found = re.findall(
        r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", re.sub(r"\d+", "0", question[-2000:].casefold())
    )
    return [zlib.crc32(word.encode()) % _BUCKETS for word in found]


def rank(value: float, usual: Tally) -> float:
    """The share of the calibration rows under this value, with ties counting half."""
    return sum(n * ((v < value) + (v == value) / 2) for v, n in usual) / sum(n for _, n in usual)


def most_mean_rank(usual: Tally, policies: int) -> float:
    """How high the mean rank of unchanged traffic can be, as the calibration rows are only a sample.

    That mean is the average of n independent ranks, each sub-Gaussian with variance at most 1/12.
    """
    return 0.5 + math.sqrt(math.log(policies / _LEVEL_PER_TEST) / (6 * sum(n for _, n in usual)))


def ranks(found: Mapping[str, float], usual: Mapping[str, Tally], policies: int) -> dict[str, list[float]]:
    """For each feature: a request's rank among the calibration rows, and the most that its mean may be."""
    return {
        name: [rank(value, usual[name]), most_mean_rank(usual[name], policies)]
        for name, value in found.items()
        if name in usual
    }


class Detector:
    """Evidence that, from some point on, values from 0 to 1 have had a mean above their bound.

    A bet that starts at step k multiplies its stake by 1 + bet (value / bound - 1) at each later step. With
    no change that is a supermartingale. The stakes 1/log(k + 2) - 1/log(k + 3) sum to under 1, so by
    Ville's inequality the total reaches 1 / level with probability at most level, over all time.
    """

    def __init__(self) -> None:
        self._wealth = np.zeros(len(_BETS))

    def add(self, step: int, value: float, bound: float) -> bool:
        """Take the next value, and say whether to raise the alarm.

        `step` counts from 1, and each is used once.
        """
        stake = 1 / math.log(step + 2) - 1 / math.log(step + 3)
        self._wealth = ((self._wealth + stake) * (1 + _BETS * (value / bound - 1))).clip(max=1e12)
        return bool(self._wealth.mean() >= 1 / _LEVEL_PER_TEST)


class Detectors:
    """A detector for each feature and each direction that it can move in."""

    def __init__(self) -> None:
        self._each = defaultdict[tuple[str, str], Detector](Detector)

    def add(self, step: int, ranks: Mapping[str, Sequence[float]]) -> str | None:
        """Take a request's ranks, and return what has drifted, if anything."""
        for name, (rank, most) in ranks.items():
            for way, value in (("rose", rank), ("fell", 1 - rank)):
                if most < 1 and self._each[name, way].add(step, value, most):
                    return f"{SIGNALS[name]} {way}"
        return None
