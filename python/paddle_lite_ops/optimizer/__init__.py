"""Builders of a training step: the updates, the clipping of gradients, and schedules."""

from ._clipping import ClipByGlobalNorm, ClipByValue
from ._optimizers import SGD, Adam, AdamW, Momentum
from ._schedules import cosine_decay, linear_warmup, piecewise_decay, step_decay

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "ClipByGlobalNorm",
    "ClipByValue",
    "Momentum",
    "cosine_decay",
    "linear_warmup",
    "piecewise_decay",
    "step_decay",
]
