"""A run changes its scope wholly or not at all, and nobody sees it in between."""

import copy
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import networks
import paddle_lite_ops as plo

NAMES = [f"w{number}" for number in range(12)]


def lockstep(size=20_000):
    """Each step lowers every element of every parameter by 1."""
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        weights = [plo.create_parameter([size], "float32", name, 0) for name in NAMES]
        plo.ops.concat([plo.ops.scale(weight) for weight in weights], name="all")
        ones = plo.ops.fill_constant(shape=[size], value=1)
        plo.optimizer.SGD(1).apply_gradients([(weight, ones) for weight in weights])
    return main, startup


@contextmanager
def repeating(work):
    stop, errors = threading.Event(), []

    def loop():
        try:
            while not stop.is_set():
                work()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert not errors


def saved_values(main, scope, path):
    plo.save(main, path, scope=scope)
    plo.load(path, loaded := plo.Scope())
    return loaded.values()


def inferred_values(main, scope, _):
    quick, values = plo.for_inference(main, "all", scope)
    return plo.Executor().run(quick, {}, "all", values)


READERS = {
    "save": saved_values,
    "copy": lambda main, scope, _: copy.copy(scope).values(),
    "items": lambda main, scope, _: [value for _, value in scope.items()],
    "for_inference": inferred_values,
    "run": lambda main, scope, _: plo.Executor().run(main.clone(for_test=True), {}, "all", scope),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_reader_sees_whole_steps_of_another_thread(place, reader, tmp_path):
    main, startup = lockstep()
    scope, seen = networks.started(place, startup), set()
    with repeating(lambda: plo.Executor(place).run(main, scope=scope)):
        while len(seen) < 15:
            values = np.concatenate(list(READERS[reader](main, scope, tmp_path / "model")))
            assert values.min() == values.max()
            seen.add(values[0])


def test_two_threads_that_train_lose_no_step(place):
    main, startup = lockstep()
    scope = networks.started(place, startup)

    def train():
        for _ in range(100):
            plo.Executor(place).run(main, scope=scope)

    threads = [threading.Thread(target=train) for _ in range(2)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert {float(one) for value in scope.values() for one in np.unique(value)} == {-200}


def test_a_run_sees_all_of_an_update_of_the_scope_or_none():
    main, startup = lockstep(8)
    scope, test = networks.started(plo.CPUPlace(), startup), main.clone(for_test=True)
    numbers = iter(range(10**9))
    with repeating(lambda: scope.update(dict.fromkeys(NAMES, np.full(8, next(numbers), "f")))):
        for _ in range(300):
            (values,) = plo.Executor().run(test, {}, "all", scope)
            assert values.min() == values.max()


def assert_unchanged(scope, before):
    assert list(scope) == list(before)
    for name, value in scope.items():
        np.testing.assert_array_equal(value, before[name], name)


@pytest.mark.parametrize("optimizer", ["SGD", "Momentum", "Adam"])
def test_a_bad_label_leaves_the_scope_as_it_was(place, optimizer):
    main, startup = networks.classifier(getattr(plo.optimizer, optimizer)(0.1))
    with plo.program_guard(main, startup):
        plo.ops.uniform_random(shape=[1])
    scope, undisturbed = (networks.started(place, startup) for _ in range(2))
    networks.train(place, main, scope, range(2))
    before, bad = dict(scope), networks.batch(2)
    bad["label"][5] = 3
    with pytest.raises(ValueError, match="Label must be"):
        plo.Executor(place).run(main, bad, "loss", scope)
    assert_unchanged(scope, before)
    networks.train(place, main, scope, range(2, 4))
    networks.train(place, main, undisturbed, range(4))
    assert_unchanged(scope, dict(undisturbed))


def test_a_failure_after_an_update_undoes_that_too(place):
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        weight = plo.create_parameter([1, 3], "float32", "w", 1)
        plo.optimizer.Adam(0.1).minimize(plo.ops.mean(weight))
        later = plo.ops.softmax_with_cross_entropy(weight, plo.data("label", [1], "int64"))
    scope = networks.started(place, startup)
    before = dict(scope)
    with pytest.raises(ValueError, match="Label must be"):
        plo.Executor(place).run(main, {"label": [3]}, later, scope)
    assert_unchanged(scope, before)
    plo.Executor(place).run(main, {"label": [2]}, later, scope)
    np.testing.assert_allclose(scope["w"], 0.9, rtol=1e-6)


def test_a_failure_keeps_the_value_that_an_op_would_have_replaced(place, program):
    x, block = plo.data("x", [1, 3]), program.global_block()
    last = block.create_var("last", [1, 3], "float32", persistable=True)
    block.append_op("scale", {"X": x}, {"Out": last})
    loss, scope = plo.ops.softmax_with_cross_entropy(x, plo.data("y", [1], "int64")), plo.Scope()
    plo.Executor(place).run(program, {"x": [[1, 2, 3]], "y": [0]}, loss, scope)
    with pytest.raises(ValueError, match="Label must be"):
        plo.Executor(place).run(program, {"x": [[4, 5, 6]], "y": [3]}, loss, scope)
    assert scope["last"].tolist() == [[1, 2, 3]]
    plo.Executor(place).run(program, {"x": [[7, 8, 9]], "y": [0]}, loss, scope)
    assert scope["last"].tolist() == [[7, 8, 9]]


def test_a_signal_handler_amid_a_step_reads_the_state_before_it():
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        x = plo.layers.batch_norm(plo.data("x", [64, 4, 64, 64]))
        for _ in range(3000):
            x = plo.ops.tanh(x)
    scope, seen = networks.started(plo.CPUPlace(), startup), []
    before, feed = dict(scope), {"x": np.ones((64, 4, 64, 64), "f")}

    def save_and_stop(*_):
        seen.append(copy.copy(scope))
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, save_and_stop)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            plo.Executor().run(main, feed, x, scope)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert_unchanged(seen[0], before)
    assert_unchanged(scope, before)
