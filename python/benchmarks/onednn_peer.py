"""oneDNN's pooling in its own layouts, on memory that is already converted and allocated."""

import ctypes
import os
import sys
from ctypes import byref, c_int64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import torch
from pooling_cases import Case
from pooling_runners import Runner

# From dnnl_types.h.
_TRAINING, _INFERENCE, _MAX, _AVERAGE, _QUERY_ARGUMENT = 64, 96, 0x1FF, 0x2FF, 255
_SRC, _DST, _WORKSPACE, _DIFF_SRC, _DIFF_DST = 1, 17, 64, 129, 145
_DTYPES = {torch.float16: 1, torch.bfloat16: 2, torch.float32: 3}


class _Argument(ctypes.Structure):
    _fields_ = (("number", ctypes.c_int), ("memory", c_void_p))


@cache
def _library() -> Any:
    """PLO_BENCH_ONEDNN names another copy than pip's."""
    named = os.environ.get("PLO_BENCH_ONEDNN")
    for path in (named or Path(sys.prefix, "lib/libdnnl.so.3"), "libdnnl.so.3"):
        try:
            library = ctypes.CDLL(str(path))
        except OSError as error:
            if named:
                raise SystemExit(f"PLO_BENCH_ONEDNN cannot be loaded: {error}") from None
            continue
        library.dnnl_version.restype = ctypes.POINTER(ctypes.c_int * 3)
        library.dnnl_fmt_tag2str.restype = ctypes.c_char_p
        library.dnnl_primitive_desc_query_md.restype = c_void_p
        library.dnnl_memory_desc_get_size.restype = ctypes.c_size_t
        return library
    return None


def version() -> str | None:
    return None if _library() is None else ".".join(map(str, _library().dnnl_version().contents))


def _create(kind: str, *arguments: object) -> c_void_p:
    """The few small objects of a case are never destroyed."""
    made = c_void_p()
    if status := getattr(_library(), f"dnnl_{kind}")(byref(made), *arguments):
        raise NotImplementedError(f"dnnl_{kind} gave {status}")
    return made


@cache
def _engine() -> c_void_p:
    return _create("engine_create", 1, ctypes.c_size_t(0))


def _tag(name: str) -> int:
    return next(tag for tag in range(400) if _library().dnnl_fmt_tag2str(tag) == name.encode())


def _sizes(values: Any) -> Any:
    return (c_int64 * 12)(*values)


def _runner(case: Case, x: Any, upstream: Any, windows: list[Any], layout: str) -> Runner:
    library, engine = _library(), _engine()
    large, small = (
        _create(
            "memory_desc_create_with_tag",
            x.ndim,
            _sizes(tensor.shape),
            _DTYPES[x.dtype],
            _tag(layout),
        )
        for tensor in (x, upstream)
    )
    sizes, strides, dilations, before, after = zip(*windows, strict=True)
    geometry = list(map(_sizes, (strides, sizes, [step - 1 for step in dilations], before, after)))
    algorithm, kind = (
        _MAX if case.is_max else _AVERAGE,
        _INFERENCE if case.pass_name == "infer" else _TRAINING,
    )
    forward = _create(
        "pooling_forward_primitive_desc_create",
        engine,
        kind,
        algorithm,
        large,
        small,
        *geometry,
        None,
    )
    passes = [(forward, (_SRC, _DST, _WORKSPACE))]
    if case.with_gradient:
        backward = _create(
            "pooling_backward_primitive_desc_create",
            engine,
            algorithm,
            large,
            small,
            *geometry,
            forward,
            None,
        )
        passes.append((backward, (_DIFF_DST, _DIFF_SRC, _WORKSPACE)))

    tensors: dict[int, Any] = {}
    calls = []
    for description, numbers in passes:
        bound = []
        for number in numbers:
            held = c_void_p(
                library.dnnl_primitive_desc_query_md(description, _QUERY_ARGUMENT, number)
            )
            if count := -(-library.dnnl_memory_desc_get_size(held) // x.element_size()):
                tensor = tensors.setdefault(number, torch.randn(count, dtype=x.dtype))
                bound.append(
                    _Argument(
                        number, _create("memory_create", held, engine, c_void_p(tensor.data_ptr()))
                    )
                )
        calls.append((_create("primitive_create", description), (_Argument * len(bound))(*bound)))
    stream = _create("stream_create", engine, 1)

    def run() -> list[Any]:
        for primitive, arguments in calls:
            if library.dnnl_primitive_execute(primitive, stream, len(arguments), arguments):
                raise RuntimeError(f"oneDNN failed on {case}")
        library.dnnl_stream_wait(stream)
        return list(tensors.values())

    return run


def runners(case: Case, x: Any, upstream: Any) -> list[Runner]:
    """Channels-last and blocked. For the index pass it keeps its own record of the winners."""
    windows, axes = case.windows(upstream.shape[2:]), "cde"[: x.ndim - 2]
    if windows is None or case.layout != "last":
        return []
    block = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8
    found = []
    for layout in (f"a{axes}b", f"aB{axes}{block}b"):
        try:
            found.append(_runner(case, x, upstream, windows, layout))
        except NotImplementedError:
            continue
    return found
