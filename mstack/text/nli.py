"""Natural language inference: does one text entail another, or contradict it?"""

from __future__ import annotations

import functools
from typing import NamedTuple

from mstack.config.route import Checkers
from mstack.errors import ConfigError
from mstack.runtime.hub import pretrained
from mstack.runtime.threads import checkpoint
from mstack.text.quantities import respell, standard_dates
from mstack.text.words import is_english

_WINDOW = 512


class Inference(NamedTuple):
    entails: float
    contradicts: float


def checker_for(checkers: Checkers, *texts: str) -> str | None:
    """The NLI model that can read these texts, if the route has one."""
    return checkers.nli if all(map(is_english, texts)) else checkers.multilingual


def infer(name: str, premise: str, hypothesis: str, question: str = "") -> Inference:
    """The model's probabilities, except that nothing entails a quantity that it does not hold."""
    premise, hypothesis = standard_dates(premise), standard_dates(hypothesis)
    respelt = respell(hypothesis, premise, question)
    found = _classify(name, premise, respelt or hypothesis)
    return found if respelt is not None else found._replace(entails=0.0)


@functools.lru_cache(maxsize=20_000)
def _classify(name: str, premise: str, hypothesis: str) -> Inference:
    checkpoint()
    tokenizer, model = pretrained(name, "SequenceClassification")
    import torch

    # Models order their labels differently.
    labels = {label.lower()[:6]: int(i) for i, label in model.config.id2label.items()}
    if "entail" not in labels:
        raise ConfigError(f"checkers.nli: the model '{name}' has no entailment label.")
    pair = tokenizer(premise, hypothesis, return_tensors="pt", split_special_tokens=True, verbose=False)
    if pair["input_ids"].shape[1] > _WINDOW:
        return Inference(0.0, 0.0)  # a verdict on part of a text is no verdict on the text
    with torch.inference_mode():
        p = model(**pair.to(model.device)).logits[0].float().softmax(-1).tolist()
    return Inference(p[labels["entail"]], p[labels["contra"]] if "contra" in labels else 0.0)
