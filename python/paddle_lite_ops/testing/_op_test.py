"""Paddle's base class for op tests."""

import unittest
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._place import Place
from .._registry._registry import kernels, list_ops, op_info
from ._case import Array, Arrays, Case, is_floating, on_each_kernel, places_with_kernels
from ._compare import assert_close, assert_within_rounding, rounding_of
from ._gradients import random_upstream, verified_gradients

_BACKEND_HINTS = {"use_cudnn", "use_mkldnn", "use_onednn", "exhaustive_search", "infer_flags"}
# By op, Paddle's names for the inputs that have another here.
_SLOTS = {"strided_slice": {"Input": "X"}}
_DEFAULT_ATOL = {"float16": 1e-3, "bfloat16": 1e-2}
_Names = str | Iterable[str] | None


_Test = TypeVar("_Test", bound=type)


def skip_check_grad_ci(reason: str) -> Callable[[_Test], _Test]:
    """Paddle's mark for a test class without a check of gradients. We require none, so it only notes that."""
    if not isinstance(reason, str):
        raise TypeError(f"skip_check_grad_ci: reason must be a string, got {reason!r}")

    def mark(test: _Test) -> _Test:
        test.no_need_check_grad = True  # type: ignore[attr-defined]
        return test

    return mark


def _bfloat16() -> np.dtype[Any]:
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def convert_float_to_uint16(values: ArrayLike) -> Array:
    """The values' bfloat16 bits, which is how Paddle's tests hold that dtype."""
    return np.asarray(values, np.float32).astype(_bfloat16()).view(np.uint16)


def convert_uint16_to_float(bits: ArrayLike) -> Array:
    """The inverse of `convert_float_to_uint16`, in float32."""
    return np.asarray(bits, np.uint16).view(_bfloat16()).astype(np.float32)


def _as_array(value: Any) -> Array:
    array = np.asarray(value)
    return array.view(_bfloat16()) if array.dtype == np.uint16 else array


def _unpack(slots: Mapping[str, Any]) -> tuple[dict[str, list[str]], Arrays]:
    """The variables' names by slot, and their values. A list holds (name, array) pairs."""
    names: dict[str, list[str]] = {}
    values: Arrays = {}
    for slot, bound in slots.items():
        listed = isinstance(bound, list) and all(isinstance(pair, tuple) for pair in bound)
        pairs = bound if listed else [(slot, bound)]
        names[slot] = [name for name, _ in pairs]
        values.update((name, _as_array(value)) for name, value in pairs)
    return names, values


def _expand(given: _Names, slots: Mapping[str, Sequence[str]]) -> list[str]:
    """Variables' names, from one or several of those or of slots."""
    listed = [given] if isinstance(given, str) else list(given or ())
    listed = sorted(listed) if isinstance(given, set | frozenset) else listed
    return [name for entry in listed for name in slots.get(entry, [entry])]


def _pass_over(keywords: Iterable[str], also: Sequence[str]) -> None:
    for keyword in keywords:
        if not keyword.startswith(("check_", "only_check_")) and keyword not in also:
            raise TypeError(f"got an unexpected keyword argument {keyword!r}")


class OpTest(unittest.TestCase):
    """Set `op_type`, `inputs`, `outputs` and perhaps `attrs` in `setUp`, then call the checks.

    Each check runs every kernel that accepts the case, on every place present. Backend hints among
    the attributes, and `check_*` keywords, are passed over. uint16 arrays stand for bfloat16.
    """

    op_type: str
    inputs: Mapping[str, Any]
    outputs: Mapping[str, Any]
    attrs: Mapping[str, Any]
    # Paddle's tests read these without setting them.
    call_once = check_cinn = check_pir_onednn = check_prim = check_prim_pir = False
    no_need_check_grad = use_mkldnn = use_onednn = False
    input_shape_is_large = True

    @staticmethod
    def np_dtype_to_base_dtype(input: Array) -> Array:
        """The array itself, as in Paddle."""
        return input

    np_dtype_to_fluid_dtype = np_dtype_to_base_dtype

    def is_bfloat16_op(self) -> bool:
        """Whether the test's `dtype` is uint16, or an input is bfloat16."""
        values = _unpack(getattr(self, "inputs", {}))[1].values()
        declared = getattr(self, "dtype", None)
        return declared in (np.uint16, "uint16") or any(
            value.dtype.name == "bfloat16" for value in values
        )

    def is_float16_op(self) -> bool:
        """Whether the test's `dtype`, or an input's, is float16."""
        values = _unpack(getattr(self, "inputs", {}))[1].values()
        declared = getattr(self, "dtype", None)
        return declared in (np.float16, "float16") or any(
            value.dtype == np.float16 for value in values
        )

    def check_output(self, *args: Any, **kwargs: Any) -> None:
        """`check_output_with_place` on every place present for which the op has kernels."""
        for place in self._places():
            self.check_output_with_place(place, *args, **kwargs)

    def check_output_with_place(
        self,
        place: Place,
        atol: float | None = None,
        rtol: float = 1e-5,
        no_check_set: _Names = None,
        equal_nan: bool = False,
        **ignored: Any,
    ) -> None:
        """Compares the outputs with `outputs`.

        `atol` defaults to 1e-5; for float16 to 1e-3 and for bfloat16 to 1e-2, since Paddle's tests
        sum their expected values in those types. `rtol` is at least the dtype's own rounding.
        """
        _pass_over(ignored, ["inplace_atol"])
        case, expected = self._case(), _unpack(self.outputs)[1]
        skipped = _expand(no_check_set, case.outputs)
        names = [name for name in expected if name not in skipped]
        self.assertTrue(names, f"{self.op_type}: there is no output to check")
        for kernel, results in on_each_kernel(
            self.op_type, place, lambda: case.forward(place, names)
        ).items():
            for name, actual in results.items():
                wanted = expected[name]
                if actual.ndim == 0 and wanted.shape == (1,):
                    wanted = wanted.reshape(())
                allowed = max(rtol, rounding_of(actual.dtype)) if is_floating(actual) else 0
                assert_close(
                    actual,
                    wanted,
                    f"{name} from {kernel}",
                    atol=_DEFAULT_ATOL.get(actual.dtype.name, 1e-5) if atol is None else atol,
                    rtol=allowed,
                    equal_nan=equal_nan,
                )

    def calc_output(self, place: Place) -> list[Array]:
        """The values of `outputs`, in their order, from the kernel that is usually chosen."""
        case = self._case()
        results = case.forward(place, _expand(list(case.outputs), case.outputs)).values()
        return [each.view(np.uint16) if each.dtype.name == "bfloat16" else each for each in results]

    def check_output_customized(
        self,
        checker: Callable[[list[Array]], object],
        custom_place: Place | None = None,
        **ignored: Any,
    ) -> None:
        """`check_output_with_place_customized` on every place present, and on `custom_place`."""
        for place in [*self._places(), *([] if custom_place is None else [custom_place])]:
            self.check_output_with_place_customized(checker, place, **ignored)

    def check_output_with_place_customized(
        self, checker: Callable[[list[Array]], object], place: Place, **ignored: Any
    ) -> None:
        """Gives the checker each kernel's outputs; as in Paddle, sorted by their lengths."""
        _pass_over(ignored, [])
        for results in on_each_kernel(
            self.op_type, place, lambda: self.calc_output(place)
        ).values():
            checker(sorted(results, key=lambda each: len(each) if each.ndim else 1))

    def check_grad(self, *args: Any, **kwargs: Any) -> None:
        """`check_grad_with_place` on every place present for which the op has kernels."""
        for place in self._places():
            self.check_grad_with_place(place, *args, **kwargs)

    def check_grad_with_place(
        self,
        place: Place,
        inputs_to_check: _Names,
        output_names: _Names,
        no_grad_set: _Names = None,
        numeric_grad_delta: float = 0.005,
        in_place: bool = False,
        max_relative_error: float = 0.005,
        user_defined_grads: Sequence[ArrayLike] | None = None,
        user_defined_grad_outputs: Sequence[ArrayLike] | ArrayLike | None = None,
        **ignored: Any,
    ) -> None:
        """Checks the gradients of the inputs, under a random gradient for the outputs.

        The gradient is compared with differences of the forward op, in float64 if the op takes it,
        and then each kernel's with that one. With `user_defined_grads` each kernel's is compared
        with those instead; as in Paddle, they are then gradients of the outputs' averaged means,
        unless `user_defined_grad_outputs` is given.
        """
        _pass_over(ignored, ["numeric_place", "atol"])
        case = self._case()
        skipped = _expand(no_grad_set, case.inputs)
        names = [name for name in _expand(inputs_to_check, case.inputs) if name not in skipped]
        self.assertTrue(names, f"{self.op_type}: there is no input to check")
        outputs = case.forward(place, _expand(output_names, case.outputs))
        upstream = _upstream(
            outputs, user_defined_grad_outputs, uniform=user_defined_grads is not None
        )
        if user_defined_grads is None:
            expected = verified_gradients(
                case, place, upstream, names, numeric_grad_delta, max_relative_error
            )
        else:
            expected = dict(zip(names, map(_as_array, user_defined_grads), strict=True))

        results: dict[str, Arrays] = {}
        for type in (self.op_type, f"{self.op_type}_grad"):
            if type in list_ops():
                results |= on_each_kernel(
                    type, place, lambda: case.backward(place, upstream, names)
                )
        for kernel, found in results.items():
            for name, actual in found.items():
                # Against our own float64 gradient only rounding may differ.
                assert_within_rounding(
                    actual,
                    expected[name],
                    f"the gradient of {name} with {kernel}",
                    0 if user_defined_grads is None else max_relative_error,
                )

    def _case(self) -> Case:
        declared = {attr.name for attr in op_info(self.op_type).attrs}
        attrs = {
            name: value
            for name, value in (getattr(self, "attrs", None) or {}).items()
            if name in declared or name not in _BACKEND_HINTS
        }
        inputs, values = _unpack(getattr(self, "inputs", {}))
        inputs = {
            _SLOTS.get(self.op_type, {}).get(slot, slot): names for slot, names in inputs.items()
        }
        return Case(self.op_type, inputs, _unpack(self.outputs)[0], attrs, values)

    def _places(self) -> list[Place]:
        self.assertTrue(kernels(self.op_type), f"{self.op_type} has no kernel")
        places = places_with_kernels(self.op_type)
        if not places:
            self.skipTest(f"{self.op_type} has only CUDA kernels, and there is no GPU")
        return places


def _upstream(outputs: Arrays, given: Any, *, uniform: bool) -> Arrays:
    """The outputs' gradients in float64, already rounded to the outputs' dtypes."""
    if given is not None:
        values = [
            _as_array(value) for value in (given if isinstance(given, list | tuple) else [given])
        ]
    elif uniform:
        values = [
            np.full(out.shape, 1 / max(out.size, 1) / len(outputs)) for out in outputs.values()
        ]
    else:
        return random_upstream(outputs)
    return {
        name: value.astype(out.dtype).astype(np.float64).reshape(out.shape)
        for (name, out), value in zip(outputs.items(), values, strict=True)
    }
