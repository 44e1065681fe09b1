import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import paddle_lite_ops as plo
from paddle_lite_ops import _core

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Reused memory must not hide an element that a kernel left unwritten.
_core.set_poison(True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _core.gpu_count():
        pytest.skip("there is no GPU")


def _require_pytorch(report):
    """Under PLO_TEST_TORCH, what is skipped for want of the torch dependency group fails."""
    if os.environ.get("PLO_TEST_TORCH") and report.skipped and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2]
        if re.search(r"could not import '(torch|timm|onnxscript|paddle_lite_ops\.torch)", reason):
            report.outcome, report.longrepr = "failed", f"PLO_TEST_TORCH is set. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _require_pytorch((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _require_pytorch((yield))


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("cuda", marks=pytest.mark.gpu),
        pytest.param("side_stream", marks=pytest.mark.gpu),
    ]
)
def torch_device(request):
    """PyTorch's name for the device. Work that strays from the side stream has to wait."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    if request.param != "side_stream":
        yield request.param
        return
    torch.cuda._sleep(10_000_000)
    with torch.cuda.stream(torch.cuda.Stream()):
        yield "cuda"
    torch.cuda.synchronize()


@pytest.fixture(
    params=[plo.CPUPlace(), pytest.param(plo.CUDAPlace(0), marks=pytest.mark.gpu)],
    ids=["cpu", "cuda"],
)
def place(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def _own_build_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLO_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def program():
    """A new program, as the default one."""
    main = plo.Program()
    with plo.program_guard(main):
        yield main


@pytest.fixture
def threads():
    """Restores the thread count afterwards."""
    before = plo.get_num_threads()
    yield plo.set_num_threads
    plo.set_num_threads(before)


@pytest.fixture(scope="session")
def library():
    """The path of a library of ops that the C++ tests' build made."""
    if "PLO_TEST_BUILD" not in os.environ:
        pytest.fail("these tests need the libraries that `./run test` builds")
    return lambda name: Path(os.environ["PLO_TEST_BUILD"]) / f"lib{name}.so"


@pytest.fixture(scope="session")
def sample_ops(library):
    plo.load_op_library(library("sample_ops"))
