"""The PyTorch bridge under autocast, torch.compile, graph capture and deterministic mode."""

import re
import runpy
from contextlib import contextmanager

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.nn import functional as theirs
from torch.utils._python_dispatch import TorchDispatchMode

import paddle_lite_ops as plo
from harness import ROOT, kernels_run
from paddle_lite_ops.torch import accelerate, ops, patch
from paddle_lite_ops.torch import functional as ours

UNET = ROOT / "python/benchmarks/unet3d.py"


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def network(x, weight):
    """Every operator, on sizes that each layer derives from the last."""
    x = ours.conv2d(x, weight, padding=1)
    pooled, indices = ours.max_pool2d(x, 3, 2, ceil_mode=True, return_indices=True)
    y = ours.avg_pool2d(ours.max_pool2d(pooled, 3, 1, 1), 3, 1, 1)
    y = y + ours.adaptive_avg_pool2d(x, pooled.shape[2:]) + ours.adaptive_max_pool2d(x, 1)
    y = ours.max_unpool2d(pooled, indices, 3, 2, output_size=x.shape).sum() + y
    y = ours.conv_transpose2d(ours.lp_pool2d(y, 2, 2, 1), weight, weight[0, :, 0, 0], 2)
    return ours.adaptive_avg_pool2d(y, (None, 2)) + ours.adaptive_max_pool2d(y, (None, 2))


def registered_ops(x, weight):
    out, mask = ops.max_pool2d_with_index(ops.conv2d(x, weight, paddings=1), ksize=2, strides=2)
    joined = ops.concat([ops.relu(out), ops.scale(out, scale=0.5)], axis=1)
    return ops.mean(ops.unpool(out, mask, like=x)) + ops.pool2d(joined, ksize=2, pooling_type="avg")


def everything(x, weight):
    return network(x, weight).mean() + registered_ops(x, weight)


def inputs_on(device, shape=(2, 3, 11, 13), memory_format=torch.contiguous_format):
    tensors = torch.randn(shape, device=device), torch.randn(4, 3, 3, 3, device=device)
    return [tensor.to(memory_format=memory_format).requires_grad_() for tensor in tensors]


def with_gradients(function, inputs):
    out = function(*inputs)
    return out.detach(), *torch.autograd.grad(out.float().square().mean(), inputs)


class Calls(TorchDispatchMode):
    """Notes the calls of our operators."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "paddle_lite_ops":
            self.seen.append((operator, args))
        return operator(*args, **(kwargs or {}))


def leaf(value, requires_grad=True):
    if isinstance(value, list):
        return [leaf(entry, requires_grad) for entry in value]
    if not isinstance(value, torch.Tensor):
        return value
    return value.detach().clone().requires_grad_(requires_grad and value.is_floating_point())


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_opcheck(torch_device, memory_format):
    inputs = inputs_on(torch_device, memory_format=memory_format)
    with Calls() as calls:
        with_gradients(network, inputs)
        with torch.no_grad():
            ours.max_pool1d(inputs[0][0], 2)
            ours.avg_pool3d(inputs[0], 2)
        out, mask = ops.max_pool2d_with_index(inputs[0], ksize=2, strides=2)
        ops.unpool(out, mask, like=inputs[0])
        pooled = ours.max_pool2d(inputs[0], 2).square().sum()
        torch.autograd.grad(pooled, inputs[0], create_graph=True)[0].sum().backward()
    defined = {
        name for name in torch._C._dispatch_get_all_op_names() if "paddle_lite_ops::" in name
    }
    # A composite of the others, which no mode or trace is shown.
    defined.remove("paddle_lite_ops::for_sample")
    assert {operator.name() for operator, _ in calls.seen} == defined
    for operator, args in calls.seen:
        has_gradient = operator.name() != "paddle_lite_ops::convolution_backward"
        report = torch.library.opcheck(operator, tuple(leaf(list(args), has_gradient)))
        assert set(report.values()) == {"SUCCESS"}


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("function", [network, registered_ops])
def test_one_graph_serves_every_size(torch_device, function, memory_format):
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(function, backend=counter, fullgraph=True, dynamic=True)
    for shape in ((2, 3, 11, 13), (5, 3, 16, 12), (6, 3, 21, 18)):
        inputs = inputs_on(torch_device, shape, memory_format)
        torch.testing.assert_close(
            with_gradients(compiled, inputs), with_gradients(function, inputs)
        )
    assert counter.frame_count == 1


def test_inductor_compiles_it_on_the_cpu():
    """Our operators alone, since Inductor takes a minute to build loops of its own."""

    def function(x, weight):
        x = ours.max_pool2d(ours.conv2d(x, weight), 3, 2, ceil_mode=True)
        return ops.pool2d(ours.adaptive_avg_pool2d(x, (None, 3)), ksize=2)

    compiled = torch.compile(function, fullgraph=True, dynamic=True)
    for shape in ((2, 3, 11, 13), (5, 3, 16, 12)):
        inputs = inputs_on("cpu", shape, torch.channels_last)
        torch.testing.assert_close(
            with_gradients(compiled, inputs), with_gradients(function, inputs)
        )


def assert_all_close(actual, expected):
    for value, wanted in zip(actual, expected, strict=True):
        torch.testing.assert_close(value, wanted, rtol=0, atol=1e-5 * float(wanted.abs().max()))


@pytest.mark.gpu
def test_inductor_compiles_it_on_the_gpu():
    compiled = torch.compile(everything, fullgraph=True, dynamic=True)
    for shape in ((2, 3, 11, 13), (5, 3, 16, 12)):
        inputs = inputs_on("cuda", shape, torch.channels_last)
        assert_all_close(with_gradients(compiled, inputs), with_gradients(everything, inputs))


def test_the_offsets_of_an_adaptive_pooling_may_widen_within_one_graph():
    counter = CompileCounterWithBackend("aot_eager")

    def function(x):
        return ours.adaptive_max_pool2d(x, (None, 2))

    compiled = torch.compile(function, backend=counter, fullgraph=True, dynamic=True)
    for shape in ((2, 3, 4, 9), (2, 3, 5, 600)):
        inputs = [torch.randn(shape, requires_grad=True)]
        fake = FakeTensorMode(shape_env=ShapeEnv()).from_tensor(inputs[0], static_shapes=False)
        results = function(fake), function(*inputs)
        faked, real = (result.grad_fn.saved_tensors[0].numel() for result in results)
        assert isinstance(faked, torch.SymInt) and faked == real
        assert_all_close(with_gradients(compiled, inputs), with_gradients(function, inputs))
    assert counter.frame_count == 1


def test_a_function_is_compiled_directly():
    x = torch.randn(2, 3, 8, 8)
    for function, attrs in (
        (ours.max_pool2d, {"kernel_size": 2}),
        (ops.pool2d, {"ksize": 2, "strides": [2, 2]}),
    ):
        compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
        torch.testing.assert_close(compiled(x, **attrs), theirs.max_pool2d(x, 2))


def test_an_attribute_may_come_from_a_size():
    def function(x):
        return ops.reshape(ours.avg_pool2d(x, x.shape[2:]), shape=[x.shape[0], -1])

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    for x in (torch.randn(2, 3, 4, 5), torch.randn(3, 3, 6, 7)):
        torch.testing.assert_close(compiled(x), x.mean((2, 3)))


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.pool = nn.Conv2d(3, 4, 3), nn.MaxPool2d(2)

    def forward(self, x):
        return theirs.avg_pool2d(self.pool(self.conv(x)), 2)


def test_compiled_models_follow_accelerate_and_patch():
    model, x = Mixed(), torch.randn(2, 3, 10, 10)
    expected = model(x)
    compiled = torch.compile(accelerate(model), backend="aot_eager", fullgraph=True)

    def pools():
        steps = kernels_run(lambda: torch.testing.assert_close(compiled(x), expected))
        return len(steps)

    with patch():
        assert pools() == 2
    torch.compiler.reset()
    assert pools() == 1


def test_a_first_compilation_within_patch_does_not_spoil_later_ones():
    def pooled(x):
        return torch.nn.functional.max_pool2d(x, 2)

    x = torch.randn(1, 2, 4, 4)
    with patch():
        torch._dynamo.trace_rules.clear_lru_cache()  # As init_process_group does.
        torch.compile(pooled, backend="eager", fullgraph=True)(x)
    torch.compiler.reset()
    assert torch.equal(torch.compile(pooled, backend="eager", fullgraph=True)(x), pooled(x))


def test_an_exported_model_runs_and_trains():
    class Calling(Mixed):
        def forward(self, x):
            return ours.max_pool2d(self.conv(x), 2)

    model, x = Calling(), torch.randn(2, 3, 10, 10)
    with torch.no_grad():
        exported = torch.export.export(model, (x,), dynamic_shapes=[{0: torch.export.Dim("batch")}])
    assert "paddle_lite_ops.max_pool" in str(exported.graph)
    inputs = [torch.randn(5, 3, 10, 10, requires_grad=True)]
    torch.testing.assert_close(
        with_gradients(exported.module(), inputs), with_gradients(model, inputs)
    )


def test_the_profiler_sees_the_operators():
    with torch.autograd.profiler.profile() as profile:
        ours.max_pool2d(torch.randn(1, 1, 4, 4), 2)
    assert "paddle_lite_ops::max_pool" in [event.name for event in profile.function_events]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "name", [name for name in ours.__all__ if re.match("(adaptive|max|avg|lp|conv)", name)]
)
def test_autocast_gives_pytorchs_dtypes(torch_device, name, dtype):
    rank = int(name.removesuffix("_with_indices")[-2])
    x = (torch.rand(2, 2, *[4] * rank, device=torch_device) + 1).to(dtype).requires_grad_()
    args = [2, 2] if "lp" in name else [2]
    if "conv" in name:
        args = [
            torch.rand(2, 2, *[2] * rank, device=torch_device),
            torch.ones(2, device=torch_device),
        ]
    elif "unpool" in name:
        args = [
            torch.arange(4**rank, device=torch_device).view(x.shape[2:]).expand(x.shape).clone(),
            2,
        ]
    with torch.autocast(torch_device, torch.bfloat16):
        actual, expected = (getattr(library, name)(x, *args) for library in (ours, theirs))
    torch.testing.assert_close(actual, expected)
    out = actual[0] if isinstance(actual, tuple) else actual
    assert torch.autograd.grad(out.sum(), x)[0].dtype == dtype


@pytest.mark.parametrize("compiled", [False, True])
def test_registered_ops_under_autocast(torch_device, compiled):
    def function(x, weight):
        y = ops.conv2d(x, weight)
        return y, ops.relu(y), ops.elementwise_add(y, weight[0, 0, 0, :1]), ops.softmax(y)

    inputs = inputs_on(torch_device)
    run = (
        torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
        if compiled
        else function
    )
    with torch.autocast(torch_device, torch.bfloat16):
        results = run(*inputs)
    assert [value.dtype for value in results] == [torch.bfloat16] * 2 + [torch.float32] * 2
    rounded = [value.bfloat16().float() for value in inputs]
    torch.testing.assert_close(results[0], function(*rounded)[0].bfloat16())
    assert [grad.dtype for grad in torch.autograd.grad(results[2].sum(), inputs)] == [
        torch.float32
    ] * 2


@contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_unet_trains_to_the_same_bits_twice(torch_device):
    unet = runpy.run_path(str(UNET))

    def train():
        torch.manual_seed(0)
        model = accelerate(unet["UNet3d"](4), strict=True).to(torch_device)
        before = nn.utils.parameters_to_vector(model.parameters()).detach()
        step = unet["training_step"](model, torch.randn(2, 1, 16, 20, 18, device=torch_device))
        for _ in range(3):
            step()
        after = nn.utils.parameters_to_vector(model.parameters()).detach()
        assert not torch.equal(before, after)
        return after

    with deterministic():
        assert torch.equal(train(), train())


def test_second_derivatives_and_registered_ops_are_deterministic(torch_device):
    inputs = inputs_on(torch_device)

    def run():
        out = network(*inputs).square().mean()
        (grad,) = torch.autograd.grad(out, inputs[0], create_graph=True)
        return torch.autograd.grad(grad.square().sum() + registered_ops(*inputs).sum(), inputs)

    with deterministic():
        torch.testing.assert_close(run(), run(), rtol=0, atol=0)


@pytest.mark.gpu
def test_deterministic_mode_refuses_autotuning():
    plo.set_flags(autotune=True)
    try:
        for conv in (ours.conv2d, ops.conv2d):
            with deterministic(), pytest.raises(RuntimeError, match="autotune must be off"):
                conv(*inputs_on("cuda"))
    finally:
        plo.set_flags(autotune=False)


@pytest.mark.gpu
def test_a_training_step_is_captured_in_a_cuda_graph():
    inputs, stream, graph = inputs_on("cuda"), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        with_gradients(everything, inputs)
    with torch.cuda.graph(graph, stream=stream):
        captured = with_gradients(everything, inputs)
    for _ in range(2):
        inputs[0].detach().normal_()
        graph.replay()
        torch.testing.assert_close(captured, with_gradients(everything, leaf(inputs)))


@pytest.mark.gpu
def test_inductor_captures_it_in_cuda_graphs():
    compiled = torch.compile(everything, fullgraph=True, mode="reduce-overhead")
    skips = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        inputs = inputs_on("cuda")
        assert_all_close(with_gradients(compiled, inputs), with_gradients(everything, inputs))
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == skips


@pytest.mark.gpu
def test_work_is_only_queued_and_on_the_current_stream():
    inputs, stream = inputs_on("cuda"), torch.cuda.Stream()
    expected = with_gradients(everything, inputs)
    for cycles in (0, 1_000_000_000):  # The first round fills the allocator's pool for the stream.
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            late = [torch.zeros_like(value) for value in inputs]
            torch.cuda._sleep(cycles)
            late = [(a + b.detach()).requires_grad_() for a, b in zip(late, inputs, strict=True)]
            actual = with_gradients(everything, late)
            assert not cycles or not stream.query()
            torch.testing.assert_close(actual, expected)


@pytest.mark.gpu
def test_all_memory_comes_from_pytorchs_allocator():
    x = torch.randn(4, 8, 64, 64, device="cuda", requires_grad=True)
    before = torch.cuda.memory_allocated()
    out = ours.max_pool2d(x, 2)
    assert torch.cuda.memory_allocated() - before == out.nbytes + out.numel()
    del out
    assert torch.cuda.memory_allocated() == before


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d", "conv2d", "relu"])
def test_a_backward_pass_carries_the_tangents_of_forward_mode(name):
    x, weight = torch.randn(1, 4, 8, 8, requires_grad=True), torch.randn(4, 1, 3, 3)
    more = {"conv2d": (weight, None, 1, 0, 1, 4), "relu": ()}.get(name, (2,))
    y = getattr(ops if name == "relu" else ours, name)(x, *more)
    primal, tangent = torch.randn_like(y), torch.randn_like(y)

    def pull_back(upstream):
        return torch.autograd.grad(y, x, upstream, retain_graph=True)[0]

    expected = pull_back(primal), pull_back(tangent)
    torch.testing.assert_close(torch.func.jvp(pull_back, (primal,), (tangent,)), expected)
