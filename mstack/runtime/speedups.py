"""Changes to a loaded model that save time. Except for int8, its results change only by rounding.

This is the only module that relies on the inner layout of DeBERTa in transformers.
tests/runtime/test_speedups.py fails if that changes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from greenlet import getcurrent

from mstack.runtime.linear import KNOWN, quicken_linear
from mstack.runtime.turns import checkpoint

_BLOCK = 64  # tokens


def quickened(model: Any, int8: bool = False) -> Any:
    """Apply every speed-up that fits the model, in place, and return it."""
    import torch

    with torch.no_grad():
        if model.config.model_type == "deberta-v2":
            quicken_attention(model.base_model.encoder)
        quicken_linear(model, int8)
    if model.can_generate() and (model.device.type, model.dtype) == ("cpu", torch.bfloat16):
        _quicken_decoding(model)
    for module in model.modules():
        if type(module).__name__ == "NewGELUActivation":  # the same formula, in one pass in place of eight
            module.forward = functools.partial(torch.nn.functional.gelu, approximate="tanh")
    _make_pausable(model)
    return model


def _make_pausable(model: Any) -> None:
    """Let other requests take a turn in a pass: before each block, and in an encoder each linear layer."""
    import torch

    blocks = {block for stack in model.modules() if isinstance(stack, torch.nn.ModuleList) for block in stack}
    for module in model.modules():
        if module in blocks or (isinstance(module, torch.nn.Linear) and not model.can_generate()):
            module.register_forward_pre_hook(lambda *_: checkpoint())


def first_token_only(model: Any) -> AbstractContextManager[Any]:
    """Return a context in which DeBERTa's last layer finishes only the first token's state.

    A classifier reads no other. For another architecture the context does nothing.
    """
    if model.config.model_type != "deberta-v2":
        return nullcontext()
    caller = getcurrent()  # another job may use the model while this one is paused
    after_attention = model.base_model.encoder.layer[-1].attention.output
    hook: AbstractContextManager[Any] = after_attention.register_forward_pre_hook(
        lambda _, states: tuple(one[:, :1] for one in states) if getcurrent() is caller else None
    )
    return hook


def _quicken_decoding(model: Any) -> None:
    """Compute a single new token's attention in float32. On a processor, bfloat16 is seven times slower."""
    from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

    usual = AttentionInterface()["sdpa"]

    def widened(states: Any) -> Any:
        return (states[:1] if states.stride(0) == 0 else states).float().expand_as(states)

    def attend(own: Any, q: Any, k: Any, v: Any, mask: Any, **options: Any) -> tuple[Any, Any]:
        if q.shape[2] > 1 or mask is not None:
            return usual(own, q, k, v, mask, **options)  # type: ignore[no-any-return]
        if options.get("position_bias") is not None:
            options["position_bias"] = options["position_bias"].float()
        return usual(own, *map(widened, (q, k, v)), None, **options)[0].to(q.dtype), None

    AttentionInterface.register("mstack_sdpa", attend)
    AttentionMaskInterface.register("mstack_sdpa", AttentionMaskInterface()["sdpa"])
    for part in model.modules() if model.config.model_type in KNOWN else ():
        if isinstance(part, PreTrainedModel):
            part.set_attn_implementation("mstack_sdpa")


def quicken_attention(encoder: Any, attention: Callable[..., Any] | None = None) -> None:
    """Project DeBERTa's 512 position vectors once.

    It would do so in each call, and that is most of the work on a short text. Training passes an `attention`
    to use in place of `_attention`, whose gradient is slow.
    """
    positions = encoder.get_rel_embedding()
    for layer in encoder.layer if positions is not None else ():
        own = layer.attention.self
        if own.share_att_key and set(own.pos_att_type) == {"c2p", "p2c"}:
            used, scale = positions[None, : own.pos_ebd_size * 2], (3 * own.attention_head_size) ** -0.5
            queries, keys = (
                _by_head(own, project(used)) * scale for project in (own.query_proj, own.key_proj)
            )
            scaled = functools.partial(attention or _attention, scale=scale)
            own.forward = functools.partial(_attend, own, queries.contiguous(), keys.contiguous(), scaled)


def _by_head(attention: Any, states: Any) -> Any:
    return states.unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2)


def _attend(
    own: Any,
    queries: Any,
    keys: Any,
    attention: Callable[..., Any],
    states: Any,
    mask: Any,
    *_: Any,
    relative_pos: Any,
    **__: Any,
) -> tuple[Any, None]:
    """Compute DeBERTa's attention with only the distances that occur in this text."""
    import torch

    q, k, v = (_by_head(own, project(states)) for project in (own.query_proj, own.key_proj, own.value_proj))
    buckets = torch.cat([relative_pos[0, 0].flip(0), relative_pos[0, 1:, 0]])  # of each distance, rising
    places = (buckets + own.pos_ebd_size).clamp(0, own.pos_ebd_size * 2 - 1)
    attended = attention(q, k, v, queries.index_select(2, places), keys.index_select(2, places.flip(0)), mask)
    return attended.transpose(1, 2).flatten(2), None


def _attention(q: Any, k: Any, v: Any, queries: Any, keys: Any, mask: Any, scale: float) -> Any:
    """Attention with a bias for each pair's distance. `queries` and `keys` have a row for each distance."""
    import torch

    bias = q.new_empty(*q.shape[:3], q.shape[2])
    for tokens, block in _by_token(k, queries):
        bias[..., tokens] = block.mT
    for tokens, block in _by_token(q, keys):
        bias[..., tokens, :] += block
    if not mask.all():
        bias.masked_fill_(~mask.bool(), torch.finfo(bias.dtype).min)
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, bias, scale=scale)


def _by_token(states: Any, distances: Any) -> Iterator[tuple[slice, Any]]:
    """Yield, in blocks of rows, the matrix with [i, j] = states[i] · distances[j - i + n - 1].

    A block of tokens meets only about half of the distances, and a skewed view is quicker than gathering.
    """
    n = states.shape[2]
    for start in range(0, n, _BLOCK):
        stop = min(start + _BLOCK, n)
        found = states[:, :, start:stop] @ distances[:, :, n - stop : 2 * n - 1 - start].mT
        *outer, rows, width = found.shape
        skewed = found.as_strided((*outer, rows, n), (*found.stride()[:2], width - 1, 1), rows - 1)
        yield slice(start, stop), skewed
