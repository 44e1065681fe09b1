#pragma once

// One convolution as a graph of cuDNN's backend interface, and the engine that runs it.

#include <memory>
#include <mutex>

#include "math/conv/conv.h"

namespace plo::detail::cudnn {

class ConvEngine {
 public:
  // Null if cuDNN has no engine that the flags allow. The padding must be alike on both sides, the
  // filter in the images' layout and each tensor under 2^31 elements. With `accumulate` the result
  // is added to.
  static std::shared_ptr<const ConvEngine> Find(const ConvProblem& problem, bool accumulate);

  ConvEngine(std::shared_ptr<void> plan, size_t workspace_size, bool transforms)
      : plan_(std::move(plan)), workspace_size_(workspace_size), transforms_(transforms) {}

  // Whether it may work on Winograd's or Fourier's transform of whole tiles.
  bool transforms() const { return transforms_; }
  size_t workspace_size() const { return workspace_size_; }

  // Of the three tensors, the problem's result is written.
  void Run(const void* x, const void* filter, const void* y, void* workspace, Stream stream) const;

 private:
  std::shared_ptr<void> plan_;
  size_t workspace_size_;
  bool transforms_;
  mutable std::mutex launching_;  // cuDNN does not promise that threads may share a plan.
};

}  // namespace plo::detail::cudnn
