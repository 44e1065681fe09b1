"""Arrays in and out: NumPy's in every form, and other libraries' by DLPack."""

import gc
import weakref

import numpy as np
import pytest

import paddle_lite_ops as plo
import pooling_oracle
from harness import kernels_run
from paddle_lite_ops._runtime import _arrays

ATTRS = {"ksize": 3, "strides": 2, "paddings": 1}
IMAGE = np.random.default_rng(0).standard_normal((2, 8, 9, 10)).astype(np.float32)
OUT, MASK = pooling_oracle.max_pool(IMAGE, ATTRS)


def channels_last(array):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


class Foreign:
    """An exporter of no known library; an old one knows only the legacy capsule."""

    def __init__(self, array, old):
        self.array, self.old = array, old

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None, **newer):
        if self.old and newer:
            raise TypeError("unexpected keyword")
        return self.array.__dlpack__(stream=stream, **newer)


FORMS = {
    "channels last": channels_last,
    "fortran": np.asfortranarray,
    "sliced": lambda a: np.repeat(a, 2, axis=3)[..., ::2],
    "reversed": lambda a: a[::-1, :, ::-1].copy()[::-1, :, ::-1],
    "transposed": lambda a: a.swapaxes(2, 3).copy().swapaxes(2, 3),
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda a: a.astype(">f4"),
    "lists": lambda a: a.tolist(),
    "dlpack": lambda a: Foreign(a[::-1].copy()[::-1], old=False),
    "legacy dlpack": lambda a: Foreign(channels_last(a), old=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_result_of_a_clean_array(program, place, form):
    out, mask = plo.ops.max_pool2d_with_index(FORMS[form](IMAGE), **ATTRS)
    assert isinstance(out, plo.Tensor if "dlpack" in form else np.ndarray)
    fetches = plo.ops.max_pool2d_with_index(plo.data("x", IMAGE.shape), **ATTRS)
    for results in (
        (out, mask),
        plo.Executor(place).run(program, {"x": FORMS[form](IMAGE)}, fetches),
    ):
        np.testing.assert_array_equal(results[0], OUT)
        np.testing.assert_array_equal(results[1], MASK)


def test_a_broadcast_array():
    assert plo.ops.sum([np.broadcast_to(np.float32([1, 2]), (2, 2))]).tolist() == [[1, 2], [1, 2]]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_lists_and_numbers_take_the_dtype_of_the_array_beside_them(dtype):
    x = np.arange(4, dtype=dtype).reshape(1, 1, 2, 2)
    for result, expected in (
        (plo.ops.elementwise_add(x, 1), x + 1),
        (plo.ops.elementwise_mul([0.5, 2], x), x * np.array([0.5, 2], dtype)),
        (plo.ops.conv2d(x, [[[[1, 0], [0, 2]]]]), np.full((1, 1, 1, 1), 6, dtype)),
    ):
        np.testing.assert_array_equal(result, expected, strict=True)
    with pytest.raises(TypeError, match="Y must have the dtype int32"):
        plo.ops.elementwise_add(x.astype("int32"), 0.5)
    with pytest.raises(TypeError, match="got float64"):
        plo.ops.elementwise_add(x, np.ones(2))


def test_attributes_are_read_afresh_when_the_same_objects_change():
    ksize, stride = [2, 2], np.array(1)
    for size, step in ((2, 1), (3, 1), (3, 2)):
        ksize[0], stride[()] = size, step
        for attrs in ({"ksize": ksize}, {"ksize": (size, 2)}):
            expected = pooling_oracle.max_pool(IMAGE, {"ksize": [size, 2], "strides": step})[0]
            for _ in range(2):
                actual = plo.ops.pool2d(IMAGE, strides=stride, **attrs)
                np.testing.assert_array_equal(actual, expected)
    for size in (2, 3, 2):
        for _ in range(2):
            assert plo.ops.pool2d(IMAGE, ksize=size).shape[-1] == 11 - size


def test_a_number_feeds_a_variable_of_one_element(program, place):
    rate, pair = plo.data("rate", [1]), plo.data("pair", [2])
    assert plo.Executor(place).run(program, {rate: 0.5}, rate)[0].tolist() == [0.5]
    with pytest.raises(ValueError, match="must have the shape"):
        plo.Executor(place).run(program, {pair: 0.5}, pair)


def test_an_input_named_as_its_slot_is_told_its_keyword():
    with pytest.raises(TypeError, match="write the input X as x="):
        plo.ops.pool2d(X=IMAGE, ksize=2)


def test_a_feed_is_converted_unless_its_kind_would_be_lost(program, place):
    x, count = plo.data("x", IMAGE.shape), plo.data("count", [2], "int32")
    run = plo.Executor(place).run
    (out,) = run(program, {x: IMAGE.astype(np.float64)}, plo.ops.pool2d(x, **ATTRS))
    assert out.dtype == np.float32
    np.testing.assert_array_equal(out, OUT)
    with pytest.raises(TypeError, match=r"count.*int32.*float64"):
        run(program, {count: np.array([1.5, 2])}, count)


def test_inputs_and_earlier_results_never_change(program, place):
    x, image = plo.data("x", IMAGE.shape), IMAGE.copy()
    fetches = [x, plo.ops.reshape(x, shape=[-1]), plo.ops.relu(x), plo.ops.pool2d(x, **ATTRS)]
    executor = plo.Executor(place)
    earlier = executor.run(program, {x: image}, fetches, return_numpy=False)
    np.testing.assert_array_equal(image, IMAGE)
    for _ in range(3):
        image += 1
        executor.run(program, {x: image}, fetches)
    for result, expected in zip(earlier, (IMAGE, IMAGE.ravel(), IMAGE.clip(0), OUT), strict=True):
        np.testing.assert_array_equal(result.numpy(), expected)


@pytest.mark.parametrize(
    "library",
    ["numpy", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("torch", "cupy", "jax"))],
)
@pytest.mark.parametrize("order", [np.array, channels_last])
def test_arrays_cross_both_ways_without_a_copy(monkeypatch, library, order):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip(library)
    make, address = {
        "numpy": (lambda a: read_only(a) if order is np.array else a, lambda a: a.ctypes.data),
        "torch": (lambda a: module.from_numpy(a).cuda(), lambda a: a.data_ptr()),
        "cupy": (lambda a: module.asarray(a), lambda a: a.data.ptr),
        "jax": (lambda a: module.numpy.asarray(a), lambda a: a.unsafe_buffer_pointer()),
    }[library]
    array = make(order(IMAGE))
    taken = _arrays.Crossing(-1 if library == "numpy" else 0, [array]).take(array, "x")
    assert taken.address == address(array)
    result = plo.ops.pool2d(plo.Tensor(taken), **ATTRS)._core
    assert address(_arrays.give(result, library)) == result.address


def test_channels_last_memory_is_kept_without_a_copy():
    results = []
    steps = kernels_run(
        lambda: results.extend(plo.ops.max_pool2d_with_index(channels_last(IMAGE), **ATTRS))
    )
    assert [op for op, _ in steps] == ["max_pool2d_with_index"]
    assert results[0].strides == results[1].strides == channels_last(OUT).strides


def test_inputs_in_mixed_orders_are_brought_together(program, place, sample_ops):
    x, upstream = plo.data("x", IMAGE.shape), plo.data("upstream", OUT.shape)
    (dx,) = plo.gradients(plo.ops.max_pool2d_with_index(x, **ATTRS).out, x, upstream)
    fetches = [dx, plo.ops.sum([x, plo.data("y", IMAGE.shape)])]
    for first, second in ((channels_last, np.array), (np.array, channels_last)):
        feed = {x: first(IMAGE), upstream: second(OUT), "y": second(IMAGE)}
        gradient, total = plo.Executor(place).run(program, feed, fetches)
        np.testing.assert_allclose(
            gradient, pooling_oracle.scatter(IMAGE.shape, MASK, OUT), rtol=1e-6
        )
        np.testing.assert_array_equal(total, IMAGE * 2)
    # A slot that does not take either order gets row-major.
    np.testing.assert_array_equal(
        plo.ops.sample__reverse(channels_last(IMAGE)).ravel(), IMAGE.ravel()[::-1]
    )


def test_tensors_export_and_feed_back(program, place):
    total = plo.ops.sum([plo.data("x", IMAGE.shape)])
    (tensor,) = plo.Executor(place).run(
        program, {"x": channels_last(IMAGE)}, total, return_numpy=False
    )
    assert (tensor.shape, tensor.dtype, tensor.place) == (IMAGE.shape, np.float32, place)
    np.testing.assert_array_equal(plo.Executor().run(program, {"x": tensor}, total)[0], IMAGE)
    out = plo.ops.max_pool2d_with_index(tensor, **ATTRS).out
    assert out.place == place
    np.testing.assert_array_equal(plo.ops.sum([Foreign(out, old=True)]), OUT)
    np.testing.assert_array_equal(plo.ops.sum([Foreign(out, old=False)]).numpy(), OUT)
    if place == plo.CPUPlace():
        assert np.shares_memory(np.from_dlpack(tensor), tensor.numpy())


def test_inputs_are_let_go():
    for wrap in (lambda a: a, lambda a: Foreign(a, old=True)):
        array = IMAGE.copy()
        watcher = weakref.ref(array)
        plo.ops.mean(wrap(array))
        del array
        gc.collect()
        assert watcher() is None


def test_torch_tensors_come_back_as_such(place):
    torch = pytest.importorskip("torch")
    device = "cuda" if isinstance(place, plo.CUDAPlace) else "cpu"
    x = torch.tensor(IMAGE, device=device, requires_grad=True)
    last = x.bfloat16().contiguous(memory_format=torch.channels_last)
    for given in (
        x,
        last,
        x.transpose(2, 3),
        x[:, 1:],
        x.flatten()[1:721].view(1, 9, 10, 8).movedim(-1, 1),
    ):
        out, mask = plo.ops.max_pool2d_with_index(given, **ATTRS, mask_dtype=torch.int64)
        expected = torch.nn.functional.max_pool2d(
            given.detach().float().cpu(), 3, 2, 1, return_indices=True
        )
        assert (out.device, out.dtype) == (given.device, given.dtype)
        assert torch.equal(out.float().cpu(), expected[0])
        assert torch.equal(mask.cpu(), expected[1])
    assert plo.ops.max_pool2d_with_index(last, **ATTRS).out.is_contiguous(
        memory_format=torch.channels_last
    )


def test_host_torch_tensors_of_every_kind_are_shared_read_or_refused():
    torch = pytest.importorskip("torch")
    x, program = torch.tensor(IMAGE), plo.Program()
    with plo.program_guard(program):
        out = plo.ops.pool2d(plo.data("x", IMAGE.shape), **ATTRS)

    def pooled(given):
        return plo.Executor().run(program, {"x": given}, out)[0]

    negated = torch.complex(x, -x).conj().imag
    assert negated.is_neg()
    for given in (x, x.double(), x.clone().requires_grad_() * 1, torch.nn.Parameter(x), negated):
        np.testing.assert_array_equal(pooled(given), OUT)
    assert _arrays.Crossing(-1, []).take(x, "x").numpy().ctypes.data == x.data_ptr()
    for given in (x.to_sparse(), x.to_mkldnn(), x.to("meta"), x.to(torch.complex64)):
        with pytest.raises(TypeError, match="the feed 'x' must"):
            pooled(given)
    given = x.clone()
    pooled(given)
    watch = weakref.ref(given)
    del given
    assert watch() is None


@pytest.mark.gpu
@pytest.mark.parametrize("explicit", [False, True])
def test_work_is_ordered_on_torch_streams(explicit):
    torch = pytest.importorskip("torch")
    image, side, other = (
        torch.tensor(IMAGE, device="cuda"),
        torch.cuda.Stream(),
        torch.cuda.Stream(),
    )
    for delay in (0, 200_000_000):  # The first round loads kernels, which waits for the device.
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(delay)
            out = plo.ops.max_pool2d_with_index(
                image + delay % 7, **ATTRS, stream=other if explicit else None
            ).out
            assert not delay or not side.query(), "the call must not wait for the stream"
            np.testing.assert_array_equal(out.cpu(), OUT + np.float32(delay % 7))
        del out


@pytest.mark.gpu
def test_torch_lends_its_allocator_so_graphs_capture():
    torch = pytest.importorskip("torch")
    x, graph = torch.zeros(IMAGE.shape, device="cuda"), torch.cuda.CUDAGraph()
    gc.collect()
    plo.empty_cache()
    before = torch.cuda.memory_allocated()
    with torch.cuda.graph(graph):
        out = plo.ops.max_pool2d_with_index(x, **ATTRS).out
    assert torch.cuda.memory_allocated() >= before + OUT.nbytes
    x.copy_(torch.from_numpy(IMAGE))
    graph.replay()
    np.testing.assert_array_equal(out.cpu(), OUT)


@pytest.mark.gpu
def test_cupy_arrays_come_back_as_such():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        out = plo.ops.max_pool2d_with_index(cupy.asarray(IMAGE), **ATTRS).out
        assert isinstance(out, cupy.ndarray)
        np.testing.assert_array_equal(out.get(), OUT)
    with pytest.raises(
        ValueError, match="sum: the inputs must be on one device, got the CPU and GPU 0"
    ):
        plo.ops.sum([out, OUT])


@pytest.mark.gpu
def test_jax_arrays_come_back_as_such(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    out = plo.ops.max_pool2d_with_index(jax.numpy.asarray(IMAGE), **ATTRS).out
    assert isinstance(out, jax.Array)
    np.testing.assert_array_equal(out, OUT)


@pytest.mark.gpu
def test_work_is_ordered_after_a_busy_cupy_stream():
    cupy = pytest.importorskip("cupy")
    late = cupy.ElementwiseKernel(
        "float32 x, int64 cycles",
        "float32 y",
        "for (auto start = clock64(); clock64() - start < cycles;) {} y = x + cycles % 7",
    )
    with cupy.cuda.Stream(non_blocking=True) as stream:
        image = cupy.asarray(IMAGE)
        for cycles in (0, 200_000_000):
            out = plo.ops.pool2d(late(image, cycles), **ATTRS)
            assert not cycles or not stream.done, "the call must not wait for the stream"
            np.testing.assert_array_equal(out.get(), OUT + np.float32(cycles % 7))


@pytest.mark.gpu
def test_work_is_ordered_after_jax_and_before_it(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 40, lambda _, y: y[..., ::-1] + 1, x))
    for start in range(3):
        out = plo.ops.pool2d(slow(jax.numpy.full((1, 1, 8192, 8192), float(start))), ksize=31)
        assert out.min() == out.max() == start + 40
