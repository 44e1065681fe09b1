#pragma once

// The loops for a functor that learns its device at run time. Its file ends in .both.cc, and so is
// compiled once, by nvcc if there is one; a body there is a struct with a PLO_HOST_DEVICE operator.

#include "math/loops/loops.h"

namespace plo::detail {

// Calls work(loops).
template <typename F>
void OnTarget(Target target, const F& work, Workspace workspace = {}) {
  if (target.device == Device::kCPU) return work(Loops<Device::kCPU>(nullptr, workspace));
#ifdef __CUDACC__
  work(Loops<Device::kCUDA>(target.stream, workspace));
#else
  throw Error(ErrorKind::kRuntime, "this functor was not compiled for the GPU");
#endif
}

template <typename Body>
void ForEach(Target target, int64_t count, const Body& body, int64_t work = 1) {
  OnTarget(target, [&](auto on) { on.ForEach(count, body, work); });
}

template <typename F, typename Out, typename... Ins>
void Map(Target target, int64_t count, const F& function, Out* out, Ins... inputs) {
  OnTarget(target, [&](auto on) { on.Map(count, function, out, inputs...); });
}

template <typename Body>
void ForEachAlong(Target target, AxisView view, const Body& body) {
  OnTarget(target, [&](auto on) { on.ForEachAlong(view, body); });
}

template <typename Body>
void ForEachLine(Target target, AxisView view, const Body& body) {
  OnTarget(target, [&](auto on) { on.ForEachLine(view, body); });
}

template <typename Body>
void SumAcross(Target target, AxisView view, const Body& body, Workspace workspace) {
  OnTarget(target, [&](auto on) { on.SumAcross(view, body); }, workspace);
}

}  // namespace plo::detail
