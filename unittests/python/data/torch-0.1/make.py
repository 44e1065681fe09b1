"""Made the files beside it, with paddle_lite_ops 0.1.0 (commit a653501) and PyTorch 2.11.

They stand for what users have saved, so they are never made again by a later version of either:
PyTorch opens the files of its older releases, but not always those of newer ones.
"""

import copy
from pathlib import Path

import torch
from torch import nn

from paddle_lite_ops.torch import accelerate, ops

HERE = Path(__file__).parent
POOLS = {
    "MaxPool": (3, 2, 1),
    "AvgPool": (3, 2, 1),
    "LPPool": (2, 2),
    "AdaptiveMaxPool": (3,),
    "AdaptiveAvgPool": (2,),
}


def modules():
    """Each kind that `accelerate` serves, with its arguments and PyTorch's own result."""
    cases = {}
    for rank in (1, 2, 3):
        x = torch.rand(1, 2, *[4] * (rank - 1), 24)
        pooled = getattr(nn, f"MaxPool{rank}d")(2, return_indices=True)(x)
        made = [(family, args, (x,)) for family, args in POOLS.items()]
        made += [("MaxUnpool", (2,), pooled), ("Conv", (2, 2, 3, 1, 1, 1, 2), (x,))]
        for family, args, inputs in made:
            module = getattr(nn, f"{family}{rank}d")(*args)
            expected = module(*inputs).detach()
            cases[f"{family}{rank}d"] = accelerate(module, strict=rank == 2), inputs, expected
    return cases


class Pooling(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool, self.unpool = nn.MaxPool2d(2, return_indices=True), nn.MaxUnpool2d(2)
        self.average = nn.Sequential(nn.AvgPool2d(3, 1, 1), nn.AdaptiveAvgPool2d(2))

    def forward(self, x):
        pooled = self.pool(x)
        return self.average(self.unpool(pooled[0], pooled[1]))


class Generic(nn.Module):
    def forward(self, x):
        return ops.pool2d(ops.relu(x), ksize=2, strides=2, pooling_type="avg")


def main():
    torch.manual_seed(0)
    torch.save(modules(), HERE / "modules.pt")
    x = torch.randn(2, 2, 4, 24)
    models = {
        "pooling": Pooling(),
        "convolution": nn.Conv2d(2, 2, 3, padding=1, groups=2),
        "generic": Generic(),
    }
    results = {name: model(x).detach() for name, model in models.items()}
    torch.save((x, results), HERE / "results.pt")
    torch.save(torch.fx.symbolic_trace(accelerate(Pooling())), HERE / "pooling-fx.pt")
    for name, model in models.items():
        program = torch.export.export(accelerate(copy.deepcopy(model)), (x,))
        assert "paddle_lite_ops" in str(program.graph)
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)  # It has the paths of the machine.
        torch.export.save(program, HERE / f"{name}.pt2")


if __name__ == "__main__":
    main()
