"""Threads, forks, signals, imports, exits, and memory over a long life."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import networks
import paddle_lite_ops as plo
from harness import run_python


def test_eight_threads_share_a_program_and_run_ops_at_once(place):
    main, startup = networks.classifier(plo.optimizer.SGD(0.1))
    program, scope = main.clone(for_test=True), networks.started(place, startup)
    executor = plo.Executor(place)

    def work(step):
        image = np.tile(networks.batch(step)["image"][: 1 + step % 16], (9, 1, 1, 1))
        (logits,) = executor.run(program, {"image": image}, "logits", scope)
        wide = np.tile(image, (1, 8, 4, 4))
        if step % 40 == 0:
            plo.empty_cache()
        return logits, plo.ops.pool2d(wide, ksize=3), plo.ops.conv2d(wide, wide[:4, :, :3, :3])

    expected = list(map(work, range(160)))
    with ThreadPoolExecutor(8) as pool:
        for results, wanted in zip(pool.map(work, range(160)), expected, strict=True):
            for actual, one in zip(results, wanted, strict=True):
                np.testing.assert_array_equal(actual, one)


def test_ops_of_every_size_keep_the_same_threads():
    printed = run_python("""
        import os, numpy as np, paddle_lite_ops as plo
        plo.set_num_threads(6)
        def threads_after(planes):
            plo.ops.pool2d(np.ones((1, planes, 128, 128), "float32"), ksize=3)
            return set(os.listdir("/proc/self/task"))
        print(threads_after(64) == threads_after(3) == threads_after(64))
    """)
    assert printed == ["True"]


@pytest.mark.parametrize("first", ["", "import torch; torch.ones(999, 999).exp()"])
def test_a_child_forked_beside_busy_threads_does_not_hang(first):
    if first:
        pytest.importorskip("torch")
    printed = run_python(f"""
        import os, signal, threading
        {first}
        import numpy as np, paddle_lite_ops as plo
        plo.set_num_threads(2)
        x, filter = np.ones((4, 16, 64, 64), "float32"), np.ones((16, 16, 3, 3), "float32")
        program = plo.Program()
        with plo.program_guard(program):
            out = plo.ops.conv2d(plo.data("x", [None] * 4), plo.ops.fill_constant(shape=filter.shape, value=1))
        def work(width):
            pooled = plo.ops.pool2d(x[..., :width], ksize=3)
            product = plo.ops.matmul(x.reshape(512, 512), x.reshape(512, 512))
            (result,) = plo.Executor().run(program, {{"x": pooled}}, out)
            return (result == 144).all() and (product == 512).all()
        def keep_busy():
            while running:
                for width in range(5, 64):
                    plo.Executor().run(program, {{"x": x[:1, :, :5, :width]}}, out)
                plo.empty_cache()
        running = work(64)
        (thread := threading.Thread(target=keep_busy)).start()
        for width in range(40, 64):
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(0 if work(width) and work(64) else 1)
            if status := os.waitpid(child, 0)[1]:
                break
        running = False
        thread.join()
        print(status)
    """)
    assert printed == ["0"]


def test_threads_that_take_turns_at_a_scope_let_a_fork_and_the_exit_through():
    printed = run_python("""
        import os, signal, threading, time
        import paddle_lite_ops as plo
        signal.alarm(60)
        y = plo.create_parameter([1 << 18])
        for _ in range(100):
            y = plo.ops.tanh(y)
        plo.optimizer.SGD(0.1).minimize(plo.ops.mean(y))
        plo.Executor().run(plo.default_startup_program())
        def train():
            while True:
                plo.Executor().run()
        for _ in range(3):
            threading.Thread(target=train, daemon=True).start()
        for _ in range(2):
            time.sleep(0.3)
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(len(plo.Executor().run()))
            print(os.waitpid(child, 0)[1])
    """)
    assert printed == ["0", "0"]


def test_ctrl_c_stops_a_long_program_between_ops(place):
    printed = run_python(f"""
        import os, signal, threading, time
        import numpy as np, paddle_lite_ops as plo
        signal.signal(signal.SIGINT, signal.default_int_handler)
        first = y = plo.ops.fill_constant(shape=[1, 8, 1024, {8192 if place != plo.CPUPlace() else 512}], value=3)
        for _ in range(20_000):
            y = plo.ops.pool2d(y, ksize=5, paddings=2)
        executor, interrupted = plo.Executor(plo.{place!r}), []
        executor.run(fetch_list=first)
        def interrupt():
            interrupted.append(time.perf_counter())
            os.kill(os.getpid(), signal.SIGINT)
        threading.Timer(1.5, interrupt).start()
        try:
            executor.run(fetch_list=plo.ops.mean(y))
        except KeyboardInterrupt:
            print(time.perf_counter() - interrupted[0] < 3)
        print(executor.run(fetch_list=plo.ops.mean(first))[0])
    """)
    assert printed == ["True", "3.0"]


@pytest.mark.parametrize("order", [("ours", "theirs"), ("theirs", "ours")], ids="-".join)
def test_pytorch_comes_before_or_after_and_tensors_outlive_both(place, order):
    pytest.importorskip("torch")
    device = "cpu" if place == plo.CPUPlace() else "cuda"
    printed = run_python(f"""
        def ours():
            import paddle_lite_ops as plo
            ones = plo.ops.fill_constant(shape=[8, 8, 9, 9], value=1)
            executor = plo.Executor(plo.{place!r})
            return executor.run(fetch_list=plo.ops.conv2d(ones, ones), return_numpy=False)[0]
        def theirs():
            import torch
            ones = torch.ones(8, 8, 9, 9, device="{device}")
            return torch.nn.functional.conv2d(ones, ones)
        made = {{make.__name__: make() for make in ({", ".join(order)})}}
        import sys, torch, paddle_lite_ops as plo
        sys.alive = [made, torch.from_dlpack(made["ours"]), plo.ops.relu(made["theirs"])]
        sys.alive.append(sys.alive)
        plo.global_scope()["kept"] = made["theirs"]
        print(*(round(tensor.max().item()) for tensor in sys.alive[1:3]))
    """)
    assert printed == ["648", "648"]


def test_exit_is_clean_while_daemon_threads_run_ops(place):
    printed = run_python(f"""
        import threading, time
        import numpy as np, paddle_lite_ops as plo
        x, executor = np.ones((2, 8, 64, 64), "float32"), plo.Executor(plo.{place!r})
        out = plo.ops.pool2d(plo.data("x", x.shape), ksize=3)
        program = plo.default_main_program()
        def work():
            while True:
                plo.ops.conv2d(executor.run(program, {{"x": x}}, out)[0], x[..., :3, :3])
        print(executor.run(program, {{"x": x}}, out)[0].max())
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.5)
    """)
    assert printed == ["1.0"]


def test_memory_stays_flat_over_ever_changing_shapes(place):
    """In a process of its own, as the heap's state depends on all that went before."""
    printed = run_python(
        f"""
        import ctypes, resource
        import numpy as np, paddle_lite_ops as plo
        def held():
            free, total = ctypes.c_size_t(), ctypes.c_size_t()
            if {place != plo.CPUPlace()}:
                ctypes.CDLL("libcuda.so.1").cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
            host = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
            return np.array([host, total.value - free.value]) >> 20
        x = plo.data("x", [1, 2, None, None])
        pooled = plo.ops.relu(plo.ops.pool2d(x, ksize=2))
        fetches = plo.gradients(plo.ops.mean(pooled), x)
        convolved = plo.ops.conv2d(x, plo.ops.fill_constant(shape=[3, 2, 2, 2]))
        executor, data = plo.Executor(plo.{place!r}), np.ones(1 << 18, "float32")
        def work(steps):
            for step in steps:
                height, width = divmod(step * 7919 % 100_489, 317)
                image = data[: 2 * (height + 2) * (width + 2)].reshape(1, 2, height + 2, -1)
                executor.run(None, {{x: image}}, convolved if step % 50 == 0 else fetches)
        work(range(30_000))
        settled = held()
        work(range(30_000, 100_000))
        print((held() - settled).max())
        executor.run(fetch_list=plo.ops.mean(plo.ops.fill_constant(shape=[100 << 20])))
        cached = held()
        plo.empty_cache()
        print((cached - held()).max())
        """,
        OMP_NUM_THREADS="1",
    )
    growth, returned = map(int, printed)
    assert growth < 24, "MiB"
    assert returned >= 390, "MiB"
