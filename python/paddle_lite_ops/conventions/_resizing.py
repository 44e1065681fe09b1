"""Each system's resizing, as attributes for `ops.resize`."""

from functools import partial
from typing import Any

import numpy as np

from ._translation import Attrs, Translation, choice, integers


def _reals(name: str, value: Any, dtype: str = "float64") -> list[float]:
    try:
        return [float(entry) for entry in np.asarray(value, dtype).reshape(-1)]
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a number or a list of them, got {value!r}") from None


_PYTORCH_MODES = {
    **dict.fromkeys(["nearest", "nearest-exact"], "nearest"),
    **dict.fromkeys(["linear", "bilinear", "trilinear"], "linear"),
    "bicubic": "cubic",
    "lanczos": "lanczos",
    "area": "adaptive",
}


def pytorch_filter(mode: str, align_corners: bool | None, antialias: bool) -> Attrs:
    """The attributes that do not concern sizes."""
    filter = choice("mode", mode, _PYTORCH_MODES)
    if align_corners is not None and filter in ("nearest", "adaptive"):
        raise ValueError(f"align_corners does not go with the mode {mode!r}")
    if antialias and mode not in ("bilinear", "bicubic", "lanczos"):
        raise ValueError(f"antialias does not go with the mode {mode!r}")
    if filter == "lanczos" and (align_corners or not antialias):
        raise ValueError("the mode 'lanczos' needs antialias, and takes no align_corners")
    attrs: Attrs = {"mode": filter, "float32_coordinates": True}
    if mode == "nearest":
        attrs |= {"coordinates": "asymmetric", "rounding": "floor"}
    if antialias:
        attrs |= {"antialias": True, "exclude_outside": True, "cubic_a": -0.5}
    if align_corners:
        attrs["coordinates"] = "half_pixel_corners" if antialias else "align_corners"
    return attrs


def _interpolate(
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Attrs:
    if (size is None) == (scale_factor is None):
        raise ValueError("give either size or scale_factor")
    attrs = pytorch_filter(mode, align_corners, antialias)
    attrs["keep_equal_axes"] = attrs["mode"] == "linear" or bool(antialias)
    if size is not None:
        return attrs | {"size": integers("size", size)}
    return attrs | {
        "scale": _reals("scale_factor", scale_factor),
        "scale_arithmetic": "float64",
        "recompute_scale": bool(recompute_scale_factor),
    }


PYTORCH: dict[str, Translation] = dict.fromkeys(["interpolate", "Upsample"], _interpolate)

_PADDLE_METHODS = {
    "nearest": "nearest",
    **dict.fromkeys(["linear", "bilinear", "trilinear"], "linear"),
    "bicubic": "cubic",
}


def _interp(
    method: str,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0,
    interp_method: str | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_layout: str = "NCHW",
) -> Attrs:
    mode = choice("interp_method", interp_method or method, _PADDLE_METHODS)
    half = mode == "cubic" or (mode == "linear" and align_mode == 0)
    without_corners = "paddle_half_pixel" if half else "asymmetric"
    attrs = {
        "mode": mode,
        "coordinates": "align_corners" if align_corners else without_corners,
        "rounding": "half_up" if align_corners else "floor",
        "float32_coordinates": True,
        "data_format": data_layout,
    }
    if scale > 0:
        return attrs | {"scale": [scale], "scale_arithmetic": "float32", "recompute_scale": True}
    sizes = integers("out_d, out_h and out_w", [out_d, out_h, out_w])
    rank = {"linear": 1, "trilinear": 3}.get(interp_method or method, 2)
    return attrs | {"size": sizes if mode == "nearest" and out_d > 0 else sizes[-rank:]}


PADDLE: dict[str, Translation] = {
    f"{method}_interp": partial(_interp, method) for method in _PADDLE_METHODS
}

_ONNX_COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_ONNX_ROUNDING = {
    "round_prefer_floor": "half_down",
    "round_prefer_ceil": "half_up",
    "floor": "floor",
    "ceil": "ceil",
}


def _on_all_axes(name: str, entries: list[Any], axes: list[int], rank: int, rest: Any) -> list[Any]:
    if len(entries) != len(axes):
        raise ValueError(f"{name} must be for {len(axes)} axes, got {entries}")
    given = dict(zip(axes, entries, strict=True))
    return [given.get(axis, rest) for axis in range(rank)]


def _resize(
    scales: Any = None,
    sizes: Any = None,
    roi: Any = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    antialias: int = 0,
    axes: Any = None,
    keep_aspect_ratio_policy: str = "stretch",
    rank: int | None = None,
) -> Attrs:
    factors = [] if scales is None else _reals("scales", scales, "float32")
    lengths = [] if sizes is None else integers("sizes", sizes)
    if bool(factors) == bool(lengths):
        raise ValueError("give either scales or sizes")
    if axes is not None and rank is None:
        raise ValueError("with axes, give rank too: the number of axes of the input")
    rank = rank or len(factors or lengths)
    if not 3 <= rank <= 5:
        raise NotImplementedError(f"the input must have 3 to 5 axes, got {rank}")
    listed = list(range(rank)) if axes is None else integers("axes", axes)
    listed = [axis + rank if axis < 0 else axis for axis in listed]
    if len(set(listed) & set(range(rank))) != len(listed):
        raise ValueError(f"axes must be distinct axes of the input's {rank}, got {axes!r}")
    coordinates = {name: name for name in _ONNX_COORDINATES}
    attrs = {
        "mode": choice("mode", mode, {name: name for name in ("nearest", "linear", "cubic")}),
        "coordinates": choice(
            "coordinate_transformation_mode", coordinate_transformation_mode, coordinates
        ),
        "rounding": choice("nearest_mode", nearest_mode, _ONNX_ROUNDING),
        "cubic_a": cubic_coeff_a,
        "exclude_outside": bool(exclude_outside),
        "antialias": bool(antialias),
    }
    spatial, others = slice(2, None), (0, 1)
    if factors:
        factors = _on_all_axes("scales", factors, listed, rank, 1.0)
        if factors[1] != 1:
            spatial, others, attrs["data_format"] = slice(1, -1), (0, -1), "NHWC"
        if any(factors[axis] != 1 for axis in others):
            raise NotImplementedError(f"the batch and the channels must stay, got {scales!r}")
        attrs |= {"scale": factors[spatial], "scale_arithmetic": "float32"}
    else:
        fits = {name: name for name in ("stretch", "not_larger", "not_smaller")}
        attrs["fit"] = choice("keep_aspect_ratio_policy", keep_aspect_ratio_policy, fits)
        attrs["size"] = _on_all_axes("sizes", lengths, listed, rank, None)[spatial]
        if None in attrs["size"] or (attrs["fit"] != "stretch" and min(listed) < 2):
            raise NotImplementedError(f"axes must be the spatial ones, got {axes!r}")
    if attrs["coordinates"] == "tf_crop_and_resize":
        if roi is None:
            raise ValueError("tf_crop_and_resize needs a roi")
        ends = _reals("roi", roi)
        starts = _on_all_axes("roi's starts", ends[: len(ends) // 2], listed, rank, 0.0)
        ends = _on_all_axes("roi's ends", ends[len(ends) // 2 :], listed, rank, 1.0)
        if any((starts[axis], ends[axis]) != (0, 1) for axis in others):
            raise NotImplementedError(
                f"roi must take the whole batch and all channels, got {roi!r}"
            )
        attrs |= {
            "roi": starts[spatial] + ends[spatial],
            "extrapolation_value": extrapolation_value,
        }
    return attrs


def _upsample(scales: Any, mode: str = "nearest") -> Attrs:
    mode = choice("mode", mode, {"nearest": "nearest", "linear": "linear", "bilinear": "linear"})
    attrs = _resize(scales, mode=mode, coordinate_transformation_mode="asymmetric")
    return attrs | {"rounding": "floor_or_ceil"}


ONNX: dict[str, Translation] = {"Resize": _resize, "Upsample": _upsample}


def _tensorflow_kernel(
    mode: str,
    size: Any,
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
) -> Attrs:
    if align_corners and half_pixel_centers:
        raise ValueError("align_corners and half_pixel_centers exclude each other")
    if align_corners and mode == "area":
        raise NotImplementedError("area takes no align_corners here")
    attrs = {
        "size": integers("size", size, 2),
        "mode": mode,
        "float32_coordinates": True,
        "phases": 1024 if mode == "cubic" else 0,
        "data_format": "NHWC",
    }
    if half_pixel_centers:
        return attrs | {"cubic_a": -0.5, "exclude_outside": True}
    if align_corners:
        return attrs | {"coordinates": "align_corners"}
    return attrs | {"coordinates": "asymmetric", "rounding": "floor"}


_TENSORFLOW_METHODS = {
    "nearest": "nearest",
    "bilinear": "linear",
    "bicubic": "cubic",
    "area": "area",
}


def _tensorflow_resize(
    size: Any,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Attrs:
    if preserve_aspect_ratio or method in ("gaussian", "mitchellcubic"):
        raise NotImplementedError("there is no preserve_aspect_ratio, gaussian or mitchellcubic")
    methods = _TENSORFLOW_METHODS | dict.fromkeys(["lanczos3", "lanczos5"], "lanczos")
    attrs = _tensorflow_kernel(choice("method", method, methods), size, half_pixel_centers=True)
    if attrs["mode"] == "lanczos":
        attrs["lobes"] = int(method[-1])
    return attrs | {"antialias": True, "phases": 0} if antialias else attrs


TENSORFLOW: dict[str, Translation] = {"resize": _tensorflow_resize} | {
    f"resize_{name.replace('nearest', 'nearest_neighbor')}": partial(_tensorflow_kernel, mode)
    for name, mode in _TENSORFLOW_METHODS.items()
}


def _darknet_upsample(stride: int = 2, scale: float = 1) -> Attrs:
    if integers("stride", stride, 1)[0] < 0:
        raise NotImplementedError("a negative stride sums blocks: pool with divisor_override=1")
    if scale != 1:
        raise NotImplementedError("scale must be 1; apply ops.scale to the result")
    return {"scale": [float(stride)], "mode": "nearest"}


DARKNET: dict[str, Translation] = {"upsample": _darknet_upsample}
