import numpy as np
import paddle
import pytest
from peers import agree, draws, pool, pool_with_index, unpool, upstream_for

from paddle_lite_ops import conventions


def parameters_for(kind, d):
    if kind.startswith("adaptive"):
        return {"output_size": d.sizes(6)[0] if d.rank == 1 else d.sizes(6)}
    window = {"kernel_size": d.ksize, "stride": d.pick(d.strides, None), "ceil_mode": d.flag()}
    window["padding"] = d.pick(
        d.pads, d.pads, [side for pad in d.pads for side in (pad, 0)], "SAME", "VALID"
    )
    if isinstance(window["padding"], str):
        window["ceil_mode"] = False
    if kind == "avg":
        window["exclusive"] = d.flag()
    if kind == "lp":
        window["norm_type"] = d.pick(1.0, 2.0, 3.0)
    return window


@pytest.mark.parametrize("kind", ["max", "avg", "lp", "adaptive_max", "adaptive_avg"])
def test_pooling(kind):
    for d in draws(*([1, 2] if kind == "lp" else [1, 2, 3])):
        op, parameters = f"{kind}_pool{d.rank}d", parameters_for(kind, d)
        x = np.abs(d.x) + 1 if kind == "lp" else d.x  # Paddle takes no absolute value.
        if d.rank > 1 and kind in ("max", "avg") and d.flag():
            x, parameters["data_format"] = (
                np.moveaxis(x, 1, -1).copy(),
                ["NHWC", "NDHWC"][d.rank - 2],
            )
        try:
            attrs = conventions.paddle(op, **parameters)
        except NotImplementedError:
            assert not parameters["exclusive"] and parameters["padding"] != d.pads
            continue
        function, leaf = getattr(paddle.nn.functional, op), paddle.to_tensor(x, stop_gradient=False)
        out = function(leaf, **parameters)
        upstream = upstream_for(out)
        out.backward(paddle.to_tensor(upstream))
        ours, gradient = pool(x, attrs, upstream)
        # Paddle averages an empty window to NaN.
        agree(ours, np.nan_to_num(out.numpy()), (op, x.shape, parameters))
        agree(gradient, leaf.grad.numpy(), (op, x.shape, parameters))


def test_indices_nan_and_unpooling():
    for d in draws(1, 2, 3):
        op = f"max_pool{d.rank}d"
        parameters = {
            "kernel_size": d.ksize,
            "stride": d.strides,
            "padding": d.pads,
            "return_mask": True,
            "ceil_mode": d.flag(),
        }
        x = np.where(d.random.random(d.x.shape) < 0.05, np.nan, d.x)
        theirs = getattr(paddle.nn.functional, op)(paddle.to_tensor(x), **parameters)
        for ours, result in zip(
            pool_with_index(x, conventions.paddle(op, **parameters)), theirs, strict=True
        ):
            agree(ours, result.numpy(), (op, x.shape, parameters))

        out, mask = pool_with_index(
            d.x, conventions.paddle(op, with_index=True, kernel_size=d.ksize)
        )
        op, parameters = (
            f"max_unpool{d.rank}d",
            {"kernel_size": d.ksize, "output_size": list(d.x.shape)},
        )
        back = getattr(paddle.nn.functional, op)(
            paddle.to_tensor(out), paddle.to_tensor(mask), **parameters
        )
        agree(
            unpool(out, mask, conventions.paddle(op, **parameters))[0],
            back.numpy(),
            (op, parameters),
        )
