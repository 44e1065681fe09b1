"""Models that were pickled or exported with version 0.1, which data/torch-0.1/make.py made."""

import pytest

pytest.importorskip("torch")

import torch
from torch import nn

from harness import ROOT, kernels_run
from paddle_lite_ops.torch import accelerate

DATA = ROOT / "unittests/python/data/torch-0.1"


def load(name):
    return torch.load(DATA / name, weights_only=False)


def assert_our_kernels_give(expected, model, *inputs):
    assert kernels_run(lambda: torch.testing.assert_close(model(*inputs), expected))


def test_every_kind_of_module_opens_as_pytorchs_class_and_is_still_accelerated():
    cases = load("modules.pt")
    assert len(cases) == 21
    for name, (module, inputs, expected) in cases.items():
        assert type(module) is getattr(nn, name)
        assert_our_kernels_give(expected, module, *inputs)


def test_strict_is_kept():
    cases = load("modules.pt")
    with pytest.raises(NotImplementedError, match="strict"):
        cases["MaxPool2d"][0](torch.empty(1, 4, 4, device="meta"))
    with pytest.warns(UserWarning, match="meta"):
        accelerate(nn.Identity())  # A reason is told once after each call.
        assert cases["MaxPool1d"][0](torch.empty(1, 4, device="meta")).shape == (1, 2)


def test_an_fx_graph_opens():
    x, results = load("results.pt")
    assert_our_kernels_give(results["pooling"], load("pooling-fx.pt"), x)


@pytest.mark.parametrize("name", ["pooling", "convolution", "generic"])
def test_an_exported_program_runs_and_trains(name):
    x, results = load("results.pt")
    model = torch.export.load(DATA / f"{name}.pt2").module()
    assert_our_kernels_give(results[name], model, x)
    # Each model is piecewise linear, with its kinks on rays from 0, so the gradient gives the result.
    (grad,) = torch.autograd.grad(model(x.requires_grad_()).sum(), x)
    offset = model(torch.zeros_like(x)).sum()
    torch.testing.assert_close((grad * x).sum() + offset, results[name].sum(), atol=1e-4, rtol=1e-5)
