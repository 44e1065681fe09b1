#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "math/base/dtype.h"

namespace plo {

using Attribute = std::variant<int64_t, double, bool, std::string, DType, std::vector<int64_t>,
                               std::vector<double>, std::vector<bool>, std::vector<std::string>,
                               std::vector<DType>>;
using AttributeMap = std::map<std::string, Attribute, std::less<>>;

namespace detail {

// How an attribute declared as T is stored: int as int64_t and float as double.
template <typename T>
struct AttrTraits {
  static constexpr bool kList = false;
  using Element = T;
  using Stored = std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int64_t,
                                    std::conditional_t<std::is_floating_point_v<T>, double, T>>;
};

template <typename T>
struct AttrTraits<std::vector<T>> {
  static constexpr bool kList = true;
  using Element = T;
  using Stored = std::vector<typename AttrTraits<T>::Stored>;
};

template <typename To, typename From>
To ConvertAttr(const From& value) {
  if constexpr (AttrTraits<To>::kList) {
    return To(value.begin(), value.end());
  } else {
    return static_cast<To>(value);
  }
}

template <typename Given, typename Declared>
concept FloatFor = std::is_floating_point_v<Given> && std::is_integral_v<Declared>;

struct AttrInfo {
  std::string name, doc;
  size_t type = 0;  // An index into Attribute's alternatives.
  std::optional<Attribute> default_value;
  bool optional = false;
  bool is_seed = false;
  size_t broadcast = 1;            // A single value given for a list stands for this many.
  std::vector<std::string> rules;  // For the documentation.
  // Each throws an Error for a bad value, and may respell a good one.
  std::vector<std::function<void(Attribute&)>> checkers;

  enum class Comparison : uint8_t { kGreater, kAtLeast, kAtMost };
  void AddBound(Comparison comparison, const Attribute& bound, bool documented = true);
  void AddChoices(const Attribute& list);
  void AddLengths(const std::vector<size_t>& lengths, const std::string& meaning);

  // Converts to the declared type where nothing is lost, and checks.
  Attribute Accept(const Attribute& value) const;
  [[noreturn]] void RejectType(const std::string& received) const;
};

// One per declared attribute, checked; empty for an optional one that was not given.
using AttrValues = std::vector<std::optional<Attribute>>;

// From scalars of one type, at least one.
Attribute MakeList(const std::vector<Attribute>& elements);
// From any scalars: integers may be among floats, and any other mixture gives nothing.
std::optional<Attribute> ListOfMixed(std::vector<Attribute> elements);

// As Python would write it.
std::string Describe(const Attribute& value);
std::string DescribeAttrType(size_t type);

}  // namespace detail

// Declares one attribute. On a list, bounds and InEnum apply to every element.
template <typename T>
class AttrMaker {
  using Traits = detail::AttrTraits<T>;
  using Element = typename Traits::Element;
  using Comparison = detail::AttrInfo::Comparison;

 public:
  explicit AttrMaker(detail::AttrInfo& info) : info_(&info) {
    info.type = Attribute(typename Traits::Stored{}).index();
    if constexpr (std::is_integral_v<Element> && sizeof(Element) < 8 &&
                  !std::is_same_v<Element, bool>) {
      info.AddBound(Comparison::kAtLeast, int64_t{std::numeric_limits<Element>::min()}, false);
      info.AddBound(Comparison::kAtMost, int64_t{std::numeric_limits<Element>::max()}, false);
    }
  }

  AttrMaker SetDefault(const T& value) const {
    info_->default_value = Store(value);
    return *this;
  }

  // May be left out, with no default: see HasAttr.
  AttrMaker AsOptional() const {
    info_->optional = true;
    return *this;
  }

  // A value of 0 reaches the kernel as one made from the program's seed and the output's name.
  AttrMaker AsSeed() const
    requires std::is_same_v<T, int64_t>
  {
    info_->is_seed = true;
    return *this;
  }

  AttrMaker GreaterThan(Element bound) const { return Bound(Comparison::kGreater, bound); }
  AttrMaker EqualGreaterThan(Element bound) const { return Bound(Comparison::kAtLeast, bound); }
  AttrMaker EqualLessThan(Element bound) const { return Bound(Comparison::kAtMost, bound); }

  // A float for an integer attribute must be whole.
  AttrMaker SetDefault(detail::FloatFor<T> auto value) const { return SetDefault(Whole(value)); }
  AttrMaker GreaterThan(detail::FloatFor<Element> auto bound) const {
    return GreaterThan(Whole(bound));
  }
  AttrMaker EqualGreaterThan(detail::FloatFor<Element> auto bound) const {
    return EqualGreaterThan(Whole(bound));
  }
  AttrMaker EqualLessThan(detail::FloatFor<Element> auto bound) const {
    return EqualLessThan(Whole(bound));
  }

  // Strings match in any letter case, and are stored as they are spelled here.
  AttrMaker InEnum(const std::vector<Element>& choices) const {
    info_->AddChoices(Store(choices));
    return *this;
  }

  // The list has one of these lengths. A single value stands for the first length's worth.
  AttrMaker HasLength(const std::vector<size_t>& lengths, const std::string& meaning = "") const
    requires Traits::kList
  {
    info_->AddLengths(lengths, meaning);
    return *this;
  }

  // The checker throws, usually by PLO_ENFORCE.
  AttrMaker AddCustomChecker(std::function<void(const T&)> checker) const {
    info_->checkers.emplace_back([checker = std::move(checker)](Attribute& value) {
      checker(detail::ConvertAttr<T>(std::get<typename Traits::Stored>(value)));
    });
    return *this;
  }

  AttrMaker AddElementChecker(std::function<void(const Element&)> checker) const
    requires Traits::kList
  {
    return AddCustomChecker([checker = std::move(checker)](const T& list) {
      for (const Element& element : list) checker(element);
    });
  }

 private:
  template <typename U>
  static Attribute Store(const U& value) {
    return detail::ConvertAttr<typename detail::AttrTraits<U>::Stored>(value);
  }

  Element Whole(double value) const {
    PLO_ENFORCE(value == std::trunc(value) && std::abs(value) < 0x1p63 &&
                    static_cast<double>(static_cast<Element>(static_cast<int64_t>(value))) == value,
                "the attribute '{}' holds integers, so it cannot be declared with {}", info_->name,
                value);
    return static_cast<Element>(value);
  }

  AttrMaker Bound(Comparison comparison, Element bound) const {
    static_assert(std::is_arithmetic_v<Element>, "only numbers have bounds");
    info_->AddBound(comparison, Store(bound));
    return *this;
  }

  detail::AttrInfo* info_;
};

}  // namespace plo
