#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "paddle_lite_ops/framework/grad_context.h"
#include "paddle_lite_ops/framework/tensor_info.h"

namespace plo {
namespace detail {

struct VarDesc {
  std::string name;
  std::optional<Shape> shape;  // These two are known once the variable is declared or written.
  std::optional<DType> dtype;
  bool is_data = false;
  bool persistent = false;
  bool stop_gradient = false;
  bool zeros_if_absent = false;  // A persistent one that the scope need not have.
  int writer = -1;               // The op that gives it its value.
  int first_reader = -1;
  std::vector<int> updates;  // The ops that change it in place.

  std::vector<Var> gradient_of;  // Targets whose shape a run must check that this one has.

  // Throws a ValueError if it has no value yet.
  VarInfo info() const;
};

// The optional input by which a random op's kernel gets the scope's kRandomStep. Without such a
// slot, a run works the step into the seeds before it calls the kernel.
inline constexpr const char* kStepSlot = "Step";

// The op whose outputs have sizes that depend on the data. The executor itself makes them.
inline constexpr std::string_view kMeasuringOp = "as_sizes";

struct OpDesc {
  // Whether it has a seed, and was given no step of its own.
  bool DrawsAtEachRun() const;

  const OpInfo* op;
  AttrValues attrs;
  Slots<Var> inputs, outputs;
  std::string source;         // Where it was added, for errors.
  bool for_training = false;  // Part of a gradient, or of an optimizer's step.
};

}  // namespace detail

struct AppendOptions {
  VarMap outputs;      // Variables are made for the outputs that are not listed.
  std::string name;    // Names the first of those, and prefixes the rest.
  std::string source;  // Such as "train.py:12".
};

// A list of ops over named variables. A variable is written once; only a persistent one changes
// afterwards, through outputs declared in-place. A call that throws changes nothing.
class Program {
 public:
  // A variable to be fed. A size of -1 is unknown.
  Var AddData(const std::string& name, const std::vector<int64_t>& shape, DType dtype);

  // A variable whose value lives in a Scope.
  Var AddPersistent(const std::string& name, const std::vector<int64_t>& shape, DType dtype);

  // A variable for an op to write; what is declared of it must then hold. An empty name is made up.
  Var AddVar(const std::string& name, const std::optional<std::vector<int64_t>>& shape = {},
             std::optional<DType> dtype = {});

  // Checks the attributes, infers the shapes, and returns all the outputs.
  VarMap Append(std::string_view type, const VarMap& inputs, const AttributeMap& attrs = {},
                const AppendOptions& options = {});

  bool Has(const std::string& name) const;
  Var Find(std::string_view name) const;
  void SetStopGradient(Var var, bool stop);
  void SetZerosIfAbsent(Var var);
  std::string ToString() const;

  // Seeds the random ops whose own seed is 0.
  int64_t random_seed() const { return random_seed_; }
  void SetRandomSeed(int64_t seed);

  // A startup program's random ops give the same numbers in every run, and it resets the scope's
  // kRandomStep. Each run of a main program with a random op advances that count. One of unstated
  // role is a main program, unless it only gives persistent variables their values, from nothing:
  // then it gives the same numbers, and leaves the count alone.
  enum class Role : uint8_t { kUnstated, kMain, kStartup };
  Role role() const { return role_; }
  void SetRole(Role role);
  bool DrawsAtEachRun() const;
  // Off for the program behind an op that is run at once, whose result follows from its arguments.
  void SetCountsSteps(bool counts);

  // Code that reads the following while another thread may append holds Lock().
  std::unique_lock<std::recursive_mutex> Lock() const { return std::unique_lock(mutex_); }
  const detail::VarDesc& var(Var var) const;
  const std::deque<detail::VarDesc>& vars() const { return vars_; }
  const std::deque<detail::OpDesc>& ops() const { return ops_; }

  // With each seed of 0 made from random_seed and the output's name. By name, so that a parameter's
  // first value does not depend on what else the program holds. A gradient op has its forward op's.
  detail::AttrValues SeededAttrs(const detail::OpDesc& op) const;

  // Whether a kMeasuringOp has ever been appended.
  bool may_measure() const { return may_measure_; }

  // Unique to this program in this state.
  uint64_t version() const { return version_; }

  // Has runs check that the two have one shape, if that cannot be decided yet.
  void NoteTargetGradient(Var target, Var gradient);

  // Marks the ops from that one on.
  void MarkForTraining(size_t first_op);

  // Drops all but the first `ops` ops and `vars` variables.
  void Truncate(size_t ops, size_t vars);

 private:
  static uint64_t NextVersion();
  bool OnlyInitializes() const;
  Var Declare(detail::VarDesc desc);
  std::string UnusedName(const std::string& wish) const;
  void BindOutputs(detail::OpDesc& op, const detail::Slots<VarInfo>& inferred,
                   const std::string& name);
  void CheckWritable(const detail::OpDesc& op, size_t slot, Var var, const VarInfo& inferred) const;

  mutable std::recursive_mutex mutex_;
  std::deque<detail::VarDesc> vars_;
  std::deque<detail::OpDesc> ops_;
  std::unordered_map<std::string, Var> by_name_;
  int64_t random_seed_ = 0;
  Role role_ = Role::kUnstated;
  bool counts_steps_ = true;
  std::atomic<bool> may_measure_ = false;
  uint64_t version_ = NextVersion();
};

// Appends the ops that compute the gradients of the targets' sum, each target weighted by its entry
// of target_gradients or else by ones. An input that no target depends on gets nothing.
std::vector<std::optional<Var>> AppendGradients(
    Program& program, const std::vector<Var>& targets, const std::vector<Var>& inputs,
    const std::vector<std::optional<Var>>& target_gradients = {}, const std::string& source = "");

}  // namespace plo
