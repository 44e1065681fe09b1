"""Arithmetic on open sizes, and sizes that come from the data: one program against ONNX Runtime."""

import random

import numpy as np
import onnx
import pytest

import paddle_lite_ops as plo
from harness import kernels_run
from onnx_graphs import assert_as_onnx_runtime, loaded_from, make_model
from samples import noise

NUMBERS = (
    {f"k{n}": np.int64([n]) for n in range(9)}
    | {f"m{n}": np.int64([-n]) for n in range(1, 4)}
    | {f"s{n}": np.int64(n) for n in range(4)}
    | {"far": np.int64([2**63 - 1]), "half": np.float32([0.5]), "odd": np.float32([0.7])}
)
SIZES = "s = Shape(x)  n = Slice(s, k0, k1)  h = Slice(s, k2, k3)  w = Slice(s, k3, k4)"
IMAGES = [noise(*shape) for shape in ((1, 2, 4, 9), (3, 2, 11, 6), (2, 2, 90, 10))]


def on_images(body, opset=18, **constants):
    graph = f"(float[n, 2, h, w] x) => (y) {{ {SIZES}  {body} }}"
    return make_model(graph, opset, **NUMBERS, **constants)


BODIES = {
    "same padding": """f = Cast <to = 1> (h)  q = Mul(f, half)  c = Ceil(q)  o = Cast <to = 7> (c)
        a = Mul(o, k2)  b = Add(a, k3)  d = Sub(b, h)  t = Max(d, k0)  l = Div(t, k2)  r = Sub(t, l)
        p = Concat <axis = 0> (k0, k0, l, k0, k0, k0, r, k1)  y = Pad(x, p)""",
    "pads of either sign": """d = Sub(k7, w)  p = Concat <axis = 0> (k0, k0, k0, d, k0, k0, d, k0)
        y = Pad <mode = "edge"> (x, p)""",
    "a scale in float32": """f = Cast <to = 1> (h)  q = Mul(f, odd)  l = Floor(q)
        e = Cast <to = 7> (l)  y = Slice(x, k0, e, k2)""",
    "centre crop": "d = Sub(w, k4)  a = Div(d, k2)  e = Add(a, k4)  y = Slice(x, a, e, k3)",
    "negative bounds": "a = Neg(w)  b = Div(a, k2)  y = Slice(x, b, far, k2, k2)",
    "backwards": "a = Sub(w, k7)  b = Mod(h, k3)  y = Slice(x, a, b, k3, m2)",
    "chunks": "a, y = Split <axis = 2, num_outputs = 2> (x)",
    "parts": "a = Div(w, k3)  b = Sub(w, a)  p = Concat <axis = 0> (a, b)  u, y = Split <axis = 3> (x, p)",
    "range": "e = Squeeze(w)  a = Sub(s1, e)  y = Range(a, e, s3)",
    "float range": """f = Cast <to = 1> (h)  e = Squeeze(f)  d = Squeeze(half)  z = Neg(d)
        y = Range(e, d, z)""",
    "tile": "c = Mod(w, k4)  r = Concat <axis = 0> (k1, n, k1, c)  y = Tile(x, r)",
    "fill": "a = Add(h, w)  b = Min(h, k8)  t = Concat <axis = 0> (a, b)  y = ConstantOfShape(t)",
    "a choice": """c = Greater(h, w)  l = Where(c, h, w)  t = Concat <axis = 0> (l, m1)
        y = Reshape(x, t)""",
    "a 0 and a -1 that are computed": """a = Add(h, k1)  z = Div(h, a)  m = Sub(z, k1)
        t = Concat <axis = 0> (z, m)  y = Reshape(x, t)""",
    "top k": "k = Min(h, k5)  y, i = TopK <axis = 2> (x, k)",
    "a factor": "f = Cast <to = 1> (w)  r = Sqrt(f)  y = Div(x, r)",
    "the largest side": "m = ReduceMax(s)  y = Expand(k1, m)",
    "many": "r = Constant <value_ints = [40, 3]> ()  c = Expand(w, r)  y = Mul(c, h)",
}


@pytest.mark.parametrize("name", BODIES)
def test_one_program_serves_every_size(place, tmp_path, name):
    assert_as_onnx_runtime(on_images(BODIES[name]), tmp_path, place, [{"x": x} for x in IMAGES])


def random_arithmetic(chance):
    """Each line reads earlier ones. A divisor is kept from 0, and a product from growing."""
    integers, floats, lines = ["n", "h", "w", "k1", "k5", "m3"], ["half", "odd"], []
    for at in range(14):
        pool = chance.choice([integers, integers, floats])
        a, b, name = chance.choice(pool), chance.choice(pool), f"v{at}"
        choices = [f"{name} = {op}({a}, {b})" for op in ("Add", "Sub", "Min", "Max")]
        choices += [f"{name} = {op}({a})" for op in ("Neg", "Abs")]
        choices += [f"c{at} = {op}({a}, {b})  {name} = Where(c{at}, {b}, {pool[0]})" for op in ("Less", "Equal", "GreaterOrEqual")]  # fmt: skip
        if pool is integers:
            divisor = chance.choice(["h", "w", "k2", "m3"])
            choices += [f"{name} = {op}({a}, {divisor})" for op in ("Div", "Mod", "Mod <fmod = 1> ", "Mul")]  # fmt: skip
            choices += [f"{name} = Cast <to = 7> ({chance.choice(floats)})"] * 3
        else:
            choices += [f"{name} = {op}({a})" for op in ("Floor", "Ceil", "Round")]
            choices += [f"{name} = {op}({a}, odd)" for op in ("Mul", "Div")]
            choices += [f"{name} = Cast <to = 1> ({chance.choice(integers)})"] * 6
        lines.append(chance.choice(choices))
        pool.append(name)
    results = f"i = Concat <axis = 0> ({', '.join(integers)})  j = Cast <to = 11> (i)"
    results += f"  f = Concat <axis = 0> ({', '.join(floats)})  g = Cast <to = 11> (f)"
    return "  ".join([*lines, results, "y = Concat <axis = 0> (j, g)"])


@pytest.mark.parametrize("seed", range(40))
def test_random_arithmetic_is_exact(place, tmp_path, seed):
    model = on_images(random_arithmetic(random.Random(seed)))
    assert_as_onnx_runtime(model, tmp_path, place, [{"x": x} for x in IMAGES], tolerance=0)


def test_arithmetic_on_sizes_takes_no_step_of_a_run(tmp_path):
    run = loaded_from(on_images(BODIES["same padding"]), tmp_path)
    steps = [op for op, _ in kernels_run(lambda: run(x=IMAGES[0]))]
    assert steps == ["pad_by", "crop_by"]


def test_sizes_that_are_clamped_alike_may_still_differ(place, tmp_path):
    model = make_model(
        """(float[n, 4] x, float[m, 4] z) => (y) {
            a = Slice(x, k0, k5)  b = Slice(z, k0, k5)  p = MatMul(a, weight)  y = Add(p, b) }""",
        weight=noise(4, 4),
        **NUMBERS,
    )
    assert_as_onnx_runtime(model, tmp_path, place, [{"x": noise(9, 4), "z": noise(1, 4)}])


def test_long_arithmetic_is_quick(tmp_path):
    lines = [f"v{at + 1} = Max(v{at}, u{at})  u{at + 1} = Min(v{at}, u{at})" for at in range(3000)]
    body = f"v0 = Add(h, k1)  u0 = Add(w, k1)  {' '.join(lines)}  y = Expand(k1, v3000)"
    assert loaded_from(on_images(body), tmp_path)(x=IMAGES[0])[0].shape == (10,)


FOUND = "c = Greater(x, odd)  p = NonZero(c)  t = Transpose(p)"
OF_DATA = {
    "positions": f"{FOUND}  y = Identity(p)",
    "values": f"{FOUND}  y = GatherND(x, t)",
    "their number": f"{FOUND}  u = Shape(p)  y = Cast <to = 1> (u)",
    "their largest": f"{FOUND}  v = GatherND(x, t)  y = ReduceMax(v)",
    "the best of them": f"{FOUND}  v = GatherND(x, t)  u = Shape(v)  k = Min(u, k3)  y, i = TopK(v, k)",
    "written back": f"{FOUND}  v = GatherND(x, t)  u = Neg(v)  y = ScatterND(x, t, u)",
    "twice": f"{FOUND}  v = GatherND(x, t)  e = Sub(v, odd)  d = Less(e, half)  y = Compress(t, d)",
    "a count as a bound": """c = Greater(x, odd)  i = Cast <to = 7> (c)  r = ReduceSum(i)
        e = Reshape(r, k1)  f = Reshape(x, m1)  y = Slice(f, k0, e)""",
}


@pytest.mark.parametrize("name", OF_DATA)
def test_sizes_from_the_data(place, tmp_path, name):
    feeds = [{"x": x} for x in (*IMAGES, -IMAGES[0], 0 * IMAGES[0])]
    assert_as_onnx_runtime(on_images(OF_DATA[name]), tmp_path, place, feeds)


def test_a_shape_that_is_an_input_may_hold_0_and_minus_1(place, tmp_path):
    model = make_model("(float[2, 3, 4] x, int64[3] shape) => (y) { y = Reshape(x, shape) }")
    shapes = [4, 3, 2], [0, -1, 2], [-1, 0, 0], [1, 1, -1]
    feeds = [{"x": noise(2, 3, 4), "shape": np.int64(shape)} for shape in shapes]
    assert_as_onnx_runtime(model, tmp_path, place, feeds)
    with pytest.raises(ValueError, match=r"(?s)must have the elements of the shape.*Reshape"):
        loaded_from(model, tmp_path, place)(x=noise(2, 3, 4), shape=np.int64([5, -1, 1]))


@pytest.mark.parametrize("centres", [0, 1])
@pytest.mark.parametrize("most", ["k3", "far", "k0", "found"])
def test_suppression(place, tmp_path, centres, most):
    model = make_model(
        f"""(float[n, r, 4] boxes, float[n, 3, r] scores) => (y) {{ found = Shape <end = 1> (boxes)
            y = NonMaxSuppression <center_point_box = {centres}> (boxes, scores, {most}, half, odd) }}""",
        **NUMBERS,
    )
    feeds = [
        {"boxes": 2 + abs(noise(batch, count, 4)), "scores": noise(batch, 3, count) - lower}
        for batch, count, lower in ((1, 5, 0), (2, 400, 0), (2, 7, 9))
    ]
    assert_as_onnx_runtime(model, tmp_path, place, feeds)


def test_such_a_program_can_be_saved(tmp_path):
    onnx.save(on_images(OF_DATA["twice"]), tmp_path / "model.onnx")
    scope, again = plo.Scope(), plo.Scope()
    program = plo.onnx.load(tmp_path / "model.onnx", scope)
    plo.save(program, tmp_path / "saved", scope=scope)
    loaded, feed = plo.load(tmp_path / "saved", again), {"x": IMAGES[1]}
    (expected,) = plo.Executor().run(program, feed, program.outputs, scope)
    assert expected.size > 0
    np.testing.assert_array_equal(
        plo.Executor().run(loaded, feed, loaded.outputs, again)[0], expected
    )
