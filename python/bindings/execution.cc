#include <pybind11/numpy.h>

#include "math/cpu/threads.h"
#include "math/training/training.h"
#include "paddle_lite_ops/framework/executor.h"
#include "paddle_lite_ops/framework/plan_cache.h"
#include "paddle_lite_ops/framework/registry.h"
#include "paddle_lite_ops/framework/replay.h"
#include "python/bindings/bindings.h"
#include "python/bindings/without_gil.h"

namespace plo::python {
namespace {

Tensor ToTensor(const py::handle& value) {
  return py::isinstance<py::array>(value) ? FromNumpy(value) : value.cast<Tensor>();
}

py::list ToResults(const std::vector<Tensor>& tensors, bool as_numpy) {
  py::list results;
  for (const Tensor& tensor : tensors)
    results.append(as_numpy ? ToNumpy(tensor) : py::cast(tensor));
  return results;
}

py::list Run(const Program& program, const std::vector<std::pair<int, Tensor>>& given,
             const std::vector<int>& fetch_ids, Scope& scope, const RunContext& context,
             bool as_numpy) {
  Feeds feeds;
  feeds.reserve(given.size());
  for (const auto& [id, tensor] : given) feeds.emplace_back(Var{id}, tensor);
  std::vector<Tensor> results;
  {
    const WithoutGil without_gil;
    results = Executor(context).Run(program, feeds, ToVars(fetch_ids), &scope);
  }
  return ToResults(results, as_numpy);
}

// `given` has a list of NumPy arrays or Tensors for each input slot.
py::list RunOp(const std::string& type, const py::list& given, const py::dict& attrs,
               const RunContext& context, bool as_numpy) {
  const detail::OpInfo& op = *detail::Registry::Current()->Find(type).op;
  std::vector<std::vector<Tensor>> inputs(given.size());
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    try {
      for (const py::handle value : given[slot]) inputs[slot].push_back(ToTensor(value));
    } catch (const Error& error) {
      throw Error(error.kind(), "{}: {} {}", type, detail::SpeakOf(op.inputs.at(slot).name),
                  error.what());
    }
  }
  AttributeMap converted;
  try {
    converted = ToAttributes(op, attrs);
  } catch (const Error&) {
    detail::RethrowFromOp(type);
  }
  std::vector<std::vector<Tensor>> outputs;
  {
    const WithoutGil without_gil;
    outputs = Executor(context).RunOp(type, inputs, converted);
  }
  py::list results;
  for (const auto& tensors : outputs) results.append(ToResults(tensors, as_numpy));
  return results;
}

// What a run holds for the values between its ops, workspaces aside.
size_t ActivationBytes(const Program& program, const std::vector<std::pair<int, Tensor>>& given,
                       const std::vector<int>& fetches, const RunContext& context) {
  std::vector<std::pair<Var, TensorInfo>> feeds;
  feeds.reserve(given.size());
  for (const auto& [id, tensor] : given) feeds.emplace_back(Var{id}, tensor);
  return detail::MakePlan(program, feeds, ToVars(fetches), context.place, detail::GetFlags())
      .activation_size;
}

void BindTrace(py::module_& module) {
  using detail::Trace;
  py::class_<Trace::Entry>(module, "TraceEntry")
      .def_readonly("op", &Trace::Entry::op)
      .def_readonly("kernel", &Trace::Entry::kernel)
      .def_readonly("seconds", &Trace::Entry::seconds)
      .def_readonly("bytes", &Trace::Entry::bytes)
      .def_readonly("finding", &Trace::Entry::finding);
  py::class_<Trace>(module, "Trace")
      .def(py::init<int, bool>(), py::arg("repeats") = 1, py::arg("audit") = false)
      .def_property_readonly("entries", [](const Trace& self) { return self.entries; })
      .def(
          "__enter__",
          [](Trace& self) {
            detail::SetTrace(&self);
            return &self;
          },
          py::return_value_policy::reference)
      .def("__exit__", [](const Trace&, const py::args&) { detail::SetTrace(nullptr); });
}

}  // namespace

void BindExecution(py::module_& module) {
  py::class_<Scope>(module, "Scope")
      .def(py::init())
      .def("find", &Scope::Find)
      .def("names", &Scope::Names)
      // These wait for runs, which may need the GIL.
      .def("snapshot", &Scope::Snapshot, py::call_guard<WithoutGil>())
      .def("set_all", &Scope::SetAll, py::call_guard<WithoutGil>())
      .def("erase", &Scope::Erase, py::call_guard<WithoutGil>());
  module.attr("RANDOM_STEP") = kRandomStep;
  module.def("seed_at_step", &detail::SeedAtStep);
  module.def("run", &Run);
  module.def("run_op", &RunOp);
  BindTrace(module);
  module.def("set_num_threads", &SetNumThreads);
  module.def("get_num_threads", &GetNumThreads);
  module.def("get_flags", [] {
    const detail::Flags flags = detail::GetFlags();
    return std::pair(flags.allow_tf32, flags.autotune);
  });
  module.def("set_flags", [](bool tf32, bool autotune) { detail::SetFlags({tf32, autotune}); });
  module.def("activation_bytes", &ActivationBytes);
  module.def("set_poison", &detail::SetPoisonAllocations);
  module.def("cached_plan_count", &detail::CachedPlanCount);
  module.def("replayed_steps", [] { return detail::ReplayedSteps(); });
  module.def("empty_cache", &EmptyCache, py::call_guard<WithoutGil>());
}

}  // namespace plo::python
