#pragma once

#include <pybind11/pybind11.h>

#include "paddle_lite_ops/framework/checkpoint.h"

namespace plo::python {

// Releases the GIL for some work, whose runs Ctrl-C can then stop.
//
// A fork and the interpreter's exit wait for such work, and meanwhile more of it keeps the GIL. A
// child would otherwise inherit the locks that it holds, ours and oneDNN's; and Python ends a
// daemon thread that asks for the GIL back, which from a destructor aborts the process.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  // Call it once, at import.
  static void Install();

 private:
  detail::Checkpoint previous_;
  PyThreadState* state_ = nullptr;
};

}  // namespace plo::python
