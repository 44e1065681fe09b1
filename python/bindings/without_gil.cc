#include "python/bindings/without_gil.h"

#include <chrono>
#include <thread>

namespace plo::python {
namespace {

// The GIL guards these.
int released = 0, awaiting = 0;
bool exiting = false;
thread_local int released_here = 0;

// The work that this thread waits for may need the GIL. Meanwhile it counts as released.
void LendTheGil() {
  ++released;
  PyThreadState* state = PyEval_SaveThread();
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  PyEval_RestoreThread(state);
  --released;
}

void CheckSignals() {
  if (PyGILState_Check() != 0) LendTheGil();
  const pybind11::gil_scoped_acquire acquire;
  if (exiting && released_here != 0) PyErr_SetNone(PyExc_SystemExit);
  if (PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

void AwaitOtherThreads() {
  ++awaiting;
  while (released > released_here) {
    const pybind11::gil_scoped_release release;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

}  // namespace

WithoutGil::WithoutGil() : previous_(detail::SetCheckpoint(CheckSignals)) {
  if (awaiting != 0) return;
  ++released;
  ++released_here;
  state_ = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
  detail::SetCheckpoint(previous_);
  if (state_ == nullptr) return;
  PyEval_RestoreThread(state_);
  --released;
  --released_here;
}

void WithoutGil::WatchForksAndExit() {
  using pybind11::arg, pybind11::cpp_function, pybind11::module_;
  module_::import("os").attr("register_at_fork")(
      arg("before") = cpp_function(AwaitOtherThreads),
      arg("after_in_parent") = cpp_function([] { --awaiting; }),
      arg("after_in_child") = cpp_function([] { awaiting = 0; }));
  module_::import("atexit").attr("register")(cpp_function([] {
    exiting = true;
    AwaitOtherThreads();
  }));
}

}  // namespace plo::python
