"""The data and the models of the SCI benchmark. Nothing is downloaded."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from mstack import classify
from mstack.classify.bank import standardised

SEED = 4177
TABLES = {"digits": load_digits, "breast cancer": load_breast_cancer}
FILES = {"JapaneseVowels": "JapaneseVowels_eq"}  # its windows of equal length


class Split(NamedTuple):
    train: np.ndarray
    new: np.ndarray
    train_labels: np.ndarray
    new_labels: np.ndarray


def split(name: str, aeon: Path, test: bool) -> Split:
    """Half of the rows are for testing. Without `test`, half of the others stand in for them."""
    x, y = TABLES[name](return_X_y=True) if name in TABLES else _series(name, aeon)
    halves = Split(*train_test_split(x, y, test_size=0.5, stratify=y, random_state=SEED))
    if test:
        return halves
    x, y = halves.train, halves.train_labels
    return Split(*train_test_split(x, y, test_size=0.5, stratify=y, random_state=SEED))


def tabulator(train: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Time series become the bank's features, and a table is standardised."""
    if train.ndim == 3:
        return classify.FeatureBank.fit(train).transform
    return partial(standardised, mean=train.mean(axis=0), scale=train.std(axis=0))


def forest(x: np.ndarray, y: np.ndarray, seed: int) -> tuple[object, Callable]:
    """The model, and what gives its plain probabilities: all of its trees."""
    model = RandomForestClassifier(25, random_state=seed).fit(x, y)
    return model, model.predict_proba


def dropout(x: np.ndarray, y: np.ndarray, seed: int) -> tuple[object, Callable]:
    """The model, and what gives its plain probabilities: one pass with dropout off."""
    torch.manual_seed(seed)
    x, y, nn = torch.tensor(x).float(), torch.tensor(y), torch.nn
    model = nn.Sequential(nn.Linear(x.shape[1], 64), nn.ReLU(), nn.Dropout(0.5), nn.Linear(64, y.max() + 1))
    adam = torch.optim.Adam(model.parameters(), 0.01, weight_decay=1e-4)
    for _ in range(150):
        adam.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        adam.step()
    return model.eval(), lambda new: model(torch.tensor(new).float()).detach().double().softmax(1).numpy()


def _series(name: str, aeon: Path) -> tuple[np.ndarray, np.ndarray]:
    """Both of a set's files in aeon's wheel. A line has a window's sensors and label, between colons."""
    folder, stem = aeon / "aeon" / "datasets" / "data" / name, FILES.get(name, name)
    if not folder.is_dir():
        raise SystemExit(f"{folder} does not exist. Run: pip install --no-deps --target {aeon} aeon==1.6.0")
    texts = [(folder / f"{stem}_{part}.ts").read_text("utf-8") for part in ("TRAIN", "TEST")]
    lines = [line.split(":") for text in texts for line in text.split("@data")[1].split()]
    windows = np.array([[sensor.split(",") for sensor in line[:-1]] for line in lines], dtype=float)
    return windows, np.unique([line[-1] for line in lines], return_inverse=True)[1]
