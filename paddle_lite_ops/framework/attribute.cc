#include "paddle_lite_ops/framework/attribute.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace plo::detail {
namespace {

constexpr size_t kScalarTypes = std::variant_size_v<Attribute> / 2;

template <typename T>
constexpr bool kIsList = AttrTraits<std::remove_cvref_t<T>>::kList;

bool IsList(const Attribute& value) { return value.index() >= kScalarTypes; }

// A list's elements, or the value itself.
std::vector<Attribute> ElementsOf(const Attribute& value) {
  return std::visit(
      [](const auto& held) -> std::vector<Attribute> {
        if constexpr (kIsList<decltype(held)>) {
          return {held.begin(), held.end()};
        } else {
          return {Attribute(held)};
        }
      },
      value);
}

// The value of the given type, from elements of its element type.
template <size_t kType = 0>
Attribute Assemble(size_t type, const std::vector<Attribute>& elements) {
  if constexpr (kType + 1 < kScalarTypes) {
    if (type % kScalarTypes != kType) return Assemble<kType + 1>(type, elements);
  }
  if (type < kScalarTypes) return elements[0];
  std::variant_alternative_t<kScalarTypes + kType, Attribute> list;
  list.reserve(elements.size());
  for (const Attribute& element : elements) list.push_back(std::get<kType>(element));
  return list;
}

std::optional<Attribute> Coerce(const Attribute& element, size_t type) {
  if (element.index() == type) return element;
  if (const auto* integer = std::get_if<int64_t>(&element)) {
    if (type == Attribute(0.0).index()) return static_cast<double>(*integer);
    if (type == Attribute(true).index() && (*integer == 0 || *integer == 1)) return *integer == 1;
  }
  const auto* text = std::get_if<std::string>(&element);
  if (text != nullptr && type == Attribute(DType{}).index()) {
    std::string name = *text;
    for (char& letter : name)
      letter = static_cast<char>(tolower(static_cast<unsigned char>(letter)));
    if (const auto dtype = ParseDType(name)) return *dtype;
  }
  return std::nullopt;
}

bool Matches(const Attribute& a, const Attribute& b) {
  const auto* text = std::get_if<std::string>(&a);
  if (text == nullptr) return a == b;
  const auto& other = std::get<std::string>(b);
  return text->size() == other.size() && strcasecmp(text->c_str(), other.c_str()) == 0;
}

void Enforce(bool holds, const std::string& name, const std::string& rule, const Attribute& value) {
  PLO_ENFORCE(holds, "{}{} must be {}, got {}", IsList(value) ? "each entry of " : "", name, rule,
              Describe(value));
}

}  // namespace

Attribute MakeList(const std::vector<Attribute>& elements) {
  return Assemble(kScalarTypes + elements.at(0).index(), elements);
}

std::optional<Attribute> ListOfMixed(std::vector<Attribute> elements) {
  if (elements.empty()) return std::vector<int64_t>();
  const bool has_float = std::ranges::any_of(
      elements, [](const Attribute& element) { return std::holds_alternative<double>(element); });
  for (Attribute& element : elements) {
    const auto* integer = std::get_if<int64_t>(&element);
    if (has_float && integer != nullptr) element = static_cast<double>(*integer);
    if (element.index() != elements[0].index()) return std::nullopt;
  }
  return MakeList(elements);
}

std::string Describe(const Attribute& value) {
  if (IsList(value)) {
    std::vector<std::string> texts;
    for (const Attribute& element : ElementsOf(value)) texts.push_back(Describe(element));
    return ToText(texts);
  }
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "True" : "False";
  if (const auto* text = std::get_if<std::string>(&value)) return "'" + *text + "'";
  if (const auto* dtype = std::get_if<DType>(&value)) return Format("'{}'", *dtype);
  if (const auto* integer = std::get_if<int64_t>(&value)) return ToText(*integer);
  std::array<char, 32> digits{};
  const std::string text(digits.data(),
                         std::to_chars(digits.begin(), digits.end(), std::get<double>(value)).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string DescribeAttrType(size_t type) {
  const std::string name =
      std::array{"int", "float", "bool", "str", "dtype"}.at(type % kScalarTypes);
  return type < kScalarTypes ? name : "list[" + name + "]";
}

void AttrInfo::AddBound(Comparison comparison, const Attribute& bound, bool documented) {
  const auto words =
      std::array{"greater than", "at least", "at most"}.at(static_cast<size_t>(comparison));
  const std::string rule = Format("{} {}", words, Describe(bound));
  if (documented) rules.push_back(rule);
  checkers.emplace_back([name = name, comparison, bound, rule](Attribute& value) {
    for (const Attribute& element : ElementsOf(value)) {
      // Each form is false for NaN.
      Enforce(comparison == Comparison::kGreater
                  ? element > bound
                  : (comparison == Comparison::kAtLeast ? element >= bound : element <= bound),
              name, rule, value);
    }
  });
}

void AttrInfo::AddChoices(const Attribute& list) {
  const std::string listed = Describe(list);
  rules.push_back("one of " + listed.substr(1, listed.size() - 2));
  checkers.emplace_back(
      [name = name, choices = ElementsOf(list), rule = rules.back()](Attribute& value) {
        std::vector<Attribute> elements = ElementsOf(value);
        for (Attribute& element : elements) {
          const auto choice =
              std::ranges::find_if(choices, [&](auto& c) { return Matches(element, c); });
          Enforce(choice != choices.end(), name, rule, value);
          element = *choice;
        }
        value = Assemble(value.index(), elements);
      });
}

void AttrInfo::AddLengths(const std::vector<size_t>& lengths, const std::string& meaning) {
  PLO_ENFORCE(!lengths.empty(), "HasLength of {} needs at least one length", name);
  broadcast = lengths[0];
  rules.push_back(Format("{} {}{}", Join(lengths, " or "),
                         lengths.back() == 1 ? "entry" : "entries",
                         meaning.empty() ? "" : " (" + meaning + ")"));
  checkers.emplace_back([name = name, lengths, rule = rules.back()](Attribute& value) {
    PLO_ENFORCE(std::ranges::count(lengths, ElementsOf(value).size()) != 0,
                "{} must have {}, got {}", name, rule, Describe(value));
  });
}

void AttrInfo::RejectType(const std::string& received) const {
  const std::string element =
      std::array<std::string, kScalarTypes>{"an integer", "a number", "a bool", "a string",
                                            "a dtype (" + ListDTypes() + ")"}
          .at(type % kScalarTypes);
  throw Error(ErrorKind::kType, "{} must be {}{}, got {}", name, element,
              type < kScalarTypes ? "" : " or a list of them", received);
}

Attribute AttrInfo::Accept(const Attribute& value) const {
  if (IsList(value) && type < kScalarTypes) RejectType(Describe(value));
  std::vector<Attribute> elements = ElementsOf(value);
  for (Attribute& element : elements) {
    std::optional<Attribute> coerced = Coerce(element, type % kScalarTypes);
    if (!coerced) RejectType(Describe(value));
    element = std::move(*coerced);
  }
  if (!IsList(value)) elements.assign(broadcast, Attribute(elements[0]));
  Attribute accepted = Assemble(type, elements);
  for (const auto& checker : checkers) checker(accepted);
  return accepted;
}

}  // namespace plo::detail
