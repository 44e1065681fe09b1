#include "paddle_lite_ops/framework/saved/saved_program.h"

#include <algorithm>
#include <cstring>

#include "paddle_lite_ops/framework/registry.h"
#include "paddle_lite_ops/framework/saved/program_json.h"

namespace plo::detail {
namespace {

// A damaged file's values may be of any length.
std::string Brief(const std::string& text) {
  constexpr size_t kHead = 800, kTail = 200;
  if (text.size() <= kHead + kTail) return text;
  return text.substr(0, kHead) + " ... " + text.substr(text.size() - kTail);
}

void RequireLoaded(const Description& description) {
  const auto registry = Registry::Current();
  std::set<std::string> missing;
  for (const Description::Op& op : description.ops) {
    if (!registry->entries().contains(op.type)) missing.insert(op.type);
  }
  PLO_ENFORCE(missing.empty(),
              "it needs ops that are not loaded: {}. Load their library first, or upgrade "
              "paddle_lite_ops if they are its own",
              Join(missing));
}

Tensor TensorOf(const Container::Entry& entry) {
  Tensor tensor(entry.info, {});
  auto* bytes = static_cast<char*>(tensor.address());
  if (entry.info.dtype() == DType::kBool) {
    std::ranges::transform(entry.bytes, bytes, [](char byte) { return byte != 0; });
  } else {
    std::ranges::copy(entry.bytes, bytes);
  }
  return tensor;
}

SavedProgram ReadChecked(std::string_view content, const Codecs& codecs, Program& program) {
  const Container container = Unpack(content, codecs);
  const Description description =
      ReadDescription(codecs.parse(container.program), container.version);
  RequireLoaded(description);
  Build(description, program);
  SavedProgram saved{.outputs = description.outputs};
  for (const Description::Variable& variable : description.variables) {
    if (variable.kind == Description::Kind::kParameter) saved.parameters.push_back(variable.name);
  }
  const auto declared = SavedValuesOf(program);
  for (const auto& [name, entry] : container.tensors) {
    const auto found = declared.find(name);
    PLO_ENFORCE(found != declared.end() && found->second.info == entry.info,
                "its tensor '{}' fits no variable of its program", name);
    saved.values.emplace(name, TensorOf(entry));
  }
  return saved;
}

bool HoldsAnother(const Scope& scope, const std::string& name, const Tensor& value) {
  const Scope::Values held = scope.Snapshot({{name}});
  if (held.empty()) return false;
  const Tensor other = held.begin()->second.CopyTo({}, MemoryOrder::kRowMajor);
  return static_cast<const TensorInfo&>(other) != value ||
         (value.bytes() != 0 && std::memcmp(other.address(), value.address(), value.bytes()) != 0);
}

}  // namespace

std::map<std::string, SavedValue> SavedValuesOf(const Program& program) {
  std::map<std::string, SavedValue> values;
  for (const VarDesc& var : program.vars()) {
    if (var.persistent)
      values.emplace(var.name, SavedValue{TensorInfo(var.info()), var.zeros_if_absent});
  }
  if (program.DrawsAtEachRun()) values.emplace(kRandomStep, SavedValue{{{1}, DType::kInt64}, true});
  return values;
}

SavedProgram ReadSaved(std::string_view content, const Codecs& codecs, Program& program) {
  try {
    return ReadChecked(content, codecs, program);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kMemory) throw;
    const bool is_clear = error.kind() == ErrorKind::kValue;
    throw Error(ErrorKind::kValue, "{}{}",
                is_clear ? "" : "its program is not one that this release can build: ",
                Brief(error.what()));
  }
}

void PutSaved(const SavedProgram& saved, const Program& program, Scope& scope, bool overwrite) {
  std::vector<std::string> taken;
  for (const auto& [name, value] : saved.values) {
    // The count of random steps is nobody's work, so it is never in the way.
    if (!overwrite && name != kRandomStep && HoldsAnother(scope, name, value))
      taken.push_back(name);
  }
  PLO_ENFORCE(taken.empty(), "the scope already has another value for '{}'{}", taken[0],
              taken.size() > 1 ? Format(" and {} more", taken.size() - 1) : "");
  // What the file lacks starts afresh, whatever an earlier run has left in the scope.
  Scope::Values values = saved.values;
  for (const auto& [name, declared] : SavedValuesOf(program)) {
    if (!declared.zeros_if_absent || values.contains(name) || !scope.Find(name)) continue;
    const Tensor zeros(declared.info, {});
    std::fill_n(static_cast<char*>(zeros.address()), zeros.bytes(), 0);
    values.emplace(name, zeros);
  }
  scope.SetAll(values);
}

}  // namespace plo::detail
