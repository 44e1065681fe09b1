"""The updates of a training step."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .. import ops
from .._graph._parameters import Builder, append_backward, building, widened
from .._graph._program import Variable, VariableLike, program_guard, program_of
from ._arguments import number

_Clip = Callable[[Sequence[Variable]], Sequence[Variable]] | None


def _master_of(builder: Builder, parameter: Variable) -> Variable:
    """The float32 copy of a 16-bit parameter, which all its optimizers share."""
    main, startup, name = builder.main._core, builder.startup._core, f"{parameter.name}.master"
    if main.has(name) and not main.zeros_if_absent(main.find(name)):
        name = builder.unused_name(name)
    # Zeros do as well: where the copy does not round to the parameter, a step starts from that.
    is_made = startup.has(parameter.name) and startup.is_written(startup.find(parameter.name))
    first = (lambda _: builder.startup.var(parameter.name)) if is_made else 0
    master = builder.add(name, parameter.shape or (), "float32", first, parameter=False)
    main.set_zeros_if_absent(master._id)
    return master


class _Optimizer:
    def __init__(
        self,
        type: str,
        learning_rate: float | Variable,
        weight_decay: float,
        attrs: Mapping[str, Any],
        grad_clip: _Clip,
    ) -> None:
        self._type, self._attrs, self._clip = type, dict(attrs), grad_clip
        if grad_clip is not None and not callable(grad_clip):
            raise TypeError(
                f"{self.__class__.__name__}: grad_clip must be a ClipByValue, a ClipByGlobalNorm "
                f"or a function of the gradients, got {grad_clip!r}"
            )
        if not isinstance(learning_rate, Variable):
            learning_rate = self._number("learning_rate", learning_rate)
        self._learning_rate = learning_rate
        self._weight_decay = self._number("weight_decay", weight_decay)

    def _number(self, name: str, value: object, below: float = math.inf) -> float:
        return number(f"{type(self).__name__}: {name}", value, below)

    def _state(self, shape: Sequence[int]) -> dict[str, tuple[Sequence[int], float]]:
        """The shape and first value of each tensor that the op keeps, by its slot."""
        return {}

    def minimize(
        self, loss: Variable, parameters: Sequence[VariableLike] | None = None
    ) -> list[tuple[Variable, Variable]]:
        """Appends the loss's gradient and one update of each parameter, to run with the program.

        Returns what `append_backward` does. The startup program gets ops that reset the state.
        """
        if not isinstance(loss, Variable):
            raise TypeError(f"minimize: loss must be a Variable, got {type(loss).__name__}")
        with program_of(loss)._all_or_nothing():
            pairs = append_backward(loss, parameters)
            if not pairs:
                raise ValueError(
                    f"minimize: {loss.name!r} depends on no parameter that can be trained"
                )
            self._apply("minimize", pairs)
            return pairs

    def apply_gradients(self, params_grads: Sequence[tuple[Variable, Variable]]) -> None:
        """Appends the updates alone, for (parameter, gradient) pairs such as `append_backward`'s.

        That is how groups of parameters get different optimizers, or gradients are changed first.
        """
        pairs = list(params_grads) if isinstance(params_grads, Iterable) else [params_grads]
        for pair in pairs:
            if (
                not isinstance(pair, list | tuple)
                or [type(part) for part in pair] != [Variable] * 2
            ):
                raise TypeError(
                    f"apply_gradients: takes (parameter, gradient) pairs of Variables, got {pair!r}"
                )
        if pairs:
            self._apply("apply_gradients", pairs)

    def _apply(self, label: str, pairs: Sequence[tuple[Variable, Variable]]) -> None:
        main = program_of(pairs[0][1])
        with building(main, label) as builder, program_guard(main):
            first_op, rate = main._core.size()[0], self._learning_rate
            if not isinstance(rate, Variable):
                rate = ops.fill_constant(shape=[1], value=rate, dtype="float64")
            gradients: Sequence[Variable] = [gradient for _, gradient in pairs]
            gradients = gradients if self._clip is None else self._clip(gradients)
            for (parameter, _), gradient in zip(pairs, gradients, strict=True):
                if not parameter.persistable:
                    raise ValueError(
                        f"{label}: a parameter must be persistable, got {parameter.name!r}"
                    )
                self._update(builder, parameter, gradient, rate)
            main._core.mark_for_training(first_op)

    def _update(self, builder: Builder, parameter: Variable, gradient: Variable, rate: Any) -> None:
        inputs = {"Param": parameter, "Grad": gradient, "LearningRate": rate}
        for slot, (shape, value) in self._state(parameter.shape or ()).items():
            name = f"{parameter.name}.{slot.lower()}"
            name = builder.unused_name(name) if builder.has(name) else name
            inputs[slot] = builder.add(
                name, shape, widened(parameter.dtype), value, parameter=False
            )
        if parameter.dtype is not None and parameter.dtype.itemsize == 2:
            inputs["MasterParam"] = _master_of(builder, parameter)
        attrs = self._attrs | {"weight_decay": self._weight_decay}
        builder.main._append(self._type, inputs, {}, attrs)


class SGD(_Optimizer):
    """Gradient descent.

    For every optimizer, `learning_rate` is a number or a Variable of one element, such as one that
    is fed or a schedule. The gradients go through `grad_clip`, and then `weight_decay` times a
    parameter is added to its own. A 16-bit parameter is updated through
    a float32 copy, `<parameter>.master`.
    """

    def __init__(
        self, learning_rate: float | Variable, weight_decay: float = 0, *, grad_clip: _Clip = None
    ) -> None:
        super().__init__("sgd", learning_rate, weight_decay, {}, grad_clip)


class Momentum(_Optimizer):
    """Gradient descent with momentum. The state is `<parameter>.velocity`."""

    def __init__(
        self,
        learning_rate: float | Variable,
        weight_decay: float = 0,
        *,
        momentum: float = 0.9,
        use_nesterov: bool = False,
        grad_clip: _Clip = None,
    ) -> None:
        attrs = {"mu": self._number("momentum", momentum, 1), "use_nesterov": use_nesterov}
        super().__init__("momentum", learning_rate, weight_decay, attrs, grad_clip)

    def _state(self, shape: Sequence[int]) -> dict[str, tuple[Sequence[int], float]]:
        return {"Velocity": (shape, 0)}


class Adam(_Optimizer):
    """Adam. The state is `<parameter>.moment1`, `.moment2`, `.beta1pow` and `.beta2pow`."""

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        weight_decay: float = 0,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        grad_clip: _Clip = None,
    ) -> None:
        attrs = {
            "beta1": self._number("beta1", beta1, 1),
            "beta2": self._number("beta2", beta2, 1),
            "epsilon": self._number("epsilon", epsilon),
        }
        super().__init__("adam", learning_rate, weight_decay, attrs, grad_clip)

    def _state(self, shape: Sequence[int]) -> dict[str, tuple[Sequence[int], float]]:
        return {
            "Moment1": (shape, 0),
            "Moment2": (shape, 0),
            "Beta1Pow": ([1], self._attrs["beta1"]),
            "Beta2Pow": ([1], self._attrs["beta2"]),
        }


class AdamW(Adam):
    """Adam, whose `weight_decay` shrinks the parameter itself, in proportion to the rate."""

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        weight_decay: float = 0.01,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        grad_clip: _Clip = None,
    ) -> None:
        super().__init__(
            learning_rate, beta1=beta1, beta2=beta2, epsilon=epsilon, grad_clip=grad_clip
        )
        self._type, self._attrs["coeff"] = "adamw", self._number("weight_decay", weight_decay)
