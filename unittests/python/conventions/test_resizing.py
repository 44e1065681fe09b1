"""Each system's resizing, through its translation, against that system's rule."""

import math
from fractions import Fraction

import numpy as np
import pytest

import paddle_lite_ops as plo
import resize_oracle as oracle
from harness import runner
from paddle_lite_ops import conventions


def images(random, sizes):
    return random.standard_normal((1, 2, *sizes))


def some_sizes(random, rank, bound=24):
    return [int(n) for n in random.choice([1, 2, *range(1, bound)], rank)]


def resized(place, x, attrs, type="resize"):
    return runner(type, place, x, attrs)()[0]


@pytest.mark.parametrize(
    ("method", "rank"),
    [
        ("nearest", 2),
        ("nearest", 3),
        ("linear", 1),
        ("bilinear", 2),
        ("trilinear", 3),
        ("bicubic", 2),
    ],
)
def test_paddle(place, method, rank):
    random = np.random.default_rng(rank)
    for number in range(60):
        sizes, out = some_sizes(random, rank), some_sizes(random, rank, 90 // rank)
        corners, align_mode = bool(number % 2), number // 2 % 2
        attrs = dict(zip(["out_d", "out_h", "out_w"][-rank:], out, strict=True))
        if number % 5 == 0:
            attrs = {"scale": 1.7}
            out = [int(np.float32(n) * np.float32(1.7)) for n in sizes]
        attrs |= {"align_corners": corners, "align_mode": align_mode}
        x = images(random, sizes)
        pairs = zip(sizes, out, strict=True)
        expected = oracle.apply([oracle.paddle(*p, method, corners, align_mode) for p in pairs], x)
        op = f"{method}_interp"
        np.testing.assert_allclose(resized(place, x, attrs, op), expected, atol=1e-12)
        translated = resized(place, x, conventions.paddle(op, **attrs))
        np.testing.assert_allclose(translated, expected, atol=1e-12)


@pytest.mark.parametrize(
    "method", ["nearest", "bilinear", "bicubic", "area", "lanczos3", "lanczos5"]
)
def test_tensorflow(place, method):
    random = np.random.default_rng(len(method))
    for number in range(60):
        sizes, out = some_sizes(random, 2), some_sizes(random, 2, 90)
        if number % 2 or method.startswith("lanczos"):
            rule = {"antialias": number % 4 == 1}
            attrs = conventions.tensorflow("resize", size=out, method=method, **rule)
        else:
            rule = {"half": False, "corners": number % 4 == 0 and method != "area"}
            name = f"resize_{method.replace('nearest', 'nearest_neighbor')}"
            attrs = conventions.tensorflow(name, size=out, align_corners=rule["corners"])
        x = np.moveaxis(images(random, sizes), 1, -1)
        matrices = [oracle.tensorflow(*p, method, **rule) for p in zip(sizes, out, strict=True)]
        np.testing.assert_allclose(
            resized(place, x, attrs), oracle.apply(matrices, x, 1), atol=1e-12
        )


TRANSFORMATIONS = [
    "half_pixel",
    "pytorch_half_pixel",
    "half_pixel_symmetric",
    "asymmetric",
    "align_corners",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]


def onnx_case(random, transformation):
    """The input, the node's attributes, its other inputs, and the result."""
    attrs = {
        "mode": str(random.choice(["nearest", "linear", "cubic"])),
        "coordinate_transformation_mode": transformation,
        "nearest_mode": str(random.choice(ROUNDINGS)),
        "cubic_coeff_a": float(random.choice([-0.5, -0.75])),
    }
    blends = attrs["mode"] != "nearest"
    attrs["antialias"] = int(blends and random.integers(2))
    attrs["exclude_outside"] = int(blends and transformation[:2] != "tf" and random.integers(2))
    sizes, out = [int(n) for n in random.integers(4, 20, 2)], some_sizes(random, 2)
    scales, way = [Fraction(o, n) for o, n in zip(out, sizes, strict=True)], random.integers(3)
    inputs = {"sizes": [1, 2, *out]}
    if way == 1:
        scales = [Fraction(int(n), 8) for n in random.integers(2, 24, 2)]
        out = [math.floor(n * s) for n, s in zip(sizes, scales, strict=True)]
        inputs = {"scales": [1, 1, *map(float, scales)]}
    if way == 2 and transformation != "tf_crop_and_resize":
        inputs, scales = {"sizes": out}, [max(scales)] * 2
        attrs |= {"keep_aspect_ratio_policy": "not_smaller", "axes": [2, 3]}
        out = [math.floor(n * scales[0] + Fraction(1, 2)) for n in sizes]
    rois = (random.integers(-2, 11, (2, 2)) / 8).tolist()
    if transformation == "tf_crop_and_resize":
        inputs["roi"] = [0, 0, rois[0][0], rois[1][0], 1, 1, rois[0][1], rois[1][1]]
        attrs["extrapolation_value"] = float(random.choice([0, 7]))
    axes = zip(sizes, out, scales, rois, strict=True)
    matrices = [oracle.onnx(n, o, scale, attrs, roi) for n, o, scale, roi in axes]
    x = images(random, sizes)
    outside = oracle.apply(matrices, np.ones_like(x)) == 0
    return (
        x,
        attrs,
        inputs,
        oracle.apply(matrices, x) + outside * attrs.get("extrapolation_value", 0),
    )


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
def test_onnx(place, transformation):
    random = np.random.default_rng(len(transformation))
    for _ in range(120):
        x, attrs, inputs, expected = onnx_case(random, transformation)
        actual = resized(place, x, conventions.onnx("Resize", rank=4, **attrs, **inputs))
        np.testing.assert_allclose(
            actual, expected, atol=1e-11, err_msg=f"{x.shape} {attrs} {inputs}"
        )


def by_onnx_runtime(type, opset, x, attrs, inputs):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    names = ["roi", "scales", "sizes"] if type == "Resize" else ["scales"]
    constants = [
        onnx.numpy_helper.from_array(
            np.array(value, "int64" if name == "sizes" else "float32"), name
        )
        for name, value in inputs.items()
    ]
    node = onnx.helper.make_node(type, ["x", *(n * (n in inputs) for n in names)], ["y"], **attrs)
    ends = [[onnx.helper.make_tensor_value_info(name, 1, None)] for name in "xy"]
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "g", *ends, constants),
        opset_imports=[onnx.helper.make_opsetid("", opset)],
        ir_version=9,
    )
    return runtime.InferenceSession(model.SerializeToString()).run(None, {"x": x.astype("f")})[0]


@pytest.mark.parametrize("transformation", TRANSFORMATIONS[:5])
def test_the_rule_for_onnx_is_onnx_runtimes(transformation):
    """Its nearest rounds some ties in float32, and it copies an axis that keeps its size."""
    random, compared = np.random.default_rng(0), 0
    for _ in range(60):
        x, attrs, inputs, expected = onnx_case(random, transformation)
        plain = attrs["mode"] == "cubic" or attrs["antialias"] or not attrs["exclude_outside"]
        if attrs["mode"] != "nearest" and plain and all(np.not_equal(x.shape, expected.shape)[2:]):
            np.testing.assert_allclose(
                by_onnx_runtime("Resize", 19, x, attrs, inputs), expected, atol=1e-4
            )
            compared += 1
    assert compared > 15


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_onnx_upsample(mode):
    x, scales = images(np.random.default_rng(0), (5, 7)), [1, 1, 2.5, 1.25]
    expected = by_onnx_runtime("Upsample", 9, x, {"mode": mode}, {"scales": scales})
    actual = plo.ops.resize(x, **conventions.onnx("Upsample", scales=scales, mode=mode))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_known_values():
    def row(size, attrs):
        return plo.ops.resize(np.arange(size, dtype="f")[None, None], **attrs).ravel().tolist()

    assert row(2, conventions.pytorch("interpolate", size=82))[41] == 0  # In float32.
    assert (
        row(2, {"size": 82, "mode": "nearest", "coordinates": "asymmetric", "rounding": "floor"})[
            41
        ]
        == 1
    )
    assert len(row(90, conventions.pytorch("interpolate", scale_factor=0.7))) == 62
    assert len(row(90, conventions.paddle("linear_interp", scale=0.7))) == 63
    assert row(5, conventions.onnx("Upsample", scales=[1, 1, 0.75])) == [0, 2, 3]
    assert row(2, conventions.darknet("upsample", stride=3)) == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("system", "op", "parameters", "error", "message"),
    [
        ("pytorch", "interpolate", {}, ValueError, "either size or scale_factor"),
        (
            "pytorch",
            "Upsample",
            {"size": 2, "align_corners": True},
            ValueError,
            "align_corners does",
        ),
        ("onnx", "Resize", {"scales": [2, 1, 2, 2]}, NotImplementedError, "the batch and the chan"),
        ("onnx", "Resize", {"scales": [2], "axes": [2]}, ValueError, "give rank too"),
        ("onnx", "Resize", {"sizes": [2], "axes": [2], "rank": 4}, NotImplementedError, "spatial"),
        (
            "tensorflow",
            "resize",
            {"size": 2, "method": "gaussian"},
            NotImplementedError,
            "gaussian",
        ),
        ("darknet", "upsample", {"stride": -2}, NotImplementedError, "sums blocks"),
    ],
)
def test_what_cannot_be_translated_is_refused(system, op, parameters, error, message):
    with pytest.raises(error, match=f"{system} {op}: .*{message}"):
        getattr(conventions, system)(op, **parameters)
