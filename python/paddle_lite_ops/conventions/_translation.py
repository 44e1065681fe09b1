"""What all the translations share."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from .. import _core

Attrs = dict[str, Any]
Translation = Callable[..., Attrs]


def ranked(template: str, translation: Translation, *arguments: object) -> dict[str, Translation]:
    """An op's names for ranks 1 to 3. The translation takes the rank and `arguments` first."""
    return {template.format(rank): partial(translation, rank, *arguments) for rank in (1, 2, 3)}


def with_both_names(*rows: tuple[str, str, Translation]) -> dict[str, Translation]:
    """For systems in which each op is both a function and a layer."""
    ops: dict[str, Translation] = {}
    for function, layer, translation in rows:
        ops |= ranked(function, translation) | ranked(layer, translation)
    return ops


def translate(
    system: str, ops: Mapping[str, Translation], op: str, with_index: bool, parameters: Attrs
) -> Attrs:
    """Runs the op's translation, which may ask for indices itself by giving `with_index`."""
    if not isinstance(op, str) or op not in ops:
        hint = _core.suggest_name(str(op), list(ops)) or f"; there are {', '.join(ops)}"
        raise ValueError(f"{system}: there is no op {op!r}{hint}")
    declared = inspect.signature(ops[op]).parameters
    try:
        for name in parameters:
            if name not in declared:
                raise TypeError(
                    f"there is no parameter {name!r}{_core.suggest_name(name, list(declared))}"
                )
        for name, parameter in declared.items():
            if parameter.default is parameter.empty and name not in parameters:
                raise TypeError(f"{name} is required")
        attrs = ops[op](**parameters)
        if attrs.pop("with_index", False) or with_index:
            if attrs.pop("pooling_type", None) != "max":
                raise ValueError("only max pooling gives indices")
            attrs.pop("exclusive", None)
        else:
            attrs.pop("mask_dtype", None)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise type(error)(f"{system} {op}: {error}") from None
    return attrs


def integers(name: str, value: Any, *lengths: int) -> list[int]:
    """A list of one of the lengths, or of any. One integer stands for the first length's worth."""
    listed = value.tolist() if isinstance(value, np.ndarray) else value
    listed = list(listed) if isinstance(listed, list | tuple) else [listed]
    if not all(isinstance(entry, Integral) and not isinstance(entry, bool) for entry in listed):
        raise TypeError(f"{name} must be an integer or a list of them, got {value!r}")
    if lengths and len(listed) == 1:
        listed *= lengths[0]
    if lengths and len(listed) not in lengths:
        raise ValueError(
            f"{name} must have {' or '.join(map(str, lengths))} entries, got {value!r}"
        )
    return [int(entry) for entry in listed]


def choice(name: str, value: object, meanings: Mapping[Any, Any]) -> Any:
    """What the value means. Strings match in any letter case."""
    for spelling, meaning in meanings.items():
        if (
            str(spelling).lower()
            == str(value.decode() if isinstance(value, bytes) else value).lower()
        ):
            return meaning
    raise ValueError(f"{name} must be one of {', '.join(map(repr, meanings))}, got {value!r}")


def sliding(rank: int, kernel_size: Any, stride: Any) -> Attrs:
    """A window whose stride defaults to its size."""
    ksize = integers("kernel_size", kernel_size, rank)
    unset = stride is None or (isinstance(stride, list | tuple) and not stride)
    return {"ksize": ksize, "strides": list(ksize) if unset else integers("stride", stride, rank)}


def adaptive(rank: int, output_size: Any) -> Attrs:
    if isinstance(output_size, list | tuple) and None in output_size:
        raise NotImplementedError("None in output_size stands for the input's size; give that size")
    return {"ksize": integers("output_size", output_size, rank), "adaptive": True}


def unpooled_size(rank: int, output_size: Any) -> Attrs:
    """`output_size` may be a whole channels-first shape."""
    if output_size is None:
        return {}
    return {"output_size": integers("output_size", output_size, rank, rank + 2)[-rank:]}


def spatial_part(name: str, entries: list[Any], channels_last: bool, neutral: object) -> list[Any]:
    """Drops the batch's and the channels' entries, which must be neutral."""
    channels, spatial = (entries[-1], entries[1:-1]) if channels_last else (entries[1], entries[2:])
    if entries[0] != neutral or channels != neutral:
        raise NotImplementedError(
            f"{name} must be {neutral} for the batch and the channels, got {entries}"
        )
    return spatial


def paired_paddings(name: str, pairs: Any, rank: int, channels_last: bool) -> list[int]:
    """From a [before, after] for every axis, the batch and the channels too."""
    if len(pairs) != rank + 2:
        raise ValueError(f"{name} must have a pair for each of the {rank + 2} axes, got {pairs!r}")
    listed = [integers(name, pair, 2) for pair in pairs]
    return [side for pair in spatial_part(name, listed, channels_last, [0, 0]) for side in pair]
