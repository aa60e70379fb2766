"""The ladder in seeded simulations where the true risk of any threshold is known."""

import dataclasses
import json

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy.stats import binom

import mstack
from benchmarks import worlds
from mstack.learn.certify import boundary
from mstack.learn.certify.open_ladder import OpenLadder
from mstack.learn.certify.outlook import outlook
from mstack.learn.certify.rungs import Rungs

DELTA = 0.1


def is_within_delta(is_over):
    return sum(is_over) <= binom.ppf(0.99, len(is_over), DELTA)


def world(seed=0, planned=150, kind=worlds.FIRST, size=2000):
    rng = np.random.default_rng(seed)
    reference, pool = kind.draw(rng, 1000), kind.draw(rng, size)
    ladder = OpenLadder(reference.scores, pool.scores, alpha=kind.alpha, planned=planned)
    return ladder, pool.scores, rng.random(size) >= pool.risks


def climb(ladder, right, most=10**6, **options):
    asked = []
    while len(asked) < most and (i := ladder.next(**options)) is not None:
        ladder.label(i, correct=right[i])
        asked.append(i)
    return asked


def state(ladder):
    return ladder.certified, ladder.testing, ladder.next(), ladder.labels, ladder.status


@pytest.mark.parametrize(("alpha", "level", "planned"), [(0.1, 0.1, 100), (0.05, 0.07, 150), (0.3, 0.01, 20)])
def test_a_rung_at_exactly_alpha_passes_with_nearly_but_at_most_its_level(alpha, level, planned):
    running, passed = {0: 1.0}, 0.0  # the chance of each error count, among the runs that have not passed
    for most in boundary.most_errors(700, alpha, level, planned):
        counts = range(min(running), max(running) + 2)
        running = {k: running.get(k, 0) * (1 - alpha) + running.get(k - 1, 0) * alpha for k in counts}
        passed += sum(running.pop(k) for k in counts if k <= most)
    assert 0.9 * level < passed <= level


@pytest.mark.parametrize(
    ("kind", "planned", "how"),
    [
        (worlds.TIED, 80, {}),
        (worlds.USELESS, 60, {}),
        (worlds.WRONG_AT_TOP, 60, {}),
        (worlds.FALSELY_SHARP, 80, {}),
        (worlds.USELESS, 60, {"skips": 0.8}),
        (worlds.USELESS, 30, {"nights": 5}),
        (worlds.LONG_ONES_WRONG, 60, {"by_claims": True}),
    ],
    ids=["ties", "useless", "wrong at the top", "two starts", "skips", "nightly", "claims"],
)
def test_wherever_one_stops_the_trials_over_the_cap_stay_within_delta(kind, planned, how):
    assert is_within_delta(worlds.trials(kind, 100, planned, **how).is_over)


def test_the_simulation_catches_a_test_that_is_repeated_at_every_label(monkeypatch):
    counts = np.arange(1, 2000)
    repeated = binom.ppf(DELTA, counts, 0.1).astype(int) - 1
    monkeypatch.setattr(boundary, "most_errors", lambda count, *_: repeated[:count])
    assert not is_within_delta(worlds.trials(worlds.USELESS, 100, 150).is_over)


def test_a_cap_on_answers_is_no_cap_on_claims():
    """Only 1% of these answers are wrong, and over 10% of their claims."""
    kind = worlds.LONG_ONES_WRONG
    assert worlds.trials(kind, 10, 100).coverage.min() > 0
    assert kind.truth(0.0, max_claims=40)[1] > kind.alpha


def test_a_hundred_labels_certify_a_quarter_of_the_answers():
    assert worlds.trials(worlds.FIRST, 100, 100).coverage.mean() > 0.25


def test_a_sharp_judge_is_certified_high_with_no_setting():
    assert np.mean(worlds.trials(worlds.SHARP, 100, 150).coverage > 0.87) >= 0.8


@pytest.mark.parametrize(
    ("scores", "start"),
    [
        (np.linspace(0.5, 1, 1000), 0.15),
        (np.linspace(0.985, 0.999, 1000), 1),
        ([*np.linspace(0.91, 0.98, 900), *[None] * 100], 0.9),
        ([*np.linspace(4, 6, 900), *np.linspace(-5, -1, 100)], 0.9),
    ],
)
def test_the_start_comes_from_the_scores(scores, start):
    assert mstack.Ladder(scores, scores, alpha=0.05, planned=150).testing.coverage == start
    assert mstack.Ladder(scores, scores, alpha=0.05, planned=1000).testing.coverage == 0.15


def test_a_high_start_that_fails_gives_way_to_the_low_one():
    ladder, scores, _ = world(kind=worlds.SHARP)
    assert ladder.testing.coverage > 0.85
    climb(ladder, scores > 0.96)
    assert 0.15 <= ladder.coverage < 0.45


def test_a_cap_on_claims_emits_more_where_wrong_answers_are_mostly_right():
    by_answers, by_claims = (
        worlds.trials(worlds.PARTLY_WRONG, 10, 150, by_claims=by) for by in (False, True)
    )
    assert by_claims.coverage.mean() > by_answers.coverage.mean() + 0.15


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", [worlds.FIRST, worlds.TIED, worlds.SHARP])
def test_the_state_depends_only_on_the_labels_that_stand(kind, seed):
    ladder, scores, right = world(seed, kind=kind)
    asked = climb(ladder, right, 90)
    stored = json.dumps(dataclasses.asdict(ladder.rungs))
    again = OpenLadder.resume(TypeAdapter(Rungs).validate_json(stored), [*scores, 0.99, None])
    for i in np.random.default_rng(seed).permutation([*asked, len(scores)]):
        again.label(i, True)
        assert again.threshold is None or again.labels > 20
    for i in asked:
        again.label(i, right[i] or None)  # a skipped answer is a wrong one
    again.undo(len(scores))
    assert state(again) == state(ladder)


def test_a_ladder_made_again_with_a_longer_pool_carries_on():
    scores, claims = np.random.default_rng(0).beta(5, 1, 900), [1, 2, 3] * 300
    first, again = (
        mstack.Ladder(
            scores[:300], scores[300:end], 0.3, reference_claims=claims[:300], pool_claims=claims[300:end]
        )
        for end in (700, 900)
    )
    for i in climb(first, [True] * 400, 30):
        again.label(i, True)
    assert first.threshold and state(again) == state(first)


def test_a_label_counts_only_once_those_before_it_are_in():
    ladder, _, _ = world()
    first, *later = ladder.members(0)[:60]
    for i in later:
        ladder.label(i, True)
    assert (ladder.threshold, ladder.testing.labels, ladder.next()) == (None, 0, first)
    ladder.label(first, False)
    assert ladder.threshold is not None
    ladder.undo(first)
    assert ladder.threshold is None


def test_batches_for_several_reviewers_waste_few_labels():
    alone, together = [], []
    for seed in range(12):
        ladder, _, right = world(seed)
        climb(ladder, right)
        alone.append(ladder.coverage)
        ladder, _, right = world(seed)
        while batch := ladder.upcoming(10):
            assert batch[0] == ladder.next() and len(set(batch)) == len(batch)
            for i in reversed(batch):
                ladder.label(i, right[i])
        assert ladder.labels == 150
        together.append(ladder.coverage)
    assert np.mean(together) > np.mean(alone) - 0.02


def test_it_says_why_it_stops_and_can_go_on():
    ladder, _, right = world(planned=40)
    assert (len(climb(ladder, right)), ladder.status) == (40, "spent")
    before = ladder.coverage
    climb(ladder, right, 200, past_plan=True)
    assert ladder.coverage > before
    small, _, right = world(size=50)
    climb(small, right)
    assert (small.status, small.threshold) == ("out of answers", None)
    assert "more requests" in outlook(small).needed_text
    perfect, _, _ = world()
    climb(perfect, [True] * 2000)
    assert (perfect.status, perfect.coverage, outlook(perfect).needed) == ("top", 1, 0)


def test_it_asks_only_for_answers_that_a_rung_would_emit():
    scores = [0.9, None, 0.9, None, 0.2] * 60
    ladder = mstack.Ladder(scores, scores, planned=100)
    asked = climb(ladder, [score == 0.9 for score in scores])
    assert {scores[i] for i in asked[:20]} == {0.9} and None not in {scores[i] for i in asked}
    assert (ladder.threshold, ladder.coverage) == (0.9, 0.4)
    never = OpenLadder([None] * 5, [None] * 5)
    assert (never.next(), never.threshold, outlook(never).needed_text) == (
        None,
        None,
        "No answer can be emitted.",
    )


def test_with_a_cap_on_claims_a_reply_longer_than_the_reference_is_never_asked_for():
    claims = [2, 4] * 100
    ladder = OpenLadder([1] * 200, [1] * 202, reference_claims=claims, pool_claims=[9, 0, *claims])
    asked = [claims[i - 2] for i in ladder.members(0)]
    assert ladder.max_claims == 4 and ladder.members(0).min() >= 2
    assert asked.count(4) == 100 and 35 < asked.count(2) < 65
    i = ladder.members(0)[0]
    for label, share in (({"wrong_claims": 1}, 1 / asked[0]), ({"correct": False}, 1), ({}, 1)):
        ladder.label(i, **label)
        assert ladder.testing.wrong == share
    with pytest.raises(mstack.InputError, match="wrong_claims must be from 0 to"):
        ladder.label(i, wrong_claims=5)


def test_the_estimate_is_about_the_median_of_what_it_takes():
    enough = []
    for seed in range(24):
        ladder, _, right = world(seed, planned=300)
        climb(ladder, right, 25)
        told = outlook(ladder)
        assert seed or told == outlook(ladder)
        climb(ladder, right, told.needed or 0)
        enough.append(ladder.coverage > 0)
    assert 0.4 < np.mean(enough) < 0.9


def test_the_estimate_says_when_labels_are_unlikely_to_help():
    ladder, _, _ = world()
    climb(ladder, np.arange(2000) % 3 > 0, 60)
    told = outlook(ladder)
    assert (told.needed, told.likely_coverage) == (None, 0) and "unlikely" in told.needed_text
    assert told.forecast_text == "50 more labels have little chance of certifying anything."


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mstack.Ladder([], [0.5]), "reference_scores is empty"),
        (lambda: mstack.Ladder([0.5], [0.1, float("nan")]), r"pool_scores\[1\] is NaN"),
        (lambda: mstack.Ladder([[0.5]], [0.5]), "flat list"),
        (lambda: mstack.Ladder(0.5, [0.5]), "flat list"),
        (lambda: mstack.Ladder([0.5], [0.5], alpha=10), "alpha must be"),
        (lambda: mstack.Ladder([0.5], [0.5], planned=0), "planned must be"),
        (lambda: mstack.Ladder([0.5], [0.5], pool_claims=[1]), "needs both"),
        (lambda: mstack.Ladder([0.5], [0.5], reference_claims=[1.5], pool_claims=[1]), "whole number"),
        (lambda: mstack.Ladder([0.5], [0.5]).label(-1, True), "not an index"),
        (lambda: mstack.Ladder([0.5], [0.5]).label(0, "no"), "correct must be"),
        (lambda: mstack.Ladder([0.5], [0.5]).label(0, wrong_claims=1), "needs a ladder with"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(mstack.InputError, match=message):
        call()
