#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "paddle_lite_ops/framework/op_info.h"
#include "paddle_lite_ops/framework/tensor_info.h"

namespace plo {
namespace detail {

struct Inference {
  Slots<VarInfo> inputs;  // In the memory orders that the kernel will be given.
  Slots<VarInfo> outputs;
};

// Checks the inputs against the slots, and runs the op's shape inference.
Inference InferShapes(const OpInfo& op, const AttrValues& attrs, Slots<VarInfo> inputs);

class GradOpBuilder;

}  // namespace detail

// What an op's shape inference is given. It runs when the op is appended, perhaps on unknown sizes,
// and again on the real ones.
class ShapeContext : public detail::AttrReader {
 public:
  bool HasInput(std::string_view slot) const { return !Inputs(slot).empty(); }
  const VarInfo& Input(std::string_view slot) const { return Only(Inputs(slot), slot); }
  const detail::CheckedVector<VarInfo>& Inputs(std::string_view slot) const;

  // A dispensable output that is not set does not exist.
  void SetOutput(std::string_view slot, Shape shape, DType dtype,
                 MemoryOrder order = MemoryOrder::kRowMajor);
  void SetOutputs(std::string_view slot, std::vector<VarInfo> infos);
  const VarInfo& Output(std::string_view slot) const {
    return Only(result_->outputs[op().OutputIndex(slot)], slot);
  }

  // Throws "<name> <rule>, got <the slot's shape or the attribute's value>" as a ValueError if the
  // condition is false. One that is undecided waits for the run.
  template <typename... Args>
  void Require(Condition condition, std::string_view name, std::string_view rule,
               const Args&... args) const {
    if (condition.is_false()) Fail(name, detail::Format(rule, args...));
  }

  // Throws a TypeError.
  void RequireDType(std::string_view slot, const std::vector<DType>& dtypes) const;

  // Has an input that takes either order arrive in this one, by a copy if need be.
  void RequireOrder(std::string_view slot, MemoryOrder order);

 private:
  friend detail::Inference detail::InferShapes(const detail::OpInfo&, const detail::AttrValues&,
                                               detail::Slots<VarInfo>);
  friend class detail::GradOpBuilder;

  ShapeContext(const detail::OpInfo& op, const detail::AttrValues& attrs, detail::Inference& result)
      : AttrReader(op, attrs), result_(&result) {}

  [[noreturn]] void Fail(std::string_view name, const std::string& rule) const;

  detail::Inference* result_;
};

}  // namespace plo
