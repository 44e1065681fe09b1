"""Builders for Resize and Upsample, and for moving channels into space."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...conventions import onnx as attrs_of
from .._builder import Builder, Value, axes_of, builds, rank_of, shape_of
from .._sizes import Size, calculate, dtype_in, product, sizes_of
from .arithmetic import converted, multiply
from .elementwise import is_constant
from .shapes import transpose

_SCALE_UNIT = 2.0**40  # Of the input Scales of `resize`.
_WHOLE = (0.0, 1.0)


@dataclass
class _Axis:
    """What is asked of one. It has a scale or a size."""

    scale: Any = None
    size: Any = None
    roi: tuple[float, float] = _WHOLE

    def stays(self, own: Any) -> bool:
        return self.roi == _WHOLE and (self.size == own if self.scale is None else self.scale == 1)


def _scales_in(b: Builder, scales: Value) -> list[Any]:
    if rank_of(scales) != 1 or dtype_in(scales).kind in "iub":
        raise ValueError(
            f"scales must be a list of floats, got {dtype_in(scales)}{list(shape_of(scales))}"
        )
    if isinstance(scales, np.ndarray) or b.needs_value_of(scales):
        return [
            one if isinstance(one, Size) else float(one)
            for one in b.known(scales, "scales", sizes=True)
        ]
    units = converted(
        b, multiply(b, scales, np.array(_SCALE_UNIT, dtype_in(scales))), np.dtype("int64")
    )
    counts = b.entries(units, "scales", sizes=True)
    return [calculate("div", calculate("to_float64", count), _SCALE_UNIT) for count in counts]


def _spatially(b: Builder, x: Value, axes: list[_Axis], attrs: dict[str, Any], last: bool) -> Any:
    """With one entry for each spatial axis."""
    attrs = attrs | {"data_format": "NHWC" if last else "NCHW"}
    if attrs["coordinates"] == "tf_crop_and_resize":
        attrs["roi"] = [axis.roi[side] for side in (0, 1) for axis in axes]
    if axes[0].scale is None:
        sizes = [axis.size for axis in axes]
        if not any(isinstance(size, Size) for size in sizes):
            return b.op("resize", x, size=sizes, **attrs)
        return b.op("resize", x, b.sized([1, *sizes, 1] if last else [1, 1, *sizes]), **attrs)
    scales, attrs = [axis.scale for axis in axes], attrs | {"fit": "stretch"}
    if not any(isinstance(scale, Size) for scale in scales):
        return b.op("resize", x, scale=scales, scale_arithmetic="float32", **attrs)
    lenders: list[Value] = [b.sized([calculate("to_int", scale * _SCALE_UNIT)]) for scale in scales]
    return b.op("resize", x, None, lenders, scale_arithmetic="float32", **attrs)


def _with_its_batch(b: Builder, x: Value, batch: _Axis) -> Any:
    """x, if the batch stays; else None. Where only the run can tell, it must, which takes no time."""
    own = sizes_of(x)[0]
    if batch.stays(own):
        return x
    asked, usual = (batch.size, own) if batch.scale is None else (batch.scale, 1.0)
    # Of fewer axes the first may well be a picture's height.
    if (
        rank_of(x) < 4
        or batch.roi != _WHOLE
        or not any(isinstance(one, Size) for one in (asked, usual))
    ):
        return None
    pair = (asked, own) if batch.scale is None else (calculate("equal", asked, usual), 1)
    nothing = calculate("same", calculate("same", *pair) - pair[1], 0)
    return b.op("crop_by", x, b.sized([nothing, *[0] * (2 * rank_of(x) - 1)]))


def _resized(b: Builder, x: Value, axes: list[_Axis], attrs: dict[str, Any]) -> Any:
    rank = rank_of(x)
    for channels in (1, rank - 1) if 3 <= rank <= 5 else ():
        if (
            axes[channels].stays(sizes_of(x)[channels])
            and (images := _with_its_batch(b, x, axes[0])) is not None
        ):
            spatial = [axis for at, axis in enumerate(axes) if at not in (0, channels)]
            return _spatially(b, images, spatial, attrs, last=channels != 1)
    if attrs["fit"] != "stretch":
        raise NotImplementedError("keep_aspect_ratio_policy on other than the spatial axes")
    # Axes are independent, so each can be the one spatial axis of channels-last images.
    for at, axis in enumerate(axes):
        sizes = sizes_of(x)
        if not axis.stays(sizes[at]):
            lines = b.reshape(x, [product(sizes[:at]), sizes[at], product(sizes[at + 1 :])])
            x = _spatially(b, lines, [axis], attrs, last=True)
            x = b.reshape(x, [*sizes[:at], sizes_of(x)[1], *sizes[at + 1 :]])
    return x


def _asked(
    x: Value, listed: list[int], name: str, entries: list[Any], roi: list[float]
) -> list[_Axis]:
    if len(entries) != len(listed) or len(roi) not in (0, 2 * len(listed)):
        raise ValueError(f"{name}s and roi must be for {len(listed)} axes, got {entries} and {roi}")
    axes = [_Axis(size=size) if name == "size" else _Axis(scale=1.0) for size in sizes_of(x)]
    for at, (axis, entry) in enumerate(zip(listed, entries, strict=True)):
        axes[axis] = _Axis(**{name: entry}, roi=(roi[at], roi[at + len(listed)]) if roi else _WHOLE)
    return axes


def _filter_of(op: str, **parameters: Any) -> dict[str, Any]:
    """The attributes that say nothing of any axis."""
    if parameters.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        parameters["roi"] = [0, 0, 0, 1, 1, 1]
    attrs = attrs_of(op, **parameters)
    of_axes = ("size", "scale", "scale_arithmetic", "roi")
    return {"fit": "stretch"} | {name: attrs[name] for name in attrs if name not in of_axes}


@builds("Upsample")
def upsample(
    b: Builder,
    x: Value,
    given: Value | None = None,
    *,
    height_scale: float = 1,
    mode: str = "nearest",
    scales: Sequence[float] = (),
    width_scale: float = 1,
) -> Any:
    factors = (
        list(scales or (1.0, 1.0, height_scale, width_scale))
        if given is None
        else _scales_in(b, given)
    )
    attrs = _filter_of("Upsample", scales=[1, 1, 1], mode=mode)
    return _resized(b, x, _asked(x, list(range(rank_of(x))), "scale", factors, []), attrs)


@builds("Resize")
def resize(
    b: Builder,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Any:
    if b.opset < 11:
        return upsample(b, x, roi, mode=mode)
    scales, sizes = (
        None if one is None or shape_of(one) == (0,) else one for one in (scales, sizes)
    )
    if (scales is None) == (sizes is None):
        raise ValueError("it must have either scales or sizes")
    attrs = _filter_of(
        "Resize",
        sizes=[1, 1, 1],
        axes=None,
        antialias=antialias,
        coordinate_transformation_mode=coordinate_transformation_mode,
        cubic_coeff_a=cubic_coeff_a,
        exclude_outside=exclude_outside,
        extrapolation_value=extrapolation_value,
        mode=mode,
        nearest_mode=nearest_mode,
    )
    ends: list[float] = []
    if attrs["coordinates"] == "tf_crop_and_resize":
        if roi is None or shape_of(roi) == (0,):
            raise ValueError("tf_crop_and_resize needs a roi")
        ends = b.known(roi, "roi").astype(float).ravel().tolist()
    listed = axes_of(axes or range(rank_of(x)), rank_of(x))
    if scales is not None:
        return _resized(b, x, _asked(x, listed, "scale", _scales_in(b, scales), ends), attrs)
    asked = _asked(x, listed, "size", b.entries(sizes, "sizes", sizes=True), ends)  # type: ignore[arg-type]
    if keep_aspect_ratio_policy != "stretch" and sorted(listed) != list(range(2, rank_of(x))):
        raise NotImplementedError("keep_aspect_ratio_policy on other than the spatial axes")
    return _resized(b, x, asked, attrs | {"fit": keep_aspect_ratio_policy})


def _blocks(x: Value, blocksize: int, mode: str) -> list[Any]:
    if mode not in ("DCR", "CRD") or blocksize < 1 or rank_of(x) != 4:
        raise ValueError(
            "it takes 4 axes, a positive blocksize and the mode DCR or CRD, got "
            f"{list(shape_of(x))}, {blocksize} and {mode!r}"
        )
    return sizes_of(x)


@builds("DepthToSpace")
def depth_to_space(b: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Any:
    batch, depth, height, width = _blocks(x, blocksize, mode)
    if mode == "CRD" and not is_constant(x):
        return b.op("pixel_shuffle", x, upscale_factor=blocksize)
    channels, block = depth // blocksize**2, [blocksize] * 2
    deep, order = (
        ([*block, channels], [3, 4, 1, 5, 2])
        if mode == "DCR"
        else ([channels, *block], [1, 4, 2, 5, 3])
    )
    wide = transpose(b, b.reshape(x, [batch, *deep, height, width]), perm=[0, *order])
    return b.reshape(wide, [batch, channels, height * blocksize, width * blocksize])


@builds("SpaceToDepth")
def space_to_depth(b: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Any:
    batch, channels, height, width = _blocks(x, blocksize, mode)
    if mode == "CRD":
        return b.op("pixel_unshuffle", x, downscale_factor=blocksize)
    rows, columns = height // blocksize, width // blocksize
    blocks = b.reshape(x, [batch, channels, rows, blocksize, columns, blocksize])
    deep = transpose(b, blocks, perm=[0, 3, 5, 1, 2, 4])
    return b.reshape(deep, [batch, channels * blocksize**2, rows, columns])
