"""What an accelerated model hands to Inductor, and what it keeps."""

import copy
import threading

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch._dynamo.backends.debugging import aot_eager
from torch._inductor import config
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from harness import kernels_run
from paddle_lite_ops.torch import accelerate
from paddle_lite_ops.torch._takeover import _dense, _pending

devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture(autouse=True)
def _small_tensors_too(monkeypatch):
    monkeypatch.setattr(_pending, "FEWEST_ELEMENTS", {"cpu": 1, "cuda": 1})
    torch.manual_seed(0)
    torch.compiler.reset()
    with config.patch(pre_grad_custom_pass=None):
        yield


def up_to_code(graph, inputs):
    """Inductor's passes on the graph as it comes, without the minutes of building loops."""
    for module in graph.modules():
        if config.pre_grad_custom_pass is not None:
            config.pre_grad_custom_pass(module.graph)
        module.graph.lint()
        module.recompile()
    return aot_eager(graph, inputs)


def last(value):
    is_volume = any(each.ndim == 5 for each in getattr(value, "parameters", lambda: [value])())
    return value.to(memory_format=torch.channels_last_3d if is_volume else torch.channels_last)


def images(*shape, device="cpu"):
    return last(torch.randn(shape or (3, 4, 10, 12), device=device))


def step(model, x, trains=True):
    with torch.set_grad_enabled(trains):
        out = model(x)
    if trains:
        (out * torch.arange(out.numel()).cos().view(out.shape).to(out)).sum().backward()
    return out, [p.grad for p in model.parameters()], list(model.buffers())


def kept(model, x, backend=up_to_code, trains=True, tolerance=2e-4, **options):
    """Our forward ops in a compiled step, all of whose results are the plain model's."""
    fast = accelerate(copy.deepcopy(model))
    compiled, results = torch.compile(fast, backend=backend, **options), []
    ran = kernels_run(lambda: results.extend(step(compiled, x, trains)))
    expected = step(model, x, trains)
    torch.testing.assert_close(tuple(results), expected, rtol=tolerance, atol=tolerance)
    assert results[0].stride() == expected[0].stride()
    return [op for op, _ in ran if not op.endswith("_grad") and op != "contiguous"]


def convolved(*layers, rank=2):
    conv = getattr(nn, f"Conv{rank}d")
    return last(nn.Sequential(conv(4, 4, 3, padding=1, bias=False), *layers, conv(4, 2, 3, 1, 1)))


@pytest.mark.parametrize(
    ("layers", "ops"),
    [
        ([nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], ["fused_norm"]),
        ([nn.BatchNorm2d(4), nn.ReLU6(), nn.MaxPool2d(2), nn.SiLU()], ["fused_norm"]),
        ([nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(3, 1, 1)], ["pool2d"]),
        ([nn.BatchNorm2d(4), nn.ReLU(), nn.GELU(), nn.MaxPool2d(3, 2)], ["pool2d"]),
        ([nn.BatchNorm2d(4), nn.ReLU()], []),
        ([nn.InstanceNorm2d(4, affine=True), nn.LeakyReLU(0.2, True)], ["fused_norm"]),
        ([nn.GroupNorm(2, 4), nn.SiLU()], ["fused_norm"]),
        ([nn.MaxPool2d(2), nn.AvgPool2d(3, 1, 1), nn.AdaptiveAvgPool2d(1)], []),
        ([nn.AvgPool2d(7, 1, 3), nn.AdaptiveAvgPool2d(3)], ["pool2d", "pool2d"]),
        ([nn.Upsample(scale_factor=2, mode="bilinear"), nn.ReflectionPad2d(1)], ["resize", "pad"]),
    ],
)
def test_it_keeps_what_inductor_does_worse_and_nothing_in_inference(layers, ops):
    assert kept(convolved(*copy.deepcopy(layers)), images(), fullgraph=True) == ops
    assert kept(convolved(*copy.deepcopy(layers)).eval(), images(), trains=False) == []


class Calling(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.norm = body, nn.InstanceNorm2d(4, affine=True)
        self.first, self.second = nn.Conv2d(4, 4, 3, padding=1, bias=False), nn.Conv2d(8, 2, 3)

    def forward(self, x):
        return self.body(self, self.first(x))


def joined(m, x):
    y = torch.relu(m.norm(x))
    up = functional.interpolate(functional.max_pool2d(y, 2), size=y.shape[2:], mode="bilinear")
    return m.second(torch.cat([up, y], 1))


def viewed(m, x):
    return functional.relu(m.norm(x)).view(len(x), -1)


def read_twice(m, x):
    y = m.norm(x)
    return m.second(torch.cat([functional.relu(y), y], 1))


def with_a_read_between(m, x):
    mean, variance = x.new_ones(4), x.new_ones(4)
    y = functional.batch_norm(x, mean, variance, training=True)
    moved = mean.sum()
    return functional.max_pool2d(y, 2) + moved


def broken(m, x):
    y = m.norm(x)
    torch._dynamo.graph_break()
    return functional.relu(y)


def checkpointed(m, x):
    return checkpoint(joined, m, x, use_reentrant=False)


@pytest.mark.parametrize(
    ("body", "ops"),
    [
        (joined, {"fused_norm", "resize"}),
        (viewed, set()),
        (read_twice, set()),
        (with_a_read_between, set()),
        (broken, set()),
        (checkpointed, {"fused_norm"}),
    ],
)
def test_a_models_own_calls(body, ops):
    assert set(kept(last(Calling(body)), images())) == ops


def between(m, x):
    y = torch.relu(m.norm(x))
    return m.second(torch.cat([m.first(y), y], 1))


def only_joined(m, x):
    return m.second(torch.cat([torch.relu(m.norm(x)), x], 1))


def after_a_sum(m, x):
    return m.first(torch.relu(m.norm(x + 1)))


def also_returned(m, x):
    y = torch.relu(m.norm(x))
    return m.first(y) + y


@pytest.mark.gpu
@pytest.mark.parametrize("body", [between, only_joined, after_a_sum, also_returned])
def test_on_a_gpu_a_batch_norm_between_convolutions_is_ours(body, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model = Calling(body)
    model.norm = nn.BatchNorm2d(4)
    assert kept(last(model).cuda(), images(device="cuda")) == ["fused_norm"] * (body is between)


def test_one_graph_serves_every_size():
    model = last(Calling(joined))
    compiled = torch.compile(accelerate(copy.deepcopy(model)), backend=up_to_code, dynamic=True)
    for number, shape in enumerate([(3, 4, 10, 12), (5, 4, 14, 16)]):
        x = images(*shape)
        with torch._dynamo.config.patch(error_on_recompile=number > 0):
            torch.testing.assert_close(compiled(x), model(x), rtol=1e-4, atol=1e-4)


def selected(m, x):
    resized = functional.interpolate(x[x.sum((1, 2, 3)) > -999], (5, 5))
    return functional.max_pool2d(resized, 3, 2).contiguous()


def test_a_size_that_comes_from_data_is_inductors():
    assert kept(last(Calling(selected)), images(), fullgraph=True) == []


def test_a_model_that_is_not_accelerated_stays_pytorchs_in_the_same_graph():
    plain, x = convolved(nn.MaxPool2d(3, 2)), images()
    fast = accelerate(copy.deepcopy(plain))
    both = torch.compile(lambda x: fast(x) + plain(x), backend=up_to_code, fullgraph=True)
    assert [op for op, _ in kernels_run(lambda: both(x))] == ["pool2d"]


def test_small_and_row_major_images_are_inductors(monkeypatch):
    model = convolved(nn.MaxPool2d(3, 2))
    by_rows = copy.deepcopy(model).to(memory_format=torch.contiguous_format)
    assert kept(by_rows, images().contiguous()) == []
    monkeypatch.setattr(_pending, "FEWEST_ELEMENTS", {"cpu": 10_000})
    assert kept(model, images()) == []


def test_deterministic_mode_keeps_all_of_ours():
    model = convolved(nn.BatchNorm2d(4), nn.ReLU(), nn.AvgPool2d(2), nn.ReplicationPad2d(1))
    torch.use_deterministic_algorithms(True)
    try:
        assert kept(model, images()) == ["fused_norm", "pool2d", "pad"]
    finally:
        torch.use_deterministic_algorithms(False)


def test_the_users_own_pass_still_runs_and_so_does_ours_on_any_thread():
    model, seen, found = convolved(nn.InstanceNorm2d(4)), [], []

    def work():
        with config.patch(pre_grad_custom_pass=seen.append):
            found.extend(kept(model, images()))

    (thread := threading.Thread(target=work)).start()
    thread.join()
    assert (len(seen), found) == (1, ["fused_norm"])


@devices
def test_autocast_gives_the_same_dtypes(device):
    model, x = last(Calling(joined)).to(device), images(device=device)
    compiled = torch.compile(accelerate(copy.deepcopy(model)), backend=up_to_code)
    with torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(compiled(x), model(x), rtol=0.02, atol=0.02)


@devices
def test_inductor_itself(device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    layers = nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Upsample(scale_factor=2)
    model = convolved(*layers).to(device)
    assert kept(model, images(device=device), "inductor") == ["fused_norm", "resize"]


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("backend", [up_to_code, "inductor"])
def test_a_dense_layer_on_the_cpu_is_ours_if_channels_last(backend, trains, monkeypatch):
    monkeypatch.setattr(_dense, "FEWEST_PRODUCTS", 1)
    model = nn.Sequential(nn.Conv2d(32, 32, 3, padding=1), nn.Tanh(), nn.Conv2d(32, 4, 1))
    x = images(2, 32, 12, 13)
    options = {"backend": backend, "trains": trains, "tolerance": 1e-3}
    assert kept(copy.deepcopy(model), x.contiguous(), **options) == []
    assert kept(last(copy.deepcopy(model)), x, **options) == ["conv2d"]
    # Enough for an eager call, but not for one from a graph.
    monkeypatch.setattr(
        _dense, "FEWEST_PRODUCTS", x.numel() * 32 * 9 // (torch.get_num_threads() + 4)
    )
    torch.compiler.reset()
    assert kept(last(model), x, **options) == []
