"""Trains a Program on 8x8 digits in several processes, through torch.distributed.

On one machine: torchrun --nproc-per-node 2 distributed.py
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import distributed

import paddle_lite_ops as plo
from paddle_lite_ops.torch import ProgramModule

BATCH, RATE = 96, 0.05


def build() -> tuple[plo.Program, plo.Program]:
    main, startup = plo.Program(), plo.Program()
    with plo.program_guard(main, startup):
        x = plo.data("image", [None, 1, 8, 8])
        for filters in (16, 32):
            x = plo.ops.relu(plo.layers.conv2d(x, filters, 3, paddings=1))
            x = plo.ops.pool2d(x, ksize=2, strides=2)
        logits = plo.layers.fc(x, 10)
        plo.ops.arg_max(logits, name="digit")
        losses = plo.ops.softmax_with_cross_entropy(logits, plo.data("label", [None], "int64"))
        plo.ops.mean(losses, name="loss")
    return main, startup


def batches(steps: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """The same in every process."""
    digits, random = load_digits(), torch.Generator().manual_seed(0)
    images, labels = torch.tensor(digits.images[:, None] / 16).float(), torch.tensor(digits.target)
    for _ in range(steps):
        chosen = torch.randperm(len(labels), generator=random)[:BATCH]
        yield images[chosen], labels[chosen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="a GPU for each process, over NCCL")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--output", type=Path, default=Path("output"), help="the result's folder")
    arguments = parser.parse_args()
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this with torchrun")
    rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if arguments.steps < 1 or BATCH % world != 0:
        parser.error(f"--steps must be at least 1, and the processes must divide {BATCH}")
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if arguments.gpu else "cpu")
    if arguments.gpu:
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if arguments.gpu else "gloo")

    program, startup = build()
    plo.Executor().run(startup)
    model = torch.nn.parallel.DistributedDataParallel(ProgramModule(program, "loss").to(device))
    optimizer = torch.optim.SGD(model.parameters(), RATE, momentum=0.9)
    for images, labels in batches(arguments.steps):
        optimizer.zero_grad()
        loss = model(images[rank::world].to(device), labels[rank::world].to(device))
        loss.backward()
        optimizer.step()

    if rank == 0:
        # The module's parameters are the scope's values, so there is nothing to copy back.
        path = arguments.output / "digits-distributed.safetensors"
        arguments.output.mkdir(parents=True, exist_ok=True)
        plo.save(program, path, ["digit"])
        print(f"processes: {world}; last loss: {loss.item():.3f}; wrote {path}")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
