"""A GPU that is full, or nearly."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

import torch

import paddle_lite_ops as plo
from paddle_lite_ops.torch import functional

pytestmark = pytest.mark.gpu


def free_bytes():
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    plo.empty_cache()
    return torch.cuda.mem_get_info()[0]


def test_pytorch_gets_the_memory_that_our_pool_is_not_using(program):
    part = free_bytes() // 5
    block = plo.ops.fill_constant(shape=[part // 4], value=1)
    held = [plo.Executor(plo.CUDAPlace(0)).run(program, {}, block, None, False) for _ in range(4)]
    held.clear()
    assert torch.ones(3 * part // 4, device="cuda")[-1] == 1
    assert free_bytes() > 4 * part


@pytest.mark.parametrize(("shape", "ksize"), [((16, 256, 32, 32), 5), ((32, 512, 14, 14), 3)])
def test_a_convolution_is_accurate_with_any_workspace_that_is_left(shape, ksize):
    x = torch.randn(shape, device="cuda", requires_grad=True)
    w = torch.randn(shape[1], shape[1], ksize, ksize, device="cuda", requires_grad=True)

    def gradients(conv2d, *inputs):
        found = torch.autograd.grad(conv2d(*inputs, padding=ksize // 2).sum(), inputs)
        return [gradient.cpu().double() for gradient in found]

    def check():
        for found, exact in zip(gradients(functional.conv2d, x, w), expected, strict=True):
            assert (found - exact).abs().max() < 1e-4 * exact.abs().max()

    expected = gradients(torch.nn.functional.conv2d, x.double(), w.double())
    check()
    free_bytes()
    allowed = torch.cuda.memory_reserved() + (192 << 20)
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        check()
        with pytest.raises(torch.OutOfMemoryError):
            functional.conv2d(x, w, padding=100)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
        plo.empty_cache()


FULL = """
import torch, paddle_lite_ops as plo
x = torch.ones(8, 8, 8, 8, device="cuda")
plo.ops.relu(x)
spare, held, size = torch.empty(1 << 28, dtype=torch.uint8, device="cuda"), [], 1 << 36
while size >= 1 << 20:
    try:
        held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    except torch.OutOfMemoryError:
        size //= 2
del spare  # PyTorch keeps it, so only the library itself finds no memory.
try:
    plo.ops.{0}(x, x)
except MemoryError as error:
    print(error)
held.clear()
torch.cuda.empty_cache()
print(plo.ops.{0}(x, x).max().item())
"""


@pytest.mark.parametrize(
    ("op", "library", "value"), [("matmul", "cuBLAS", 8), ("conv2d", "cuDNN", 512)]
)
def test_a_library_without_memory_raises_a_memory_error_and_recovers(op, library, value):
    free_bytes()
    done = subprocess.run([sys.executable, "-c", FULL.format(op)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(f"{op}: {library} failed") and done.stdout.endswith(
        f"{value}.0\n"
    )


def test_the_build_holds_ptx_for_newer_gpus():
    library = Path(plo.__file__).parent / "lib/libplo_math.so"
    listed = subprocess.run(["cuobjdump", "--list-ptx", library], capture_output=True, text=True)
    assert ".ptx" in listed.stdout
