"""Builders for grids, boxes and their suppression."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._builder import Builder, Value, builds, rank_of, shape_of
from .._sizes import calculate, dtype_in, sizes_of
from .indexing import coordinates_of, gather, positions_of
from .logic import at_most
from .shapes import concat, flat
from .slicing import extend

_FILTERS = {"linear": "bilinear", "cubic": "bicubic"}


@builds("com.microsoft.GridSample")
@builds("GridSample")
def grid_sample(
    b: Builder,
    x: Value,
    grid: Value,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Any:
    if rank_of(x) > 5:
        raise NotImplementedError("more than 3 spatial axes")
    attrs: dict[str, Any] = {
        "align_corners": align_corners,
        "mode": mode,
        "padding_mode": padding_mode,
    }
    if rank_of(x) == rank_of(grid) == 3:  # Images of one row, read along its middle.
        row, points = (
            b.reshape(x, [*sizes_of(x)[:2], 1, sizes_of(x)[2]]),
            extend(b, grid, {2: (0, 1)}),
        )
        out = grid_sample(
            b, row, b.reshape(points, [sizes_of(grid)[0], 1, sizes_of(grid)[1], 2]), **attrs
        )
        return b.reshape(out, [*sizes_of(out)[:2], sizes_of(out)[3]])
    attrs |= {"align_corners": bool(align_corners), "mode": _FILTERS.get(mode, mode)}
    if dtype_in(x) == dtype_in(grid):
        return b.op("grid_sampler", x, grid, **attrs)
    wide = "float64" if "float64" in (dtype_in(x), dtype_in(grid)) else "float32"
    if dtype_in(x).kind in "iub":
        raise NotImplementedError(f"the dtype {dtype_in(x)}")
    return b.cast(b.op("grid_sampler", b.cast(x, wide), b.cast(grid, wide), **attrs), dtype_in(x))


@builds("AffineGrid")
def affine_grid(b: Builder, theta: Value, size: Value, *, align_corners: int = 0) -> Any:
    like = b.sized([1, 1, *b.entries(size, "size", sizes=True)[2:]])
    return b.op("affine_grid", theta, like, align_corners=bool(align_corners))


@builds("RoiAlign")
def roi_align(
    b: Builder,
    x: Value,
    boxes: Value,
    images: Value,
    *,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
) -> Any:
    if mode != "avg":
        raise NotImplementedError(f"the mode {mode!r}")
    usual = "output_half_pixel" if b.opset < 16 else "half_pixel"
    coordinates = coordinate_transformation_mode or usual
    if coordinates not in ("half_pixel", "output_half_pixel"):
        raise NotImplementedError(f"the coordinate_transformation_mode {coordinates!r}")
    return b.op(
        "roi_align",
        x,
        boxes,
        None,
        images,
        pooled_height=output_height,
        pooled_width=output_width,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
        aligned=coordinates == "half_pixel",
    )


@builds("MaxRoiPool")
def max_roi_pool(
    b: Builder, x: Value, boxes: Value, *, pooled_shape: Sequence[int], spatial_scale: float = 1
) -> Any:
    if len(pooled_shape) != 2 or shape_of(boxes)[1:] not in ((5,), (-1,)):
        raise ValueError("pooled_shape must have 2 entries, and the boxes 5 columns")
    bins = dict(zip(("pooled_height", "pooled_width"), pooled_shape, strict=True))
    return b.op("roi_pool", x, boxes, spatial_scale=spatial_scale, **bins)


def _is_given(value: Value | None) -> bool:
    return value is not None and 0 not in shape_of(value)


@builds("NonMaxSuppression")
def non_max_suppression(
    b: Builder,
    boxes: Value,
    scores: Value,
    most: Any = None,
    overlap: Any = None,
    least: Any = None,
    *,
    center_point_box: int = 0,
) -> Any:
    if rank_of(boxes) != 3:
        raise ValueError(f"boxes must have 3 axes, got the shape {list(shape_of(boxes))}")
    limit = (
        calculate("max", b.size(most, "max_output_boxes_per_class"), 0) if _is_given(most) else 0
    )
    kept, _ = b.op(
        "nms",
        boxes,
        scores,
        iou_threshold=b.number(overlap, "iou_threshold") if _is_given(overlap) else 0,
        score_threshold=b.number(least, "score_threshold") if _is_given(least) else None,
        max_output=limit if isinstance(limit, int) else None,
        box_format="center" if center_point_box else "any_corners",
    )
    if not isinstance(limit, int):
        beyond = calculate("max", sizes_of(kept)[2] - limit, 0)
        kept = b.op("crop_by", kept, b.sized([0] * 5 + [beyond]))
    positions = positions_of(b, at_most(b, np.array(0), kept))
    column = b.reshape(positions, [*sizes_of(positions), 1])
    images, classes, _ = coordinates_of(b, column, sizes_of(kept))
    return concat(b, images, classes, gather(b, flat(b, kept), column), axis=1)
