import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._translation import choice, integers

_NUMBERINGS = {
    **dict.fromkeys(["plo", "paddle_lite_ops", "paddle", "caffe", "pytorch"], "plane"),
    **{name: name for name in ("darknet", "onnx", "tensorflow")},
}


def convert_mask(
    mask: ArrayLike,
    input_shape: Sequence[int],
    source: str,
    target: str,
    *,
    storage_order: int = 0,
    include_batch_in_index: bool = False,
    data_format: str | None = None,
) -> NDArray[np.int64]:
    """Renumbers max pooling's indices from one system to another. -1 stays -1.

    Args:
        mask: The indices, with their batch and channel axes. The result has the same shape.
        input_shape: The shape of the tensor that was pooled, in the same layout as the mask.
        source: 'plo' for this library, 'paddle', 'caffe', 'pytorch', 'darknet', 'onnx' or 'tensorflow'.
        target: Likewise.
        storage_order: ONNX's attribute.
        include_batch_in_index: TensorFlow's parameter.
        data_format: 'NCHW' or 'NHWC', at any rank. By default channels are last if either system is
            TensorFlow, else first.
    """
    numberings = [
        choice(f"convert_mask: {name}", system, _NUMBERINGS)
        for name, system in (("source", source), ("target", target))
    ]
    layouts = {"NCHW": 1, "NHWC": -1, "NCL": 1, "NLC": -1, "NCDHW": 1, "NDHWC": -1}
    default = "NHWC" if "tensorflow" in numberings else "NCHW"
    channel_axis = choice("convert_mask: data_format", data_format or default, layouts)
    indices, shape = np.asarray(mask), integers("convert_mask: input_shape", input_shape)
    if indices.dtype.kind not in "iu":
        raise TypeError(f"convert_mask: mask must hold integers, got {indices.dtype}")
    if not 3 <= len(shape) == indices.ndim or any(
        shape[axis] != indices.shape[axis] for axis in (0, channel_axis)
    ):
        raise ValueError(
            f"convert_mask: mask must have the rank, batch and channels of input_shape {shape} with the "
            f"channels {'first' if channel_axis == 1 else 'last'} (see data_format), got {list(indices.shape)}"
        )
    indices = indices.astype(np.int64)
    channels, spatial = shape[channel_axis], shape[2:] if channel_axis == 1 else shape[1:-1]
    plane, axes = math.prod(spatial), np.ix_(*map(np.arange, indices.shape))
    n, c = axes[0], axes[channel_axis]

    def rule(numbering: str) -> tuple[Any, int]:
        """An index is offset + position * step."""
        if numbering == "tensorflow":
            return c + n * plane * channels * bool(include_batch_in_index), channels
        return (0 if numbering == "plane" else (n * channels + c) * plane), 1

    offset, step = rule(numberings[0])
    position: Any
    position, rest = np.divmod(np.subtract(indices, offset), step)
    wrong = (indices != -1) & ((rest != 0) | (position < 0) | (position >= plane))
    if wrong.any():
        at = [int(i) for i in np.argwhere(wrong)[0]]
        raise ValueError(
            f"convert_mask: {indices[tuple(at)]} at {at} is no {source} index into its own plane of {shape}"
        )
    position = np.where(indices == -1, 0, position)
    if storage_order and numberings[0] == "onnx":
        position = np.ravel_multi_index(np.unravel_index(position, spatial, order="F"), spatial)
    if storage_order and numberings[1] == "onnx":
        position = np.ravel_multi_index(np.unravel_index(position, spatial), spatial, order="F")
    offset, step = rule(numberings[1])
    return np.asarray(np.where(indices == -1, -1, np.add(offset, position * step)), np.int64)
