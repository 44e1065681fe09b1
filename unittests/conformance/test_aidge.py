import aidge_backend_cpu  # noqa: F401
import aidge_core
import numpy as np
import pytest
from peers import agree, draws, pool, upstream_for

from paddle_lite_ops.conventions import aidge


def tensor(array):
    result = aidge_core.Tensor(array)
    result.to_backend("cpu")
    return result


@pytest.mark.parametrize("op", ["MaxPooling2D", "AvgPooling2D", "GlobalAveragePooling"])
def test_pooling(op):
    for d in draws(2):
        parameters = {
            "kernel_dims": d.ksize,
            "stride_dims": d.strides,
            "dilations": d.pick(d.dilations, [1, 1]),
            "ceil_mode": d.flag(),
        }
        parameters = {} if op.startswith("Global") else parameters
        node, x = getattr(aidge_core, op)(**parameters), tensor(d.x)
        graph = aidge_core.sequential([node])
        graph.set_datatype(aidge_core.dtype.float32)
        graph.set_backend("cpu")
        scheduler = aidge_core.SequentialScheduler(graph)
        scheduler.forward(data=[x])
        out = node.get_operator().get_output(0)
        attrs, label = aidge(op, **parameters), (d.x.shape, parameters)
        (ours,) = pool(d.x, attrs)
        # For a window past the input, Aidge gives a maximum of 0 and a gradient to position 0.
        agree(np.nan_to_num(ours, neginf=0), np.array(out), label)
        if op == "MaxPooling2D":  # Its averages have no gradient on the CPU.
            upstream = upstream_for(ours) * np.isfinite(ours)
            out.grad = tensor(upstream)
            scheduler.backward()
            agree(
                pool(d.x, attrs, upstream)[1],
                np.array(node.get_operator().get_input(0).grad),
                label,
            )
