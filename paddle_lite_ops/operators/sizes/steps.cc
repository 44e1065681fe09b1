#include "paddle_lite_ops/operators/sizes/steps.h"

#include <charconv>
#include <cmath>
#include <iterator>
#include <map>
#include <sstream>

namespace plo::detail {
namespace {

using Real = std::optional<double>;

template <typename T>
T NumberIn(const std::string& word) {
  T number{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  PLO_ENFORCE(error == std::errc() && end == word.data() + word.size(), "'{}' is no number", word);
  return number;
}

template <typename List>
const auto& EntryAt(const List& list, const std::string& word) {
  const auto position = NumberIn<size_t>(word);
  PLO_ENFORCE(position < list.size(), "{} is not below {}", position, list.size());
  return list[position];
}

Dim UnknownResult() { return Dim::Unknown("(a step on unknown sizes)"); }

std::optional<StepValue> OfIntegers(const std::string& op, const Dim& a, const Dim& b) {
  using enum Dim::Kind;
  static const std::map<std::string, Dim::Kind> kKinds = {{"add", kAdd},      {"sub", kSubtract},
                                                          {"mul", kMultiply}, {"div", kFloorDiv},
                                                          {"min", kMin},      {"max", kMax}};
  if (kKinds.contains(op)) return Dim::Apply(kKinds.at(op), a, b);
  if (op == "same") {
    PLO_ENFORCE(!(a == b).is_false(), "a size of {} must equal one of {}", a, b);
    return b.known() ? b : a;
  }
  if (op != "less" && op != "equal") return std::nullopt;
  const Condition holds = op == "less" ? a < b : a == b;
  return holds.is_true() ? Dim(1) : (holds.is_false() ? Dim(0) : UnknownResult());
}

std::optional<StepValue> OfFloats(const std::string& op, Real first, Real second) {
  const double a = first.value_or(0), b = second.value_or(0);
  const bool is_known = first && second;
  if (op == "less" || op == "equal")
    return is_known ? Dim(int64_t{op == "less" ? a < b : a == b}) : UnknownResult();
  const double nan = std::isnan(a) ? a : b;
  const std::map<std::string, double> results = {{"add", a + b},
                                                 {"sub", a - b},
                                                 {"mul", a * b},
                                                 {"div", a / b},
                                                 {"pow", std::pow(a, b)},
                                                 {"min", std::isnan(nan) ? nan : Min(a, b)},
                                                 {"max", std::isnan(nan) ? nan : Max(a, b)}};
  if (!results.contains(op)) return std::nullopt;
  return is_known ? Real(results.at(op)) : Real();
}

std::optional<StepValue> OfOne(const std::string& op, const StepValue& operand) {
  if (const Dim* size = std::get_if<Dim>(&operand)) {
    if (op != "to_float32" && op != "to_float64") return std::nullopt;
    if (!size->known()) return Real();
    return Real(op == "to_float32" ? static_cast<float>(size->value())
                                   : static_cast<double>(size->value()));
  }
  const Real& real = std::get<Real>(operand);
  const double a = real.value_or(0);
  if (op == "to_int") return real ? Dim(std::trunc(a)) : UnknownResult();
  const std::map<std::string, double> results = {
      {"sqrt", std::sqrt(a)},      {"floor", std::floor(a)}, {"ceil", std::ceil(a)},
      {"rint", std::nearbyint(a)}, {"to_float64", a},        {"to_float32", static_cast<float>(a)}};
  if (!results.contains(op)) return std::nullopt;
  return real ? Real(results.at(op)) : Real();
}

std::optional<StepValue> Selected(const StepValue& condition, const StepValue& a,
                                  const StepValue& b) {
  const Dim* holds = std::get_if<Dim>(&condition);
  if (holds == nullptr || a.index() != b.index()) return std::nullopt;
  if (holds->known()) return holds->value() != 0 ? a : b;
  return a.index() == 0 ? StepValue(UnknownResult()) : StepValue(Real());
}

std::optional<StepValue> TakeStep(const std::vector<std::string>& words,
                                  const std::vector<Shape>& lenders,
                                  const std::vector<StepValue>& earlier) {
  if (words.size() < 2) return std::nullopt;
  const std::string& op = words[0];
  const auto operand = [&](size_t i) -> const StepValue& { return EntryAt(earlier, words[i]); };
  if (words.size() == 2) {
    if (op == "int") return Dim(NumberIn<int64_t>(words[1]));
    return op == "float" ? Real(NumberIn<double>(words[1])) : OfOne(op, operand(1));
  }
  if (words.size() == 4 && op == "select") return Selected(operand(1), operand(2), operand(3));
  if (words.size() != 3) return std::nullopt;
  if (op == "size") return EntryAt(EntryAt(lenders, words[1]), words[2]);
  if (operand(1).index() != operand(2).index()) return std::nullopt;
  if (operand(1).index() == 0)
    return OfIntegers(op, std::get<Dim>(operand(1)), std::get<Dim>(operand(2)));
  return OfFloats(op, std::get<Real>(operand(1)), std::get<Real>(operand(2)));
}

}  // namespace

std::vector<StepValue> TakeSteps(const std::vector<std::string>& steps,
                                 const std::vector<Shape>& lenders,
                                 const std::vector<int64_t>& results) {
  std::vector<StepValue> values, named;
  for (const std::string& step : steps) {
    std::istringstream text(step);
    const std::vector<std::string> words(std::istream_iterator<std::string>{text}, {});
    try {
      std::optional<StepValue> value = TakeStep(words, lenders, values);
      PLO_ENFORCE(value, "there is no such step on these operands");
      values.push_back(std::move(*value));
    } catch (const Error& error) {
      throw Error(error.kind(), "step {}, '{}': {}", values.size(), step, error.what());
    }
  }
  for (const int64_t result : results) {
    PLO_ENFORCE(result < std::ssize(values), "results must be below {}, got {}", values.size(),
                result);
    named.push_back(values[result]);
  }
  return named;
}

}  // namespace plo::detail
