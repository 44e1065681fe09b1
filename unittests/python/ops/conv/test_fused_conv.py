"""The fused convolutions: every kernel against the oracle, kept filters, and memory orders."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import paddle_lite_ops as plo
from conv_cases import FAMILIES, draw
from harness import assert_rounds_to, is_installed, kernels_on, kernels_run, under_each_kernel
from samples import FLOATS, noise


def fused(type, place, inputs, attrs, kept):
    """A function that runs it, with the filter in the scope or fed."""
    program, scope, feed, variables = plo.Program(), plo.Scope(), {}, []
    for slot, value in enumerate(inputs):
        persists = kept and slot == 1
        if value is not None:
            (scope if persists else feed)[str(slot)] = value
            value = program.global_block().create_var(str(slot), value.shape, value.dtype, persists)
        variables.append(value)
    output = getattr(plo.ops, type)(*variables, **attrs)
    return lambda: plo.Executor(place).run(program, feed, output, scope)[0]


def check(random, rank, family, dtype, place):
    """Returns the kernels that ran."""
    case, type = draw(random, f"conv{rank}d", family, dtype), f"fused_conv{rank}d"
    (x, filter, bias, residual), sample = case.arrays, case.sample
    has_bias, has_residual, kept = random.integers(2, size=3)
    bias *= has_bias.astype(dtype)
    bounds = [{}, {"min": 0}, {"min": -1, "max": 1.5}, {"max": 0.25}][random.integers(4)]
    sums, sizes = case.expected()[0], case.expected(np.abs)[0]
    added = residual.astype(np.float64) * has_residual
    exact = np.clip(sums + added, bounds.get("min", -np.inf), bounds.get("max", np.inf))
    # A sum is rounded to 16 bits before the last pass, with its bias or without.
    spacing = {"bfloat16": 2.0**-8, "float16": 2.0**-11}.get(dtype.name, 0)
    early = (
        1.01 * spacing * (np.abs(sums) + np.abs(bias.astype(np.float64)).reshape(-1, *[1] * rank))
    )
    inputs = [sample.place_in(x), filter, bias if has_bias else None]
    inputs.append(sample.place_in(residual) if has_residual else None)
    run, ran = fused(type, place, inputs, sample.attrs | bounds, kept), set()
    for kernel, result in under_each_kernel(type, place, run):
        spread = sizes.max(initial=0) if kernel == "cudnn" else 0
        label = (
            f"{kernel} on {dtype} {sample} {filter.shape} {bounds} {has_bias, has_residual, kept}"
        )
        magnitude = sizes + spread + np.abs(added) + 2.0**19 * early
        assert_rounds_to(sample.take_out(result), exact, magnitude, label)
        ran.add(kernel)
    return ran


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_cases(place, rank, dtype):
    random, ran = np.random.default_rng([rank, dtype.itemsize, len(dtype.name)]), set()
    for family in FAMILIES * (12 if dtype == np.float32 else 3):
        ran |= check(random, rank, family, dtype, place)
    if dtype == np.float32:
        wanted = filter(is_installed, kernels_on(f"fused_conv{rank}d", place))
        assert ran >= {kernel for kernel in wanted if "winograd" not in kernel}


@pytest.mark.parametrize("groups", [1, 16])
def test_the_clip_keeps_nan(place, groups):
    x, filter = np.ones((1, 16, 4, 4), "float32"), np.ones((16, 16 // groups, 1, 1), "float32")
    x[0, :, 0] = [np.nan, np.inf, -np.inf, -1]
    run = fused("fused_conv2d", place, [x, filter], {"groups": groups, "min": 0, "max": 6}, True)
    for kernel, result in under_each_kernel("fused_conv2d", place, run):
        np.testing.assert_array_equal(result[0, :, 0], [[np.nan, 6, 0, 0]] * 16, kernel)


def test_no_input_channels_leave_the_bias_and_the_residual(place):
    inputs = [noise(2, 0, 3, 3), noise(4, 0, 1, 1), noise(4), noise(2, 4, 3, 3)]
    expected = np.maximum(inputs[2][:, None, None] + inputs[3], 0)
    np.testing.assert_array_equal(
        fused("fused_conv2d", place, inputs, {"min": 0}, True)(), expected
    )


class Layer:
    """In small integers, whose sums are exact."""

    def __init__(self, place, dtype="float32", groups=1):
        self.program, self.scope, self.executor = plo.Program(), plo.Scope(), plo.Executor(place)
        self.filter = self.scope["w"] = np.round(noise(32, 32 // groups, 3, 3)).astype(dtype)
        self.groups, self.image = groups, np.round(noise(1, 32, 8, 8)).astype(dtype)
        with plo.program_guard(self.program):
            self.x = plo.data("x", [None, 32, None, None], dtype)
            self.w = self.program.global_block().create_var("w", self.filter.shape, dtype, True)
            self.y = plo.ops.fused_conv2d(self.x, self.w, groups=groups)

    def run(self):
        return self.executor.run(self.program, {self.x: self.image}, self.y, self.scope)[0]

    def assert_uses(self, filter):
        expected = plo.ops.conv2d(self.image, filter, groups=self.groups)
        np.testing.assert_allclose(self.run(), expected, atol=1e-3)

    def append_doubling(self, program):
        """Adds the old filter to the scope's, in place."""
        block = program.global_block()
        w = (
            self.w
            if program is self.program
            else block.create_var("w", self.w.shape, self.w.dtype, True)
        )
        with plo.program_guard(program):
            step = plo.ops.assign_value(
                shape=w.shape, values=self.filter.ravel().tolist(), dtype=w.dtype
            )
            plo.ops.sgd(w, step, plo.ops.fill_constant(shape=[1], value=-1))
        return program


KEPT = [("float32", 1), ("float32", 32), ("float16", 1)]


@pytest.mark.parametrize(("dtype", "groups"), KEPT)
def test_a_kept_filter_follows_every_change(place, dtype, groups):
    layer = Layer(place, dtype, groups)
    layer.assert_uses(layer.filter)
    layer.executor.run(layer.append_doubling(plo.Program()), scope=layer.scope)
    layer.assert_uses(2 * layer.filter)
    layer.scope["w"] = -layer.filter
    layer.assert_uses(-layer.filter)
    layer.scope, first = plo.Scope(), layer.scope
    layer.scope["w"] = layer.filter
    layer.assert_uses(layer.filter)
    layer.scope = first
    layer.append_doubling(layer.program)
    for factor in (-1, 0, 1):
        layer.assert_uses(factor * layer.filter)
    np.testing.assert_array_equal(layer.scope["w"], 2 * layer.filter)


@pytest.mark.parametrize("owner", ["ours", "theirs"])
def test_a_filter_that_another_library_can_write_is_not_kept(owner):
    layer = Layer(plo.CPUPlace(), groups=32)
    layer.assert_uses(layer.filter)
    if owner == "ours":
        layer.filter = np.from_dlpack(plo.Tensor(layer.scope._core.find("w")))
    else:
        layer.scope._core.set_all({"w": plo._core.Tensor.from_numpy(layer.filter)})
    for _ in range(2):
        layer.assert_uses(layer.filter)
        layer.filter *= 2


def test_a_filter_is_converted_at_each_run_only_if_it_may_change():
    x, filter = np.moveaxis(noise(1, 8, 8, 32), -1, 1), noise(32, 32, 3, 3)
    step = ("fused_conv2d", next(name for name in plo.kernels("fused_conv2d") if "packed" in name))
    assert kernels_run(fused("fused_conv2d", None, [x, filter], {}, True)) == [step]
    assert kernels_run(fused("fused_conv2d", None, [x, filter], {}, False)) == [("copy", ""), step]


@pytest.mark.parametrize(("dtype", "groups"), KEPT)
def test_one_filter_serves_many_sizes_kernels_and_threads(place, dtype, groups):
    layer = Layer(place, dtype, groups)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(layer.assert_uses, [layer.filter] * 8))
    for shape in ((1, 32, 3, 3), (5, 32, 4, 30), (1, 32, 20, 9)):
        layer.image = np.round(noise(*shape)).astype(dtype)
        assert list(
            under_each_kernel("fused_conv2d", place, lambda: layer.assert_uses(layer.filter))
        )


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_fetches_do_not_show_the_kernels_order(place, dtype):
    layer = Layer(place, dtype)
    with plo.program_guard(layer.program):
        later = plo.ops.pool2d(plo.ops.relu(layer.y), ksize=2)
    last = np.moveaxis(np.ascontiguousarray(np.moveaxis(layer.image, 1, -1)), -1, 1)
    results = [
        layer.executor.run(layer.program, {"x": x}, [layer.y, later], layer.scope)
        for x in (layer.image, last)
    ]
    for first, second in zip(*results, strict=True):
        assert first.flags.c_contiguous
        assert np.moveaxis(second, 1, -1).flags.c_contiguous
        np.testing.assert_allclose(first, second, atol=1e-3)


@pytest.mark.gpu
def test_a_captured_run_leaves_no_unwritten_filter_behind():
    torch = pytest.importorskip("torch")
    layer, stream, graph = (
        Layer(plo.CUDAPlace(0), "float16"),
        torch.cuda.Stream(),
        torch.cuda.CUDAGraph(),
    )
    feed = {"x": torch.from_numpy(layer.image).cuda()}
    with torch.cuda.stream(stream):
        layer.executor.run(layer.program, feed, layer.y, layer.scope)
        layer.scope["w"] = torch.from_numpy(-layer.filter).cuda()
    with torch.cuda.graph(graph, stream=stream):
        (captured,) = layer.executor.run(layer.program, feed, layer.y, layer.scope, False)
    layer.assert_uses(-layer.filter)
    graph.replay()
    torch.cuda.synchronize()
    np.testing.assert_array_equal(captured.numpy(), layer.run())
