"""Segmenters and detectors under `patch`, `accelerate` and torch.compile."""

import copy
import pickle

import pytest

pytest.importorskip("torch")
pytest.importorskip("torchvision")

import torch
import torchvision
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from harness import kernels_run
from paddle_lite_ops.torch import accelerate, patch
from paddle_lite_ops.torch import functional as ours

devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
OPS = {"resize", "pad", "grid_sampler", "affine_grid", "roi_align", "fractional_max_pool"}


def ops_run(function):
    with torch.autograd.set_multithreading_enabled(False):  # A trace sees only its own thread.
        return {op for op, _ in kernels_run(function)}


def network(x, theta, boxes, library=functional, vision=torchvision.ops):
    y = library.interpolate(x, scale_factor=1.5, mode="bilinear")
    y = library.pad(library.interpolate(y, size=x.shape[2:]), (1, 2, 2, 1), "reflect")
    y = library.grid_sample(y, library.affine_grid(theta, x.shape, False), align_corners=False)
    samples = torch.full((*x.shape[:2], 2), 0.4, device=x.device)
    pooled = library.fractional_max_pool2d(y, 2, 4, _random_samples=samples)
    return pooled.sum() + (vision.roi_align(y, boxes, 3) * vision.roi_pool(y, boxes, 3)).sum()


def inputs_of(shape, device, memory_format=torch.contiguous_format):
    torch.manual_seed(0)
    x = torch.randn(shape, device=device).to(memory_format=memory_format).requires_grad_()
    theta = (torch.randn(shape[0], 2, 3, device=device) / 2).requires_grad_()
    return x, theta, torch.tensor([[0, 1, 2, 7.5, 6]] * (shape[0] + 20), device=device)


def step(function, inputs):
    out = function(*inputs)
    return out, *torch.autograd.grad(out, inputs[:2])


@devices
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_one_compiled_graph_serves_every_size_under_patch(device, memory_format):
    torch._dynamo.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(network, backend=counter, fullgraph=True, dynamic=True)
    for shape in ((6, 4, 11, 13), (7, 4, 16, 12)):
        inputs = inputs_of(shape, device, memory_format)
        expected = step(network, inputs)
        with patch(strict=True):
            torch.testing.assert_close(step(compiled, inputs), expected, rtol=1e-4, atol=1e-3)
            assert ops_run(lambda: step(compiled, inputs)) >= OPS | {f"{op}_grad" for op in OPS}  # noqa: B023
    assert counter.frame_count == 1


@devices
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_opcheck(device, memory_format):
    seen = []

    class Calls(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function.namespace == "paddle_lite_ops":
                seen.append((function, args))
            return function(*args, **(kwargs or {}))

    with Calls():
        network(*inputs_of((2, 3, 9, 8), device, memory_format), ours, ours)
    assert len(seen) >= 8
    for operator, (tensors, *rest) in seen:
        leaves = [t.detach().requires_grad_(t.ndim == 4 or len(tensors) == 1) for t in tensors]
        assert set(torch.library.opcheck(operator, (leaves, *rest)).values()) == {"SUCCESS"}


def test_a_size_that_no_expression_gives_is_fixed_in_a_trace():
    from paddle_lite_ops.torch import ops

    def shrink(x):
        return ops.resize(x, scale=0.7, scale_arithmetic="float64")

    compiled = torch.compile(shrink, backend="aot_eager", fullgraph=True, dynamic=True)
    assert [compiled(torch.ones(2, 3, n)).shape[2] for n in (90, 10)] == [62, 7]


@pytest.mark.parametrize(
    ("module", "op"),
    [
        (nn.Upsample(scale_factor=2, mode="bicubic"), "resize"),
        (nn.UpsamplingNearest2d(size=(3, 20)), "resize"),
        (nn.UpsamplingBilinear2d(scale_factor=2), "resize"),
        (nn.ReflectionPad2d(2), "pad"),
        (nn.ReplicationPad3d(1), "pad"),
        (nn.CircularPad2d((1, 0, 2, 0)), "pad"),
        (nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"), "pad"),
        (
            nn.FractionalMaxPool2d(2, output_ratio=0.5, _random_samples=torch.rand(2, 4, 2)),
            "fractional_max_pool",
        ),
        (torchvision.ops.RoIAlign(3, 0.5, 2, aligned=True), "roi_align"),
        (torchvision.ops.RoIPool(3, 0.5), "roi_pool"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_accelerate_serves_the_module_and_its_pickle(module, op):
    inputs = [torch.randn(2, 4, 8, 9), torch.tensor([[1.0, 2, 1, 9, 12]])][
        : 1 + op.startswith("roi")
    ]
    served = pickle.loads(pickle.dumps(accelerate(copy.deepcopy(module), strict=True)))
    torch.testing.assert_close(served(*inputs), module(*inputs))
    assert (ops_run(lambda: served(*inputs)), ops_run(lambda: module(*inputs))) == ({op}, set())


def test_patch_leaves_pytorch_what_only_it_gives_and_restores_every_name():
    from torchvision.models.detection import roi_heads

    def bound():
        return torchvision.ops.roi_align, torchvision.ops.poolers.roi_align, roi_heads.roi_align

    before, photo = bound(), torch.randint(0, 256, (1, 3, 9, 9), dtype=torch.uint8)
    with patch(strict=True):
        assert not set(bound()) & set(before)
        assert ops_run(lambda: functional.interpolate(photo, 4, mode="bilinear")) == set()
        assert ops_run(lambda: functional.pad(photo, (1, 1))) == set()
        with pytest.raises(NotImplementedError, match="Got 4D input, but linear mode needs 3D"):
            functional.interpolate(photo.float(), 4, mode="linear")
    assert bound() == before


def training_step(model, loss_of):
    """The loss, the gradients, and the names that the profiler saw."""
    torch.manual_seed(1)
    model.zero_grad()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        loss = loss_of(model)
        loss.backward()
    gradients = [p.grad for p in model.parameters() if p.grad is not None]
    return loss.detach(), gradients, " ".join({event.name for event in profile.events()})


@pytest.fixture
def repeatable_convolutions():
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


@devices
def test_deeplab_trains_without_pytorchs_upsampling_and_repeats(device, repeatable_convolutions):
    torch.manual_seed(0)
    model = torchvision.models.segmentation.deeplabv3_resnet50(weights_backbone=None, aux_loss=True)
    x, labels = (
        torch.randn(2, 3, 65, 81, device=device),
        torch.randint(21, (2, 65, 81), device=device),
    )

    def loss_of(model):
        losses = [functional.cross_entropy(y, labels, reduction="none") for y in model(x).values()]
        return sum(losses).mean()

    expected, _, names = training_step(model.to(device), loss_of)
    assert "upsample" in names
    with patch(strict=True):
        (loss, gradients, names), again = (training_step(model, loss_of) for _ in range(2))
    torch.testing.assert_close(loss, expected)
    assert "upsample" not in names.lower()
    assert all(map(torch.equal, gradients, again[1]))


@devices
def test_faster_rcnn_trains_without_upsampling_or_torchvisions_roi_align(
    device, repeatable_convolutions
):
    torch.manual_seed(0)
    model = torchvision.models.detection.fasterrcnn_resnet50_fpn(
        weights_backbone=None, num_classes=3, min_size=128, box_batch_size_per_image=32
    )
    # At their own size, so that no rounding decides among the proposals' near-equal scores.
    photos = [torch.rand(3, 128, width, device=device) for width in (160, 128)]
    target = {"boxes": torch.tensor([[8.0, 9, 70, 100]]), "labels": torch.tensor([2])}
    targets = [{name: value.to(device) for name, value in target.items()}] * 2

    def loss_of(model):
        return sum(model(photos, targets).values())

    expected, _, names = training_step(model.to(device), loss_of)
    assert "upsample" in names and "torchvision::roi_align" in names
    with patch(strict=True):
        loss, _, names = training_step(model, loss_of)
    torch.testing.assert_close(loss, expected)
    assert "upsample" not in names.lower() and "roi_align" not in names
