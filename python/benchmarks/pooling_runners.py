"""A case as a call to this library and to PyTorch. Each returns the output, then any mask and gradient."""

from collections.abc import Callable
from typing import Any

import torch
from pooling_cases import Case
from report import executor_on, random_tensor

import paddle_lite_ops as plo

Runner = Callable[[], list[Any]]


def torch_forward(case: Case, x: Any) -> list[Any]:
    function = getattr(torch.nn.functional, f"{case.kind}_pool{len(case.size)}d")
    options: dict[str, Any] = {"return_indices": True} if case.with_mask else {}
    if not case.adaptive:
        options |= {"stride": case.stride, "padding": case.pad, "ceil_mode": case.ceil_mode}
        options |= {"dilation": case.dilation} if case.is_max else {}
    results = function(x, case.size, **options)
    return list(results) if case.with_mask else [results]


def inputs_for(case: Case) -> tuple[Any, Any]:
    """The input and the output's gradient."""
    torch.manual_seed(0)
    x = random_tensor(case.shape, case.device, case.layout, case.dtype)
    pooled = (*case.shape[:2], *torch_forward(case, x[:1, :1].float())[0].shape[2:])
    return x, random_tensor(pooled, case.device, case.layout, case.dtype)


def ours(case: Case, x: Any, upstream: Any, **options: Any) -> Runner:
    program, rank = plo.Program(), len(case.size)
    with plo.program_guard(program):
        variable, feed = plo.data("x", x.shape, x.dtype), {"x": x}
        op = getattr(plo.ops, f"max_pool{rank}d_with_index" if case.with_mask else f"pool{rank}d")
        results = op(variable, **case.attrs(), **options)
        fetches = list(results) if case.with_mask else [results]
        if case.with_gradient:
            fetches += plo.gradients(fetches[0], variable, plo.data("dy", upstream.shape, x.dtype))
            feed["dy"] = upstream
    executor = executor_on(case.device)
    return lambda: executor.run(program, feed, fetches, return_numpy=False)


def pytorch(
    case: Case, x: Any, upstream: Any, forward: Callable[[Any], list[Any]] | None = None
) -> Runner:
    def run() -> list[Any]:
        leaf = x.detach().requires_grad_(case.with_gradient)
        results = forward(leaf) if forward else torch_forward(case, leaf)
        if case.with_gradient:
            (gradient,) = torch.autograd.grad(results[0], leaf, upstream)
            # A global average's may be a broadcast view, which its user would have to write out.
            results.append(
                torch.empty_like(x).copy_(gradient) if 0 in gradient.stride() else gradient
            )
        return results

    return run


def check(case: Case, x: Any, upstream: Any, results: list[Any]) -> None:
    """Maxima and indices must equal PyTorch's in at least float32; the rest agree within rounding."""
    wide = torch.promote_types(x.dtype, torch.float32)
    # On a GPU its channels-last gradient of a padded average is wrong. With one channel,
    # `contiguous` would keep the strides that choose that kernel.
    plain = {"dtype": wide, "memory_format": torch.contiguous_format, "copy": True}
    expected = pytorch(case, x.to(**plain), upstream.to(**plain))()
    exact = case.is_max + case.with_mask
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        rtol, atol = (0, 0) if number < exact else (max(torch.finfo(x.dtype).eps, 1e-5), 1e-4)
        actual = torch.from_dlpack(result).to(wanted.dtype)
        torch.testing.assert_close(
            actual, wanted, rtol=rtol, atol=atol, msg=f"{case} differs from PyTorch"
        )
