"""Where the calls of rewritten code go."""

import inspect
import sys
from collections.abc import Callable
from functools import cached_property, partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType
from typing import Any

import torch
from torch import nn
from torch._C import _is_tracing
from torch._C._dynamo.eval_frame import get_eval_frame_callback
from torch.compiler import is_compiling

from .. import _vision
from .._notes import note
from .._patch import STAND_INS
from .._serving import ORIGINALS
from .._substitutes import NAMES
from . import (
    _conv_modules,
    _dense,
    _feeding,
    _followers,
    _lookups,
    _means,
    _norm_modules,
    _small_pooling,
)
from ._lookups import bare_forward
from ._pending import NORMS, Pending
from ._rewriting import COMPUTED, INDIRECT, ROUTER, Rewritten, Unsuitable, rewritten
from ._wrapped import OWN, SWITCHED, UNWRAPPED, calls_replacement, own

_Function = Callable[..., Any]

_SEQUENCE, _MAX_POOL, _UPSAMPLE = map(own, (nn.Sequential, nn.MaxPool2d, nn.Upsample))
_MODULE_CALL, _MEAN = nn.Module._wrapped_call_impl, torch.mean
_PENDING = frozenset([Pending, _feeding.Resized, _feeding.Joined, _conv_modules.Convolved])
_NORM_FILES = {
    f"torch.nn.modules.{name}" for name in ("batchnorm", "instancenorm", "normalization")
}
_SIGNS_OF_PYTORCH = {id(each) for each in (torch, nn, nn.functional, nn.Module, torch.Tensor)}
_SIGNS_OF_PYTORCH |= {id(ORIGINALS[name]) for name in NAMES}
# By identity, as code from two files may be equal. A text says why the code stays as it is.
_codes: dict[int, tuple[CodeType, Rewritten | str | None]] = {}


def is_ours_to_rewrite(function: Any) -> bool:
    """A model's own code, as far as its file tells, and PyTorch's normalizing modules."""
    if type(function) is not FunctionType:
        return False
    file = function.__globals__.get("__name__", "")
    if file.partition(".")[0] in ("torch", "paddle_lite_ops", *sys.stdlib_module_names):
        return file in _NORM_FILES
    return not _SIGNS_OF_PYTORCH.isdisjoint(map(id, list(function.__globals__.values())))


def _code_for(function: FunctionType) -> Rewritten | str | None:
    code = function.__code__
    if (known := _codes.get(id(code))) is None:
        try:
            is_wanted = is_ours_to_rewrite(function)
            known = code, rewritten(code, function.__globals__) if is_wanted else None
        except Unsuitable as reason:
            known = code, str(reason)
        _codes[id(code)] = known
    return known[1]


def heed_properties(kind: type) -> None:
    """They run code, as does a class's own `__getattr__`, so nothing may be pending at a read."""
    members = [
        member
        for each in kind.__mro__[:-1]
        if each.__module__.partition(".")[0] != "torch"
        for member in vars(each).items()
    ]
    names = {name for name, member in members if isinstance(member, property | cached_property)}
    is_indirect = any(name in ("__getattr__", "__getattribute__") for name, _ in members)
    methods = [member for _, member in members if is_indirect and type(member) is FunctionType]
    codes = {UNWRAPPED.get(method, method).__code__ for method in methods}
    if not (names <= COMPUTED and codes <= INDIRECT):
        COMPUTED.update(names)
        INDIRECT.update(codes)
        _codes.clear()
        for router in ROUTERS.values():
            router._made.clear()


def _takes_pending(forward: Any) -> bool:
    original: Any = UNWRAPPED.get(forward, forward)
    if original is _SEQUENCE:
        return True
    copy = _code_for(original)
    return type(copy) is Rewritten and copy.takes_pending


def runs_eagerly() -> bool:
    """Tracers and compilers are shown the model's own code."""
    if is_compiling():
        return False
    is_traced = _is_tracing() or nn.Module.__call__ is not _MODULE_CALL
    return not is_traced and get_eval_frame_callback() is None


class Router:
    find = staticmethod(_lookups.find)

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._made: dict[Any, tuple[CodeType, FunctionType]] = {}
        self._functions = NORMS | {OWN[name]: STAND_INS[name, strict] for name in NAMES}
        self._functions[OWN["interpolate"]] = partial(_feeding.resize, strict)
        for rank in (2, 3):
            original = OWN[f"conv{rank}d"]
            self._functions[original] = _dense.standing_in(rank, self._functions[original])
        for name in () if strict else _small_pooling.MODULES.values():
            original = OWN[name]
            self._functions[original] = _small_pooling.standing_in(name, self._functions[original])

    @staticmethod
    def settle(value: Any) -> Any:
        return value.settle() if type(value) in _PENDING else value

    def add(self, left: Any, right: Any) -> Any:
        for one, other in ((left, right), (right, left)):
            if type(one) is Pending and one.add(other):
                return one
        return self.settle(left) + self.settle(right)

    def add_to(self, left: Any, right: Any) -> Any:
        if type(left) is Pending and left.add(right):
            return left
        left = self.settle(left)
        left += right
        return left

    def hold(self, value: Any) -> Any:
        """For a piece of a concatenation, before other code runs that could change what it reads."""
        if type(value) is not _feeding.Resized:
            return self.settle(value)
        value.input = value.input.clone()
        return value

    def join(self, callee: Any, pieces: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A call on a list or a tuple that was written out, of values that may be pending."""
        kept = [each if type(each) is _feeding.Resized else self.settle(each) for each in pieces]
        joined = _feeding.join(callee, kept, args, kwargs)
        return joined or self.call(callee, type(pieces)(map(self.settle, kept)), *args, **kwargs)

    def call(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Its first argument may be pending, and so may its result."""
        if (forward := bare_forward(callee)) is None:
            return self._call_other(callee, args, kwargs)
        if len(args) == 1 and not kwargs:
            return self.apply(callee, args[0])
        args = (*map(self.settle, args[:1]), *args[1:])
        if not (mark := _mark_of(callee)):
            return forward(callee, *args, **kwargs)
        return ROUTERS[mark.strict].run(UNWRAPPED.get(forward, forward), callee, *args, **kwargs)

    def _call_other(self, callee: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        kind = type(callee)
        is_function = kind is FunctionType or kind is BuiltinFunctionType
        if args and type(args[0]) in _PENDING:
            if is_function and _followers.follow(callee, args, kwargs):
                return args[0]
            args = args[0].settle(), *args[1:]
        if kind is BuiltinFunctionType and callee.__name__ == "mean":
            x, *rest = args if callee is _MEAN and args else (callee.__self__, *args)
            if (out := _means.mean(x, rest, kwargs)) is not None:
                return out
        if is_function:
            return self._stand_in(callee)(*args, **kwargs)
        if kind is MethodType and type(callee.__func__) is FunctionType:
            return self._call_method(callee.__func__, callee.__self__, args, kwargs)
        return callee(*args, **kwargs)

    def apply(self, module: Any, x: Any) -> Any:
        """A call of one argument, as a layer's is. A small model's time shows each step here."""
        if (forward := bare_forward(module)) is None:
            return self._call_other(module, (x,), {})
        kind, state = type(module), module.__dict__
        if _followers.CONVOLUTIONS.get(kind) is forward:
            if type(x) in _PENDING:
                is_dense = module.padding_mode == "zeros" and module.groups == 1
                x = x.settle(module if is_dense else None)
            return _conv_modules.convolve(module, state, x)
        mark = state.get("_paddle_lite_ops")
        if type(x) in _PENDING:
            follower = _followers.MODULES.get(forward)
            if mark and SWITCHED.get(forward) is _MAX_POOL:
                follower = _followers.max_pool_module
            method = SWITCHED.get(forward, forward)
            if follower and not calls_replacement(method) and follower(x, module):
                return x
            if not (mark and _takes_pending(forward)):
                is_convolved = mark and type(x) is _conv_modules.Convolved
                if type(x := x.before(module) if is_convolved else x.settle()) is Pending:
                    return x
        if not mark:
            return forward(module, x)
        original = UNWRAPPED.get(forward, forward)
        if original is _norm_modules.BATCH_NORM:
            if (out := _norm_modules.batch_norm(module, x)) is not None:
                return out
        elif (name := _small_pooling.MODULES.get(kind)) and forward in SWITCHED:
            if not mark.strict and _small_pooling.is_left(name, x, state.get("output_size")):
                return SWITCHED[forward](module, x)
        elif SWITCHED.get(forward) is _UPSAMPLE and not calls_replacement(_UPSAMPLE):
            return _feeding.resize(mark.strict, x, *upsampling_of(module))
        return ROUTERS[mark.strict].run(original, module, x)

    def _call_method(self, function: Any, owner: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        if function in UNWRAPPED and _mark_of(owner):
            function = UNWRAPPED[function]
        return self.run(function, owner, *args, **kwargs)

    def run(self, method: Any, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if method is not _SEQUENCE or len(args) != 1 or kwargs:
            return self._stand_in(method)(owner, *args, **kwargs)
        (value,) = args
        for module in owner:
            value = self.apply(module, value)
        return value

    def _stand_in(self, function: Any) -> Any:
        if (served := self._functions.get(function)) is not None:
            return served
        source, made = self._made.get(function, (None, None))
        if (
            made is not None
            and source is function.__code__
            and made.__defaults__ is function.__defaults__
            and function.__kwdefaults__ is None
        ):
            return made
        if type(function) is not FunctionType or function in UNWRAPPED:
            return function
        if (name := function.__name__) in _vision.NAMES and _vision.is_original(function):
            return STAND_INS[name, self._strict]
        copy = _code_for(function)
        if not isinstance(copy, Rewritten):
            if copy is not None:
                note(f"the calls within {function.__qualname__}", copy)
            return function
        made = FunctionType(
            copy.code, function.__globals__, None, function.__defaults__, function.__closure__
        )
        made.__kwdefaults__ = {**(function.__kwdefaults__ or {}), ROUTER: self}
        # A nested function is new each time.
        if not function.__code__.co_flags & inspect.CO_NESTED:
            self._made[function] = function.__code__, made
        return made


def upsampling_of(module: Any) -> tuple[Any, ...]:
    """`interpolate`'s arguments after the input."""
    how = module.mode, module.align_corners, module.recompute_scale_factor
    return module.size, module.scale_factor, *how


def _mark_of(module: Any) -> Any:
    return getattr(module, "__dict__", {}).get("_paddle_lite_ops")


ROUTERS = {strict: Router(strict) for strict in (False, True)}
