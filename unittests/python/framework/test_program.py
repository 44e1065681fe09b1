"""Building, differentiating and running programs."""

import threading
from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import paddle_lite_ops as plo
import pooling_oracle
from harness import kernels_run
from paddle_lite_ops import _core

IMAGE = np.random.default_rng(0).standard_normal((2, 3, 9, 12)).astype(np.float32)
STEM = {"ksize": 3, "strides": 2, "paddings": 1}


def test_pooling_and_its_gradient(program, place):
    x = plo.data("x", [None, 3, None, -1], "float32")
    out, mask = plo.ops.max_pool2d_with_index(x, **STEM)
    (dx,) = plo.gradients([plo.ops.mean(out)], [x])
    assert (out.shape, mask.dtype, dx.shape) == ((-1, 3, -1, -1), np.int32, (-1, 3, -1, -1))
    for image in (IMAGE, IMAGE[:1, :, :4]):
        results = plo.Executor(place).run(
            program, feed={"x": image}, fetch_list=[out, mask.name, dx]
        )
        values, positions = pooling_oracle.max_pool(image, STEM)
        np.testing.assert_array_equal(results[0], values)
        np.testing.assert_array_equal(results[1], positions)
        np.testing.assert_allclose(
            results[2],
            pooling_oracle.scatter(image.shape, positions, np.full(values.shape, 1 / values.size)),
            rtol=1e-6,
        )


def test_the_low_level_builder(program):
    block = program.global_block()
    x, out = plo.data("x", [1, 1, 4], "float64"), block.create_var(name="out")
    assert out.shape is None
    block.append_op(
        type="max_pool1d_with_index",
        inputs={"X": x},
        outputs={"Out": [out]},
        attrs={"ksize": np.array([2]), "data_format": "ncl"},
    )
    assert (program.var("out"), out.shape, out.dtype, program.inputs) == (
        out,
        (1, 1, 3),
        "float64",
        [x],
    )
    assert plo.Executor().run(feed={x: [[[1, 3, 2, 4]]]}, fetch_list="out")[0].tolist() == [
        [[3, 3, 4]]
    ]


def test_printing_lists_ops_with_shapes(program):
    plo.ops.max_pool1d_with_index(
        plo.data("x", [None, 2, 8], "float16"), ksize=2, strides=2, name="y"
    )
    assert str(program) == (
        "data x: float16[?, 2, 8]\n"
        "y: float16[?, 2, 4], y.mask: int32[?, 2, 4] = max_pool1d_with_index(x, ksize=[2], strides=[2])"
    )


small = st.integers(1, 4)
geometries = st.fixed_dictionaries(
    {
        "ksize": st.tuples(small, small),
        "strides": small,
        "dilations": small,
        "paddings": st.lists(st.integers(0, 5), min_size=4, max_size=4),
    },
    optional={
        "padding_algorithm": st.sampled_from(["VALID", "SAME", "SAME_LOWER"]),
        **dict.fromkeys(
            ["ceil_mode", "keep_last_window", "adaptive", "global_pooling"], st.booleans()
        ),
    },
)


@given(geometries, geometries, st.integers(1, 60), st.integers(1, 60))
def test_a_shape_with_unknown_sizes_evaluates_to_the_real_one(first, second, height, width):
    middle = pooling_oracle.output_shape((height, width), first)
    assume(0 not in middle and 0 not in pooling_oracle.output_shape(middle, second))
    program = plo.Program()
    with plo.program_guard(program):
        out = plo.data("x", [None, 2, None, None])
    for attrs in (first, second):
        out = plo.ops.max_pool2d_with_index(out, **attrs).out
    (real,) = plo.Executor().run(program, {"x": np.zeros((3, 2, height, width), np.float32)}, [out])
    evaluated = program._core.shape(out._id, {"x[0]": 3, "x[2]": height, "x[3]": width})
    assert tuple(evaluated) == real.shape == (3, 2, *pooling_oracle.output_shape(middle, second))


def test_only_what_is_fetched_runs_or_must_be_fed(program):
    x, y = plo.data("x", [2]), plo.data("y", [2])
    mean_x, _ = plo.ops.mean(x), plo.ops.mean(y)
    (dx,) = plo.gradients(mean_x, x)
    feed = {"x": [1.0, 2.0]}
    assert [op for op, _ in kernels_run(lambda: plo.Executor().run(program, feed, mean_x))] == [
        "mean"
    ]
    assert [op for op, _ in kernels_run(lambda: plo.Executor().run(program, feed, dx))] == [
        "fill_any_like",
        "mean_grad",
    ]


def test_feeding_an_inner_variable_cuts_the_program_there(program):
    twice = plo.ops.sum([plo.data("x", [2])] * 2)
    assert plo.Executor().run(program, {twice: [1, 5]}, plo.ops.mean(twice))[0] == 3


def test_results_alias_nothing(program, place):
    x, feed = plo.data("x", [2]), np.array([1, 2], np.float32)
    total = plo.ops.sum([x])
    first = plo.Executor(place).run(program, {x: feed}, [x, total, total])
    feed += 10
    plo.Executor(place).run(program, {x: feed}, [x, total, total])
    assert [value.tolist() for value in first] == [[1, 2]] * 3
    assert not np.shares_memory(first[1], first[2])


def test_a_variable_used_twice_gets_the_sum(program, place):
    x = plo.data("x", [1, 1, 4])
    pooled = plo.ops.max_pool1d_with_index(x, ksize=2, strides=2).out
    weights = plo.data("weights", [1, 1, 2])
    gradients = plo.gradients([pooled, plo.ops.sum([x, x, x])], [x], [weights, None])
    (dx,) = plo.Executor(place).run(
        program, {x: [[[1, 2, 4, 3]]], weights: [[[10, 20]]]}, gradients
    )
    assert dx.tolist() == [[[3, 13, 23, 3]]]


def test_a_sum_hands_its_gradient_on_unless_it_was_broadcast(program, place):
    x, y = plo.data("x", [None, 3]), plo.data("y", [None, 3])
    total = plo.ops.elementwise_add(plo.ops.scale(x, scale=2), plo.ops.scale(y, scale=3))
    upstream = plo.data("upstream", [None, 3])
    fetches = plo.gradients(total, [x, y], upstream)
    values = np.arange(6, dtype="float32").reshape(2, 3)
    for rows, of_y, kernel_runs in ((2, values, False), (1, values.sum(0, keepdims=True), True)):
        run = partial(
            plo.Executor(place).run, None, {x: values, y: values[:rows], upstream: values}
        )
        for actual, expected in zip(run(fetches), (2 * values, 3 * of_y), strict=True):
            np.testing.assert_array_equal(actual, expected)
        assert ("elementwise_add_grad" in dict(kernels_run(partial(run, fetches)))) == kernel_runs


def test_stop_gradient_and_unrelated_inputs(program):
    x, y, unused = (plo.data(name, [1]) for name in ("x", "y", "unused"))
    frozen = plo.ops.sum([x, y])
    frozen.stop_gradient = True
    dx, dy, none = plo.gradients(
        plo.ops.sum([frozen, x, plo.ops.fill_zeros_like(y)]), [x, y, unused]
    )
    assert (dy, none) == (None, None)
    assert plo.Executor().run(program, {x: [1], y: [1]}, dx)[0] == 1


def test_a_gradient_flows_through_a_persistable_output(program):
    x, kept = plo.data("x", [2]), program.global_block().create_var("kept", [2], "float32", True)
    program.global_block().append_op("sum", {"X": [x, x]}, {"Out": kept})
    gradients = plo.gradients(plo.ops.mean(kept), x)
    assert plo.Executor().run(program, {x: [1, 2]}, gradients, plo.Scope())[0].tolist() == [1, 1]


def test_a_composed_gradient_has_a_gradient(program, sample_ops):
    x, weight = plo.data("x", [1]), plo.data("weight", [1])
    (dx,) = plo.gradients(plo.ops.sample__scale(x, factor=3), x, weight)
    results = plo.Executor().run(program, {weight: [2]}, [dx, *plo.gradients(dx, weight)])
    assert [value.item() for value in results] == [6, 3]


def test_a_startup_program_fills_the_scope(place):
    main, startup, scope = plo.Program(), plo.Program(), plo.Scope()
    with plo.program_guard(main, startup):
        block = plo.default_startup_program().global_block()
        block.append_op(
            "fill_constant",
            {},
            {"Out": block.create_var("w", [2], "float32", True)},
            {"shape": [2], "value": 4},
        )
        mean = plo.ops.mean(main.global_block().create_var("w", [2], "float32", persistable=True))
    plo.Executor().run(startup, scope=scope)
    assert plo.Executor(place).run(main, fetch_list=mean, scope=scope)[0] == 4
    value = np.array([1, 2], np.float32)
    scope["w"] = value
    value[:] = 0
    scope["w"][:] = 0
    assert plo.Executor(place).run(main, fetch_list=mean, scope=scope)[0] == 1.5
    assert (list(scope), scope["w"].tolist(), "w" in plo.global_scope()) == (["w"], [1, 2], False)


def test_in_place_ops_survive_pruning_and_keep_their_order(program, sample_ops):
    block, scope = program.global_block(), plo.Scope()
    a, b = (block.create_var(name, [1], "float32", persistable=True) for name in "ab")
    plo.ops.sample__increment(a)
    plo.ops.sample__increment(b, a)
    plo.ops.sample__increment(a, b)
    scope.update(a=np.float32([1]), b=np.float32([10]))
    assert plo.Executor().run(program, scope=scope) == []
    assert (scope["a"], scope["b"]) == (14, 12)


def test_an_in_place_op_leaves_an_array_unchanged(sample_ops):
    x = np.float32([1, 2])
    assert (plo.ops.sample__increment(x).tolist(), x.tolist()) == ([2, 3], [1, 2])


def test_a_gradient_may_not_read_what_was_updated_since(program, sample_ops):
    w = program.global_block().create_var("w", [2], "float32", persistable=True)
    out = plo.ops.sample__pair_max(w)
    plo.ops.sample__increment(w)
    with pytest.raises(ValueError, match="its gradient needs 'w', which is changed in place"):
        plo.gradients(out, w)


def test_plans_are_reused_and_bounded(program):
    mean = plo.ops.mean(plo.data("x", [None]))
    plo.empty_cache()
    for size in (1, 1, 2):
        plo.Executor().run(program, {"x": np.ones(size, np.float32)}, mean)
    assert _core.cached_plan_count() == 2
    for size in range(1, 1500):
        plo.ops.mean(np.ones(size))
    assert _core.cached_plan_count() == 1024


def test_threads_share_a_program(program, place):
    out = plo.ops.max_pool2d_with_index(plo.data("x", [None] * 4), **STEM).out
    matches = []

    def work(width):
        image = IMAGE[..., :width]
        for _ in range(50):
            matches.append(
                np.array_equal(
                    plo.Executor(place).run(program, {"x": image}, out)[0],
                    pooling_oracle.max_pool(image, STEM)[0],
                )
            )

    workers = [threading.Thread(target=work, args=[width]) for width in range(5, 11)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert matches == [True] * 300


def test_programs_and_scopes_show_what_they_hold(program):
    plo.ops.relu(plo.ops.relu(plo.data("x", [2])))
    scope = plo.Scope()
    scope["weight"] = [1.0]
    assert (repr(program), repr(scope)) == ("<Program of 2 ops on ['x']>", "<Scope of ['weight']>")
