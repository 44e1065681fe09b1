"""Resizing, padding, warping and boxes against PyTorch and torchvision: values, gradients, strides."""

import random
from functools import partial

import pytest

pytest.importorskip("torch")
pytest.importorskip("torchvision")

import torch
import torchvision
from torch._prims_common import suggest_memory_format
from torch.nn import functional

from paddle_lite_ops.torch import functional as ours

pytestmark = pytest.mark.filterwarnings("error:paddle_lite_ops", "ignore:Since version 1.3.0")
devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
HAS_LANCZOS = hasattr(torch.ops.aten, "_upsample_lanczos2d_aa")


def theirs(name):
    return getattr(torchvision.ops if name.startswith("roi") else functional, name)


def noise(draw, device, *shape, dtype=torch.float64):
    x = torch.randn(
        shape, dtype=dtype, generator=torch.Generator().manual_seed(draw.getrandbits(30))
    )
    return (x.movedim(1, -1).contiguous().movedim(-1, 1) if draw.random() < 0.5 else x).to(device)


def images(draw, device, rank, least=1, most=12, dtype=torch.float64):
    sizes = [draw.randint(least, most) for _ in range(rank)]
    return noise(draw, device, 2, draw.choice([1, 3, 8, 32]), *sizes, dtype=dtype)


def layout(tensor):
    strides = [
        stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1
    ]
    return strides, suggest_memory_format(tensor)


def results(function, tensors, count):
    """The outputs, and the gradients of the first `count` tensors."""
    leaves = [t.detach().requires_grad_(i < count) for i, t in enumerate(tensors)]
    out = function(*leaves)
    out, *rest = out if isinstance(out, tuple) else [out]
    upstream = torch.linspace(-1, 2, out.numel(), device=out.device).mul(40).sin().view(out.shape)
    gradients = torch.autograd.grad(out, leaves[:count], upstream.to(out.dtype)) if count else []
    return [out, *rest, *gradients]


def compare(name, *tensors, count=1, **arguments):
    actual, expected = (
        results(partial(function, **arguments), tensors, count)
        for function in (getattr(ours, name), theirs(name))
    )
    label = f"{name} of {[(tuple(t.shape), t.stride(), t.dtype) for t in tensors]}, {arguments}"
    assert layout(actual[0]) == layout(expected[0]), label
    for one, other in zip(actual, expected, strict=True):
        tolerance = 1e-10 if one.dtype is torch.float64 else 2e-5
        tolerance *= max(float(other.detach().abs().max()), 1) if other.numel() else 1
        torch.testing.assert_close(
            one, other, rtol=0, atol=tolerance, msg=lambda m: f"{label}\n{m}"
        )


@devices
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_interpolate(device, rank):
    draw = random.Random(rank)
    blends = [["linear"], ["bilinear", "bicubic"], ["trilinear"]][rank - 1] * 2
    blends += ["lanczos"] * (rank == 2 and HAS_LANCZOS and device == "cpu")
    for _ in range(250):
        mode = draw.choice(["nearest", "nearest-exact", "area", *blends])
        # PyTorch's nearest has float32 coordinates in most of its float64 kernels, but not in all.
        dtype = torch.float32 if "near" in mode else draw.choice([torch.float32, torch.float64])
        x, how = images(draw, device, rank, dtype=dtype), {"mode": mode}
        if mode in blends:
            how["align_corners"] = mode != "lanczos" and draw.random() < 0.5
            how["antialias"] = mode == "lanczos" or (rank == 2 and draw.random() < 0.4)
        if draw.random() < 0.5:
            how["size"] = [draw.randint(1, 24) for _ in range(rank)]
        else:
            scales = [draw.choice([0.5, 0.75, 1, 1.0625, 1.5, 2, 2.0625, 3]) for _ in range(rank)]
            how["scale_factor"] = [
                max(s, 1) if n < 2 else s for s, n in zip(scales, x.shape[2:], strict=True)
            ]
            how["recompute_scale_factor"] = draw.random() < 0.3
        if how.get("antialias") and ours.interpolate(x, **how).shape[-1] == 1:
            continue  # PyTorch 2.11 repeats the first row on the CPU.
        if "near" not in mode and 1.0625 not in how.get("scale_factor", ()):
            compare("interpolate", x, **how)
            continue
        # PyTorch's gradient is not always that of its own forward pass, so ours is held to that.
        compare("interpolate", x, count=0, **how)
        out, gradient = results(partial(ours.interpolate, **how), [x], 1)
        upstream = results(lambda y: y * 1, [out], 1)[1]
        torch.testing.assert_close(
            (gradient * x).double().sum(), (upstream * out).double().sum(), atol=1e-2, rtol=0
        )


@devices
@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad(device, mode):
    draw = random.Random(mode)
    for _ in range(120):
        rank = draw.randint(1, 3)
        x = images(draw, device, rank, 3, 9)
        most = {"reflect": 2, "circular": 3}.get(mode, 20)
        cells = [draw.choice([-1, 0, 1, draw.randint(0, most)]) for _ in range(2 * rank)]
        if mode == "circular" and min(cells) < 0:
            cells = [min(n, 1) for n in cells]
        value = 1.5 if mode == "constant" else None
        compare("pad", x[0] if draw.random() < 0.2 else x, pad=cells, mode=mode, value=value)


@devices
@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
def test_grid_sample(device, rank, padding_mode):
    draw = random.Random(f"{rank}{padding_mode}")
    for _ in range(60):
        x = images(draw, device, rank, dtype=draw.choice([torch.float32, torch.float64]))
        sizes = [draw.randint(1, 7) for _ in range(rank)]
        grid = noise(draw, device, 2, *sizes, rank, dtype=x.dtype) * draw.choice([0.5, 2])
        mode = draw.choice(["nearest", "bilinear", "bicubic"][: 5 - rank])
        how = {"mode": mode, "padding_mode": padding_mode, "align_corners": draw.random() < 0.5}
        compare("grid_sample", x, grid, count=2, **how)


@devices
@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_warps_of_planes_that_are_taken_in_patches(device, order, dtype):
    torch.manual_seed(0)
    for channels, size, out in (
        (32, (37, 75), (19, 70)),
        (24, (16, 64), (33, 33)),
        (3, (9, 40), (8, 97)),
    ):
        x = torch.randn(2, channels, *size).to(dtype, memory_format=order)
        grid = (torch.rand(2, *out, 2) * 2.2 - 1.1).to(dtype)
        upstream, found = torch.randn(2, channels, *out).to(dtype), []
        for library, where in ((ours, (device, dtype)), (functional, ("cpu", torch.float32))):
            leaves = [each.to(*where).detach().requires_grad_() for each in (x, grid)]
            y = library.grid_sample(*leaves, align_corners=False)
            found.append([y, *torch.autograd.grad(y, leaves, upstream.to(*where))])
        for actual, expected in zip(*found, strict=True):
            bound = max(torch.finfo(dtype).eps, 1e-5) * expected.abs().max().item()
            torch.testing.assert_close(actual.cpu().float(), expected, rtol=0, atol=bound)


@devices
@pytest.mark.parametrize("padding_mode", ["zeros", "border"])
def test_the_slope_on_a_cell_is_the_one_to_its_right(device, padding_mode):
    x = noise(random.Random(0), device, 1, 2, 5, 9)
    grid = functional.affine_grid(torch.eye(2, 3).to(x)[None], x.shape, True)
    compare("grid_sample", x, grid, count=2, padding_mode=padding_mode, align_corners=True)


@devices
@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_an_infinite_point_gives_what_pytorch_gives(device, rank, mode):
    x, grid = (
        torch.ones(1, 1, *[3] * rank, device=device),
        torch.zeros(1, *[2] * rank, rank, device=device),
    )
    grid[0, 0, ..., 0] = torch.inf
    actual, expected = (
        f(x, grid, mode, align_corners=True) for f in (ours.grid_sample, functional.grid_sample)
    )
    torch.testing.assert_close(actual, expected, equal_nan=True)


@devices
@pytest.mark.parametrize("rank", [2, 3])
def test_affine_grid(device, rank):
    draw = random.Random(rank)
    for _ in range(30):
        size = [2, 3, *(draw.randint(1, 9) for _ in range(rank))]
        theta = noise(draw, device, 2, rank, rank + 1)
        compare("affine_grid", theta, size=size, align_corners=draw.random() < 0.5)


def boxes_for(draw, x, count):
    height, width = x.shape[2:]
    rows = []
    for _ in range(count):
        left, top = draw.uniform(-4, 2 * width), draw.uniform(-4, 2 * height)
        sides = [draw.choice([0, 0.3, 5, 30]) * draw.random() for _ in range(2)]
        rows.append([draw.randrange(len(x)), left, top, left + sides[0], top + sides[1]])
    return torch.tensor(rows).reshape(-1, 5).to(x)


@devices
@pytest.mark.parametrize("name", ["roi_align", "roi_pool"])
def test_regions(device, name):
    draw = random.Random(name)
    for _ in range(80):
        x = images(draw, device, 2, dtype=draw.choice([torch.float32, torch.float64]))
        boxes = boxes_for(draw, x, draw.choice([0, 1, 7, 150]))
        how = {"output_size": (draw.randint(1, 7), draw.randint(1, 7)), "spatial_scale": 0.5}
        if name == "roi_align":
            how |= {"sampling_ratio": draw.choice([-1, 1, 2, 3]), "aligned": draw.random() < 0.5}
        if name == "roi_pool" or how["sampling_ratio"] > 0:
            boxes[::3] = boxes[::3][:, [0, 3, 2, 1, 4]]
        compare(name, x, boxes, **how)
    listed = [boxes_for(draw, x, count)[:, 1:] for count in (3, 2)]
    torch.testing.assert_close(getattr(ours, name)(x, listed, 2), theirs(name)(x, listed, 2))


def test_nms_keeps_what_torchvision_does():
    from paddle_lite_ops.torch import ops

    draw = random.Random(0)
    boxes = boxes_for(draw, torch.empty(1, 1, 9, 9), 400)[:, 1:].round()
    scores = torch.tensor([draw.random() for _ in boxes])
    for threshold in (0, 0.3, 0.5):
        indices, count = ops.nms(boxes, scores, iou_threshold=threshold)
        assert indices[:count].tolist() == torchvision.ops.nms(boxes, scores, threshold).tolist()


@devices
@pytest.mark.parametrize("rank", [2, 3])
def test_fractional_max_pool(device, rank):
    draw = random.Random(rank)
    for _ in range(60):
        x = images(draw, device, rank, 6, 14, draw.choice([torch.float32, torch.float64])).round()
        window = [draw.randint(1, 3) for _ in range(rank)]
        size = [draw.randint(1, n - k) for n, k in zip(x.shape[2:], window, strict=True)]
        how = {"output_size": size} if draw.random() < 0.7 else {"output_ratio": [0.5] * rank}
        x, samples = x[0] if draw.random() < 0.2 else x, torch.rand(2, x.shape[1], rank).to(x)
        how |= {"kernel_size": window, "return_indices": True, "_random_samples": samples}
        compare(f"fractional_max_pool{rank}d", x, **how)
    del how["_random_samples"]
    seeded = []
    for module in (ours, functional):
        torch.manual_seed(1)
        seeded.append(getattr(module, f"fractional_max_pool{rank}d")(x, **how))
    torch.testing.assert_close(*seeded)


def calls(x):
    """One of each function, as (name, further arguments), on images of [2, C, 9, 12]."""
    draw = random.Random(0)
    grid = (noise(draw, x.device, 2, 6, 7, 2) * 8).round().to(x.dtype) / 16
    boxes = boxes_for(draw, x, 40).round()
    return [
        ("interpolate", (None, 1.5, "bicubic")),
        ("interpolate", ((4, 5), None, "bilinear", False, None, True)),
        ("interpolate", (None, 2)),
        ("pad", ((1, 2, 3, 0), "reflect")),
        ("pad", ((1, 2, 3, 0), "replicate")),
        ("grid_sample", (grid, "bilinear", "border", False)),
        ("roi_align", (boxes, 3, 0.5, 2)),
        ("roi_pool", (boxes, 3, 0.5)),
    ]


@devices
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("channels", [5, 32])
def test_16_bits_are_computed_in_float32_and_repeat(device, dtype, memory_format, channels):
    x = torch.randn(2, channels, 9, 12, device=device).to(dtype, memory_format=memory_format)
    for name, args in calls(x):
        wide = [arg.float() if isinstance(arg, torch.Tensor) else arg for arg in args]
        actual, again = (results(lambda t: getattr(ours, name)(t, *args), [x], 1) for _ in "12")  # noqa: B023
        expected = results(lambda t: theirs(name)(t.float(), *wide).to(dtype), [x], 1)  # noqa: B023
        torch.testing.assert_close(actual, expected, rtol=torch.finfo(dtype).eps, atol=2e-5)
        assert all(map(torch.equal, actual, again))


@devices
def test_autocast_gives_pytorchs_dtypes(device):
    x = torch.randn(2, 4, 9, 12, device=device, dtype=torch.bfloat16)
    theta = torch.randn(2, 2, 3, device=device)
    with torch.autocast(device, torch.bfloat16):
        for name, args in calls(x.float()):
            if device == "cpu" and (args[-1] is True or name == "roi_pool"):
                continue  # They refuse 16 bits for these.
            assert getattr(ours, name)(x, *args).dtype == theirs(name)(x, *args).dtype, name
        assert (
            ours.affine_grid(theta, x.shape, True).dtype
            == theirs("affine_grid")(theta, x.shape, True).dtype
        )


def test_second_derivatives():
    x, samples = (
        torch.randn(1, 2, 5, 6, dtype=torch.float64, requires_grad=True),
        torch.rand(1, 2, 2),
    )
    for function in (
        partial(ours.interpolate, scale_factor=1.5, mode="bicubic"),
        partial(ours.pad, pad=(1, 2, 0, 1), mode="reflect"),
        partial(ours.pad, pad=(1, -2), value=3),
        partial(
            ours.fractional_max_pool2d,
            kernel_size=2,
            output_size=3,
            _random_samples=samples.double(),
        ),
        lambda x: ours.affine_grid(x[:, :, 0, :3], (1, 1, 3, 4), False),
    ):
        assert torch.autograd.gradgradcheck(function, [x])


def test_uint8_is_within_pytorchs_two_roundings():
    x = torch.randint(0, 256, (2, 3, 40, 50), dtype=torch.uint8)
    how = {"size": (13, 17), "mode": "bilinear", "antialias": True}
    assert (ours.interpolate(x, **how).int() - functional.interpolate(x, **how)).abs().max() <= 1


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("interpolate", (), "exactly one of size and scale_factor"),
        ("interpolate", (3, None, "linear"), "input must have 3 axes for linear"),
        ("interpolate", (None, 0.1), "spatial sizes of at least 1"),
        ("interpolate", (-1,), "must not be negative"),
        ("pad", ((5, 0, 0, 0), "reflect"), "pad must be below the size of its axis"),
        ("pad", ((1, 1), "replicate"), "pad must cover the 1 to 3 axes after the channels"),
        ("grid_sample", (torch.zeros(1, 2, 2, 3),), "Grid must have 2 coordinates"),
        ("roi_align", (torch.zeros(1, 4), 2), r"boxes must be \[boxes, 5\]"),
        ("roi_pool", (torch.ones(1, 5), 2), "box 0 is not"),
        ("fractional_max_pool2d", (2, 4), "must have room for"),
    ],
)
def test_bad_arguments_are_named(name, args, message):
    with pytest.raises(ValueError, match=f"^(?={name}).*{message}"):
        getattr(ours, name)(torch.zeros(1, 1, 4, 5), *args)
