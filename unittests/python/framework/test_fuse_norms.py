"""The pass that joins a normalization with what follows it."""

import numpy as np
import pytest

import paddle_lite_ops as plo
from paddle_lite_ops import layers, ops
from paddle_lite_ops._graph._description import describe
from samples import noise


def types(program):
    return [op["type"] for op in describe(program)["ops"]]


def network():
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        x = plo.data("x", [None, 4, None, None], "float64")
        first = layers.batch_norm(layers.conv2d(x, 4, 1))
        second = ops.group_norm(layers.conv2d(ops.leaky_relu(first), 4, 1), groups=2)
        shortcut = layers.batch_norm(layers.conv2d(x, 4, 1))
        summed = ops.relu(ops.elementwise_add(shortcut, second))
        twice = ops.instance_norm(summed)
        third = ops.clip(
            ops.instance_norm(ops.elementwise_mul(ops.relu(twice), twice)), min=0, max=6
        )
        loss = ops.mean(third)
    return main, startup, loss, first


def trained(place, main, startup, loss):
    with plo.program_guard(main, startup):
        plo.optimizer.SGD(0.5).minimize(main.var(loss.name))
    scope, executor = plo.Scope(), plo.Executor(place)
    executor.run(startup, scope=scope)
    feed = {"x": noise(3, 4, 5, 6, dtype="float64")}
    losses = [executor.run(main, feed, [loss.name], scope)[0] for _ in range(3)]
    return losses, scope


def test_training_is_the_same_with_fewer_ops(place):
    expected, values = trained(place, *network()[:3])
    main, startup, loss, _ = network()
    before, fused = types(main), plo.fuse_norms(main)
    assert types(main) == before
    assert [type for type in types(fused) if "norm" in type] == [
        *("fused_norm", "batch_norm", "fused_norm", "instance_norm", "fused_norm")
    ]
    assert not {"leaky_relu", "clip"} & set(types(fused))
    losses, scope = trained(place, fused, startup, loss)
    np.testing.assert_allclose(losses, expected, 1e-12)
    assert set(scope) == set(values)
    for name in values:
        np.testing.assert_allclose(scope[name], values[name], 1e-10, 1e-12)


@pytest.mark.parametrize(
    ("activation", "attributes", "fuses"),
    [
        ("swish", {}, True),
        ("swish", {"beta": 2.0}, False),
        ("gelu", {}, True),
        ("gelu", {"approximate": True}, False),
        ("hard_swish", {}, True),
    ],
)
def test_a_smooth_activation_fuses_only_in_its_usual_form(place, activation, attributes, fuses):
    def build():
        main, startup = plo.Program(), plo.Program()
        with plo.program_guard(main, startup):
            x = plo.data("x", [None, 4, None, None], "float64")
            normalized = layers.batch_norm(layers.conv2d(x, 4, 1))
            return main, startup, ops.mean(getattr(ops, activation)(normalized, **attributes))

    expected, _ = trained(place, *build())
    main, startup, loss = build()
    fused = plo.fuse_norms(main)
    assert ("fused_norm" in types(fused)) == fuses
    np.testing.assert_allclose(trained(place, fused, startup, loss)[0], expected, 1e-12)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("window", "fuses"),
    [
        ({"ksize": 3, "strides": 2, "paddings": 1}, True),
        ({"ksize": 2, "strides": 2, "ceil_mode": True}, True),
        ({"ksize": 3, "strides": 1}, False),
        ({"ksize": 3, "strides": 2, "paddings": [1, 0]}, False),
        ({"ksize": 2, "strides": 2, "pooling_type": "avg"}, False),
    ],
)
def test_max_pooling_at_stride_two_ends_a_chain(place, layout, window, fuses):
    def pooling():
        main, startup = plo.Program(), plo.Program()
        with plo.program_guard(main, startup):
            x = layers.conv2d(plo.data("x", [None, 4, 5, 6], "float64"), 4, 1)
            y = ops.leaky_relu(layers.batch_norm(x, data_layout=layout))
            return main, startup, ops.mean(ops.pool2d(y, data_format=layout, **window))

    main, startup, loss = pooling()
    fused = plo.fuse_norms(main)
    assert ("pool2d" not in types(fused)) == fuses
    losses = [trained(place, *each)[0] for each in (pooling(), (fused, startup, loss))]
    np.testing.assert_allclose(*losses, 1e-12)


def test_a_fetch_is_not_fused_away():
    main, _, _, first = network()
    assert "leaky_relu" in types(plo.fuse_norms(main, first))


def test_a_fused_program_is_cloned_saved_and_prepared_for_inference(tmp_path):
    main, startup, loss, _ = network()
    scope, executor, feed = plo.Scope(), plo.Executor(), {"x": noise(2, 4, 3, 3, dtype="float64")}
    executor.run(startup, scope=scope)
    (expected,) = executor.run(main.clone(for_test=True), feed, [loss.name], scope)
    fused = plo.fuse_norms(main)
    plo.save(fused.clone(for_test=True), tmp_path / "model", scope=scope)
    again = plo.Scope()
    quick = plo.for_inference(main, loss, scope)
    assert "fused_norm" in types(quick[0])
    for program, values in (
        (plo.load(tmp_path / "model", scope=again), again),
        plo.for_inference(fused, loss, scope),
        quick,
    ):
        np.testing.assert_allclose(executor.run(program, feed, [loss.name], values)[0], expected)


def test_a_program_with_gradients_is_refused():
    main, startup, loss, _ = network()
    with plo.program_guard(main, startup):
        plo.optimizer.SGD(0.5).minimize(loss)
    with pytest.raises(ValueError, match="call it before they are appended"):
        plo.fuse_norms(main)
