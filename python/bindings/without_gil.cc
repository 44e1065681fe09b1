#include "python/bindings/without_gil.h"

#include <chrono>
#include <thread>

#include "paddle_lite_ops/framework/replay.h"

namespace plo::python {
namespace {

// The GIL guards these. `awaiting` counts the forks and exits under way, `draining` those of them
// that still wait, and `parked` the threads that hold back new work meanwhile.
int released = 0, awaiting = 0, draining = 0, parked = 0;
bool exiting = false;
thread_local int released_here = 0;

void Pause() {
  PyThreadState* state = PyEval_SaveThread();
  std::this_thread::sleep_for(std::chrono::microseconds(200));
  PyEval_RestoreThread(state);
}

void CheckSignals(bool is_waiting) {
  // The work that this thread waits for may need the GIL. Meanwhile it counts as released.
  if (is_waiting && PyGILState_Check() != 0) {
    ++released;
    Pause();
    --released;
  }
  const pybind11::gil_scoped_acquire acquire;
  if (exiting && released_here != 0) PyErr_SetNone(PyExc_SystemExit);
  if (PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

// Such a thread may have given up the GIL to wait for the device, and not have begun to yet.
bool IsAThreadInTorchCuda() {
  const pybind11::dict frames = pybind11::module_::import("sys").attr("_current_frames")();
  for (const auto& [thread, frame] : frames) {
    const std::string module = pybind11::str(frame.attr("f_globals").attr("get")("__name__"));
    if (module == "torch.cuda" || module == "torch.accelerator") return true;
  }
  return false;
}

// No other Python thread can begin a call meanwhile. One that has just given up the GIL for a call
// into another library is left the time to make it.
void RunWithGil(const std::function<void()>& work) {
  // A thread of some C++ library, which the interpreter's exit does not wait for.
  if (detail::GetCheckpoint() == nullptr) return work();
  const pybind11::gil_scoped_acquire acquire;
  if (IsAThreadInTorchCuda()) return;
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  work();
}

void AwaitOtherThreads() {
  ++awaiting;
  ++draining;
  while (released > released_here) Pause();
  --draining;
}

}  // namespace

WithoutGil::WithoutGil() : previous_(detail::SetCheckpoint(CheckSignals)) {
  // Threads that take turns at a scope would otherwise keep a fork waiting for ever.
  ++parked;
  while (draining != 0 && previous_ == nullptr) Pause();
  --parked;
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

void WithoutGil::Install() {
  detail::SetRunAlone(RunWithGil);
  using pybind11::arg, pybind11::cpp_function, pybind11::module_;
  module_::import("os").attr("register_at_fork")(
      arg("before") = cpp_function(AwaitOtherThreads),
      arg("after_in_parent") = cpp_function([] { --awaiting; }),
      arg("after_in_child") = cpp_function([] { awaiting = draining = parked = 0; }));
  module_::import("atexit").attr("register")(cpp_function([] {
    exiting = true;
    AwaitOtherThreads();
    while (parked != 0 || released != 0) Pause();
  }));
}

}  // namespace plo::python
