#pragma once

// All that a run needs, worked out once for a program, its feeds' shapes and what is fetched.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "math/dispatch/input_form.h"
#include "paddle_lite_ops/framework/kernel.h"
#include "paddle_lite_ops/framework/program.h"

namespace plo::detail {

class Replays;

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
  bool zeros_if_absent = false;           // From the scope.
  // A scope's value that is updated while the run can still fail: the run works on a copy, this
  // far into the arena, and copies it back at its end.
  std::optional<size_t> draft_at;
  int view_of = -1;  // Instead of a place in the arena, it lies `at` bytes into that value.
};

// One kernel; or, without one, a copy of reads[0] into writes[0], perhaps in another order or form.
struct Step {
  std::vector<int> reads, writes;
  std::shared_ptr<const KernelPlan> kernel;
  BoundOp bound{};
  std::string kernel_name, source;
  size_t workspace_size = 0;
  size_t workspace_at = 0;
  bool can_fail = true;
  // What its kernel said by OnlyCopies, SpacesRows and JoinsRows.
  bool only_copies = false;
  int64_t row_bytes = 0;
  std::vector<int64_t> joined_widths;
  bool needs_seeds_advanced = false;  // Its op has a seed, and no input for the random step.
};

struct ExecutionPlan {
  std::vector<Value> values;
  std::vector<Step> steps;
  std::vector<int> fetches;
  std::vector<size_t> fetch_slots;  // For an op run at once: the output slot of each fetch.
  size_t arena_size = 0;
  size_t activation_size = 0;  // What the arena would be without workspaces.

  bool uses_scope = false, writes_scope = false;
  bool is_startup = false;
  int random_step = -1;    // The value that counts the runs, if the program can draw.
  size_t final_steps = 0;  // From this one on none can fail, and they update the scope itself.
  std::optional<size_t>
      flag_at;  // Where a GPU's kernels note a deferred error, if the scope changes.
  std::shared_ptr<Replays> replays;  // On a GPU, if any steps are worth a graph.
};

// Prunes, infers shapes, chooses kernels and assigns memory. The caller holds the program's lock.
ExecutionPlan MakePlan(const Program& program, const std::vector<std::pair<Var, TensorInfo>>& feeds,
                       const std::vector<Var>& fetches, Place place, Flags flags);

// The last stages of MakePlan, in their order.

// Pruning had to assume that kernels read all their inputs; the chosen ones may not.
void DropUnreadSteps(ExecutionPlan& plan);
// Drops the steps that only copy a value which nothing changes.
void ShareViews(ExecutionPlan& plan);
// Has the parts of a concatenation written into it, where nothing else reads them.
void JoinInPlace(ExecutionPlan& plan);
// Moves the updates that cannot fail to the end, as far as what reads them allows.
void PutUpdatesLast(ExecutionPlan& plan);
// Places the values in the arena by liveness.
void AssignMemory(ExecutionPlan& plan);
// Makes room for what keeps a run that fails from changing the scope.
void PlanDrafts(ExecutionPlan& plan, Place place);

}  // namespace plo::detail
