"""A transformers model in this process: a chat model, or an encoder-decoder such as Flan-T5.

The sampling loop is written out because `generate` reads the prompt once for each sample, and on
a CPU reading the prompt is most of the work.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mstack.episode import Message, Sample, Token
from mstack.errors import InputError
from mstack.providers.base import Call, Completion, non_text_types, text_of, wants_json
from mstack.providers.replies import finish
from mstack.runtime.clock import Clock
from mstack.runtime.hub import INT8, pretrained
from mstack.runtime.threads import checkpoint, compute
from mstack.runtime.tracing import model_span

_RELATIVE_WINDOW = 2048  # T5 states no limit; Flan-T5 was tuned on inputs of up to this length
_TOP = 5
_BLOCK = 512  # prompt tokens read between two chances to stop


class Local:
    """The provider for `local/` models. The model is loaded on first use."""

    answer_tokens = 256
    verdict_tokens = 2
    samples_per_call: int | None = 16  # bounds the memory of the shared cache

    def __init__(self, name: str) -> None:
        self.name = name
        self._last: tuple[list[int], Any, Any, Any] | None = None

    async def count(self, messages: Sequence[Message]) -> int:
        return len(await compute(self._encode, messages))

    async def complete(self, call: Call, clock: Clock) -> Completion:
        with model_span("local", self.name) as describe:
            describe({"max_tokens": call.max_tokens, "temperature": call.temperature, "n": call.n})
            done = await compute(self._generate, call)
            describe({"input_tokens": done.prompt_tokens, "output_tokens": done.completion_tokens})
            return done

    def _loaded(self) -> tuple[Any, Any]:
        """The tokenizer and model, quantised if the name has the `:int8` suffix.

        The suffix is part of the name, so a certificate for the exact weights does not cover quantised ones.
        """
        if INT8 in self.name:
            return pretrained(self.name.replace(INT8, ""), "Generation", int8=True)
        return pretrained(self.name, "Generation")

    def _encode(self, messages: Sequence[Message]) -> list[int]:
        tokenizer, _ = self._loaded()
        if unseen := non_text_types(messages):
            raise InputError(
                f"local/{self.name} reads only text, and a message has a part of type {unseen[0]}."
            )
        # Text that spells a control token, such as <|im_end|>, must not become one.
        marks = {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
        control = re.compile("|".join(re.escape(m) for m in marks if m[0] in "<[" and len(m) > 2) or "(?!)")
        chat = [
            {
                "role": "system" if message["role"] == "developer" else message["role"],
                "content": control.sub(lambda m: f"{m[0][0]} {m[0][1:]}", text_of(message.get("content"))),
            }
            for message in messages
        ]
        if tokenizer.chat_template:
            from jinja2 import TemplateError

            try:
                text = tokenizer.apply_chat_template(
                    chat, tokenize=False, add_generation_prompt=True, enable_thinking=False
                )
            except TemplateError as error:
                raise InputError(f"local/{self.name} does not accept these messages: {error}") from None
            return list(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])
        earlier = [f"{turn['role'].title()}: {turn['content']}" for turn in chat[:-1]]
        return list(tokenizer("\n\n".join([*earlier, chat[-1]["content"]]), verbose=False)["input_ids"])

    def _read_prompt(self, model: Any, prompt: list[int]) -> tuple[Any, Any, Any]:
        """Run the model over a prompt, and return the first logits, the cache and any encoder states.

        The last prompt's are kept, as more samples often follow.
        """
        import torch

        if self._last is None or self._last[0] != prompt:
            ids, states, cache = torch.tensor([prompt], device=model.device), None, None
            if model.config.is_encoder_decoder:
                states = model.get_encoder()(input_ids=ids).last_hidden_state
                settings = model.generation_config
                start = settings.decoder_start_token_id
                ids = torch.tensor([[settings.bos_token_id if start is None else start]], device=model.device)
            for block in ids.split(_BLOCK, dim=1):
                logits, cache = _step(model, block, cache, states)
            self._last = (prompt, logits, cache, states)
        _, logits, cache, states = self._last
        return logits, copy.deepcopy(cache), states

    def _generate(self, call: Call) -> Completion:
        tokenizer, model = self._loaded()
        import torch

        if "tools" in call.params or wants_json(call.params):
            raise InputError(f"local/{self.name} cannot call tools or keep to a JSON format.")
        prompt = self._encode(call.messages)
        window = getattr(model.config.get_text_config(), "max_position_embeddings", None) or _RELATIVE_WINDOW
        if len(prompt) >= window:
            raise InputError(
                f"The prompt has {len(prompt)} tokens, over the limit of {window} for local/{self.name}."
            )
        room = window if model.config.is_encoder_decoder else window - len(prompt)
        ends = model.generation_config.eos_token_id
        ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        random = torch.Generator().manual_seed(call.seed)
        rows: list[list[tuple[int, Token]]] = [[] for _ in range(call.n)]
        live = list(range(call.n))
        with torch.inference_mode():
            logits, cache, states = self._read_prompt(model, prompt)
            logits = logits.expand(call.n, -1)
            _keep_rows(cache, torch.zeros(call.n, dtype=torch.long, device=model.device))
            for left in reversed(range(min(call.max_tokens, room))):
                logprobs = logits.float().log_softmax(-1).cpu()
                picks = torch.multinomial((logprobs / call.temperature).softmax(-1), 1, generator=random)
                if call.greedy_first and live[0] == 0:
                    picks[0] = logprobs[0].argmax()
                going = [i for i, pick in enumerate(picks[:, 0].tolist()) if pick not in ends]
                for i in going:
                    rows[live[i]].append((int(picks[i]), _token(tokenizer, logprobs[i], int(picks[i]))))
                if going and len(going) < len(live):
                    _keep_rows(cache, torch.tensor(going, device=model.device))
                live = [live[i] for i in going]
                if not live or not left:
                    break
                shared = None if states is None else states.expand(len(live), -1, -1)
                logits, cache = _step(model, picks[going].to(model.device), cache, shared)
        samples = [_sample(tokenizer, row, cut=i in live) for i, row in enumerate(rows)]
        generated = sum(len(row) + (i not in live) for i, row in enumerate(rows))
        samples = [_stopped(sample, call.params.get("stop")) for sample in samples]
        return Completion(samples, len(prompt), generated, cost=0.0)


def _stopped(sample: Sample, stop: str | list[str] | None) -> Sample:
    """The sample, cut at the first of the caller's stop sequences."""
    places = [sample.text.find(text) for text in ([stop] if isinstance(stop, str) else stop or ()) if text]
    end = min((at for at in places if at >= 0), default=None)
    return sample if end is None else finish(sample.text[:end], "complete")


def _keep_rows(cache: Any, rows: Any) -> None:
    """Keep these rows of the cache. What an encoder read is the same for all, so they share one copy."""
    getattr(cache, "self_attention_cache", cache).reorder_cache(rows)
    for layer in cache.cross_attention_cache.layers if hasattr(cache, "cross_attention_cache") else ():
        layer.keys, layer.values = (
            one[:1].expand(len(rows), -1, -1, -1) for one in (layer.keys, layer.values)
        )


def _step(model: Any, ids: Any, cache: Any, states: Any) -> tuple[Any, Any]:
    checkpoint()
    if states is None:
        out = model(input_ids=ids, cache=cache, use_cache=True, logits_to_keep=1)
    else:
        out = model(decoder_input_ids=ids, encoder_outputs=(states,), cache=cache, use_cache=True)
    return out.logits[:, -1], out.cache


def _token(tokenizer: Any, logprobs: Any, pick: int) -> Token:
    values, ids = logprobs.topk(_TOP)
    top = tuple(
        (tokenizer.decode([i]), value) for i, value in zip(ids.tolist(), values.tolist(), strict=True)
    )
    return Token(tokenizer.decode([pick]), float(logprobs[pick]), top)


def _sample(tokenizer: Any, row: list[tuple[int, Token]], cut: bool) -> Sample:
    text = tokenizer.decode([pick for pick, _ in row], skip_special_tokens=True)
    tokens = [token for _, token in row]
    # Tokens decoded one by one may lose their spaces, so they are aligned only when reasoning leaked.
    sample = finish(text, "cut" if cut else "complete", [(token.text.encode(), token) for token in tokens])
    return sample if "</think>" in text else replace(sample, tokens=tuple(tokens))
