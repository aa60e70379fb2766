"""What a degraded sensor keeps of its weight, and what updates do to the interpreter."""

import numpy as np

from benchmarks.measures import gain, interval
from benchmarks.sci_data import Split
from mstack import classify
from mstack.classify.precision import certainty
from mstack.learn.measures import auroc

STEPS = 20


def sensors(name: str, rows: Split) -> None:
    """Each sensor fails in turn, in every window. Noise has that sensor's spread in the training rows."""
    rng = np.random.default_rng(0)
    bank = classify.FeatureBank.fit(rows.train)
    weighted = classify.Interpreter.fit(rows.train, rows.train_labels, bank=bank)
    unweighted = classify.Interpreter.fit(bank.values(rows.train), rows.train_labels)
    faults = {
        "none": lambda x, noise: x,
        "stuck": lambda x, noise: x[:, :1],
        "only noise": lambda x, noise: x.mean() + noise,
        "noise added": lambda x, noise: x + noise,
        "gain of 3": lambda x, noise: 3 * x,
    }
    print(f"\n{name}, {len(rows.new)} windows, {len(bank.names)} features")
    healthy = bank.weights(rows.new)
    for fault, spoil in faults.items():
        found = []
        for i, sensor in enumerate(bank.sensors):
            x, own = rows.new.copy(), np.array([sensor in n.split(":")[0].split(" & ") for n in bank.names])
            x[:, i] = spoil(x[:, i], rng.normal(0, rows.train[:, i].std(), x[:, i].shape))
            spoilt = bank.weights(x)
            weights = [w[:, which].sum(axis=1) for which in (own, ~own) for w in (spoilt, healthy)]
            tables = weighted.predict_proba(x), unweighted.predict_proba(bank.values(x))
            found.append([*weights, *(p.argmax(axis=1) == rows.new_labels for p in tables)])
        windows = np.mean(found, axis=0).T  # a row for each window, so that its repeats are drawn together
        print(f"  {fault}")
        print("    its weight kept:", interval(windows[:, 0:2], lambda a, b: a.sum() / b.sum()))
        print("    others' kept:", interval(windows[:, 2:4], lambda a, b: a.sum() / b.sum()))
        print("    accuracy, weighted and not:", *windows[:, 4:].mean(axis=0).round(3))
        print("    difference:", interval(windows[:, 4:], lambda a, b: (a - b).mean()), flush=True)


def interpreter(name: str, rows: Split) -> None:
    """Updates see half of the new rows, and are measured on the other half."""
    bank = classify.FeatureBank.fit(rows.train) if rows.train.ndim == 3 else None
    first = classify.Interpreter.fit(rows.train, rows.train_labels, bank=bank)
    pairs = zip(first.explain(rows.new), rows.new_labels, strict=True)
    table = np.array([(one.marker == label, one.confidence, one.explained) for one, label in pairs], float)
    print(
        f"\n{name}: accuracy, confidence and share explained by three features", table.mean(axis=0).round(3)
    )
    print("  confidence less accuracy:", interval(table, lambda right, sure, _: (sure - right).mean()))
    seen, held, labels = rows.new[::2], rows.new[1::2], rows.new_labels[1::2]
    for title, feedback in {"no feedback": None, "feedback": dict(enumerate(rows.new_labels[::2]))}.items():
        last = first
        for _ in range(STEPS):
            last = last.update(seen, feedback).interpreter
        p, q = first.predict_proba(held), last.predict_proba(held)
        was, now = p.argmax(axis=1) != labels, q.argmax(axis=1) != labels
        print(f"  {title}: {last.updates} of {STEPS} steps kept")
        print(f"    entropy {1 - certainty(p).mean():.3f} to {1 - certainty(q).mean():.3f}")
        print(
            f"    accuracy {1 - was.mean():.3f} to {1 - now.mean():.3f}:",
            interval(np.c_[was, now], lambda a, b: (a - b).mean()),
        )
        scores = np.c_[now, certainty(p), certainty(q)]
        print(
            f"    AUROC by ΔSP from before {auroc(now, certainty(p)):.3f}, less that from after:",
            interval(scores, gain(auroc)),
            flush=True,
        )
