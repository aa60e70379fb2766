"""The word checker: a small encoder, trained to mark the words of a page that its evidence does not back.

The encoder comes from the hub. The adapters and the head ship in the package, with a model card.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

from mstack.config.sections import Checkers
from mstack.evaluate.local.pages import Page
from mstack.evaluate.local.words import WORD, Encoded, encoded
from mstack.runtime import hub
from mstack.runtime.batching import together
from mstack.runtime.speedups import quickened
from mstack.runtime.turns import paced

ENCODER = "cross-encoder/nli-deberta-v3-xsmall"
WEIGHTS = resources.files("mstack.prior") / "word_checker.safetensors"
LAYERS = (8, 12)  # those whose states the head reads
_MOST_TOKENS = 1024  # twice what a page of digits and signs comes to


class Marks(NamedTuple):
    """What the word checker found in one claim."""

    doubt: float  # the probability that some word of it is not backed
    states_nothing: float  # the probability that it is only a courtesy, with no fact to look up
    words: list[tuple[str, float]]  # each word, with its own doubt


def name_for(checkers: Checkers) -> str | None:
    """The name that loads the word checker for a route, in the precision of its NLI model.

    It is None if the route names its own NLI model, which then reads long replies too.
    """
    nli = hub.without_precision(checkers.nli)
    return ENCODER + checkers.nli.removeprefix(nli) if nli == Checkers.model_fields["nli"].default else None


def mark(name: str, pages: Sequence[Page]) -> list[Marks | None]:
    """Return the marks of each claim on these pages, or None for a claim that the model cannot read."""
    return [one for page in together(_marked, name, list(pages), _size) for one in page]


def _size(page: Page) -> int:
    return len(page.question) + len(page.source) + sum(map(len, page.claims))


def _marked(name: str, pages: list[Page]) -> list[list[Marks | None]]:
    tokenizer, encoder, weights = load(name)
    import torch

    found: list[list[Marks | None]] = []
    for page in paced(pages, are_alike=True):
        numbers = encoded(page, tokenizer)
        if len(numbers.ids) > _MOST_TOKENS or not page.source:
            found.append([None] * len(page.claims))
            continue
        with torch.inference_mode():
            found.append(list(map(_marks, page.claims, word_logits(encoder, weights, numbers))))
    return found


def _marks(claim: str, logits: Any) -> Marks | None:
    if not len(logits):
        return None
    doubt, states_nothing = claim_logits(logits).sigmoid().tolist()
    words = zip(WORD.findall(claim), logits[:, 0].sigmoid().tolist(), strict=True)
    return Marks(doubt, states_nothing, list(words))


def word_logits(encoder: Any, weights: Mapping[str, Any], page: Encoded) -> Sequence[Any]:
    """Run the model on a page. For each claim it returns a row for each word, with two logits.

    The first says that the word is not backed, and the second that its claim states nothing.
    """
    import torch
    from torch.nn.functional import gelu, linear

    ids, flags, pooling = (torch.as_tensor(one, device=encoder.device) for one in page[:3])
    inputs = encoder.get_input_embeddings()(ids) + linear(flags, weights["flags"])
    states = encoder(inputs_embeds=inputs[None].to(encoder.dtype), output_hidden_states=True).hidden_states
    hidden = linear(pooling @ torch.cat([states[i][0] for i in LAYERS], 1).float(), weights["hidden"])
    hidden = gelu(hidden + linear(pooling @ flags, weights["hidden.flags"], weights["hidden.bias"]))
    found: Sequence[Any] = linear(hidden, weights["out"], weights["out.bias"]).split(page.sizes)
    return found


def claim_logits(words: Any) -> Any:
    """Combine a claim's rows of `word_logits`. The odds that a word is not backed add up over its words."""
    import torch

    return torch.stack([words[:, 0].logsumexp(0), words[:, 1].mean()])


@functools.cache
def load(name: str) -> tuple[Any, Any, dict[str, Any]]:
    """The tokenizer, the encoder with the adapters merged into it, and the other trained weights."""
    with hub.loading(name):
        import torch
        from safetensors.torch import load as load_tensors
        from transformers import AutoModel, AutoTokenizer

        path, (device, dtype) = hub.folder(name), hub.placement(name)
        encoder = AutoModel.from_pretrained(path, dtype=torch.float32, use_safetensors=True)
        weights = {key: one.float() for key, one in load_tensors(WEIGHTS.read_bytes()).items()}
        for key, layer in encoder.requires_grad_(False).named_modules():
            if f"{key}.up" in weights:
                layer.weight += weights.pop(f"{key}.up") @ weights.pop(f"{key}.down")
        encoder = quickened(encoder.to(device, dtype).eval())
        return AutoTokenizer.from_pretrained(path), encoder, {k: one.to(device) for k, one in weights.items()}
