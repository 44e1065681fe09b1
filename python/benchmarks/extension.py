"""Times building one op here and as a PyTorch C++ extension. See docs/performance.md."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from report import make_parser, publish, table
from timing import cpu_name

OURS = Path(__file__).parents[2] / "docs/examples/plugins/softplus_op.cc"

# The same op: a check of its attribute, shapes without data, a gradient, and two dtypes.
THEIRS = """\
#include <torch/extension.h>

at::Tensor Shaped(const at::Tensor& x, double beta) {
  TORCH_CHECK(beta > 0, "beta must be greater than 0, got ", beta);
  return at::empty_like(x, at::MemoryFormat::Contiguous);
}

at::Tensor Softplus(const at::Tensor& given, double beta) {
  at::Tensor input = given.contiguous(), result = Shaped(input, beta);
  AT_DISPATCH_FLOATING_TYPES(input.scalar_type(), "softplus", [&] {
    const scalar_t* x = input.data_ptr<scalar_t>();
    scalar_t* out = result.data_ptr<scalar_t>();
    for (int64_t i = 0, n = input.numel(); i < n; ++i) {
      out[i] = std::fmax(x[i], 0) + std::log1p(std::exp(-beta * std::abs(x[i]))) / beta;
    }
  });
  return result;
}

at::Tensor SoftplusGrad(const at::Tensor& given, const at::Tensor& given_grad, double beta) {
  at::Tensor input = given.contiguous(), upstream = given_grad.contiguous();
  at::Tensor result = Shaped(input, beta);
  AT_DISPATCH_FLOATING_TYPES(input.scalar_type(), "softplus_grad", [&] {
    const scalar_t *x = input.data_ptr<scalar_t>(), *out_grad = upstream.data_ptr<scalar_t>();
    scalar_t* x_grad = result.data_ptr<scalar_t>();
    for (int64_t i = 0, n = input.numel(); i < n; ++i) {
      x_grad[i] = out_grad[i] / (1 + std::exp(-beta * x[i]));
    }
  });
  return result;
}

struct Function : torch::autograd::Function<Function> {
  static at::Tensor forward(torch::autograd::AutogradContext* c, const at::Tensor& x, double beta) {
    c->save_for_backward({x});
    c->saved_data["beta"] = beta;
    const at::AutoDispatchBelowADInplaceOrView below;
    static auto op = c10::Dispatcher::singleton().findSchemaOrThrow("mylib::softplus", "");
    return op.typed<decltype(Softplus)>().call(x, beta);
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* c,
                                                 torch::autograd::variable_list grads) {
    const double beta = c->saved_data["beta"].toDouble();
    return {SoftplusGrad(c->get_saved_variables()[0], grads[0], beta), at::Tensor()};
  }
};

at::Tensor WithGradient(const at::Tensor& x, double beta) { return Function::apply(x, beta); }

TORCH_LIBRARY(mylib, m) { m.def("softplus(Tensor x, float beta=1) -> Tensor"); }
TORCH_LIBRARY_IMPL(mylib, CPU, m) { m.impl("softplus", Softplus); }
TORCH_LIBRARY_IMPL(mylib, Meta, m) { m.impl("softplus", Shaped); }
TORCH_LIBRARY_IMPL(mylib, Autograd, m) { m.impl("softplus", WithGradient); }
"""

# Imports are not timed. Both run the op afterwards.
PROGRAM = """
import math, sys, time
{imports}
start = time.perf_counter()
load('softplus', [sys.argv[1]], build_directory=sys.argv[2], {options})
print(time.perf_counter() - start)
assert abs(float({call}) - math.log(2)) < 1e-6
"""
PROGRAMS = {
    "paddle_lite_ops": PROGRAM.format(
        imports="import paddle_lite_ops as plo; load = plo.cpp_extension.load",
        options="",
        call="plo.ops.mylib__softplus(0.0)",
    ),
    "PyTorch": PROGRAM.format(
        imports="import torch; from torch.utils.cpp_extension import load",
        options="extra_cflags=['-O2'], is_python_module=False",
        call="torch.ops.mylib.softplus(torch.zeros(()))",
    ),
}


def seconds_to_load(program: str, source: Path) -> list[float]:
    """In new processes: with an empty cache, then with a full one."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", program, str(source), cache]
        # PyTorch would put a compiler cache, if there is one, behind its own.
        environment = os.environ | {"TORCH_NO_COMPILER_WRAPPER": "1", "CCACHE_DISABLE": "1"}
        return [float(subprocess.check_output(command, env=environment)) for _ in range(2)]


def main() -> None:
    arguments = make_parser("extension", __doc__).parse_args()
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        theirs = Path(folder, "softplus.cpp")
        theirs.write_text(THEIRS)
        for (name, program), source in zip(PROGRAMS.items(), (OURS, theirs), strict=True):
            rounds = [seconds_to_load(program, source) for _ in range(3)]
            medians = map(statistics.median, zip(*rounds, strict=True))
            rows[name] = (len(source.read_text().splitlines()), *medians)
    lines = (
        [name, str(size), f"{first:.1f} s", f"{cached:.3f} s"]
        for name, (size, first, cached) in rows.items()
    )
    publish(
        arguments.output,
        "extension",
        cpu_name(),
        table(["Framework", "Lines", "First load", "Cached load"], lines),
        rows,
    )


if __name__ == "__main__":
    main()
