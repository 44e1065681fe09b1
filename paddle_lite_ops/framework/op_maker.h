#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "paddle_lite_ops/framework/grad_context.h"
#include "paddle_lite_ops/framework/op_info.h"
#include "paddle_lite_ops/framework/shape_context.h"

namespace plo {

class InputMaker {
 public:
  explicit InputMaker(detail::SlotInfo& slot) : slot_(&slot) {}

  InputMaker AsDispensable() const { return Set(slot_->dispensable); }
  InputMaker AsDuplicable() const { return Set(slot_->duplicable); }
  // May arrive channels-last; other inputs are made row-major.
  InputMaker InEitherOrder() const { return Set(slot_->either_order); }
  // Its data is neither kept nor given to the kernel, and it gets no gradient.
  InputMaker AsShapeOnly() const { return Set(slot_->shape_only); }
  // It gets no gradient, whatever its dtype: boxes, a mask, the weights of a loss.
  InputMaker WithoutGradient() const { return Set(slot_->without_gradient); }

 private:
  InputMaker Set(bool& flag) const {
    flag = true;
    return *this;
  }

  detail::SlotInfo* slot_;
};

class OutputMaker {
 public:
  explicit OutputMaker(detail::SlotInfo& slot) : slot_(&slot) {}

  // Given to the kernel only if something reads it.
  OutputMaker AsDispensable() const { return Set(slot_->dispensable); }
  OutputMaker AsDuplicable() const { return Set(slot_->duplicable); }
  // For the gradient op alone: Python does not return it.
  OutputMaker AsIntermediate() const { return Set(slot_->intermediate); }

  // An intermediate that only some kernels write; see KernelPlan::ProvideOutput.
  OutputMaker AsPrivate() const { return AsDispensable().AsIntermediate().Set(slot_->is_private); }

  // The kernel finds the input's values in this output, and updates them.
  OutputMaker AsInPlaceOf(std::string input) const {
    slot_->in_place_of = std::move(input);
    return *this;
  }

 private:
  OutputMaker Set(bool& flag) const {
    flag = true;
    return *this;
  }

  detail::SlotInfo* slot_;
};

// Declares <type>_grad. That op has the forward op's attributes, its inputs (for their shapes
// alone, unless read), what is named here, and an output GradSlot(input) for each floating-point
// input that is not WithoutGradient.
class GradOpMaker {
 public:
  // The data of a forward input or output.
  GradOpMaker& Reads(std::string slot) {
    reads_.push_back(std::move(slot));
    return *this;
  }

  // The gradient of a forward output, in the slot GradSlot(output).
  GradOpMaker& ReadsGrad(std::string output) {
    gradients_.push_back(std::move(output));
    return *this;
  }

  // As ReadsGrad, and an input of that output's shape has the very same gradient, as in a sum.
  // Programs then need no copy of it, and may leave it out of what the kernel writes.
  GradOpMaker& HandsOnGrad(std::string output) {
    handed_on_ = GradSlot(output);
    return ReadsGrad(std::move(output));
  }

  // The gradient op's own gradient.
  GradOpMaker& SetGradMaker(std::function<void(GradContext&)> maker) {
    grad_maker_ = std::move(maker);
    return *this;
  }

 private:
  friend class detail::GradOpBuilder;

  std::vector<std::string> reads_, gradients_;
  std::string handed_on_;
  std::function<void(GradContext&)> grad_maker_;
};

class OpMaker {
 public:
  explicit OpMaker(detail::OpInfo& op) : op_(&op) {}

  void AddComment(std::string comment) { op_->comment = std::move(comment); }

  InputMaker AddInput(std::string name, std::string doc) {
    return InputMaker(op_->inputs.emplace_back(detail::SlotInfo{std::move(name), std::move(doc)}));
  }

  OutputMaker AddOutput(std::string name, std::string doc) {
    return OutputMaker(
        op_->outputs.emplace_back(detail::SlotInfo{std::move(name), std::move(doc)}));
  }

  // T is an integer type, float, double, bool, std::string, DType, or a std::vector of one.
  template <typename T>
  AttrMaker<T> AddAttr(std::string name, std::string doc) {
    return AttrMaker<T>(op_->attrs.emplace_back(detail::AttrInfo{std::move(name), std::move(doc)}));
  }

  void SetInferShape(std::function<void(ShapeContext&)> infer) {
    op_->infer_shape = std::move(infer);
  }

  void SetAutocast(Autocast rule) { op_->autocast = rule; }
  // Under the autotune flag its GPU kernels are chosen by timing, and so its bits may vary.
  void SetAutotunes() { op_->autotunes = true; }

  // A gradient is either an op with kernels of its own, or a maker that composes existing ops.
  GradOpMaker& AddGradOp() { return grad_op_.emplace(); }
  void SetGradMaker(std::function<void(GradContext&)> maker) { op_->grad_maker = std::move(maker); }

 private:
  friend class detail::GradOpBuilder;

  detail::OpInfo* op_;
  std::optional<GradOpMaker> grad_op_;
};

}  // namespace plo
