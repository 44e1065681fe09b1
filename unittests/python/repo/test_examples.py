"""The programs in docs/examples/, and the Python in the README and the docs."""

import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from harness import ROOT


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=ROOT)


def demo(*arguments):
    return run(sys.executable, ROOT / "docs/examples/demo.py", *arguments)


def test_the_engine_links_math_alone(library):
    engine = library("").with_name("engine")
    assert run(engine).stdout.splitlines() == [
        "shape: 1 1 1 2",
        "max: 5 8",
        "mask: 1 6",
        "gradient: 0 10 0 0 0 0 20 0",
        "unpooled: 0 5 0 0 0 0 8 0",
        "average: 3.25 4",
    ]
    assert "libpaddle_lite_ops" not in run("ldd", engine).stdout


def test_the_demo_draws_a_users_image(tmp_path):
    Image.fromarray(np.arange(35, dtype=np.uint16).reshape(5, 7) * 1000).save(tmp_path / "grey.png")
    printed = demo(tmp_path / "grey.png", "--output", tmp_path / "demo.png").stdout
    assert "A photograph, [1, 3, 5, 7]" in printed
    assert re.search(r"max_pool3d_with_index_grad +\w+ +\d+ µs", printed)
    with Image.open(tmp_path / "demo.png") as picture:
        assert picture.size == (1200, 850)


def test_the_demo_refuses_a_file_that_is_no_image():
    refused = demo(__file__)
    assert refused.returncode == 2
    assert "cannot read the image" in refused.stderr


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_in_the_docs_runs(page):
    if re.search(r"(?m)^import torch", page.read_text()):
        pytest.importorskip("torch")
    result = run(
        sys.executable, "-c", "\n".join(re.findall(r"(?s)```python\n(.*?)```", page.read_text()))
    )
    assert (result.returncode, result.stderr) == (0, "")
