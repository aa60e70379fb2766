"""Natural language inference: does one text entail another, or contradict it?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from mstack.config.route import Checkers
from mstack.errors import ConfigError
from mstack.runtime.batching import by_size, remembered
from mstack.runtime.hub import pretrained
from mstack.runtime.threads import checkpoint
from mstack.text.embeddings import Vectors
from mstack.text.quantities import respell, standard_dates
from mstack.text.words import is_english

_WINDOW = 512
_BATCH = 2500  # characters; short pairs gain from sharing a pass, and long ones lose

Pair = tuple[str, str]  # a premise and a hypothesis


class Inference(NamedTuple):
    entails: float
    contradicts: float


class Reading(NamedTuple):
    """An inference, with the model's states for each token of the hypothesis."""

    inference: Inference
    offsets: list[tuple[int, int]]
    states: Vectors  # token, layer, unit


_known: dict[tuple[str, Pair], Inference] = {}  # only the model thread uses it


def checker_for(checkers: Checkers, *texts: str) -> str | None:
    """The NLI model that can read these texts, if the route has one."""
    return checkers.nli if all(map(is_english, texts)) else checkers.multilingual


def infer(name: str, premise: str, hypothesis: str, question: str = "") -> Inference:
    return infer_all(name, [(premise, hypothesis)], question)[0]


def infer_all(name: str, pairs: Sequence[Pair], question: str = "") -> list[Inference]:
    """The model's probabilities, except that nothing entails a quantity that it does not hold."""
    dated = [(standard_dates(premise), standard_dates(hypothesis)) for premise, hypothesis in pairs]
    respelt = [respell(hypothesis, premise, question) for premise, hypothesis in dated]
    asked = [(premise, new or old) for (premise, old), new in zip(dated, respelt, strict=True)]
    found = remembered(_known, _inferences, name, asked)
    return [
        one._replace(entails=0.0) if new is None else one for one, new in zip(found, respelt, strict=True)
    ]


def read(name: str, pair: Pair, layers: Sequence[int]) -> Reading | None:
    """None if the pair does not fit the model."""
    inputs = _encode(name, [pair])
    if inputs["input_ids"].shape[1] > _WINDOW:
        return None
    (found,), out = _run(name, inputs, output_hidden_states=True)
    import torch

    own = [i for i, part in enumerate(inputs.sequence_ids(0)) if part == 1]
    states = torch.stack([out.hidden_states[layer][0, own] for layer in layers], dim=1)
    return Reading(found, [inputs.encodings[0].offsets[i] for i in own], states.float().cpu().numpy())


def _inferences(name: str, pairs: list[Pair]) -> list[Inference]:
    found: dict[Pair, Inference] = {}
    for batch in by_size(sorted(set(pairs)), lambda pair: len(pair[0]) + len(pair[1]), _BATCH):
        found.update(zip(batch, _classify(name, batch), strict=True))
    return [found[pair] for pair in pairs]


def _classify(name: str, batch: list[Pair]) -> list[Inference]:
    inputs = _encode(name, batch)
    if inputs["input_ids"].shape[1] <= _WINDOW:
        return _run(name, inputs)[0]
    if len(batch) > 1:
        return [_classify(name, [pair])[0] for pair in batch]
    return [Inference(0.0, 0.0)]  # a verdict on part of a text is no verdict on the text


def _encode(name: str, batch: list[Pair]) -> Any:
    checkpoint()
    tokenizer, _ = pretrained(name, "SequenceClassification")
    premises, hypotheses = map(list, zip(*batch, strict=True))
    options = {"padding": True, "return_tensors": "pt", "split_special_tokens": True, "verbose": False}
    return tokenizer(premises, hypotheses, **options)


def _run(name: str, inputs: Any, **options: bool) -> tuple[list[Inference], Any]:
    _, model = pretrained(name, "SequenceClassification")
    import torch

    # Models order their labels differently.
    labels = {label.lower()[:6]: int(i) for i, label in model.config.id2label.items()}
    if "entail" not in labels:
        raise ConfigError(f"checkers.nli: the model '{name}' has no entailment label.")
    with torch.inference_mode():
        out = model(**inputs.to(model.device), **options)
    rows = out.logits.float().softmax(-1).tolist()
    return [
        Inference(p[labels["entail"]], p[labels["contra"]] if "contra" in labels else 0.0) for p in rows
    ], out
