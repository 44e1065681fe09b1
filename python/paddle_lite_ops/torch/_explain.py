"""`explain`, which tells whether `accelerate` is worth it for a model."""

import copy
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from ._modules import accelerate, unmark
from ._notes import Notes, taking_notes

_ROUNDS = 5


def _step(model: nn.Module, inputs: Any, gpus: list[int]) -> tuple[float, bool]:
    """The seconds, and whether there was a backward pass."""
    args, kwargs = tree_map_only(
        Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad).clone(), inputs
    )
    model.zero_grad()
    for gpu in gpus:
        torch.cuda.synchronize(gpu)
    start = time.perf_counter()
    results = tree_leaves(model(*args, **kwargs))
    outputs = [each for each in results if isinstance(each, Tensor) and each.requires_grad]
    trains = bool(outputs) and model.training
    if trains:
        torch.autograd.backward(outputs, [torch.ones_like(each) for each in outputs])
    for gpu in gpus:
        torch.cuda.synchronize(gpu)
    return time.perf_counter() - start, trains


def _section(title: str, notes: Notes, chosen: Callable[[str | None], bool]) -> list[str]:
    lines = [
        f"{count:6}  {call}" + (f": {reason}" if reason else "")
        for (call, reason), count in notes.most_common()
        if chosen(reason)
    ]
    return [title, *(lines or ["  nothing"])]


def explain(model: nn.Module, *inputs: Any, **keywords: Any) -> None:
    """Prints what `accelerate` takes over, what it leaves and why, and a step's time either way.

    A step is the model's call on the inputs and, in training mode, the backward pass, under the
    caller's autocast and gradient mode. Two copies run, so the model, the inputs and the random
    generators stay as they are.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"explain: model must be a torch.nn.Module, got {type(model).__name__}")
    given = inputs, keywords
    tensors = [*model.parameters(), *(x for x in tree_leaves(given) if isinstance(x, Tensor))]
    gpus = sorted({tensor.device.index for tensor in tensors if tensor.is_cuda})
    models = unmark(copy.deepcopy(model)), accelerate(copy.deepcopy(model))
    with torch.random.fork_rng(gpus):
        with taking_notes() as notes:
            _, trains = _step(models[1], given, gpus)
        rounds = [[_step(each, given, gpus)[0] for each in models] for _ in range(1 + _ROUNDS)]
    theirs, ours = map(statistics.median, zip(*rounds[1:], strict=True))
    lines = [
        *_section("Calls taken over:", notes, lambda reason: reason is None),
        *_section("Left to PyTorch, of the kinds that we serve:", notes, bool),
        f"{'Forward and backward' if trains else 'Forward'}, the median of {_ROUNDS} runs: "
        f"{theirs * 1e3:.2f} ms in PyTorch, {ours * 1e3:.2f} ms accelerated, "
        f"{theirs / ours:.2f} times as fast",
    ]
    print("\n".join(lines))
