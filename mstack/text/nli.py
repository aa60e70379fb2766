"""Natural language inference: does one text entail another, or contradict it?"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mstack.config.sections import Checkers
from mstack.errors import ConfigError
from mstack.runtime.batching import by_size, remembered
from mstack.runtime.hub import batch_size, pretrained
from mstack.runtime.speedups import first_token_only
from mstack.runtime.turns import checkpoint, paced
from mstack.text.quantities import respell, standard_dates
from mstack.text.words import is_english

_WINDOW = 512
_BATCH = 384  # tokens
_LONGEST = 4 * _WINDOW  # characters; a longer pair costs no more, as it is not read
_TASK = "SequenceClassification"

Pair = tuple[str, str]  # a premise and a hypothesis


class Inference(NamedTuple):
    """The probabilities that a premise entails a hypothesis, and that it contradicts it."""

    entails: float
    contradicts: float


_known: dict[tuple[str, Pair], Inference] = {}  # only the model thread uses it


def checker_for(checkers: Checkers, *texts: str) -> str | None:
    """The NLI model that can read these texts, if the route has one."""
    return checkers.nli if all(map(is_english, texts)) else checkers.multilingual


def infer(name: str, premise: str, hypothesis: str, question: str = "") -> Inference:
    """The inference for one pair, as `infer_all` gives it."""
    return infer_all(name, [(premise, hypothesis)], question)[0]


def infer_all(name: str, pairs: Sequence[Pair], question: str = "") -> list[Inference]:
    """The inference for each pair of premise and hypothesis, from the NLI model `name`.

    These are the model's probabilities, except that no premise entails a quantity that it does not hold.
    """
    asked, respelt = list[Pair](), list[str | None]()
    for premise, hypothesis in (map(_readable, pair) for pair in pairs):
        checkpoint()
        respelt.append(respell(hypothesis, premise, question))
        asked.append((premise, respelt[-1] or hypothesis))
    found = remembered(_known, _inferences, name, asked, _size)
    return [
        one._replace(entails=0.0) if new is None else one for one, new in zip(found, respelt, strict=True)
    ]


def _size(pair: Pair) -> int:
    return min(len(pair[0]) + len(pair[1]), _LONGEST)


def _readable(text: str) -> str:
    """The text without the shorthand that NLI models misread, as in "order #482" and "eta: 5 May"."""
    text = re.sub(r"(?<!\w)#(?=\w*\d)", "", standard_dates(text))
    return re.sub(r"\bETA\b|\beta(?=:| is\b)", "expected arrival", text)


def _inferences(name: str, pairs: list[Pair]) -> list[Inference]:
    distinct, found = sorted(set(pairs)), dict[Pair, Inference]()
    with first_token_only(pretrained(name, _TASK)[1]):
        for batch, inputs in _batches(name, distinct):
            found.update(zip((distinct[i] for i in batch), _run(name, inputs), strict=True))
    # A pair that is too long gets no verdict, as one on part of a text says nothing of the whole.
    return [found.get(pair, Inference(0.0, 0.0)) for pair in pairs]


def _batches(name: str, pairs: list[Pair]) -> Iterator[tuple[list[int], Any]]:
    """The pairs that fit the model, by length: their places and the model's inputs."""
    tokenizer, model = pretrained(name, _TASK)
    premises, hypotheses = map(list, zip(*pairs, strict=True))
    encoded = tokenizer(premises, hypotheses, split_special_tokens=True, verbose=False)
    sizes = {i: len(ids) for i, ids in enumerate(encoded["input_ids"]) if len(ids) <= _WINDOW}
    for batch in paced(list(by_size(sizes, sizes.__getitem__, batch_size(model, _BATCH)))):
        chosen = {key: [rows[i] for i in batch] for key, rows in encoded.items()}
        yield batch, tokenizer.pad(chosen, padding_side="right", return_tensors="pt", verbose=False)


def _run(name: str, inputs: Any) -> list[Inference]:
    _, model = pretrained(name, _TASK)
    import torch

    # Models order their labels differently.
    labels = {label.lower()[:6]: int(i) for i, label in model.config.id2label.items()}
    if "entail" not in labels:
        raise ConfigError(f"checkers.nli: the model '{name}' has no entailment label.")
    with torch.inference_mode():
        rows = model(**inputs.to(model.device)).logits.float().softmax(-1).tolist()
    return [Inference(p[labels["entail"]], p[labels["contra"]] if "contra" in labels else 0.0) for p in rows]
