#pragma once

// A program as plain data, from which it can be built again. Clones and saved files use it.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "paddle_lite_ops/framework/program.h"

namespace plo::detail {

struct Description {
  using Names = std::vector<std::string>;
  using Bindings = std::vector<std::pair<std::string, Names>>;  // By slot.

  enum class Kind : uint8_t { kInput, kParameter, kPersistent, kValue };

  struct Variable {
    bool persists() const { return kind == Kind::kParameter || kind == Kind::kPersistent; }

    std::string name;
    Kind kind = Kind::kValue;
    std::optional<std::vector<int64_t>> shape;  // With -1 for an unknown size.
    std::optional<DType> dtype;
    bool stop_gradient = false, zeros_if_absent = false;
    Names gradient_of;
  };

  struct Op {
    std::string type;
    Bindings inputs, outputs;
    AttributeMap attrs;
    bool for_training = false;
    std::string source;
  };

  int64_t random_seed = 0;
  Program::Role role = Program::Role::kUnstated;
  std::vector<Variable> variables;
  std::vector<Op> ops;
  Names outputs;
};

// The words of files and of Python. Another is a ValueError.
std::string_view NameOf(Description::Kind kind);
std::string_view NameOf(Program::Role role);
Description::Kind KindNamed(std::string_view name);
Program::Role RoleNamed(std::string_view name);

// Without outputs. A Program does not know which of its persistent variables are parameters.
Description Describe(const Program& program, const std::set<std::string>& parameters);

// Fills an empty program, checking everything as if it were written by hand.
void Build(const Description& description, Program& program);

// Drops gradients, bare updates and what depends on them, and sets every `is_test`.
Description WithoutTraining(const Description& description);

}  // namespace plo::detail
