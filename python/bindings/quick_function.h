#pragma once

#include <pybind11/pybind11.h>

#include <functional>
#include <span>

namespace plo::python {

using QuickBody = std::function<pybind11::object(std::span<PyObject* const>)>;

// A Python function of `count` positional arguments. It skips pybind11's dispatch, which costs as
// much as a tiny op's kernel, but translates exceptions in the same way.
pybind11::object MakeQuickFunction(size_t count, QuickBody body);

}  // namespace plo::python
