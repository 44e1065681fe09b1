"""The files that are written from the registry. Running this rewrites them."""

import paddle_lite_ops as plo
from harness import ROOT
from paddle_lite_ops._registry import _op_docs

PATHS = {
    ROOT / "docs/ops.md": _op_docs.reference,
    ROOT / "python/paddle_lite_ops/ops.pyi": _op_docs.stubs,
}


def text_of(path):
    return PATHS[path](plo.op_info(type) for type in plo.list_ops() if "__" not in type)


if __name__ == "__main__":
    for path in PATHS:
        path.write_text(text_of(path))
