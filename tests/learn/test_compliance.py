"""The report for compliance: its figures, its intervals, and the page in a browser."""

# ruff: noqa: F811

import hashlib
import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pypdf

import mstack
from benchmarks import worlds
from mstack.learn.certify.testing import is_fitting
from mstack.report import rates
from mstack.report.compliance import compliance, compliance_page
from mstack.store.registry import Attempt
from tests.bench.test_report import page  # noqa: F401
from tests.chance import seeded  # noqa: F401
from tests.learn import test_calibrate
from tests.learn.scored import check, climb_of, configure, label, verdict
from tests.learn.test_climb import labelled, logged_once, stack  # noqa: F401
from tests.world import transcripts, write

MARKUP = '<img src=x onerror="document.title=1">{{ 7*7 }}'


def rates_of(found):
    return {one["name"]: one for one in found["rates"]}


def test_a_certified_route_prints_on_one_page(labelled, cli, page, home):
    stack = configure()
    certificate = stack.calibrate()
    served = check(stack, range(1000, 1005))
    run = cli("report", "--compliance")
    assert run.status == 0 and "lockers: in force" in run.out
    found, rung = json.loads(Path("compliance.json").read_text()), certificate.calibration.ladder
    measured, sample = rates_of(found), climb_of(stack).sample()
    low = [row for row in sample if not row.first_right]
    assert (measured["wrong_without"]["events"], measured["wrong_without"]["of"]) == (len(low), 50)
    assert [measured["wrong_with"][key] for key in ("events", "of", "high")] == [
        rung.wrong,
        rung.answers,
        0.2,
    ]
    assert measured["right_withheld"]["events"] == sum(
        row.first_right and row.score < rung.threshold for row in sample
    )
    assert found["drift"]["watched"] == len(served) and found["drift"]["alarm"] is None
    page.goto(Path("compliance.html").absolute().as_uri())
    (printed,) = pypdf.PdfReader(io.BytesIO(page.pdf(format="Letter"))).pages
    text = " ".join(printed.extract_text().split())
    key = hashlib.sha256((home / "signing.pub").read_bytes()).hexdigest()
    for part in (
        "With 90%",
        "at most 20% of the answers",
        "without M-Stack",
        "No alarm",
        certificate.id,
        key,
    ):
        assert part in text
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert cli("audit", "verify", "--key", home / "signing.pub").status == 0
    assert cli("policy", "show", certificate.id).status == 0


def test_with_too_few_labels_it_gives_the_rates_and_promises_nothing(stack, cli):
    assert "No logged answer is labelled" in compliance_page(climb_of(stack))
    label(climb_of(stack), 14, truth=lambda task: "wrong")
    found = json.loads(cli("report", "--compliance", "--json").out)
    assert (found["status"], found["certificate"]) == ("no certificate", None)
    assert found["progress"] == climb_of(stack).progress().message
    measured = rates_of(found)
    assert measured["wrong_without"]["of"] == found["labels"]["sample"] < measured["wrong_on_rung"]["of"]
    assert measured["wrong_with"]["value"] == 1 and "nothing is promised" in compliance_page(climb_of(stack))
    assert not Path("compliance.html").exists()


def test_it_never_shows_a_promise_that_no_answer_carries(labelled, home):
    stack = configure()
    id = stack.calibrate().id

    def faults(route):
        found = compliance(climb_of(route))
        assert found["status"] == "not in force" and "is in force" not in compliance_page(climb_of(route))
        return " ".join(found["faults"])

    assert "shadow mode" in faults(configure(mode="shadow"))
    assert "changed after it was made" in faults(configure("Stricter"))
    stack.log.history.add("lockers", "drift", id, {"reason": MARKUP})
    assert "drifted" in faults(configure()) and MARKUP not in compliance_page(climb_of(configure()))
    with closing(sqlite3.connect(home / "log.db")) as db, db:
        db.execute("UPDATE calibrations SET data = replace(data, '\"alpha\":0.2', '\"alpha\":0.01')")
    assert "was edited" in faults(configure())


def test_a_fitted_certificate_has_a_report_too(cli):
    route = test_calibrate.configure(**test_calibrate.ROUTE)
    assert "nothing to report" in cli("report", "--compliance").err
    after = route.calibrate(write(transcripts(200))).after
    assert cli("report", "--compliance", "--out", "a.html").status == 0
    (measured,) = json.loads(Path("a.json").read_text())["rates"]
    assert (measured["events"], measured["of"]) == (after.wrong, after.emitted)


def test_a_fits_draws_give_the_rates_too_but_its_certifying_rows_only_after_a_test(cli):
    stack = configure(min_confidence=0.8)
    results = check(stack, range(6))
    cli("review", "--method", "fit", "--export", "sheet.csv")
    said = "".join(f"{one.id},{one.action == 'emit'}\n" for one in results[:5])
    Path("sheet.csv").write_text(f"id,correct\n{said}")
    cli("review", "--method", "fit", "--import", "sheet.csv")
    certifying = [one.id for one in results if not is_fitting(one.id)]
    fitting = [one.action != "emit" for one in results[:5] if is_fitting(one.id)]
    early = rates_of(compliance(climb_of(stack)))["wrong_without"]
    assert (early["events"], early["of"]) == (sum(fitting), len(fitting)) and len(fitting) < 5
    assert f"{len(certifying)} drawn requests are kept for a test" in compliance_page(climb_of(stack))

    stack.log.registry.add_attempt("lockers", "check", Attempt("a fit", 0.08, 5, certifying))
    measured = rates_of(compliance(climb_of(stack)))
    counts = [(measured[name]["events"], measured[name]["of"]) for name in ("wrong_without", "wrong_with")]
    assert counts == [(2, 5), (0, 3)]
    assert "1 drawn requests have no verdict" in compliance_page(climb_of(stack))


def test_a_cap_on_claims_is_not_passed_off_as_one_on_answers():
    stack = configure(risk={"alpha": 0.3, "cap": "claims", "labels": 20})
    check(stack, range(50), "It is in the hall. The door is red. The key is blue. The floor is wet.")
    climb = climb_of(stack)
    while tasks := climb.next(count=10):
        for task in tasks:
            is_wrong = verdict(task) == "wrong"
            climb.label(task.id, verdict(task), wrong_claims=[1] * is_wrong)
    assert stack.calibrate().outcome == "certified"
    measured = rates_of(compliance(climb))
    assert measured["wrong_claims"]["high"] == 0.3 and measured["wrong_with"]["basis"] == "sample"
    assert "30% of the claims in the answers" in compliance_page(climb)


def test_the_intervals_hold_though_the_labels_chose_the_threshold():
    rng, world, misses = np.random.default_rng(0), worlds.FIRST, []
    scores, risks, *_ = world.traffic
    for _ in range(100):
        pool = world.draw(rng, 1000)
        ladder, right = (
            mstack.Ladder(world.draw(rng, 300).scores, pool.scores, planned=120),
            rng.random(1000) >= pool.risks,
        )
        for i in range(50):
            ladder.label(i, right[i])
        while (i := ladder.next()) is not None:
            ladder.label(i, right[i])
        rung = ladder.certified or ladder.testing
        sent = pool.scores >= rung.threshold
        found = rates.from_sample(
            [rates.Sampled(bool(right[i]), bool(right[i]) if sent[i] else None) for i in range(50)]
        )
        truths = [
            (found["wrong_without"], risks.mean()),
            (found["right_withheld"], (1 - risks) @ (scores < rung.threshold) / (1 - risks).sum()),
            (rates.from_test(rung.wrong, rung.labels), world.truth(rung.threshold)[1]),
        ]
        misses.append([not rate["low"] <= truth <= rate["high"] for rate, truth in truths])
    assert np.mean(misses, axis=0).max() <= 0.08
