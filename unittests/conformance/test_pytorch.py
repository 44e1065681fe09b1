import numpy as np
import pytest
import torch
from peers import agree, draws, pool, pool_with_index, unpool, upstream_for

from paddle_lite_ops.conventions import pytorch


def parameters_for(kind, d):
    window = {"kernel_size": d.ksize, "stride": d.pick(d.strides, None)}
    if kind.startswith("adaptive"):
        return {"output_size": d.sizes(9)}
    if kind == "lp":
        return window | {
            "norm_type": d.pick(1, 2, 3),
            "kernel_size": d.ksize if d.rank > 1 else d.ksize[0],
        }
    window |= {"padding": d.pads, "ceil_mode": d.flag()}
    if kind == "max":
        return window | {"dilation": d.dilations}
    return (
        window
        | {"count_include_pad": d.flag()}
        | ({"divisor_override": d.pick(None, 5)} if d.rank > 1 else {})
    )


@pytest.mark.parametrize("kind", ["max", "avg", "lp", "adaptive_max", "adaptive_avg"])
def test_pooling(kind):
    for d in draws(1, 2, 3):
        op, parameters = f"{kind}_pool{d.rank}d", parameters_for(kind, d)
        x = np.abs(d.x) + 1 if kind == "lp" else d.x  # PyTorch takes no absolute value.
        if kind.endswith("max"):
            x[d.random.random(x.shape) < 0.05] = np.nan
        function, leaf = getattr(torch.nn.functional, op), torch.tensor(x, requires_grad=True)
        out = function(leaf, **parameters)
        upstream = upstream_for(out)
        out.backward(torch.tensor(upstream))
        for ours, theirs in zip(
            pool(x, pytorch(op, **parameters), upstream), (out.detach(), leaf.grad), strict=True
        ):
            agree(ours, theirs, (op, parameters))
        if kind.endswith("max"):
            mask = pool_with_index(x, pytorch(op, with_index=True, **parameters)).mask
            agree(mask, function(leaf, **parameters, return_indices=True)[1], (op, parameters))


def test_unpooling():
    for d in draws(1, 2, 3):
        # Separate windows: among duplicate indices PyTorch gives every one the gradient.
        op, parameters = f"max_unpool{d.rank}d", {"kernel_size": d.ksize}
        out, mask = pool_with_index(
            d.x, pytorch(f"max_pool{d.rank}d", with_index=True, **parameters)
        )
        parameters["output_size"] = d.x.shape
        leaf = torch.tensor(out, requires_grad=True)
        back = getattr(torch.nn.functional, op)(leaf, torch.tensor(mask), **parameters)
        back.backward(torch.tensor(d.x))
        for ours, theirs in zip(
            unpool(out, mask, pytorch(op, **parameters), d.x),
            (back.detach(), leaf.grad),
            strict=True,
        ):
            agree(ours, theirs, (op, parameters))
