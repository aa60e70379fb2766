"""An extractive reader: which span of a text answers a question, if any does?"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from mstack.runtime.batching import by_size, together
from mstack.runtime.hub import batch_size, pretrained
from mstack.runtime.threads import in_spare_time
from mstack.runtime.turns import paced

_WINDOW, _OVERLAP = 512, 96
_LONGEST_SPAN, _SPANS = 40, 20
_BATCH = 768  # tokens

_loaded: set[str] = set()


class Span(NamedTuple):
    """Words of the text that may answer the question, with the probability that they do."""

    text: str
    probability: float


def read_ahead(name: str, question: str, text: str) -> None:
    """Start on a reading that may be needed soon, but only if the model is already loaded."""
    if name in _loaded:
        in_spare_time(read, name, question, text)


@functools.lru_cache(maxsize=256)
def read(name: str, question: str, text: str) -> tuple[Span, ...]:
    """The likeliest answers in the text, best first. The probability left over is that of "no answer"."""
    tokenizer, _ = pretrained(name, "QuestionAnswering")
    _loaded.add(name)
    import torch

    question = tokenizer.decode(tokenizer(question, add_special_tokens=False)["input_ids"][-96:])
    windows = tokenizer(
        question,
        text,
        max_length=_WINDOW,
        stride=_OVERLAP,
        truncation="only_second",
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    best: tuple[Span, ...] = ()
    names = [key for key in tokenizer.model_input_names if key in windows]
    inputs = [{key: windows[key][w] for key in names} for w in range(len(windows["input_ids"]))]
    for w, (starts, ends) in enumerate(together(_logits, name, inputs, lambda one: len(one["input_ids"]))):
        offsets, scores = windows["offset_mapping"][w], (starts[:, None] + ends[None, :]).float()
        inside = torch.tensor([part == 1 for part in windows.sequence_ids(w)])
        allowed = (inside[:, None] & inside[None, :]).triu().tril(_LONGEST_SPAN)
        allowed[0, 0] = True  # the first token stands for "no answer"
        values, places = scores.masked_fill(~allowed, -torch.inf).flatten().softmax(0).topk(_SPANS)
        spans = tuple(
            Span(text[offsets[place // len(inside)][0] : offsets[place % len(inside)][1]], p)
            for p, place in zip(values.tolist(), places.tolist(), strict=True)
            if place and p
        )
        best = max(best, spans, key=lambda found: sum(span.probability for span in found))
    return best


def _logits(name: str, windows: list[dict[str, list[int]]]) -> list[tuple[Any, Any]]:
    """For each window, how likely each token is to start the answer, and to end it."""
    tokenizer, model = pretrained(name, "QuestionAnswering")
    import torch

    sizes, found = [len(window["input_ids"]) for window in windows], {}
    for batch in paced(list(by_size(range(len(windows)), sizes.__getitem__, batch_size(model, _BATCH)))):
        chosen = [windows[w] for w in batch]
        inputs = tokenizer.pad(chosen, padding_side="right", return_tensors="pt", verbose=False)
        with torch.inference_mode():
            out = model(**inputs.to(model.device))
        for w, starts, ends in zip(batch, out.start_logits.cpu(), out.end_logits.cpu(), strict=True):
            found[w] = starts[: sizes[w]], ends[: sizes[w]]
    return [found[w] for w in range(len(windows))]
