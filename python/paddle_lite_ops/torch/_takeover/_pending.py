"""A normalization that waits to see whether a residual, an activation and pooling follow."""

import sys
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import _is_torch_function_mode_enabled
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from .. import _autocast
from .._admission import Refusal, admit
from .._memory import FLOATS, is_channels_last
from .._notes import note
from .._operator import is_recorded, records_gradient
from .._ops._any_op import in_order
from .._ops._norm_forms import Form, fusable_pool, in_pytorch
from .._ops._norm_layers import layer_for, record
from .._ops._norms import SLOTS, normalize, suits_kernel, wide_dtype
from .._serving import ORIGINALS
from .._signatures import remember, signature
from .._storage import ORDINARY_TYPES, can_be_reused, is_plain
from ._wrapped import OWN

# Below so many elements our call's own cost outweighs its kernels' gain.
FEWEST_ELEMENTS = {"cpu": 1 << 21, "cuda": 1 << 24}
SMALL = "the tensor is small"
_TRAINING = "X", "Scale", "Bias", "Residual"


def fewest_elements(tensor: Tensor) -> int:
    return FEWEST_ELEMENTS["cuda" if tensor.is_cuda else "cpu"]


def fewest_for_batch_norm(tensor: Tensor, trains: bool) -> int:
    """PyTorch's costs the host most in training, and ours least; on the CPU ours is in place too."""
    if tensor.is_cuda:
        return FEWEST_ELEMENTS["cuda"] >> 4 * trains
    return FEWEST_ELEMENTS["cpu"] >> 4


def _fewest_for(name: str, tensor: Tensor) -> int:
    if name == "batch_norm":
        return fewest_for_batch_norm(tensor, tensor.requires_grad)
    return fewest_elements(tensor) >> (2 if tensor.is_cuda and tensor.requires_grad else 0)


def is_ordinary(tensor: Any) -> bool:
    return type(tensor) in ORDINARY_TYPES and is_plain(tensor) and not tensor.is_neg()


def is_watched() -> bool:
    return bool(_is_torch_function_mode_enabled() or is_recorded(()))


def wants_channels_last(convolution: Any, ndim: int) -> bool:
    weight = convolution._parameters.get("weight")
    return weight is not None and weight.ndim == ndim and is_channels_last(weight)


def _stands_for_ordinary(tensor: Any) -> bool:
    return isinstance(tensor, FakeTensor | FunctionalTensor)


@cache
def _keeps_channels_last(norm: str, device: Any, ndim: int) -> bool:
    """In PyTorch, which differs between devices and versions."""
    x = torch.ones((2,) * ndim, device=device).movedim(-1, 1)
    return is_channels_last(in_pytorch(x, norm, num_groups=1))


class _Traits(NamedTuple):
    is_traced: bool
    is_last: bool  # The input.
    # How PyTorch's result would be.
    last: bool
    widens: bool
    # It is a batch norm whose tensors can go to the kernel as they are. It trains, or else it only
    # reads its running statistics and records no gradient.
    is_ready: bool


class Pending:
    """Only rewritten code holds one, and only until its next step."""

    __slots__ = ("affine", "form", "input", "momentum", "offset", "residual", "running", "traits")

    def __init__(self, call: tuple[Form, Tensor, Any, Any, float | None], traits: _Traits) -> None:
        self.form, self.input, self.affine, self.running, self.momentum = call
        self.traits = traits
        self.residual: Tensor | None = None
        self.offset: Tensor | None = None  # What each channel of the input lacks.

    def activate(self, name: str, negative_slope: float = 0.0) -> bool:
        """Whether it took that on. PyTorch keeps the sum for most gradients, and we the residual."""
        if self.form.activation or self.form.pool or (self.residual is not None and name != "relu"):
            return False
        self.form = _activated(self.form, name, negative_slope)
        return True

    def add(self, other: Any) -> bool:
        x = self.input
        if (
            self.form.activation
            or self.form.pool
            or self.residual is not None
            or self.traits.widens
        ):
            return False
        if not is_ordinary(other) or self.traits.last != self.traits.is_last:
            return False
        if (other.shape, other.stride(), other.dtype) != (x.shape, x.stride(), x.dtype):
            return False
        self.residual = other if other.device == x.device else None
        return self.residual is not None

    def pool(self, *arguments: Any) -> bool:
        """Takes max_pool2d's, from kernel_size to ceil_mode. A widened result would tie less."""
        if self.form.pool or self.residual is not None or self.traits.widens:
            return False
        try:
            self.form = self.form._replace(pool=fusable_pool(self.input, *arguments))
        except (TypeError, ValueError):
            return False
        return self.form.pool is not None

    def settle(self, convolution: Any = None) -> Tensor:
        """With PyTorch's dtype and strides, unless only a convolution sees it and would undo them."""
        last = self.traits.last
        if not last and self.traits.is_last and convolution is not None:
            last = wants_channels_last(convolution, self.input.ndim)
        return self.result(last, convolution is not None)

    def result(self, last: bool, keeps_dtype: bool) -> Tensor:
        form, residual = self.form, self.residual
        is_traced, is_last, _, widens, is_ready = self.traits
        note(_name_of(form, residual is not None))
        if is_ready and self.momentum is not None:
            operands = self.input, *self.affine, *(() if residual is None else (residual,))
            slots, running = _TRAINING[: len(operands)], self.running
            layer = layer_for(form, is_last, slots, len(running), self.momentum)
            out = record((layer, running, None), *operands)
        elif is_ready and not records_gradient((residual,)):
            out = self._evaluate()
        else:
            x = self.input.float() if widens and not keeps_dtype else self.input
            out = normalize(
                form, x, self.affine, self.running[:2], self.momentum, residual, is_last, is_traced
            )
        if self.offset is not None:
            self.running[0].data.add_(self.offset, alpha=self.momentum)
        # Without pooling it has the shape of x, whose two orders differ.
        is_in_order = last == is_last and form.pool is None and not is_traced
        return out if is_in_order else in_order(out, last)

    def _evaluate(self) -> Tensor:
        """In the input's memory, if only this object knows of that."""
        is_spare = sys.getrefcount(self.input) == 2 and can_be_reused(self.input)
        rest = () if self.residual is None else (self.residual,)
        operands, last = (self.input, *self.affine, *self.running[:2], *rest), self.traits.is_last
        layer = layer_for(self.form, last, SLOTS[: len(operands)], 0, None)
        (out,) = (
            layer.overwrite(operands, last, -1)
            if is_spare
            else layer.compute(operands, (), None, False)
        )
        return self.input if out is None else out


@lru_cache(maxsize=256)
def _activated(form: Form, name: str, negative_slope: float) -> Form:
    return form._replace(activation=name, negative_slope=float(negative_slope))


@lru_cache(maxsize=256)
def _name_of(form: Form, adds: bool) -> str:
    steps = [f"{form.norm}_norm", adds and "add", form.activation, form.pool and "max_pool2d"]
    return " + ".join(step for step in steps if isinstance(step, str))


def _obstacle(input: Any, entries: tuple[Any, ...], mixes: bool, is_traced: bool) -> str | None:
    """Why PyTorch is to have the call. It then raises its own errors too."""
    is_usual = _stands_for_ordinary if is_traced else is_ordinary
    if not is_usual(input) or (not is_traced and is_watched()):
        return "a tensor is not an ordinary one, or a mode is watching"
    try:
        admit(input, "input", FLOATS)
    except Refusal as refusal:
        return f"we cannot take {refusal}"
    last = input.ndim in (4, 5) and is_channels_last(input)
    if input.ndim < 3 or not (input.movedim(1, -1) if last else input).is_contiguous():
        return "the input is not a dense batch of images"
    if input.shape[1] == 1 or input.numel() == input.shape[0] * input.shape[1]:
        return "an image has one channel or one position"
    given = [each for each in entries if each is not None]
    if not all(
        is_usual(each) and each.shape == input.shape[1:2] and each.device == input.device
        for each in given
    ):
        return "its parameters are unusual"
    dtypes = {each.dtype for each in given}
    if dtypes - {input.dtype} and not (mixes and input.itemsize == 2 and dtypes == {torch.float32}):
        return "its dtypes differ"
    return None


def _is_positive(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < float("inf")


def plan(name: str, args: Any, kwargs: Any, is_traced: bool = False) -> Pending | str:
    """A call of that function of PyTorch's as a Pending, or why PyTorch is to have it."""
    try:
        planned = _PLANS[name](*args, **kwargs)
    except TypeError:
        planned = None
    if planned is None or not _is_positive(planned[0].eps):
        return "its arguments are unusual"
    form, input, affine, running, momentum = planned
    mixes = form.norm != "group" or (
        isinstance(input, Tensor) and (input.is_cpu or _autocast.widens(name, input.device))
    )
    if reason := _obstacle(input, (*affine, *running), mixes, is_traced):
        return reason
    if form.groups is not None and input.shape[1] % form.groups:
        return "its groups do not divide the channels"
    is_last = is_channels_last(input)
    # In a trace the graph knows the result's order.
    last = is_last and not is_traced and _keeps_channels_last(form.norm, input.device, input.ndim)
    widens = input.itemsize == 2 and _autocast.widens(name, input.device)
    is_ready = not (is_traced or widens) and all(
        each is not None and each.dtype is wide_dtype(input) for each in (*affine, *running)
    )
    if is_ready and records_gradient((input, *affine)):
        is_ready = momentum is not None and suits_kernel(input, running, momentum)
    elif momentum is not None:
        is_ready = False
    return Pending(planned, _Traits(is_traced, is_last, last, widens, is_ready))


def _deferring(name: str) -> Callable[..., Any]:
    known: dict[Any, _Traits] = {}

    def function(*args: Any, **kwargs: Any) -> Any:
        x: Any = args[0] if args else kwargs.get("input")
        reason = SMALL
        if type(x) not in ORDINARY_TYPES or x.numel() >= _fewest_for(name, x):
            if traits := known.get(key := signature(None, args, kwargs)):
                return Pending(_PLANS[name](*args, **kwargs), traits)
            found = plan(name, args, kwargs)
            if isinstance(found, Pending):
                remember(known, key, found.traits)
                return found
            reason = found
        note(name, reason)
        return ORIGINALS[name](*args, **kwargs)

    return function


def _batch(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: Any = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Any:
    running = running_mean, running_var
    if running_mean is None or running_var is None:
        is_usual = training is True and running_mean is running_var
    else:
        is_usual = not (
            getattr(running_mean, "requires_grad", True)
            or getattr(running_var, "requires_grad", True)
        )
    if not is_usual or type(training) is not bool or type(momentum) not in (int, float):
        return None
    return Form("batch", None, eps), input, (weight, bias), running, momentum if training else None


def _instance(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: Any = True,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Any:
    if running_mean is not None or running_var is not None or use_input_stats is not True:
        return None
    return Form("instance", None, eps), input, (weight, bias), (None, None), None


def _group(
    input: Any, num_groups: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Any:
    if type(num_groups) is not int or num_groups < 1:
        return None
    return Form("group", num_groups, eps), input, (weight, bias), (None, None), None


_PLANS: dict[str, Callable[..., Any]] = {
    "batch_norm": _batch,
    "instance_norm": _instance,
    "group_norm": _group,
}
# For each of PyTorch's functions, one that may give a Pending.
NORMS = {OWN[name]: _deferring(name) for name in _PLANS}
