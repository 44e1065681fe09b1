"""A norm with what follows it, as the op fused_norm takes it and as PyTorch computes it."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _arguments
from .._arguments import PerAxis
from .._serving import ORIGINALS

# By PyTorch's names, the op's.
ACTIVATIONS = {name: name for name in ("relu", "leaky_relu", "relu6", "silu", "gelu")}
ACTIVATIONS["hardswish"] = "hard_swish"


class Form(NamedTuple):
    norm: str
    groups: int | None
    eps: float
    activation: str | None = None
    negative_slope: float = 0.0
    pool: tuple[int, int, bool] | None = None  # The window's side, its padding and ceil_mode.

    def attrs(self, from_running: bool) -> dict[str, Any]:
        pool = zip(("pool_ksize", "pool_padding", "ceil_mode"), self.pool or (), strict=False)
        return (
            dict(pool)
            | {
                "norm": self.norm,
                "epsilon": self.eps,
                "is_test": from_running,
                "activation": "none" if self.activation is None else ACTIVATIONS[self.activation],
                "alpha": self.negative_slope,
            }
            | ({} if self.groups is None else {"groups": self.groups})
        )


def fusable_pool(input: Tensor, *arguments: Any) -> tuple[int, int, bool] | None:
    """Form.pool for max_pool2d's arguments from kernel_size to ceil_mode, if fusing it pays."""
    if input.ndim != 4 or min(input.shape[2:]) < 5 or math.prod(input.shape[1:]) > 1 << 30:
        return None
    if input.is_cpu and input.dtype is not torch.float32:
        return None
    size, stride, padding, dilation, ceil_mode, _ = _arguments.window(2, *arguments)
    if size not in ((2, 2), (3, 3)) or (stride, dilation) != ((2, 2), (1, 1)):
        return None
    return (size[0], padding[0], bool(ceil_mode)) if padding[0] == padding[1] else None


def in_pytorch(
    input: Tensor,
    norm: str = "batch",
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    num_groups: int | None = None,
    residual: Tensor | None = None,
    activation: str | None = None,
    negative_slope: float = 0.01,
    kernel_size: PerAxis | None = None,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
) -> Tensor:
    """`fused_norm`, by PyTorch's own functions."""
    if norm == "group":
        weight, bias = (None if each is None else each.to(input.dtype) for each in (weight, bias))
        out = ORIGINALS["group_norm"](input, num_groups, weight, bias, eps)
    else:
        own = training or running_mean is None
        out = ORIGINALS[f"{norm}_norm"](
            input, running_mean, running_var, weight, bias, own, momentum, eps
        )
    out = out if residual is None else out + residual
    if activation is not None:
        out = ORIGINALS[activation](out, *[negative_slope] * (activation == "leaky_relu"))
    if kernel_size is None:
        return out
    return ORIGINALS[f"max_pool{out.ndim - 2}d"](out, kernel_size, stride, padding, 1, ceil_mode)


ORIGINALS["fused_norm"] = in_pytorch
