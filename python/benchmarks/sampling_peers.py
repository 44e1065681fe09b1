"""The CPU's other resizers: ONNX Runtime, and for photographs Pillow and OpenCV."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import helper, numpy_helper
from PIL import Image
from report import Row, table
from sampling_cases import Case
from timing import OnOwnThreads, time_interleaved

import paddle_lite_ops as plo


def _node(case: Case, inputs: list[Any]) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The operator, its other inputs in order, and its attributes."""
    how, x = case.arguments, inputs[0]
    if case.function == "pad":
        pads = np.array([0, 0, *how["pad"][::2]] * 2)
        mode = {"replicate": "edge", "circular": "wrap"}.get(how["mode"], how["mode"])
        return "Pad", {"pads": pads}, {"mode": mode}
    if case.function == "grid_sample":
        return "GridSample", {"grid": inputs[1]}, {"padding_mode": how.get("padding_mode", "zeros")}
    if case.function == "roi_align":
        attrs = dict.fromkeys(["output_height", "output_width"], how["output_size"])
        boxes = {"rois": inputs[1][:, 1:], "images": inputs[1][:, 0].astype("int64")}
        return "RoiAlign", boxes, attrs | {"sampling_ratio": max(how["sampling_ratio"], 0)}
    sizes = how.get("size") or [int(n * how["scale_factor"]) for n in x.shape[2:]]
    mode = {"nearest": "nearest", "bicubic": "cubic"}.get(how["mode"], "linear")
    rule = "align_corners" if how.get("align_corners") else "half_pixel"
    attrs = {
        "mode": mode,
        "coordinate_transformation_mode": "asymmetric" if mode == "nearest" else rule,
        "nearest_mode": "floor",
        "antialias": int(how.get("antialias", 0)),
    }
    return "Resize", {"sizes": np.array([*x.shape[:2], *sizes])}, attrs


def onnx_runtime(case: Case, tensors: list[Any], threads: int) -> Callable[[], object]:
    inputs = [tensor.numpy() for tensor in tensors]
    type, constants, attrs = _node(case, inputs)
    names = ["x", *[""] * 2 * (type == "Resize"), *constants]
    graph = helper.make_graph(
        [helper.make_node(type, names, ["y"], **attrs)],
        case.name,
        [helper.make_tensor_value_info("x", 1, inputs[0].shape)],
        [helper.make_tensor_value_info("y", 1, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return OnOwnThreads(session.run, None, {"x": inputs[0]})


def shrinking_photos(threads: int) -> tuple[str, list[Row]]:
    """One uint8 image to 224 x 224. OpenCV's only filter that antialiases is its area."""
    import cv2

    cv2.setNumThreads(threads)
    rows: list[Row] = []
    for height, width in ((375, 500), (720, 1280), (3000, 4000)):
        photo = np.random.default_rng(0).integers(0, 256, (1, height, width, 3), "uint8")
        picture, tensor = Image.fromarray(photo[0]), torch.from_numpy(photo).movedim(-1, 1)
        for mode, name in (("linear", "bilinear"), ("cubic", "bicubic"), ("area", "box")):
            how: dict[str, Any] = {"mode": mode, "antialias": True, "exclude_outside": True}
            runs: dict[str, Callable[[], object]] = {
                "ours": partial(plo.ops.resize, photo, size=224, data_format="NHWC", **how),
                "Pillow": partial(picture.resize, (224, 224), Image.Resampling[name.upper()]),
            }
            if mode == "area":
                area = cv2.INTER_AREA
                runs["OpenCV"] = partial(cv2.resize, photo[0], (224, 224), interpolation=area)
            else:
                shrink = torch.nn.functional.interpolate
                runs["PyTorch"] = partial(shrink, tensor, 224, mode=name, antialias=True)
            rows.append({"Photo": f"{width} x {height}", "Filter": mode} | time_interleaved(runs))
    peers = ["Pillow", "OpenCV", "PyTorch"]
    lines = [
        [row["Photo"], row["Filter"], f"{row['ours'] * 1e6:.0f}"]
        + [f"{row[peer] / row['ours']:.1f}" if peer in row else "" for peer in peers]
        for row in rows
    ]
    return table(["Photo", "Filter", "µs", *(f"Speed over {p}'s" for p in peers)], lines), rows
