#pragma once

// The loader of both languages.

#include "paddle_lite_ops/framework/description.h"
#include "paddle_lite_ops/framework/saved/container.h"
#include "paddle_lite_ops/framework/scope.h"

namespace plo::detail {

// The values that belong in a program's file, or may.
struct SavedValue {
  TensorInfo info;
  bool zeros_if_absent;
};
std::map<std::string, SavedValue> SavedValuesOf(const Program& program);

struct SavedProgram {
  Description::Names parameters, outputs;
  Scope::Values values;
};

// Fills an empty program. Throws a ValueError that says briefly what is wrong with the file.
SavedProgram ReadSaved(std::string_view content, const Codecs& codecs, Program& program);

// Gives the scope the program's values: all or, with a ValueError, none.
void PutSaved(const SavedProgram& saved, const Program& program, Scope& scope, bool overwrite);

}  // namespace plo::detail
