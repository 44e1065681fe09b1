"""Caffe and darknet, as OpenCV's importers run them."""

import cv2
import numpy as np
import pytest
from peers import agree, draws, pool

from paddle_lite_ops.conventions import caffe, darknet


def forward(net, x):
    net.setInput(x)
    return net.forward()


def as_bytes(text):
    return np.frombuffer(text.encode(), np.uint8)


@pytest.mark.parametrize("kind", ["MAX", "AVE"])
def test_caffe(kind):
    for d in draws(2):
        parameters = {"pool": kind}
        for name, pair in (
            ("kernel", d.ksize),
            ("stride", d.strides),
            ("pad", d.pick(d.pads, [0, 0])),
        ):
            parameters |= {f"{name}_h": pair[0], f"{name}_w": pair[1]}
        fields = " ".join(f"{name}: {value}" for name, value in parameters.items())
        text = f'input: "x" layer {{ name: "p" type: "Pooling" bottom: "x" top: "p" pooling_param {{ {fields} }} }}'
        theirs = forward(cv2.dnn.readNetFromCaffe(as_bytes(text)), d.x)
        (ours,) = pool(d.x, caffe("Pooling", **parameters))
        if parameters["pad_h"] or parameters["pad_w"]:
            # Once an axis is padded, Caffe drops a window past the input on both; OpenCV only on that one.
            spare = [
                slice(-(-size // stride) if pad == 0 else None)
                for size, stride, pad in zip(d.x.shape[2:], d.strides, d.pads, strict=True)
            ]
            theirs = theirs[(..., *spare)]
        # For a window past the input, OpenCV gives a maximum of 0 and an average of NaN.
        agree(np.nan_to_num(ours, neginf=0), np.nan_to_num(theirs), (d.x.shape, parameters))


def test_darknet():
    for d in draws(2):
        parameters = {"size": min(d.ksize), "stride": d.strides[0]}
        if d.flag():
            parameters["padding"] = int(d.random.integers(parameters["size"]))
        fields = "\n".join(f"{name}={value}" for name, value in parameters.items())
        text = (
            f"[net]\nchannels=3\nheight={d.x.shape[2]}\nwidth={d.x.shape[3]}\n[maxpool]\n{fields}\n"
        )
        theirs = forward(cv2.dnn.readNetFromDarknet(as_bytes(text)), d.x)
        agree(pool(d.x, darknet("maxpool", **parameters))[0], theirs, (d.x.shape, parameters))
