"""Sizes by `sized` and `as_sizes`, and the copies that a run leaves out."""

import threading

import numpy as np
import pytest

import paddle_lite_ops as plo
from harness import kernels_run
from paddle_lite_ops import ops
from samples import noise


def first_rows(x, count):
    """x[:count], where the count is data."""
    (lender,) = ops.as_sizes(count)
    steps = ["size 0 0", "size 1 0", "sub 0 1", "int 0"]
    return ops.crop_by(x, ops.sized([x, lender], steps=steps, results=[3, 2, 3, 3]))


def test_a_run_goes_on_with_the_sizes_that_it_has_found(place, program):
    x, count = plo.data("x", [None, 3]), plo.data("count", [1], "int64")
    doubled = 2 * x
    rows = first_rows(doubled, count + 1)
    (gradient,) = plo.gradients(ops.reduce_sum(rows * rows, reduce_all=True), x)
    for length in (2, 0, 5):
        feed = {x: noise(5, 3), count: [length - 1]}
        results = plo.Executor(place).run(program, feed, [rows, gradient, doubled])
        kept = np.arange(5)[:, None] < length
        for result, expected in zip(
            results, (feed[x][:length], 4 * feed[x] * kept, feed[x]), strict=True
        ):
            np.testing.assert_allclose(result, 2 * expected, strict=True)
    steps = [op for op, _ in kernels_run(lambda: plo.Executor(place).run(program, feed, rows))]
    assert steps.count("scale") == 1
    with pytest.raises(ValueError, match=r"sized: a size must not be negative"):
        plo.Executor(place).run(program, feed | {count: [9]}, rows)


def test_a_negative_value_is_the_second_size(program):
    x = plo.data("x", [3], "int64")
    results = plo.Executor().run(program, {x: [4, -(2**63), 0]}, ops.as_sizes(x))
    assert [result.shape for result in results] == [(4, 0), (0, 2**58), (0, 0)]


def test_such_a_program_leaves_the_scope_alone(program):
    counter, scope = program.global_block().create_var("counter", [1], "int64", True), plo.Scope()
    scope["counter"] = np.int64([1])
    x = plo.data("x", [4, 3])
    rows = first_rows(x, counter)
    assert plo.Executor().run(program, {x: noise(4, 3)}, rows, scope)[0].shape == (1, 3)
    ops.increment(counter)
    with pytest.raises(ValueError, match="must leave the scope alone, but it writes 'counter'"):
        plo.Executor().run(program, {x: noise(4, 3)}, rows, scope)
    assert scope["counter"] == 1
    with pytest.raises(ValueError, match="as_sizes: it works only in a Program"):
        ops.as_sizes(np.int64([1]))


def test_all_its_stages_see_one_state(program):
    counter, scope = program.global_block().create_var("counter", [1], "int64", True), plo.Scope()
    scope["counter"], done = np.int64([1]), threading.Event()
    x = plo.data("x", [4, 1], "int64")
    rows = first_rows(x, counter + 0)
    later = rows + counter

    def change():
        while not done.is_set():
            scope["counter"] = 3 - scope["counter"]

    thread = threading.Thread(target=change)
    thread.start()
    try:
        for _ in range(300):
            (result,) = plo.Executor().run(program, {x: np.zeros((4, 1), int)}, later, scope)
            assert result[0] == len(result)
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["size 1 0"], "step 0, 'size 1 0': 1 is not below 1"),
        (["add 0 0"], "0 is not below 0"),
        (["int 1", "float 2", "add 0 1"], "no such step on these operands"),
        (["int 1.5"], "'1.5' is no number"),
        (["int 0", "size 0 0", "div 1 0"], "divided by zero"),
        (["int 9223372036854775807", "mul 0 0"], "overflows"),
        (["float nan", "to_int 0"], "must fit in 64 bits"),
        ([], "results must be below 0"),
    ],
)
def test_unsound_steps(steps, message):
    with pytest.raises(ValueError, match=message):
        ops.size_values([noise(3)], steps=steps, results=[0])


def test_a_reshape_between_ops_is_no_copy(place, program):
    x = plo.data("x", [2, 3, 4, 5])
    turned = ops.transpose(ops.reshape(ops.relu(x), shape=[2, 12, 5]), axis=[0, 2, 1])
    y = ops.transpose(ops.tanh(turned), axis=[0, 2, 1]) * 2
    # Much else comes and goes while the view waits to be read.
    z = y + ops.reshape(ops.exp(ops.exp(x) * 0), shape=[2, 12, 5])
    feed = {x: noise(2, 3, 4, 5)}
    steps = [op for op, _ in kernels_run(lambda: plo.Executor(place).run(program, feed, z))]
    assert not {"reshape", "transpose", "copy"} & set(steps)
    expected = 2 * np.tanh(np.maximum(feed[x], 0)).reshape(2, 12, 5) + 1
    np.testing.assert_allclose(plo.Executor(place).run(program, feed, z)[0], expected, 1e-6)


def test_a_view_of_what_is_updated_keeps_the_old_value(place, program):
    w, scope = program.global_block().create_var("w", [4], "float32", True), plo.Scope()
    scope["w"] = np.ones(4, "float32")
    before = ops.reshape(w, shape=[2, 2])
    ops.sgd(w, ops.fill_constant(shape=[4], value=1), ops.fill_constant(shape=[1], value=1))
    (total,) = plo.Executor(place).run(program, {}, before + ops.reshape(w, shape=[2, 2]), scope)
    assert (total.tolist(), scope["w"].tolist()) == ([[1, 1], [1, 1]], [0] * 4)
