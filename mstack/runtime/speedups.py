"""Changes to a loaded model that save time and leave its results as they are, up to rounding."""

from __future__ import annotations

import functools
from typing import Any


def quickened(model: Any) -> Any:
    import torch

    with torch.inference_mode():
        for module in list(model.modules()):
            if type(module).__name__ == "DebertaV2Encoder":
                _project_positions_once(module)
    if torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available():
        for module in model.modules():
            if (
                type(module) is torch.nn.Linear
                and module.weight.is_cpu
                and module.weight.dtype == torch.float32
            ):
                module.forward = functools.partial(_by_onednn, module)
    return model


def _project_positions_once(encoder: Any) -> None:
    """DeBERTa projects its 512 position vectors in each call, which is most of the work on a short text."""
    positions = encoder.get_rel_embedding()
    for layer in encoder.layer if positions is not None else ():
        attention = layer.attention.self
        if attention.share_att_key:
            used = positions[None, : attention.pos_ebd_size * 2]
            queries, keys = attention.query_proj(used), attention.key_proj(used)
            attention.pos_query_proj = lambda _, known=queries: known
            attention.pos_key_proj = lambda _, known=keys: known
            attention.share_att_key = False  # so that it asks those two


def _by_onednn(linear: Any, x: Any) -> Any:
    """PyTorch multiplies float32 with MKL, which on AMD processors is much slower than its own oneDNN."""
    import torch

    return torch.nn.functional.linear(x.to_mkldnn(), linear.weight, linear.bias).to_dense()
