"""A case as a call to each peer. A peer that cannot run a case gives no runner."""

import math
import os
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import onednn_peer
import torch
from pooling_cases import Case
from pooling_runners import Runner, ours, pytorch, torch_forward
from timing import OnOwnThreads

import paddle_lite_ops as plo


def torch_compile(case: Case, x: Any, upstream: Any) -> list[Runner]:
    torch.compiler.reset()
    compiled = torch.compile(lambda leaf: torch_forward(case, leaf), dynamic=False)
    return [pytorch(case, x, upstream, compiled)]


def cudnn(case: Case, x: Any, upstream: Any) -> list[Runner]:
    """Through our kernel of that name, which only calls it."""
    run = ours(case, x, upstream)

    def forced() -> list[Any]:
        with plo.use_kernel("cudnn"):
            return run()

    try:
        return [] if case.with_mask or not forced() else [forced]
    except NotImplementedError:
        return []


def jax(case: Case, x: Any, upstream: Any) -> list[Runner]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    windows = case.windows(upstream.shape[2:])
    if windows is None or case.with_mask or (case.with_gradient and max(case.dilation) > 1):
        return []
    last, whole = case.layout == "last", (1, 1, 1, 0, 0)
    sizes, strides, dilations, *pads = zip(
        whole, *([*windows, whole] if last else [whole, *windows]), strict=True
    )
    initial, combine = (-math.inf, jax.lax.max) if case.is_max else (0.0, jax.lax.add)

    def pool(array: Any) -> Any:
        padding = list(zip(*pads, strict=True))
        pooled = jax.lax.reduce_window(
            array, initial, combine, sizes, strides, padding, window_dilation=dilations
        )
        return pooled if case.is_max else pooled / math.prod(sizes)

    def step(array: Any, gradient: Any) -> list[Any]:
        if not case.with_gradient:
            return [pool(array)]
        pooled, pull_back = jax.vjp(pool, array)
        return [pooled, *pull_back(gradient)]

    arrays = [
        jax.numpy.from_dlpack(tensor.movedim(1, -1) if last else tensor) for tensor in (x, upstream)
    ]
    compiled = jax.jit(step)
    return [lambda: compiled(*arrays)]


def onnxruntime(case: Case, x: Any, upstream: Any) -> list[Runner]:
    """It has no gradients. A channels-last model transposes, which its optimizer may fold away."""
    import onnxruntime
    from onnx import helper

    windows = case.windows(upstream.shape[2:])
    if windows is None or case.with_gradient or x.dtype == torch.bfloat16:
        return []
    sizes, strides, dilations, before, after = map(list, zip(*windows, strict=True))
    type = "MaxPool" if case.is_max else "AveragePool"
    attrs: dict[str, Any] = {"kernel_shape": sizes, "strides": strides, "pads": before + after}
    attrs |= {"dilations": dilations} if case.is_max else {"count_include_pad": 1}
    if case.adaptive and math.prod(case.size) == 1 and not case.with_mask:
        type, attrs = f"Global{type}", {}
    names, last, axes = ["y", "mask"][: 1 + case.with_mask], case.layout == "last", range(2, x.ndim)
    array = (x.movedim(1, -1) if last else x).numpy()
    inner = [f"{name}_first" if last else name for name in ["x", *names]]
    nodes = [helper.make_node(type, inner[:1], inner[1:], **attrs)]
    if last:
        nodes.insert(
            0,
            helper.make_node(
                "Transpose", ["x"], inner[:1], perm=[0, x.ndim - 1, *(axis - 1 for axis in axes)]
            ),
        )
        nodes += [
            helper.make_node("Transpose", [f"{name}_first"], [name], perm=[0, *axes, 1])
            for name in names
        ]
    given = helper.make_tensor_value_info(
        "x", helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )
    graph = helper.make_graph(
        nodes, case.name, [given], list(map(helper.make_empty_tensor_value_info, names))
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = plo.get_num_threads(), 3
    # Its threads would otherwise spin through the next peer's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )

    def run() -> list[Any]:
        results = session.run(None, {"x": array})
        return [
            result.transpose(0, -1, *(axis - 1 for axis in axes)) if last else result
            for result in results
        ]

    return [OnOwnThreads(run)]


Peer = Callable[[Case, Any, Any], list[Runner]]
# Where a peer gives several runners, the fastest counts.
PEERS: dict[str, dict[str, Peer]] = {
    "cuda": {
        "torch": lambda *given: [pytorch(*given)],
        "compile": torch_compile,
        "cudnn": cudnn,
        "jax": jax,
    },
    "cpu": {
        "torch": lambda *given: [pytorch(*given)],
        "onnxruntime": onnxruntime,
        "onednn": onednn_peer.runners,
    },
}


def version_of(peer: str) -> str | None:
    """None if it is not installed."""
    if peer == "onednn":
        return onednn_peer.version()
    if peer == "cudnn":
        return str(torch.backends.cudnn.version()) if "cudnn" in plo.kernels("pool2d") else None
    try:
        return version({"compile": "torch"}.get(peer, peer))
    except PackageNotFoundError:
        return None
