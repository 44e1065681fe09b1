"""Time grows with the work and no faster. At ten times the size a square would take 100 times."""

import time
import timeit

import numpy as np
import onnx
import pytest

import paddle_lite_ops as plo


def seconds(*works):
    """The least of each, in turns. timeit pauses the collector, whose cost is that of all the heap."""
    rounds = [
        [timeit.timeit(work, timer=time.process_time, number=1) for work in works] for _ in range(4)
    ]
    return np.min(rounds, axis=0)


def padding(cells, _folder):
    """Small enough that both sizes stay in the cache."""
    program, x = plo.Program(), np.ones((1, 1, 6, 40), "float32")
    with plo.program_guard(program):
        variable = plo.data("x", x.shape)
        pads = [
            plo.ops.pad(variable, paddings=[0] * 4 + [2, 2, cells, cells], mode=mode)
            for mode in ("reflect", "replicate", "circular", "symmetric")
        ]
        gradient = plo.gradients(pads, variable)
    return lambda: plo.Executor().run(program, {"x": x}, gradient)


def concatenation(parts, _folder):
    def work():
        with plo.program_guard(program := plo.Program()):
            feed = {plo.data(f"x{i}", [4, 2]): np.ones((4, 2), "f") for i in range(parts)}
            gradients = plo.gradients(plo.ops.concat(list(feed), axis=1), list(feed))
        plo.Executor().run(program, feed, gradients)

    return work


def inference(blocks, _folder):
    main, startup, scope = plo.Program(), plo.Program(), plo.Scope()
    with plo.program_guard(main, startup):
        x = plo.data("x", [None, 2, None, None])
        for _ in range(blocks):
            y = plo.layers.conv2d(x, 2, 3, paddings=1)
            x = plo.ops.relu(plo.ops.elementwise_add(plo.layers.batch_norm(y), x))
    plo.Executor().run(startup, scope=scope)
    return lambda: plo.for_inference(main, x, scope)


def importing(blocks, folder):
    body = "".join(
        f"c{i} = Conv<pads=[1,1,1,1]>(x{i}, w) s{i} = Add(c{i}, x{i}) x{i + 1} = Relu(s{i}) "
        for i in range(blocks)
    )
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 18]> g (float[n,1,h,v] x0) => (float[n,1,h,v] x{blocks})'
        f" <float[1,1,3,3] w = {{1,2,3,4,5,6,7,8,9}}> {{ {body} }}"
    )
    onnx.save(model, path := folder / f"{blocks}.onnx")
    return lambda: plo.onnx.load(path, scope=plo.Scope())


@pytest.mark.parametrize(
    ("make", "size"), [(padding, 100), (concatenation, 500), (inference, 40), (importing, 60)]
)
def test_ten_times_the_size_takes_about_ten_times_as_long(threads, tmp_path, make, size):
    threads(1)
    small, large = seconds(make(size, tmp_path), make(10 * size, tmp_path))
    assert large < 25 * small
