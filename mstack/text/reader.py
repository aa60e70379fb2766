"""An extractive reader: which span of a text answers a question, if any does?"""

from __future__ import annotations

import functools
from typing import NamedTuple

from mstack.runtime.hub import pretrained
from mstack.runtime.threads import checkpoint

_WINDOW, _OVERLAP = 512, 96
_LONGEST_SPAN, _SPANS = 40, 20


class Span(NamedTuple):
    text: str
    probability: float


@functools.lru_cache(maxsize=256)
def read(name: str, question: str, text: str) -> tuple[Span, ...]:
    """The likeliest answers, best first. What their probabilities lack of 1 is "no answer"."""
    tokenizer, model = pretrained(name, "QuestionAnswering")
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
    for w, offsets in enumerate(windows["offset_mapping"]):
        checkpoint()
        inputs = {
            key: torch.tensor([windows[key][w]], device=model.device)
            for key in tokenizer.model_input_names
            if key in windows
        }
        with torch.inference_mode():
            out = model(**inputs)
        scores = (out.start_logits[0, :, None] + out.end_logits[0, None, :]).float().cpu()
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
