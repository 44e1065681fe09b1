"""The op fused_norm and its gradient in eager mode, where a model's step waits for the host."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch.autograd import forward_ad

from ..._core import Writes
from .._operator import saved_tensors
from .._serving import ORIGINALS
from .._storage import is_plain, require_memory
from ._call import Call
from ._norm_forms import Form, in_pytorch
from ._reordering import for_kernel

MOMENTS = "SavedMean", "UnbiasedVariance"
_RUNNING = "Mean", "Variance", "Batches"
_Tensors = tuple[Tensor, ...]
_through_relu = torch.ops.aten.threshold_backward.default


def move(running: Any, moments: Any, momentum: float) -> None:
    """Takes the running mean and variance towards the batch's."""
    if any(each.dtype is not moments[0].dtype for each in running):
        moments = [moment.to(each.dtype) for moment, each in zip(moments, running, strict=True)]
    torch._foreach_lerp_(running, moments, momentum)


def _call(
    type: str, attrs: Any, slots: Any, outputs: Any, writes: Writes = Writes.UPDATES
) -> Callable[..., Any]:
    return Call(type, attrs, slots, [(slot, 0) for slot in outputs], writes).run


class Layer:
    """A form for dense operands in those slots. It moves `moving` running statistics.

    The kernel does that if it is given their momentum, which is then part of its plan.
    """

    def __init__(
        self, form: Form, last: bool, slots: tuple[str, ...], moving: int, momentum: float | None
    ) -> None:
        self.form, self.last, self.slots = form, last, slots
        self.is_moved_by_kernel = momentum is not None
        # It keeps no more than PyTorch's functions would: after a ReLU its result, not the residual.
        self.splits = slots[-1] == "Residual" and form.activation in (None, "relu")
        self.kept = ("Statistics", "Winners", "Taps")[: 3 if form.pool else 1]
        attrs = form.attrs("Mean" in slots)
        further: tuple[str, ...] = MOMENTS[:moving]
        if momentum is not None:
            attrs |= {"momentum": 1 - momentum, "unbiased": True}
            slots, further = slots + _RUNNING[:moving], tuple(f"{s}Out" for s in _RUNNING[:moving])
        self._runs = [
            _call("fused_norm", attrs, slots, ("Y", *kept, *further)) for kept in ((), self.kept)
        ]
        # For an input that nothing else can read. The result is None where it took its place.
        self.overwrite = _call("fused_norm", attrs, slots, ("Y",), Writes.FIRST_INPUT)
        self._gradients: dict[tuple[bool, ...], Callable[..., Any] | None] = {}

    def compute(
        self, operands: _Tensors, running: _Tensors, momentum: Any, for_gradient: bool
    ) -> list[Tensor]:
        """The result, and what the gradient needs."""
        given = operands + running if self.is_moved_by_kernel else operands
        results: list[Tensor] = self._runs[for_gradient](given, self.last, -1)
        count = 1 + for_gradient * len(self.kept)
        if running and results[-1] is not None:
            # As in PyTorch, an earlier call that saved them for its gradient does not notice.
            unseen = [each.data for each in running]
            if self.is_moved_by_kernel:
                torch._foreach_copy_(unseen, results[count:])
            else:
                move(unseen, results[count:], momentum)
        return results[:count]

    def gradient(self, wanted: tuple[bool, ...]) -> Callable[..., Any] | None:
        """For those operands, but for a residual that is split off."""
        if wanted not in self._gradients:
            form, slots = self.without_split()
            names = [f"{slot}@GRAD" for slot, wants in zip(slots, wanted, strict=True) if wants]
            given, attrs = (*slots, *self.kept, "Y@GRAD"), form.attrs("Mean" in slots)
            self._gradients[wanted] = (
                _call("fused_norm_grad", attrs, given, names) if names else None
            )
        return self._gradients[wanted]

    def without_split(self) -> tuple[Form, tuple[str, ...]]:
        if self.splits:
            return self.form._replace(activation=None), self.slots[:-1]
        return self.form, self.slots


layer_for = lru_cache(maxsize=1024)(Layer)


def _differentiate_in_pytorch(
    layer: Layer, operands: _Tensors, wanted: tuple[bool, ...], grad: Tensor
) -> Any:
    form, slots = layer.without_split()
    with torch.enable_grad(), torch.autocast(grad.device.type, enabled=False):
        # Views, as one tensor may be two of the operands.
        given = {slot: x.view_as(x) for slot, x in zip(slots, operands, strict=False)}
        out = in_pytorch(
            given["X"],
            form.norm,
            given.get("Scale"),
            given.get("Bias"),
            running_mean=given.get("Mean"),
            running_var=given.get("Variance"),
            training=False,
            eps=form.eps,
            num_groups=form.groups,
            residual=given.get("Residual"),
            activation=form.activation,
            negative_slope=form.negative_slope,
        )
        if form.pool is not None:
            out = ORIGINALS["max_pool2d"](out, form.pool[0], 2, form.pool[1], 1, form.pool[2])
    leaves = [leaf for leaf, wants in zip(given.values(), wanted, strict=True) if wants]
    return torch.autograd.grad(out, leaves, grad, create_graph=torch.is_grad_enabled())


class FusedNorm(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: tuple[Layer, _Tensors, Any], *operands: Tensor) -> Tensor:
        layer, running, momentum = call
        out, *kept = layer.compute(operands, running, momentum, True)
        ctx.layer = layer
        if layer.splits:
            ctx.save_for_backward(*operands[:-1], *kept, *[out] * bool(layer.form.activation))
        else:
            ctx.save_for_backward(*operands, *kept)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        layer, saved, wanted = ctx.layer, saved_tensors(ctx, "fused_norm"), ctx.needs_input_grad[1:]
        if not (is_usual := is_plain(grad) and not grad.is_neg()):
            require_memory(grad, "fused_norm: the result's gradient")
        split: tuple[Tensor | None, ...] = ()
        if layer.splits:
            if layer.form.activation:
                saved, grad = saved[:-1], _through_relu(grad, saved[-1], 0)
            wanted, split = wanted[:-1], (grad if wanted[-1] else None,)
        is_more = _are_functorch_transforms_active() or forward_ad._current_level >= 0
        if (run := layer.gradient(wanted)) is None:
            found = []
        elif is_more or torch.is_grad_enabled() or not is_usual:
            found = _differentiate_in_pytorch(layer, saved, wanted, grad)
        else:
            found = run((*saved, for_kernel(grad, layer.last)), layer.last, -1)
        if len(found) < len(wanted):
            remaining = iter(found)
            found = [next(remaining) if wants else None for wants in wanted]
        return None, *found, *split


# Function.apply's own work is for torch.func, whose tensors never come this way.
record: Callable[..., Tensor] = super(torch.autograd.Function, FusedNorm).apply
