"""APS and RAPS on Banking77 (Casanueva et al.): calibrate on half of the test rows, test on the rest."""

import argparse
import csv
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from mstack import classify

VARIANTS = {
    "default": {},
    "allow_empty=False": {"allow_empty": False},
    "randomize=False": {"randomize": False},
}
COLUMNS = ("coverage", "mean size", "empty", "single", "accuracy of single")


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = [(row["text"], row["category"]) for row in csv.DictReader(file)]
    return tuple(np.array(rows).T)


def one_split(table: np.ndarray, labels: np.ndarray, seed: int, **options) -> list[float]:
    ours, theirs = np.array_split(np.random.default_rng(seed).permutation(len(table)), 2)
    found = classify.calibrate(table[ours], labels[ours], seed=seed, **options).predict(table[theirs])
    covered = np.array([label in one.labels for label, one in zip(labels[theirs], found, strict=True)])
    sizes = np.array([len(one.labels) for one in found])
    single = sizes == 1
    return [covered.mean(), sizes.mean(), (sizes == 0).mean(), single.mean(), covered[single].mean()]


def report(table: np.ndarray, labels: np.ndarray, classes: tuple, splits: int) -> None:
    accuracy = (np.array(classes)[table.argmax(axis=1)] == labels).mean()
    print(f"Accuracy {accuracy:.3f} on {len(table)} rows. Means of {splits} splits, ± 1.96 errors.")
    print("method | options |", " | ".join(COLUMNS), "| coverage, 5th to 95th percentile")
    for method in ("aps", "raps"):
        for variant, options in VARIANTS.items():
            settings = {"classes": classes, "method": method, **options}
            runs = np.array([one_split(table, labels, seed, **settings) for seed in range(splits)])
            errors = 1.96 * runs.std(axis=0, ddof=1) / np.sqrt(splits)
            cells = [
                f"{mean:.4f} ± {error:.4f}" for mean, error in zip(runs.mean(axis=0), errors, strict=True)
            ]
            low, high = np.percentile(runs[:, 0], [5, 95])
            print(method, variant, *cells, f"{low:.3f} to {high:.3f}", sep=" | ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--splits", type=int, default=200)
    args = parser.parse_args()
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    model = make_pipeline(words, LogisticRegression(C=20, max_iter=300))
    model.fit(*read(args.data / "banking77" / "train.csv"))
    texts, labels = read(args.data / "banking77" / "test.csv")
    report(model.predict_proba(texts), labels, model.classes_, args.splits)


if __name__ == "__main__":
    main()
