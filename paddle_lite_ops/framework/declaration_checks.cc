#include "paddle_lite_ops/framework/declaration_checks.h"

#include <algorithm>
#include <set>

namespace plo::detail {
namespace {

bool IsMadeOf(std::string_view name, std::string_view first, std::string_view rest) {
  const std::string all = std::string(first).append(rest);
  return !name.empty() && first.find(name[0]) != std::string_view::npos &&
         name.find_first_not_of(all) == std::string_view::npos;
}

// Names that an op's Python function cannot give to a parameter.
bool IsReserved(const std::string& keyword) {
  constexpr std::string_view kReserved =
      " name stream and as assert async await break class continue def del elif else except "
      "finally for from global if import in is lambda nonlocal not or pass raise return try while "
      "with yield ";
  return kReserved.find(" " + keyword + " ") != std::string_view::npos;
}

void Claim(std::set<std::string>& taken, const std::string& name, const std::string& doc) {
  PLO_ENFORCE(!doc.empty(), "{} must be documented", name);
  const std::string keyword = KeywordOf(name);
  PLO_ENFORCE(!IsReserved(keyword), "the name {} is reserved in Python", keyword);
  PLO_ENFORCE(taken.insert(keyword).second, "the name {} is declared twice", name);
}

void CheckSlotName(const std::string& name) {
  PLO_ENFORCE(IsMadeOf(KeywordOf(name), "abcdefghijklmnopqrstuvwxyz", "0123456789_"),
              "a slot's name must be an identifier, got '{}'", name);
}

}  // namespace

void CheckSnakeCase(const char* what, const std::string& name) {
  PLO_ENFORCE(IsMadeOf(name, "abcdefghijklmnopqrstuvwxyz", "0123456789_"),
              "{} must be snake_case, got '{}'", what, name);
}

void CheckDeclaration(OpInfo& op) {
  CheckSnakeCase("an op's name", op.type);
  PLO_ENFORCE(!op.comment.empty(), "the op must be documented with AddComment");
  PLO_ENFORCE(op.infer_shape, "the op must call SetInferShape");
  PLO_ENFORCE(std::ranges::count(op.outputs, false, &SlotInfo::intermediate) != 0,
              "the op must have an output that is not intermediate");
  std::set<std::string> parameters, results;
  for (const SlotInfo& slot : op.inputs) {
    CheckSlotName(slot.name);
    Claim(parameters, slot.name, slot.doc);
  }
  for (const SlotInfo& slot : op.outputs) {
    CheckSlotName(slot.name);
    Claim(results, slot.name, slot.doc);
    if (slot.in_place_of.empty()) continue;
    const SlotInfo& input = op.inputs[op.InputIndex(slot.in_place_of)];
    PLO_ENFORCE(!slot.duplicable && !input.duplicable && !input.shape_only && !slot.is_private,
                "{} is in place, so it and {} must each be one ordinary tensor", slot.name,
                input.name);
  }
  for (AttrInfo& attr : op.attrs) {
    // Paddle ends some in an input's name, as in transpose_X.
    const std::string last = attr.name.substr(attr.name.rfind('_') + 1);
    const bool names_input =
        last != attr.name && std::ranges::count(op.inputs, last, &SlotInfo::name) != 0;
    CheckSnakeCase("an attribute's name",
                   names_input ? attr.name.substr(0, attr.name.rfind('_')) : attr.name);
    Claim(parameters, attr.name, attr.doc);
    if (attr.default_value) attr.default_value = attr.Accept(*attr.default_value);
  }
}

}  // namespace plo::detail
