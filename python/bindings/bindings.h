#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>

#include "paddle_lite_ops/framework/grad_context.h"
#include "paddle_lite_ops/framework/tensor.h"
#include "python/bindings/dlpack_abi.h"

// A shape crosses as a list, as any vector does.
template <typename T>
struct pybind11::detail::type_caster<plo::detail::CheckedVector<T>>
    : list_caster<plo::detail::CheckedVector<T>, T> {};

namespace plo::python {

namespace py = pybind11;

void BindTensors(py::module_& module);
void BindInference(py::module_& module);
void BindNumpyCalls(py::module_& module);
void BindTorchCalls(py::module_& module);
void BindTorchModules(py::module_& module);
void BindRegistry(py::module_& module);
void BindPrograms(py::module_& module);
void BindDescriptions(py::module_& module);
void BindSaved(py::module_& module);
void BindExecution(py::module_& module);

// A pointer that keeps a Python object alive, and may be dropped on any thread.
std::shared_ptr<void> Keep(py::object owner, void* pointer);

// programs.cc
std::vector<Var> ToVars(const std::vector<int>& ids);

// numpy.cc. Both share the memory where they can.
Tensor FromNumpy(const py::handle& array);
py::object ToNumpy(Tensor tensor);
py::object NumpyDType(DType dtype);

// dlpack.cc. With `hold`, memory on a GPU is given back only once the context's stream has passed
// the work that was queued when the last Tensor let go of it.
Tensor FromDlpack(const py::capsule& capsule, const RunContext& context, bool hold);
Tensor FromDlpackView(const dlpack::View& view, std::shared_ptr<void> memory,
                      const RunContext& context);
// Likewise through its library's exchange interface, which orders no streams. Nothing if that
// declines.
std::optional<Tensor> FromExchange(const py::object& offer, const py::handle& array,
                                   const RunContext& context, bool hold);
py::capsule ToDlpack(const Tensor& tensor, bool versioned, bool copied);

// attributes.cc. None stands for the default.
AttributeMap ToAttributes(const detail::OpInfo& op, const py::dict& attrs);
// The same, with the op named in errors.
AttributeMap ToAttributesOfCall(const detail::OpInfo& op, const py::dict& attrs);
py::object FromAttribute(const Attribute& value);
DType ToDType(const py::handle& dtype);

}  // namespace plo::python
