#pragma once

// All that a run needs, worked out once for a program, its feeds' shapes and what is fetched.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "math/input_form.h"
#include "paddle_lite_ops/framework/kernel.h"
#include "paddle_lite_ops/framework/program.h"

namespace plo::detail {

struct Value {
  enum class Home : uint8_t {
    kFeed,    // The feed numbered `at`.
    kScope,   // The scope's tensor called `name`.
    kKept,    // The scope's value numbered `at`, in the form that it keeps.
    kArena,   // `at` bytes into the run's arena.
    kResult,  // A tensor of its own: it is fetched, or goes into the scope as `name`.
    kUnused,
  };

  TensorInfo info;
  Home home = Home::kArena;
  size_t at = 0;
  std::string name;
  bool updated = false;                   // Changed in place.
  bool aligned = false;                   // A kernel needs it aligned to 16 bytes.
  std::shared_ptr<const InputForm> form;  // What the bytes are, if a kernel's own form.
};

// One kernel; or, without one, a copy of reads[0] into writes[0], perhaps in another order or form.
struct Step {
  std::vector<int> reads, writes;
  std::shared_ptr<const KernelPlan> kernel;
  BoundOp bound{};
  std::string kernel_name, source;
  size_t workspace_size = 0;
  size_t workspace_at = 0;
};

struct ExecutionPlan {
  std::vector<Value> values;
  std::vector<Step> steps;
  std::vector<int> fetches;
  std::vector<size_t> fetch_slots;  // For an op run at once: the output slot of each fetch.
  size_t arena_size = 0;
  size_t activation_size = 0;  // What the arena would be without workspaces.
};

// Prunes, infers shapes, chooses kernels and assigns memory. The caller holds the program's lock.
ExecutionPlan MakePlan(const Program& program, const std::vector<std::pair<Var, TensorInfo>>& feeds,
                       const std::vector<Var>& fetches, Place place, Flags flags);

// Drops the steps that nothing depends on, and places the rest's values in the arena by liveness.
void AssignMemory(ExecutionPlan& plan);

}  // namespace plo::detail
