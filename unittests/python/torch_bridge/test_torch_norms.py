"""`functional.fused_norm` against PyTorch's functions."""

import itertools

import pytest

pytest.importorskip("torch")

import torch
from torch.nn import functional

from paddle_lite_ops.torch import functional as ours
from paddle_lite_ops.torch import ops

devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
ACTIVATIONS = [None, "relu", "leaky_relu", "relu6", "silu", "gelu", "hardswish"]
NORMS = ["batch", "instance", "group"]
SHAPES = [(3, 6, 5, 7), (2, 8, 36, 41), (5, 320, 4, 6), (2, 546, 7), (2, 4, 3, 50, 70)]


def composed(x, norm, weight, bias, residual, activation):
    if norm == "group":
        out = functional.group_norm(x, 2, weight, bias)
    else:
        out = getattr(functional, f"{norm}_norm")(x, None, None, weight, bias, True)
    out = out if residual is None else out + residual
    return out if activation is None else getattr(functional, activation)(out)


def fused(x, norm, weight, bias, residual, activation):
    groups = 2 if norm == "group" else None
    return ours.fused_norm(
        x, norm, weight, bias, num_groups=groups, residual=residual, activation=activation
    )


def operands(shape, last, device, dtype=torch.float64):
    torch.manual_seed(0)
    x, residual, upstream = (torch.randn(shape).to(device, dtype) for _ in range(3))
    if last:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    wide = torch.promote_types(dtype, torch.float32)
    weight, bias = (3 * torch.randn(shape[1]).to(device, wide) for _ in range(2))
    return x * 2 + 1, weight, bias, residual, upstream


def step(function, norm, activation, x, weight, bias, residual, upstream):
    x, weight, bias, residual = leaves = [
        None if each is None else each.detach().requires_grad_()
        for each in (x, weight, bias, residual)
    ]
    out = function(x, norm, weight, bias, residual, activation)
    return out, *torch.autograd.grad(out, [each for each in leaves if each is not None], upstream)


@devices
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("norm", NORMS)
def test_every_form_in_float64(device, norm, activation):
    for shape, last, adds in itertools.product(SHAPES, (False, True), (False, True)):
        x, weight, bias, residual, upstream = operands(shape, last, device)
        given = x, weight, bias, residual if adds else None, upstream
        results = step(fused, norm, activation, *given)
        assert results[0].stride() == x.stride()
        # PyTorch's hardswish has a float32 sixth on a GPU.
        close = (
            {"rtol": 1e-6, "atol": 1e-5}
            if activation == "hardswish"
            else {"rtol": 1e-10, "atol": 1e-10}
        )
        torch.testing.assert_close(results, step(composed, norm, activation, *given), **close)


@devices
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("norm", NORMS)
def test_narrower_dtypes_are_within_their_rounding(device, norm, dtype):
    shapes = [*SHAPES, (40, 64, 30, 32)]
    for shape, last, activation in itertools.product(shapes, (False, True), (None, "silu", "gelu")):
        given = operands(shape, last, device, dtype)
        exact = step(composed, norm, activation, *(each.double() for each in given))
        for result, expected in zip(step(fused, norm, activation, *given), exact, strict=True):
            # The terms of a parameter's gradient may cancel, but their roundings do not.
            size = max(expected.abs().max(), (given[0].numel() / expected.numel()) ** 0.5)
            assert (result - expected).abs().max() <= 8 * torch.finfo(dtype).eps * size


@devices
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "relu6"])
def test_fusing_changes_no_bit_of_the_result_or_of_the_residuals_gradient(
    device, activation, dtype
):
    def apart(x, norm, weight, bias, residual, activation):
        return getattr(functional, activation)(fused(x, norm, weight, bias, None, None) + residual)

    for shape, last in itertools.product(SHAPES, (False, True)):
        given = operands(shape, last, device, dtype)
        together, expected = (step(f, "batch", activation, *given) for f in (fused, apart))
        assert torch.equal(together[0], expected[0]) and torch.equal(together[4], expected[4])
        assert all(map(torch.equal, together, step(fused, "batch", activation, *given)))


WINDOWS = [(3, 1, False), (3, 0, True), (3, 0, False), (2, 0, False), (2, 0, True), (2, 1, True)]


@devices
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("norm", "activation"), [("batch", "relu"), ("group", "silu"), ("instance", None)]
)
def test_fused_pooling_picks_the_winners_of_separate_pooling(device, dtype, norm, activation):
    """The scales have both signs, and the inputs are coarse so that they tie."""
    attrs = {"norm": norm, "activation": activation or "none"}
    attrs |= {"groups": 2} if norm == "group" else {}
    shapes = [(2, 6, 7, 5), (3, 32, 22, 37), (1, 4, 3, 4)]
    for shape, last, (size, cells, ceil) in itertools.product(shapes, (False, True), WINDOWS):

        def together(x, _, w, b, *__, size=size, cells=cells, ceil=ceil):
            return ops.fused_norm(
                x, w, b, pool_ksize=size, pool_padding=cells, ceil_mode=ceil, **attrs
            )

        def apart(x, _, w, b, *__, size=size, cells=cells, ceil=ceil):
            return functional.max_pool2d(ops.fused_norm(x, w, b, **attrs), size, 2, cells, 1, ceil)

        x, weight, bias, _, _ = operands(shape, last, device, dtype)
        x.mul_(4).round_()
        upstream = torch.randint_like(apart(x, norm, weight, bias), -8, 8)
        given = norm, activation, x, weight, bias, None, upstream
        (out, *gradients), (expected, *wanted) = step(together, *given), step(apart, *given)
        assert torch.equal(out, expected)
        for result, other in zip(gradients, wanted, strict=True):
            size = max(other.abs().max(), 8 * (x.numel() / other.numel()) ** 0.5)
            assert (result - other).abs().max() <= 4 * torch.finfo(result.dtype).eps * size


@devices
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("window", [(3, 2, 1), (2,), (3, 1, 1), ((2, 3), 2)])
@pytest.mark.parametrize("compiles", [False, True])
def test_pooling_of_any_window_follows(device, training, window, compiles):
    x, weight, bias, _, _ = operands((2, 32, 9, 8), True, device, torch.float32)
    x[0, 0, 3, 3] = 0 if training else torch.nan
    kept = {"running_mean": x.new_zeros(32), "running_var": x.new_ones(32), "training": training}
    options = kept | dict(zip(("kernel_size", "stride", "padding"), window, strict=False))

    def with_ours(x, norm, weight, bias, *_):
        return ours.fused_norm(x, norm, weight, bias, activation="leaky_relu", **options)

    def with_theirs(x, _, weight, bias, *__):
        out = functional.batch_norm(x, weight=weight, bias=bias, **kept)
        return functional.max_pool2d(functional.leaky_relu(out), *window)

    upstream = torch.randn_like(with_theirs(x, None, weight, bias))
    upstream[0, 0] = 0
    if compiles:
        torch.compiler.reset()
        with_ours = torch.compile(with_ours, backend="aot_eager", fullgraph=True)
    given = "batch", None, x, weight, bias, None, upstream
    results = [step(each, *given) for each in (with_ours, with_theirs)]
    torch.testing.assert_close(*results, equal_nan=True, rtol=1e-4, atol=1e-4)


@devices
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("compiles", [False, True])
def test_running_statistics_are_pytorchs(device, training, compiles):
    x, weight, bias, _, upstream = operands(SHAPES[0], True, device)
    running = [[torch.full((6,), 0.5).to(x), torch.full((6,), 2.0).to(x)] for _ in range(2)]

    def with_ours(x, norm, weight, bias, *_):
        kept = {"running_mean": running[0][0], "running_var": running[0][1], "momentum": 0.3}
        return ours.fused_norm(x, norm, weight, bias, training=training, activation="relu", **kept)

    def with_theirs(x, norm, weight, bias, *_):
        return functional.batch_norm(x, *running[1], weight, bias, training, 0.3).relu()

    if compiles:
        with_ours = torch.compile(with_ours, backend="aot_eager", fullgraph=True)
    results = [
        step(f, "batch", None, x, weight, bias, None, upstream) for f in (with_ours, with_theirs)
    ]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*running)


@pytest.mark.parametrize("activation", [None, "relu", "silu"])
@pytest.mark.parametrize("norm", NORMS)
def test_second_derivatives_and_batched_gradients(norm, activation):
    leaves = [each.requires_grad_() for each in operands((2, 4, 3), False, "cpu")[:4]]

    def function(x, weight, bias, residual):
        return fused(x, norm, weight, bias, residual, activation)

    assert torch.autograd.gradcheck(function, leaves, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, leaves)


@devices
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(7, 1), (300, 5), (3, 4, 96), (2, 3000)])
def test_layer_norm(device, dtype, shape):
    x, _, _, _, upstream = operands(shape, False, device, dtype)
    weight, bias = torch.randn(2, shape[-1]).to(device, torch.promote_types(dtype, torch.float32))
    results = step(
        lambda x, _, w, b, *__: ops.layer_norm(x, w, b, begin_norm_axis=-1),
        *(None, None, x, weight, bias, None, upstream),
    )
    exact = step(
        lambda x, _, w, b, *__: functional.layer_norm(x, shape[-1:], w, b),
        *(None, None, x.double(), weight.double(), bias.double(), None, upstream.double()),
    )
    for result, expected in zip(results, exact, strict=True):
        reach = expected.abs().max() + (upstream.abs().max() * 316 if shape[-1] == 1 else 0)
        assert (result - expected).abs().max() <= 16 * torch.finfo(dtype).eps * reach


@devices
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 4, 0)])
def test_nothing_to_normalize(device, norm, shape):
    out, _, for_weight, for_bias, _ = step(fused, norm, "relu", *operands(shape, False, device))
    assert out.shape == shape
    assert not for_weight.any() and not for_bias.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"norm": "layer"}, "norm must be batch, instance or group"),
        ({"norm": "group"}, "num_groups must be given"),
        ({"norm": "group", "num_groups": 3}, "must divide the 4 channels"),
        ({"activation": "tanh"}, "activation must be one of"),
        ({"weight": torch.ones(3)}, r"weight must have the shape \[4\]"),
        ({"residual": torch.ones(2, 4, 1)}, r"residual must have the shape \[2, 4, 3\]"),
        ({"running_mean": torch.ones(4)}, "go together"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        ours.fused_norm(torch.ones(2, 4, 3), **arguments)
