#pragma once

// Opens what Python's `save` wrote. See docs/training.md.

#include <memory>
#include <string>
#include <vector>

#include "paddle_lite_ops/framework/program.h"
#include "paddle_lite_ops/framework/scope.h"

namespace plo {

struct LoadOptions {
  bool for_test = false;  // Gives the test clone: no gradients, updates or dropout.
  bool overwrite =
      false;  // Another value in the scope, under one of the file's names, is no error.
};

struct LoadedProgram {
  std::unique_ptr<Program> program;
  std::vector<Var> inputs, outputs, parameters;
};

// Puts the file's values into the scope. A file that cannot be read, or is truncated, altered,
// foreign or newer, is an Error that names the cause, and leaves the scope as it was.
LoadedProgram Load(const std::string& path, Scope& scope, const LoadOptions& options = {});

}  // namespace plo
