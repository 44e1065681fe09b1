#pragma once

// Replays the steps of a plan as CUDA graphs, which spares the host a launch for each kernel.
//
// A graph holds addresses. Those of the arena and the scope mostly stay the same from run to run,
// and those of feeds and results do not. So the steps that touch a feed or a result are launched
// as always, and each stretch between them is a graph. That costs no copy, and keeps no memory.

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "paddle_lite_ops/framework/execution_plan.h"
#include "paddle_lite_ops/platform/cuda.h"

namespace plo::detail {

class Replays {
 public:
  struct Stretch {
    size_t begin, end;
    std::shared_ptr<GpuGraph> graph;
  };
  using Stretches = std::vector<Stretch>;
  using TakeStep = std::function<void(size_t step, Stream stream)>;

  // Null if no stretch of the plan is worth a graph.
  static std::shared_ptr<Replays> Of(const ExecutionPlan& plan);

  // The graphs for a run of this thread with its values at these addresses, in order. Null until
  // such runs have recurred often enough to pay for a capture, which `take` then serves.
  std::shared_ptr<const Stretches> For(const std::vector<void*>& addresses, const void* arena,
                                       const TakeStep& take);

 private:
  static constexpr int kShortestWait = 3;
  using Key = std::vector<const void*>;

  struct Seen {
    Key key;
    int64_t runs = 0;  // Since the last attempt to capture.
    std::shared_ptr<const Stretches> captured;
  };

  Seen& Recall(const Key& key);
  std::shared_ptr<const Stretches> Capture(const TakeStep& take) const;

  Stretches stretches_;  // Without graphs.
  std::vector<size_t> held_values_;

  std::mutex mutex_;
  std::list<Seen> seen_;  // The most recent first.
  int runs_before_capture_ = kShortestWait;
};

// Memory whose address is likely to recur, although results that the caller keeps push each run's
// allocations a little further on.
std::shared_ptr<void> AllocateSteadily(const RunContext& context, size_t bytes);

// Runs the work while the host language's other threads stand still, or not at all. A wait for the
// whole device fails during a capture, and they cannot know of ours.
using RunAlone = void (*)(const std::function<void()>& work);
void SetRunAlone(RunAlone run_alone);

// How many steps this thread has taken by replay.
int64_t& ReplayedSteps();

}  // namespace plo::detail
