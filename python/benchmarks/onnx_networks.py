"""Networks with random weights, as PyTorch exports them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
import torchvision
from onnx_architectures import Detector, SuperResolution, UNet, mobile_vit


class Network(NamedTuple):
    make: Callable[[], Any]
    side: int  # Of the images that it is timed on.
    unit: int = 1  # What the sides must be multiples of.


class _Segmenter(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = torchvision.models.get_model(name, weights_backbone=None)

    def forward(self, image: Any) -> Any:
        return self.model(image)["out"]


def _torchvision(name: str, **options: Any) -> Network:
    return Network(partial(torchvision.models.get_model, name, **options), 224)


NETWORKS = {
    "resnet18": _torchvision("resnet18"),
    "googlenet": _torchvision("googlenet", init_weights=False, aux_logits=False),
    "squeezenet1_1": _torchvision("squeezenet1_1"),
    "densenet121": _torchvision("densenet121"),
    "mobilenet_v2": _torchvision("mobilenet_v2"),
    "deeplabv3": Network(partial(_Segmenter, "deeplabv3_resnet50"), 256),
    "lraspp": Network(partial(_Segmenter, "lraspp_mobilenet_v3_large"), 512),
    "unet": Network(UNet, 256),
    "detector": Network(Detector, 640),
    "super_resolution": Network(SuperResolution, 160),
    "convnext": _torchvision("convnext_tiny"),
    "hrnet": Network(partial(timm.create_model, "hrnet_w18_small"), 224, 32),
    "mobilevit": Network(mobile_vit, 256, 64),
    "tf_efficientnet": Network(partial(timm.create_model, "tf_efficientnet_b0"), 224),
}


def build(name: str) -> Any:
    """With the default weights the image fades out of the results; these keep every layer alive."""
    torch.manual_seed(0)
    model = NETWORKS[name].make()
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.kaiming_normal_(layer.weight)
            if layer.bias is not None:
                torch.nn.init.normal_(layer.bias, std=0.1)
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
            torch.nn.init.normal_(layer.bias, std=0.2)
            layer.momentum = 1
        if hasattr(layer, "layer_scale"):
            torch.nn.init.constant_(layer.layer_scale, 0.3)
    with torch.no_grad():
        model(torch.randn(3, 3, 192, 192))
    return model.eval()


def export(model: Any, path: Path, dynamo: bool) -> Path:
    """By one of PyTorch's two exporters. The input is `image`, of any batch, height and width."""
    axes = {0: "batch", 2: "height", 3: "width"}
    options: dict[str, Any] = {"dynamic_axes": {"image": axes}}
    if dynamo:
        options = {"dynamic_shapes": (dict.fromkeys(axes, torch.export.Dim.DYNAMIC),)}
    example = torch.randn(2, 3, 192, 256)
    torch.onnx.export(
        model, (example,), path, input_names=["image"], dynamo=dynamo, verbose=False, **options
    )
    return path
