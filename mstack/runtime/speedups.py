"""Changes to a loaded model that save time and leave its results as they are, up to rounding."""

from __future__ import annotations

import functools
from typing import Any


def quickened(model: Any) -> Any:
    import torch

    with torch.inference_mode():
        for module in list(model.modules()):
            if type(module).__name__ == "DebertaV2Encoder":
                _quicken_attention(module)
    if torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        for module in model.modules():
            if (
                type(module) is torch.nn.Linear
                and module.weight.is_cpu
                and module.weight.dtype == torch.float32
            ):
                module.forward = functools.partial(_by_onednn, module)
    return model


def _quicken_attention(encoder: Any) -> None:
    """DeBERTa projects its 512 position vectors in each call, which is most of the work on a short text."""
    positions = encoder.get_rel_embedding()
    for layer in encoder.layer if positions is not None else ():
        own = layer.attention.self
        if own.share_att_key and set(own.pos_att_type) == {"c2p", "p2c"}:
            used, scale = positions[None, : own.pos_ebd_size * 2], (3 * own.attention_head_size) ** -0.5
            queries, keys = (
                _by_head(own, project(used)) * scale for project in (own.query_proj, own.key_proj)
            )
            own.forward = functools.partial(_attend, own, queries.contiguous(), keys.contiguous(), scale)


def _by_head(attention: Any, states: Any) -> Any:
    return states.unflatten(-1, (attention.num_attention_heads, -1)).transpose(1, 2)


def _attend(
    own: Any,
    queries: Any,
    keys: Any,
    scale: float,
    states: Any,
    mask: Any,
    *_: Any,
    relative_pos: Any,
    **__: Any,
) -> tuple[Any, None]:
    """DeBERTa's attention in one fused kernel, with only the distances that occur in this text."""
    import torch

    q, k, v = (_by_head(own, project(states)) for project in (own.query_proj, own.key_proj, own.value_proj))
    distance = (relative_pos + own.pos_ebd_size).clamp(0, own.pos_ebd_size * 2 - 1)
    low, high = int(distance.min()), int(distance.max()) + 1
    index = (distance - low).expand(*q.shape[:2], -1, -1)
    bias = (q @ keys[:, :, low:high].mT).gather(-1, index)
    bias += (queries[:, :, low:high] @ k.mT).gather(-2, index)
    if not mask.all():
        bias.masked_fill_(~mask.bool(), torch.finfo(bias.dtype).min / 2)
    mixed = torch.nn.functional.scaled_dot_product_attention(q, k, v, bias, scale=scale)
    return mixed.transpose(1, 2).flatten(2), None


def _by_onednn(linear: Any, x: Any) -> Any:
    """PyTorch multiplies float32 with MKL, which on AMD processors is much slower than its own oneDNN."""
    import torch

    return torch.ops.mkldnn._linear_pointwise(x, linear.weight, linear.bias, "none", [], "")
