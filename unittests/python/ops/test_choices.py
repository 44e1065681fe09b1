"""The ops that compare, choose and rearrange, against NumPy."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_rounds_to, assert_same_bits, differentiate, runner
from samples import FLOATS, INTEGERS, noise

ODD = [np.nan, -np.inf, -1, -0.0, 0, 1, 2, np.inf]
RELATIONS = {"less_than": np.less, "less_equal": np.less_equal, "equal": np.equal}
RELATIONS |= {"greater_than": np.greater, "greater_equal": np.greater_equal}
RELATIONS |= {"not_equal": np.not_equal}


def run(type, place, *inputs, **attrs):
    return runner(type, place, inputs[0], attrs, None, *inputs[1:])()


def pairs(dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = np.array([limits.min, limits.min + 1, 3, limits.max - 1, limits.max], dtype)
    else:
        values = np.array(ODD).astype(dtype)
    return values[:, None], np.tile(values, 5)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS], ids=str)
def test_every_pair_of_odd_values(place, dtype):
    x, y = pairs(dtype)
    a, b = (each if dtype.kind in "iu" else each.astype(np.float64) for each in (x, y))
    for type, relation in RELATIONS.items():
        np.testing.assert_array_equal(run(type, place, x, y)[0], relation(a, b), strict=True)
    for name, function in {"max": np.maximum, "min": np.minimum, "sub": np.subtract}.items():
        (out,) = run(f"elementwise_{name}", place, x, y)
        assert out.dtype == dtype
        np.testing.assert_array_equal(out.astype(a.dtype), function(a, b))
    assert_same_bits(run("where", place, a < b, x, y)[0], np.where(a < b, x, y))


@pytest.mark.parametrize("name", ["max", "min"])
def test_y_has_the_gradient_of_a_tie(place, name):
    x, y = np.float32([1, 2, 3]), np.float32([2])
    found = differentiate(f"elementwise_{name}", place, [x, y], {}, np.float32([1, 10, 100]))()
    expected = ([0, 0, 100], [11]) if name == "max" else ([1, 0, 0], [110])
    assert tuple(each.tolist() for each in found[-2:]) == expected


def test_a_power_of_zero_and_to_zero(place):
    x, y = np.float32([0, 0, 0, -2, 3]), np.float32([0, 1, 2, 0, -2])
    out, for_x, for_y = differentiate("elementwise_pow", place, [x, y], {}, np.ones(5, "f"))()
    assert_rounds_to(out, np.array([1, 0, 0, 1, 1 / 9]), 1)
    assert_rounds_to(for_x, np.array([0, 1, 0, 0, -2 / 27]), 1)
    assert for_y[:3].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "dtype", [FLOATS[0], FLOATS[2], np.dtype("int64"), np.dtype(bool)], ids=str
)
def test_gather_and_split(place, dtype):
    x = np.maximum(9 * noise(3, 4, 6), 0).astype(dtype)
    for axis, index in ((0, np.int32([2, -3, 2])), (-1, np.array([[5], [0]])), (1, np.array(-1))):
        assert_same_bits(run("gather", place, x, index, axis=axis)[0], np.take(x, index, axis))
    main, turned = plo.Program(), x.transpose(0, 2, 1).copy().transpose(0, 2, 1)
    with plo.program_guard(main):
        given = plo.data("x", [None, 4, None], dtype)
        parts = plo.ops.split(given, num=2, axis=1) + plo.ops.split(
            given, sections=[1, -1, 0], axis=-1
        )
    for feed in (x, turned):
        found = plo.Executor(place).run(main, {given: feed}, parts)
        for part, expected in zip(found, np.split(x, 2, 1) + np.split(x, [1, 6], 2), strict=True):
            assert_same_bits(part, expected)


def test_one_hot(place):
    classes = np.array([[2, 0], [1, 3]])
    assert_same_bits(run("one_hot_v2", place, classes, depth=4)[0], np.eye(4, dtype="f")[classes])
    (out,) = run("one_hot", place, classes.reshape(4, 1) - 1, depth=2, allow_out_of_range=True)
    assert out.tolist() == [[0, 1], [0, 0], [1, 0], [0, 0]]


@pytest.mark.parametrize("bad", [4, -5, 2**40])
def test_a_position_outside_its_axis_is_an_error(place, bad):
    with pytest.raises(ValueError, match=f"must be .*, got {bad}"):
        run("gather", place, noise(4, 2), np.array([0, bad]))
    with pytest.raises(ValueError, match=f"must be .*, got {bad}"):
        run("one_hot_v2", place, np.array([0, bad]), depth=4)
    assert run("gather", place, np.arange(4), np.array([3]))[0].tolist() == [3]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("length", "k"), [(1, 1), (7, 7), (64, 5), (1000, 300), (5000, 9)])
def test_top_k_is_a_stable_sort(place, dtype, length, k):
    x = np.round(3 * noise(2, 3, length))
    x[0, 0, length // 2 :: 5] = np.nan
    order = np.argsort(-np.nan_to_num(x, nan=99), kind="stable")[..., :k]
    out, indices = run("top_k", place, x.astype(dtype), k=k)
    np.testing.assert_array_equal(indices, order, strict=True)
    np.testing.assert_array_equal(out.astype("f"), np.take_along_axis(x, order, -1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: plo.ops.split(x, num=2, axis=1), "num must divide the size of the axis, 3"),
        (lambda x: plo.ops.split(x, sections=[1, 2]), "sections must add up to"),
        (lambda x: plo.ops.split(x), "either num or sections"),
        (lambda x: plo.ops.top_k(x, k=4), "k must be at most the size of the last axis, 3"),
        (lambda x: plo.ops.squeeze(x, axes=[1]), "must have the size 1 on axis 1"),
        (lambda x: plo.ops.gather(x[:0], np.array([0])), "must have slices to choose from"),
        (lambda x: plo.ops.one_hot(x.astype("i"), depth=2), "one_hot_v2 appends one"),
        (lambda x: plo.ops.prelu(x, x[0, :2], mode="channel"), "Alpha must have 3 elements"),
        (lambda x: plo.ops.where(x > 0, x, x[0, :2]), "Y must match the shape of the others"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(noise(2, 3))
