"""Pooling of boxes and of uneven windows: from PyTorch's and torchvision's arguments to ops."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .. import _autocast
from .._admission import Refusal, admit
from .._arguments import PerAxis, adaptive_size, integer, is_batched, per_axis
from .._memory import FLOATS
from ._any_op import in_order, like, run

_Boxes: TypeAlias = Tensor | Sequence[Tensor]


def _pool_boxes(
    type: str, input: Tensor, boxes: _Boxes, output_size: PerAxis, scale: float, **attrs: Any
) -> Tensor:
    admit(input, "input", FLOATS)
    listed = isinstance(boxes, list | tuple)
    parts: list[Any] = list(boxes) if listed else [boxes]
    if not parts:
        raise ValueError("boxes must not be an empty list")
    for part in parts:
        admit(part, "boxes", FLOATS)
        if part.ndim != 2 or part.shape[1] != 5 - listed:
            raise ValueError(
                "boxes must be [boxes, 5], or a list of [boxes, 4] for each image, got the shape "
                f"{list(part.shape)}"
            )
        if part.dtype != input.dtype and _autocast.autocast_dtype(input.device) is None:
            raise TypeError(f"boxes must have the dtype of input, {input.dtype}, got {part.dtype}")
    operands = {"ROIs": torch.cat(parts) if len(parts) > 1 else parts[0]}
    if listed:
        images = [
            part.new_full(part.shape[:1], i, dtype=torch.int32) for i, part in enumerate(parts)
        ]
        operands["BatchIndices"] = torch.cat(images)
    attrs["pooled_height"], attrs["pooled_width"] = per_axis(output_size, 2, "output_size")
    attrs["spatial_scale"] = float(scale)
    return in_order(run(type, attrs, X=input, **operands)[0], False)


def roi_align(
    input: Tensor,
    boxes: _Boxes,
    output_size: PerAxis,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    attrs = {"sampling_ratio": integer(sampling_ratio, "sampling_ratio"), "aligned": bool(aligned)}
    return _pool_boxes("roi_align", input, boxes, output_size, spatial_scale, **attrs)


def roi_pool(
    input: Tensor, boxes: _Boxes, output_size: PerAxis, spatial_scale: float = 1.0
) -> Tensor:
    return _pool_boxes("roi_pool", input, boxes, output_size, spatial_scale)


def fractional(rank: int, always_indices: bool = False) -> Callable[..., Any]:
    def fractional_max_pool(
        input: Tensor,
        kernel_size: PerAxis,
        output_size: PerAxis | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        admit(input, "input", FLOATS)
        batched, window = is_batched(input, rank), per_axis(kernel_size, rank, "kernel_size")
        x = input if batched else input.unsqueeze(0)
        if output_size is None:
            if output_ratio is None:
                raise ValueError("one of output_size and output_ratio is required")
            ratios = output_ratio if isinstance(output_ratio, Sequence) else [output_ratio] * rank
            output_size = [torch.sym_int(n * r) for n, r in zip(x.shape[2:], ratios, strict=True)]
        sizes = adaptive_size(x, output_size, rank)
        # PyTorch wants a cell to spare in 3-D.
        if any(o + k + rank - 3 > n for o, k, n in zip(sizes, window, x.shape[2:], strict=True)):
            raise ValueError(
                f"input must have room for {list(sizes)} windows of {list(window)}, got the shape "
                f"{list(input.shape)}"
            )
        samples = _random_samples
        if samples is None:
            samples = torch.rand(*x.shape[:2], rank, dtype=x.dtype, device=x.device)
        admit(samples, "_random_samples", FLOATS)
        if samples.ndim == 3 and samples.shape[0] > x.shape[0]:
            samples = samples[: x.shape[0]]
        x, samples = (_autocast.widened_for(f"fractional_max_pool{rank}d", t) for t in (x, samples))
        if x.is_cpu and x.itemsize == 2:
            raise Refusal("a 16-bit tensor on the CPU, whose windows PyTorch places in 16 bits")
        results = run(
            "fractional_max_pool",
            {"ksize": window, "seed": 1},
            X=in_order(x, False),
            Samples=samples.flip(-1) if rank == 2 else samples,
            Like=like(sizes),
        )
        out, indices = results if batched else (result.squeeze(0) for result in results)
        return (out, indices) if always_indices or return_indices else out

    return fractional_max_pool
