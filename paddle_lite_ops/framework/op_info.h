#pragma once

// An op's declaration as data.

#include <deque>
#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "paddle_lite_ops/framework/attribute.h"
#include "paddle_lite_ops/framework/checked_vector.h"

namespace plo {

class GradContext;
class ShapeContext;

// The slot of a gradient op that holds the gradient of `slot`.
inline std::string GradSlot(std::string_view slot) { return std::string(slot) + "@GRAD"; }

// The dtype to which torch.autocast brings an op's floating-point inputs.
enum class Autocast : uint8_t {
  kAsGiven,  // None, unless the op refuses their dtypes; then float32.
  kLower,    // Autocast's own, as for a matrix product.
  kFloat32,
};

namespace detail {

struct SlotInfo {
  std::string name, doc;
  bool dispensable = false;
  bool duplicable = false;
  bool intermediate = false;
  bool is_private = false;
  bool either_order = false;
  bool shape_only = false;
  bool without_gradient = false;
  std::string in_place_of;
  std::string same_as;  // An input whose values this output has, if they have one shape.

  // For an input, if it is floating-point.
  bool has_gradient() const { return !shape_only && !without_gradient; }
};

// For each slot of an op, what is bound to it: nothing, one thing, or a list.
template <typename T>
using Slots = std::vector<CheckedVector<T>>;

struct OpInfo {
  std::string type, comment;
  // Deques, so that a maker's references stay valid while the declaration grows.
  std::deque<SlotInfo> inputs, outputs;
  std::deque<AttrInfo> attrs;
  std::function<void(ShapeContext&)> infer_shape;
  std::function<void(GradContext&)> grad_maker;
  Autocast autocast = Autocast::kAsGiven;
  bool autotunes = false;
  const OpInfo* forward = nullptr;  // For an op that AddGradOp declared.

  bool HasInput(std::string_view name) const;
  bool HasOutput(std::string_view name) const;

  // These throw a TypeError that offers the nearest name, be it an input's or an output's.
  size_t InputIndex(std::string_view name) const;
  size_t OutputIndex(std::string_view name) const;
  size_t AttrIndex(std::string_view name) const;

  // The end of an error about a name that may be any slot's, or an attribute's too.
  std::string OfferName(std::string_view name, bool with_attrs) const;

  // Fills in the defaults and runs the checkers.
  AttrValues CheckAttrs(const AttributeMap& given) const;
};

// "X", or "the gradient of X".
std::string SpeakOf(std::string_view slot);

// A slot's name in Python: `x`, or `x_grad`.
std::string KeywordOf(std::string_view slot);

// Gives "; did you mean 'ksize'?", or nothing if no name is near.
std::string SuggestName(std::string_view name, const std::vector<std::string>& names);

// Rethrows the current exception as an Error that names the op and the line that added it.
[[noreturn]] void RethrowFromOp(std::string_view type, std::string_view source = "");

template <typename T>
struct AttrResult {
  using Type = T;
};

template <typename T>
  requires(!std::is_same_v<T, bool>)
struct AttrResult<std::vector<T>> {
  using Type = CheckedVector<T, true>;
};

// Reads an op's attributes; the base of what shape inference, kernels and gradient makers are
// given.
class AttrReader {
 public:
  AttrReader(const OpInfo& op, const AttrValues& values) : op_(&op), values_(&values) {}

  bool HasAttr(std::string_view name) const { return (*values_)[op_->AttrIndex(name)].has_value(); }

  template <typename T>
  typename AttrResult<T>::Type Attr(std::string_view name) const {
    using Stored = typename AttrTraits<T>::Stored;
    return typename AttrResult<T>::Type(
        ConvertAttr<T>(std::get<Stored>(Find(name, Attribute(Stored{}).index()))));
  }

  // Whether these have these values and all others their defaults, those of later releases too.
  bool AttrsAre(const AttributeMap& attrs) const { return op_->CheckAttrs(attrs) == *values_; }

  // All that are set, to hand on to another op.
  AttributeMap Attrs() const;

 protected:
  const OpInfo& op() const { return *op_; }
  const AttrValues& attr_values() const { return *values_; }

  // The one thing bound to a slot.
  template <typename T>
  static const T& Only(const std::vector<T>& bound, std::string_view slot) {
    PLO_ENFORCE(bound.size() == 1, "{} was expected to hold one tensor, but holds {}",
                SpeakOf(slot), bound.size());
    return bound[0];
  }

 private:
  const Attribute& Find(std::string_view name, size_t type) const;

  const OpInfo* op_;
  const AttrValues* values_;
};

}  // namespace detail
}  // namespace plo
