// The commonest immediate call, without any Python: NumPy arrays by position, and attributes.

#include <pybind11/numpy.h>

#include <algorithm>

#include "paddle_lite_ops/framework/executor.h"
#include "paddle_lite_ops/framework/registry.h"
#include "python/bindings/bindings.h"
#include "python/bindings/quick_function.h"
#include "python/bindings/without_gil.h"

namespace plo::python {
namespace {

// Keywords, converted. A loop passes the very same objects each time, and so converts them once.
class Keywords {
 public:
  Keywords(const detail::OpInfo& op, const py::dict& attrs)
      : attrs_(ToAttributesOfCall(op, attrs)) {
    for (const auto& [name, value] : attrs) {
      given_.emplace_back(
          py::reinterpret_borrow<py::object>(name),
          IsFrozen(value) ? py::reinterpret_borrow<py::object>(value) : py::object());
    }
  }

  const AttributeMap& attrs() const { return attrs_; }

  bool Match(const py::dict& attrs) const {
    if (attrs.size() != given_.size()) return false;
    auto next = given_.begin();
    for (const auto& [name, value] : attrs) {
      if (!name.is(next->first) || !value.is(next->second)) return false;
      ++next;
    }
    return true;
  }

 private:
  static bool IsPlainScalar(py::handle value) {
    PyObject* object = value.ptr();
    return PyLong_CheckExact(object) || PyBool_Check(object) || PyFloat_CheckExact(object) ||
           PyUnicode_CheckExact(object) || value.is_none();
  }

  static bool IsFrozen(py::handle value) {
    return PyTuple_CheckExact(value.ptr()) ? std::all_of(value.begin(), value.end(), IsPlainScalar)
                                           : IsPlainScalar(value);
  }

  AttributeMap attrs_;
  std::vector<std::pair<py::object, py::object>> given_;  // Without the values that could change.
};

class NumpyCall {
 public:
  // `inputs` has the slot of each positional argument, and `results` that of each result.
  // `pack` is given the results if there are several.
  NumpyCall(const std::string& type, std::vector<size_t> inputs, std::vector<size_t> results,
            py::object pack)
      : op_(*detail::Registry::Current()->Find(type).op),
        inputs_(std::move(inputs)),
        results_(std::move(results)),
        pack_(std::move(pack)),
        ndarray_(py::module_::import("numpy").attr("ndarray")) {
    for (const detail::AttrInfo& attr : op_.attrs) attr_names_.add(attr.name);
  }

  // Gives NotImplemented for any other kind of call.
  py::object Run(const py::tuple& args, const py::dict& attrs) {
    std::shared_ptr<const Keywords> keywords = last_ && last_->Match(attrs) ? last_ : nullptr;
    if (!TakesInputs(args) || (!keywords && !AreAttributes(attrs))) {
      return py::reinterpret_borrow<py::object>(Py_NotImplemented);
    }
    std::vector<std::vector<Tensor>> inputs(op_.inputs.size());
    for (size_t i = 0; i < args.size(); ++i) {
      try {
        inputs[inputs_[i]].push_back(FromNumpy(args[i]));
      } catch (const Error& error) {
        throw Error(error.kind(), "{}: {} {}", op_.type,
                    detail::SpeakOf(op_.inputs[inputs_[i]].name), error.what());
      }
    }
    if (!keywords) last_ = keywords = std::make_shared<Keywords>(op_, attrs);
    std::vector<std::vector<Tensor>> outputs;
    {
      const WithoutGil without_gil;
      outputs = Executor().RunOp(op_.type, inputs, keywords->attrs());
    }
    if (results_.size() == 1) return ResultOf(outputs, results_[0]);
    py::tuple results(results_.size());
    for (size_t i = 0; i < results_.size(); ++i) results[i] = ResultOf(outputs, results_[i]);
    return pack_(*results);
  }

 private:
  bool TakesInputs(const py::tuple& args) const {
    if (args.empty() || args.size() > inputs_.size()) return false;
    for (const py::handle value : args) {
      if (!py::type::handle_of(value).is(ndarray_)) return false;
    }
    return true;
  }

  bool AreAttributes(const py::dict& attrs) const {
    for (const auto& [name, value] : attrs) {
      if (PySet_Contains(attr_names_.ptr(), name.ptr()) != 1) return false;
    }
    return true;
  }

  py::object ResultOf(std::vector<std::vector<Tensor>>& outputs, size_t slot) const {
    if (!op_.outputs[slot].duplicable) {
      return outputs[slot].empty() ? py::none() : ToNumpy(std::move(outputs[slot][0]));
    }
    py::list arrays;
    for (const Tensor& tensor : outputs[slot]) arrays.append(ToNumpy(tensor));
    return arrays;
  }

  const detail::OpInfo& op_;
  std::vector<size_t> inputs_, results_;
  py::object pack_, ndarray_;
  py::set attr_names_;
  std::shared_ptr<const Keywords> last_;  // The GIL guards it.
};

}  // namespace

void BindNumpyCalls(py::module_& module) {
  py::class_<NumpyCall>(module, "NumpyCall")
      .def(py::init<const std::string&, std::vector<size_t>, std::vector<size_t>, py::object>())
      .def_property_readonly("run", [](const py::object& self) {
        return MakeQuickFunction(2, [owner = self, &call = self.cast<NumpyCall&>()](auto args) {
          return call.Run(py::reinterpret_borrow<py::object>(args[0]),
                          py::reinterpret_borrow<py::object>(args[1]));
        });
      });
}

}  // namespace plo::python
