#include "paddle_lite_ops/framework/shape_context.h"

#include <algorithm>

namespace plo {
namespace {

void SetOrder(std::vector<VarInfo>& infos, MemoryOrder order) {
  for (VarInfo& info : infos) info = VarInfo(info.shape(), info.dtype(), order);
}

void CheckOutput(const detail::SlotInfo& slot, const std::vector<VarInfo>& infos) {
  const std::string name = detail::SpeakOf(slot.name);
  PLO_ENFORCE(slot.dispensable || !infos.empty(), "shape inference did not set {}", name);
  PLO_ENFORCE(slot.duplicable || infos.size() <= 1, "shape inference made {} a list", name);
  for (const VarInfo& info : infos) {
    std::vector<int64_t> sizes;
    for (const Dim& size : info.shape()) {
      PLO_ENFORCE(!(size >= 0).is_false(), "{} would have the shape {}", name, info.shape());
      sizes.push_back(size.known() ? size.value() : 1);
    }
    detail::CountElements(sizes);
  }
}

}  // namespace

const detail::CheckedVector<VarInfo>& ShapeContext::Inputs(std::string_view slot) const {
  return result_->inputs[op().InputIndex(slot)];
}

void ShapeContext::SetOutput(std::string_view slot, Shape shape, DType dtype, MemoryOrder order) {
  SetOutputs(slot, {VarInfo(std::move(shape), dtype, order)});
}

void ShapeContext::SetOutputs(std::string_view slot, std::vector<VarInfo> infos) {
  result_->outputs[op().OutputIndex(slot)] = std::move(infos);
}

void ShapeContext::RequireDType(std::string_view slot, const std::vector<DType>& dtypes) const {
  for (const VarInfo& info : Inputs(slot)) {
    if (std::ranges::count(dtypes, info.dtype()) != 0) continue;
    throw Error(ErrorKind::kType, "{} must have {}{}, got {}", detail::SpeakOf(slot),
                dtypes.size() == 1 ? "the dtype " : "one of the dtypes ", detail::Join(dtypes),
                info.dtype());
  }
}

void ShapeContext::RequireOrder(std::string_view slot, MemoryOrder order) {
  SetOrder(result_->inputs[op().InputIndex(slot)], order);
}

void ShapeContext::Fail(std::string_view name, const std::string& rule) const {
  std::string received = "nothing";
  if (op().HasInput(name) || op().HasOutput(name)) {
    const auto& infos =
        op().HasInput(name) ? Inputs(name) : result_->outputs[op().OutputIndex(name)];
    std::vector<std::string> shapes;
    for (const VarInfo& info : infos) shapes.push_back(detail::ToText(info.shape()));
    if (!shapes.empty()) {
      received = (shapes.size() == 1 ? "the shape " : "the shapes ") + detail::Join(shapes);
    }
  } else if (std::ranges::count(op().attrs, name, &detail::AttrInfo::name) == 0) {
    throw Error(ErrorKind::kType, "{} {}, but there is no slot or attribute '{}'{}", name, rule,
                name, op().OfferName(name, true));
  } else if (const auto& value = attr_values()[op().AttrIndex(name)]) {
    received = detail::Describe(*value);
  }
  throw Error(ErrorKind::kValue, "{} {}, got {}", detail::SpeakOf(name), rule, received);
}

detail::Inference detail::InferShapes(const OpInfo& op, const AttrValues& attrs,
                                      Slots<VarInfo> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const SlotInfo& slot = op.inputs[i];
    if (inputs[i].empty() && !slot.dispensable) {
      throw Error(ErrorKind::kType, "{} is required, got nothing", SpeakOf(slot.name));
    }
    if (inputs[i].size() > 1 && !slot.duplicable) {
      throw Error(ErrorKind::kType, "{} must be one tensor, got a list of {}", SpeakOf(slot.name),
                  inputs[i].size());
    }
    if (!slot.either_order) SetOrder(inputs[i], MemoryOrder::kRowMajor);
  }
  Inference result{std::move(inputs), Slots<VarInfo>(op.outputs.size())};
  ShapeContext context(op, attrs, result);
  op.infer_shape(context);
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    const SlotInfo& slot = op.outputs[i];
    CheckOutput(slot, result.outputs[i]);
    if (slot.in_place_of.empty() || result.outputs[i].empty()) continue;
    const VarInfo &input = context.Input(slot.in_place_of), &output = result.outputs[i][0];
    PLO_ENFORCE(!SameShape(input.shape(), output.shape()).is_false() &&
                    input.dtype() == output.dtype() && input.order() == output.order(),
                "{} is in place, so shape inference must make it like {}", slot.name,
                slot.in_place_of);
  }
  return result;
}

}  // namespace plo
