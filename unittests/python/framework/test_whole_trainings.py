"""Trainings as a user writes them follow PyTorch's, and resume with the same bits."""

import math

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import assert_same_bits
from paddle_lite_ops import layers, ops, optimizer

STEPS, WARM = 30, 5


def classifier(dtype="float64"):
    """Gives the loss, and the dropout's result."""
    x, label = plo.data("x", [None, 3, 8, 8], dtype), plo.data("label", [None], "int64")
    x = ops.relu(
        layers.batch_norm(layers.conv2d(x, 8, 3, paddings=1, bias=False, name="a"), name="an")
    )
    y = ops.gelu(
        layers.batch_norm(layers.conv2d(x, 8, 3, paddings=1, bias=False, name="b"), name="bn")
    )
    x = ops.reduce_mean(x + y, dim=[2, 3])
    x = layers.dropout(x, 0.3, dropout_implementation="upscale_in_train")
    return ops.mean(ops.softmax_with_cross_entropy(layers.fc(x, 4, name="fc"), label)), x


def classifier_in_pytorch(f, w, x, label, kept):
    x = f.relu(
        f.batch_norm(
            f.conv2d(x, w["a.weight"], padding=1), None, None, w["an.weight"], w["an.bias"], True
        )
    )
    y = f.gelu(
        f.batch_norm(
            f.conv2d(x, w["b.weight"], padding=1), None, None, w["bn.weight"], w["bn.bias"], True
        )
    )
    x = (x + y).mean((2, 3)) * kept / 0.7
    return f.cross_entropy(x @ w["fc.weight"] + w["fc.bias"], label)


def unet(dtype="float64"):
    def block(x, name):
        return ops.swish(
            layers.group_norm(layers.conv2d(x, 8, 3, paddings=1, name=name), 2, name=f"{name}n")
        )

    x, label = plo.data("x", [None, 3, 8, 8], dtype), plo.data("label", [None, 8, 8], "int64")
    top = block(x, "a")
    bottom = ops.resize(block(ops.pool2d(top, ksize=2, strides=2), "b"), scale=2, mode="linear")
    logits = layers.conv2d(block(ops.concat([top, bottom], axis=1), "c"), 4, 1, name="head")
    logits = ops.transpose(logits, axis=[0, 2, 3, 1])
    chances, truth = ops.softmax(logits), ops.one_hot_v2(label, depth=4, dtype=dtype)
    shared, both = (
        ops.reduce_sum(each, dim=[0, 1, 2]) for each in (chances * truth, chances + truth)
    )
    dice = 1 - ops.mean((2 * shared + 1) / (both + 1))
    return dice + ops.mean(ops.softmax_with_cross_entropy(logits, label)), logits


def unet_in_pytorch(f, w, x, label, _):
    import torch

    def block(x, name):
        x = f.conv2d(x, w[f"{name}.weight"], w[f"{name}.bias"], padding=1)
        return f.silu(f.group_norm(x, 2, w[f"{name}n.weight"], w[f"{name}n.bias"]))

    top = block(x, "a")
    bottom = f.interpolate(block(f.max_pool2d(top, 2), "b"), scale_factor=2, mode="bilinear")
    logits = f.conv2d(block(torch.cat([top, bottom], 1), "c"), w["head.weight"], w["head.bias"])
    chances, truth = logits.softmax(1), f.one_hot(label, 4).movedim(-1, 1)
    shared, both = (each.sum((0, 2, 3)) for each in (chances * truth, chances + truth))
    return 1 - ((2 * shared + 1) / (both + 1)).mean() + f.cross_entropy(logits, label)


def started(place, network, dtype="float64", convert=lambda program: program):
    main, startup, scope = plo.Program(), plo.Program(), plo.Scope()
    with plo.program_guard(main, startup):
        fetches = network(dtype)
    with plo.program_guard(main := convert(main), startup):
        rate = optimizer.linear_warmup(
            optimizer.cosine_decay(0.02, STEPS - WARM, start=WARM), WARM, 1e-3
        )
        optimizer.AdamW(rate, 0.1, grad_clip=optimizer.ClipByGlobalNorm(0.5)).minimize(fetches[0])
    main.outputs = fetches
    plo.Executor(place).run(startup, scope=scope)
    return main, scope


def batch(main, step):
    x = np.random.default_rng(step).standard_normal((6, 3, 8, 8))
    label = (x[:, 0] > 0) + 2 * (x[:, 1] > 0)
    return {"x": x, "label": label if len(main.var("label").shape) == 3 else label[:, 0, 0]}


def train(place, main, scope, steps):
    return [plo.Executor(place).run(main, batch(main, step), main.outputs, scope) for step in steps]


@pytest.mark.parametrize(
    ("ours", "theirs"), [(classifier, classifier_in_pytorch), (unet, unet_in_pytorch)]
)
def test_the_losses_are_pytorchs(place, ours, theirs):
    torch = pytest.importorskip("torch")
    main, scope = started(place, ours)
    weights = {p.name: torch.tensor(scope[p.name], requires_grad=True) for p in main.parameters()}
    adam = torch.optim.AdamW(weights.values(), weight_decay=0.1)
    for step, (loss, dropped) in enumerate(train(place, main, scope, range(STEPS))):
        rate = 0.01 * (1 + math.cos(math.pi * (step - WARM) / (STEPS - WARM)))
        adam.param_groups[0]["lr"] = rate if step >= WARM else 1e-3 + 0.019 * step / WARM
        given = map(torch.tensor, (*batch(main, step).values(), dropped != 0))
        expected = theirs(torch.nn.functional, weights, *given)
        assert abs(loss - expected.item()) < 1e-6, step
        adam.zero_grad()
        expected.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 0.5)
        adam.step()


@pytest.mark.parametrize("network", [classifier, unet])
def test_a_resumed_training_gives_the_same_bits(place, network, tmp_path):
    (main, scope), later = started(place, network), plo.Scope()
    train(place, main, scope, range(3))
    plo.save(main, tmp_path / "saved", scope=scope)
    resumed = train(place, plo.load(tmp_path / "saved", later), later, range(3, 9))
    for actual, expected in zip(resumed, train(place, main, scope, range(3, 9)), strict=True):
        assert_same_bits(actual[0], expected[0])
    assert later["@schedule_step"] == 9
    train(place, main.clone(for_test=True), scope, [0])
    assert scope["@schedule_step"] == 9


@pytest.mark.parametrize("network", [classifier, unet])
def test_mixed_precision_follows_float32_over_float32_parameters(place, network):
    plain, mixed = (
        started(place, network, "float32", f) for f in (plo.Program.clone, plo.mixed_precision)
    )
    assert mixed[0].outputs[0].dtype == np.float32 and mixed[0].var("a").dtype.name == "bfloat16"
    assert {p.dtype.name for p in mixed[0].parameters()} == {"float32"}
    losses = [[loss for loss, _ in train(place, *each, range(12))] for each in (plain, mixed)]
    np.testing.assert_allclose(*losses, rtol=0.03)
    assert losses[0] != losses[1]
    with pytest.raises(ValueError, match="call it before they are appended"):
        plo.mixed_precision(plain[0])


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (lambda: optimizer.step_decay(8, 3, 0.5), [8, 8, 8, 4, 4, 4, 2]),
        (lambda: optimizer.piecewise_decay([1, 4], [3, 2, 1]), [3, 2, 2, 2, 1, 1, 1]),
        (lambda: optimizer.linear_warmup(4, 4), [0, 1, 2, 3, 4, 4, 4]),
        (lambda: optimizer.cosine_decay(5, 3, minimum=1, start=1), [5, 5, 4, 2, 1, 1, 1]),
    ],
)
def test_schedules(place, schedule, expected):
    main, startup, scope, executor = plo.Program(), plo.Program(), plo.Scope(), plo.Executor(place)
    with plo.program_guard(main, startup):
        rate = schedule()
    for _ in range(2):
        executor.run(startup, scope=scope)
        assert [executor.run(main, {}, [rate], scope)[0] for _ in expected] == pytest.approx(
            expected
        )


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        (optimizer.ClipByValue(3.5), [-3, 3.5]),
        (optimizer.ClipByValue(9, -1), [-3, 1]),
        (optimizer.ClipByGlobalNorm(2.5), [-1.5, 2]),
        (optimizer.ClipByGlobalNorm(6), [-3, 4]),
    ],
)
def test_clipping(place, clip, expected):
    main, startup, scope = plo.Program(), plo.Program(), plo.Scope()
    with plo.program_guard(main, startup):
        a, b = (
            plo.create_parameter([], "float16", "a", 0),
            plo.create_parameter([], "float32", "b", 0),
        )
        optimizer.SGD(1, grad_clip=clip).minimize(3 * a.astype("float32") - 4 * b)
    for program in (startup, main):
        plo.Executor(place).run(program, scope=scope)
    assert [scope["a"], scope["b"]] == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optimizer.cosine_decay(0.1, 0), "steps must be from 1"),
        (lambda: optimizer.linear_warmup(-1, 5), "learning_rate must be at least 0"),
        (lambda: optimizer.piecewise_decay([3, 3], [1, 2, 3]), "boundaries must rise"),
        (lambda: optimizer.ClipByValue(1, 2), "min must be at most max"),
        (lambda: optimizer.ClipByGlobalNorm(0), "clip_norm must be above 0"),
    ],
)
def test_a_bad_setting_adds_nothing(call, message):
    with (
        plo.program_guard(main := plo.Program(), plo.Program()),
        pytest.raises(ValueError, match=message),
    ):
        call()
    assert main._core.size() == (0, 0)


def test_the_layers_own_their_parameters():
    with plo.program_guard(main := plo.Program(), plo.Program()):
        x = plo.data("x", [None, 4, 5, 6])
        layers.instance_norm(x, bias=False, name="i")
        layers.layer_norm(x, begin_norm_axis=-2, name="l")
        layers.prelu(x, "channel", name="p")
    shapes = {"i.weight": (4,), "l.weight": (30,), "l.bias": (30,), "p.weight": (4,)}
    assert {p.name: p.shape for p in main.parameters()} == shapes
