"""Published architectures take the same step with `accelerate` as without."""

import copy

import pytest

pytest.importorskip("torch")
pytest.importorskip("torchvision")
pytest.importorskip("timm")

import timm
import torch
import torchvision

from paddle_lite_ops.torch import accelerate
from paddle_lite_ops.torch._notes import taking_notes
from paddle_lite_ops.torch._takeover import _pending

FROM_TORCHVISION = {
    "resnet18": {},
    "googlenet": {"aux_logits": False, "init_weights": False},
    "inception_v3": {"aux_logits": False, "init_weights": False},
    "densenet121": {},
    "mobilenet_v3_small": {},
    "shufflenet_v2_x0_5": {},
    "regnet_y_400mf": {},
    "lraspp_mobilenet_v3_large": {"weights_backbone": None},
}
FROM_TIMM = [
    "efficientnet_b0",
    "tf_mobilenetv3_small_075",
    "poolformer_s12",
    "resnet14t",
    "resnest14d",
    "hrnet_w18_small",
    "dla46x_c",
    "nf_regnet_b0",
    "ese_vovnet19b_dw",
]


def step(model, x):
    torch.manual_seed(1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        out = model(x)
        loss = (out["out"] if isinstance(out, dict) else out).square().mean()
        loss.backward()
    events = profile.profiler.kineto_results.events()
    names = {event.name() for event in events if event.name().startswith("aten::")}
    return (loss, [p.grad for p in model.parameters()], list(model.buffers())), names


@pytest.mark.parametrize("name", [*FROM_TORCHVISION, *FROM_TIMM])
def test_the_same_step_without_pytorchs_pooling_or_upsampling(name, monkeypatch):
    monkeypatch.setattr(_pending, "FEWEST_ELEMENTS", {"cpu": 1})
    torch.manual_seed(0)
    if name in FROM_TIMM:
        model = timm.create_model(name)
    else:
        model = torchvision.models.get_model(name, **FROM_TORCHVISION[name])
    side = 107 if name == "inception_v3" else 64
    memory_format = torch.channels_last if len(name) % 2 else torch.contiguous_format
    model = model.to(torch.float64, memory_format=memory_format)
    x = torch.randn(3, 3, side, side).to(torch.float64, memory_format=memory_format)
    with taking_notes() as notes:
        actual, names = step(accelerate(copy.deepcopy(model), strict=True), x)
    torch.testing.assert_close(actual, step(model, x)[0])
    assert not [each for each in names if "pool" in each or "upsample" in each]
    assert any("norm" in call and reason is None for call, reason in notes)
