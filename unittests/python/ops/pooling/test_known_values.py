"""Worked values from other projects' tests and bug reports."""

import json

import numpy as np
import pytest

from harness import DATA, runner, under_each_kernel

CASES = json.loads((DATA / "known-values.json").read_text())["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_known_values(place, case):
    x, *others = (np.array(values, case["dtype"]) for values in case["inputs"])
    upstream = np.array(case["output_gradient"], x.dtype) if "output_gradient" in case else None
    if case["op"].startswith("unpool"):
        others = [indices.astype(np.int32) for indices in others]
    run = runner(case["op"], place, x, case["attrs"], upstream, *others)
    expected = case["outputs"] + ([] if upstream is None else [case["input_gradient"]])
    for op in [case["op"]] if upstream is None else [case["op"], case["op"] + "_grad"]:
        for kernel, results in under_each_kernel(op, place, run):
            for actual, values in zip(results, expected, strict=True):
                wanted = np.array(values, np.float32).astype(actual.dtype)
                np.testing.assert_allclose(actual, wanted, rtol=1e-6, err_msg=kernel, strict=True)
