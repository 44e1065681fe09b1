"""Resize and Upsample on open sizes, against ONNX Runtime."""

import itertools

import numpy as np
import pytest

from onnx_graphs import assert_as_onnx_runtime, loaded_from, make_model
from samples import noise

FEEDS = [{"x": noise(*shape)} for shape in ((1, 2, 5, 8), (2, 2, 13, 7))]
FILTERS = [
    'mode = "linear"',
    'mode = "linear", antialias = 1',
    'mode = "cubic", cubic_coeff_a = -0.5, exclude_outside = 1',
    *(f'mode = "nearest", nearest_mode = "{way}"' for way in ("floor", "round_prefer_ceil")),
]
COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]  # fmt: skip
# Each gives the inputs of Resize after x.
TARGETS = {
    "scales": ("", ", , scales"),
    "open sizes": ("s = Shape(x)  t = Mul(s, factors)  u = Add(t, terms)", ", , , u"),
    "open scales": (
        "s = Shape(x)  f = Cast <to = 1> (s)  g = Mul(f, kept)  t = Add(g, wanted)  u = Div(t, f)",
        ", , u",
    ),
}
CONSTANTS = {
    "scales": np.float32([1, 1, 2, 0.75]),
    "factors": np.int64([1, 1, 2, 1]),
    "terms": np.int64([0, 0, -1, -3]),
    "kept": np.float32([1, 1, 0, 0]),
    "wanted": np.float32([0, 0, 17.3, 5.7]),
}


def on_images(body, opset, **constants):
    return make_model(f"(float[n, 2, h, w] x) => (y) {{ {body} }}", opset, **constants)


@pytest.mark.parametrize("target", TARGETS)
def test_every_mode(place, tmp_path, target):
    before, inputs = TARGETS[target]
    for filter, coordinates in itertools.product(FILTERS, COORDINATES):
        attrs = f'{filter}, coordinate_transformation_mode = "{coordinates}"'
        model = on_images(f"{before}  y = Resize <{attrs}> (x{inputs})", 19, **CONSTANTS)
        assert_as_onnx_runtime(model, tmp_path, place, FEEDS, label=attrs)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (7, "Upsample <{mode}, scales = [1.0, 1.0, 2.0, 1.5]> (x)"),
        (9, "Upsample <{mode}> (x, larger)"),
        (10, "Resize <{mode}> (x, scales)"),
        (11, "Resize <{mode}> (x, none, scales)"),
        (13, "Resize <{mode}> (x, none, last)"),
        (18, "Resize <{mode}, axes = [3, -2]> (x, , , two)"),
        (
            18,
            'Resize <{mode}, axes = [2, 3], keep_aspect_ratio_policy = "not_smaller"> (x, , , two)',
        ),
    ],
)
def test_every_opset(place, tmp_path, mode, opset, node):
    constants = {"none": np.float32([]), "two": np.int64([9, 4]), "last": np.float32([1, 3, 2, 1])}
    constants |= {"scales": CONSTANTS["scales"], "larger": np.float32([1, 1, 3, 1.5])}
    model = on_images("y = " + node.format(mode=f'mode = "{mode}"'), opset, **constants)
    assert_as_onnx_runtime(model, tmp_path, place, FEEDS)


@pytest.mark.parametrize("scales", [[2, 1, 1, 3], [1, 2, 2, 2], [3, 1.5]])
def test_any_axes_of_any_rank(place, tmp_path, scales):
    sizes = ", ".join("abcd"[: len(scales)])
    model = make_model(f"(float[{sizes}] x) => (y) {{ y = Resize(x, , s) }}", s=np.float32(scales))
    feeds = [{"x": noise(*shape[: len(scales)])} for shape in ((2, 4, 3, 5), (1, 2, 6, 2))]
    assert_as_onnx_runtime(model, tmp_path, place, feeds)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("declared", "body"),
    [
        ("n, h, w, 3", "y = Resize <{}> (x, , , fixed)"),
        ("n, h, w, c", "s = Shape(x)  t = Mul(s, twice)  y = Resize <{}> (x, , , t)"),
        ("n, h, w, 3", "y = Resize <{}, axes = [1, 2]> (x, , , two)"),
        ("n, h, w, 3", "p = Gather(x, first)  y = Resize <{}> (p, , , three)"),
    ],
)
def test_channels_last_by_sizes(place, tmp_path, mode, declared, body):
    constants = {"fixed": [1, 8, 10, 3], "twice": [1, 2, 2, 1], "two": [8, 10], "three": [8, 10, 3]}
    body = body.format(f'mode = "{mode}"')
    model = make_model(f"(float[{declared}] x) => (y) {{ {body} }}", first=0, **constants)
    feeds = [{"x": noise(1, *sides, 3)} for sides in ((4, 5), (9, 10))]
    assert_as_onnx_runtime(model, tmp_path, place, feeds)


def test_a_batch_that_only_the_run_knows_must_stay(tmp_path):
    run = loaded_from(on_images("y = Resize(x, , , t)", 13, t=np.int64([1, 2, 3, 3])), tmp_path)
    assert run(**FEEDS[0])[0].shape == (1, 2, 3, 3)
    with pytest.raises(ValueError, match=r"(?s)a size of 1 must equal one of 2.*Resize"):
        run(**FEEDS[1])


@pytest.mark.parametrize(
    "node",
    [
        'DepthToSpace <blocksize = 2, mode = "DCR"> (t)',
        'DepthToSpace <blocksize = 2, mode = "CRD"> (t)',
        "SpaceToDepth <blocksize = 2> (t)",
    ],
)
def test_blocks(place, tmp_path, node):
    model = on_images(f"t = Tile(x, r)  y = {node}", 13, r=np.int64([1, 4, 2, 2]))
    assert_as_onnx_runtime(model, tmp_path, place, FEEDS)
