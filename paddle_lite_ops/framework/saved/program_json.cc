#include "paddle_lite_ops/framework/saved/program_json.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

namespace plo::detail {
namespace {

// JSON has no infinity and no NaN.
double SpelledNumber(const Json& spelled) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto& word = spelled.Get<std::string>("float");
  if (word == "inf" || word == "-inf") return word == "inf" ? kInfinity : -kInfinity;
  if (word != "nan") throw Error(ErrorKind::kType, "'{}' is no number", word);
  return std::numeric_limits<double>::quiet_NaN();
}

Attribute ScalarOf(const Json& json, const std::string& name) {
  if (const auto* flag = json.If<bool>()) return *flag;
  if (const auto* integer = json.If<int64_t>()) return *integer;
  if (const auto* number = json.If<double>()) return *number;
  if (json.If<Json::Object>() != nullptr) return SpelledNumber(json);
  return json.As<std::string>(name);
}

// In its natural type; the op's declaration converts it.
Attribute AttributeOf(const Json& json, const std::string& name) {
  const auto* list = json.If<Json::List>();
  if (list == nullptr) return ScalarOf(json, name);
  std::vector<Attribute> elements;
  elements.reserve(list->size());
  for (const Json& element : *list) elements.push_back(ScalarOf(element, name));
  std::optional<Attribute> joined = ListOfMixed(std::move(elements));
  if (!joined) throw Error(ErrorKind::kType, "'{}' mixes types", name);
  return std::move(*joined);
}

Description::Bindings BindingsIn(const Json& op, std::string_view side) {
  Description::Bindings bindings;
  for (const auto& [slot, names] : op.Get<Json::Object>(side))
    bindings.emplace_back(slot, names.AsListOf<std::string>(slot));
  return bindings;
}

Description::Op OpOf(const Json& json) {
  Description::Op op{.type = json.Get<std::string>("type"),
                     .inputs = BindingsIn(json, "inputs"),
                     .outputs = BindingsIn(json, "outputs"),
                     .for_training = json.Get<bool>("for_training")};
  for (const auto& [name, value] : json.Get<Json::Object>("attrs"))
    op.attrs.emplace(name, AttributeOf(value, name));
  return op;
}

Description::Variable VariableOf(const Json& json) {
  Description::Variable variable{
      .name = json.Get<std::string>("name"),
      .kind = KindNamed(json.Get<std::string>("kind")),
      .stop_gradient = json.Get<bool>("stop_gradient"),
      .zeros_if_absent =
          json.Find("zeros_if_absent") != nullptr && json.Get<bool>("zeros_if_absent"),
      .gradient_of = json.At("gradient_of").AsListOf<std::string>("gradient_of")};
  if (!json.At("shape").is_null()) variable.shape = json.At("shape").AsListOf<int64_t>("shape");
  if (!json.At("dtype").is_null()) {
    variable.dtype = ParseDType(json.Get<std::string>("dtype"));
    if (!variable.dtype)
      throw Error(ErrorKind::kType, "there is no dtype '{}'", json.Get<std::string>("dtype"));
  }
  return variable;
}

Description::Names BoundTo(const Description::Bindings& bindings, std::string_view slot) {
  const auto found = std::ranges::find(bindings, slot, &Description::Bindings::value_type::first);
  return found == bindings.end() ? Description::Names() : found->second;
}

// Version 1 had none. The first step makes each from its parameter.
void AddMasterCopies(Description& description) {
  std::unordered_map<std::string, size_t> numbers;
  for (size_t i = 0; i < description.variables.size(); ++i)
    numbers[description.variables[i].name] = i;
  std::unordered_map<std::string, std::string> masters;
  for (Description::Op& op : description.ops) {
    if (op.type != "sgd" && op.type != "momentum" && op.type != "adam") continue;
    const Description::Names names = BoundTo(op.inputs, "Param");
    if (names.size() != 1 || !numbers.contains(names[0]) ||
        BoundTo(op.outputs, "ParamOut") != names || !BoundTo(op.inputs, "MasterParam").empty()) {
      continue;
    }
    Description::Variable copy = description.variables[numbers[names[0]]];
    if (copy.dtype != DType::kFloat16 && copy.dtype != DType::kBFloat16) continue;
    const auto [master, is_new] = masters.try_emplace(names[0], names[0] + ".master");
    if (is_new) {
      while (!numbers.try_emplace(master->second, description.variables.size()).second)
        master->second += '_';
      copy.name = master->second;
      copy.kind = Description::Kind::kPersistent;
      copy.dtype = DType::kFloat32;
      copy.zeros_if_absent = true;
      description.variables.push_back(std::move(copy));
    }
    op.inputs.push_back({"MasterParam", {master->second}});
    op.outputs.push_back({"MasterParamOut", {master->second}});
  }
}

}  // namespace

Description ReadDescription(const Json& program, int version) {
  Description description{.random_seed = program.Get<int64_t>("random_seed"),
                          .outputs = program.At("outputs").AsListOf<std::string>("outputs")};
  if (program.Find("role") != nullptr)
    description.role = RoleNamed(program.Get<std::string>("role"));
  for (const Json& variable : program.Get<Json::List>("variables"))
    description.variables.push_back(VariableOf(variable));
  for (const Json& op : program.Get<Json::List>("ops")) description.ops.push_back(OpOf(op));
  if (version == 1) AddMasterCopies(description);
  return description;
}

}  // namespace plo::detail
