#include "paddle_lite_ops/operators/common/window_attrs.h"

#include <array>

namespace plo::detail {

std::string AxisNames(size_t rank) {
  return std::array{"length", "height, width", "depth, height, width"}.at(rank - 1);
}

AttrMaker<std::vector<int>> AddPerAxisAttr(OpMaker& op, size_t rank, std::string name,
                                           std::string doc) {
  return op.AddAttr<std::vector<int>>(std::move(name), std::move(doc))
      .HasLength({rank}, AxisNames(rank))
      .GreaterThan(0);
}

void AddStrides(OpMaker& op, size_t rank) {
  AddPerAxisAttr(
      op, rank, "strides",
      "The step between windows. It defaults to 1 as in Paddle's ops, not to ksize as in PyTorch.")
      .SetDefault(std::vector(rank, 1));
}

void AddPaddings(OpMaker& op, size_t rank) {
  const char* sides =
      std::array{"left, right", "top, bottom, left, right", "front, back, top, bottom, left, right"}
          .at(rank - 1);
  op.AddAttr<std::vector<int>>("paddings", "Cells added before and after each axis.")
      .HasLength({rank, 2 * rank}, Format("{}; or {}", AxisNames(rank), sides))
      .EqualGreaterThan(0)
      .SetDefault(std::vector(rank, 0));
}

void AddDilations(OpMaker& op, size_t rank) {
  AddPerAxisAttr(op, rank, "dilations", "The step between a window's taps.")
      .SetDefault(std::vector(rank, 1));
}

void AddPaddingAlgorithm(OpMaker& op, const char* same_size, const char* ignored) {
  op.AddAttr<std::string>(
        "padding_algorithm",
        Format(
            "VALID pads nothing. SAME pads so that there are {} outputs, the odd cell at the end; "
            "SAME_LOWER, at the start. These three ignore {}.",
            same_size, ignored))
      .InEnum({"EXPLICIT", "VALID", "SAME", "SAME_LOWER"})
      .SetDefault("EXPLICIT");
}

math::PaddingAlgorithm ReadPaddingAlgorithm(const AttrReader& attrs) {
  using math::PaddingAlgorithm;
  const auto algorithm = attrs.Attr<std::string>("padding_algorithm");
  return algorithm == "EXPLICIT" ? PaddingAlgorithm::kExplicit
         : algorithm == "VALID"  ? PaddingAlgorithm::kValid
         : algorithm == "SAME"   ? PaddingAlgorithm::kSame
                                 : PaddingAlgorithm::kSameLower;
}

void AddPoolingGeometry(OpMaker& op, size_t rank) {
  AddPerAxisAttr(
      op, rank, "ksize",
      "The window's size; with adaptive, the output's. Required unless global_pooling is set.")
      .AsOptional();
  AddStrides(op, rank);
  AddPaddings(op, rank);
  AddDilations(op, rank);
  AddPaddingAlgorithm(op, "ceil(size / stride)", "paddings and ceil_mode");
  op.AddAttr<bool>(
        "ceil_mode",
        "Round the output size up, then drop the last window if it starts past the input.")
      .SetDefault(false);
  op.AddAttr<bool>("keep_last_window", "With ceil_mode, keep that window, as Paddle does.")
      .SetDefault(false);
  op.AddAttr<bool>("global_pooling",
                   "One window over the whole input. Overrides the attributes above and adaptive.")
      .SetDefault(false);
  op.AddAttr<bool>(
        "adaptive",
        "Window o of ksize covers [floor(o * size / ksize), ceil((o + 1) * size / ksize)). "
        "Strides, padding, dilation and ceil_mode are ignored.")
      .SetDefault(false);
  AddLayout(op, "data_format", rank);
}

math::PoolingGeometry ReadPoolingGeometry(const AttrReader& attrs) {
  using List = std::vector<int64_t>;
  return {.ksize = attrs.HasAttr("ksize") ? attrs.Attr<List>("ksize") : List(),
          .strides = attrs.Attr<List>("strides"),
          .paddings = attrs.Attr<List>("paddings"),
          .dilations = attrs.Attr<List>("dilations"),
          .padding_algorithm = ReadPaddingAlgorithm(attrs),
          .ceil_mode = attrs.Attr<bool>("ceil_mode"),
          .keep_last_window = attrs.Attr<bool>("keep_last_window"),
          .global_pooling = attrs.Attr<bool>("global_pooling"),
          .adaptive = attrs.Attr<bool>("adaptive")};
}

size_t RequireImages(ShapeContext& c, const std::string& slot, size_t rank) {
  const bool last = NamesChannelsLast(c, "data_format");
  const Shape shape = c.Input(slot).shape();
  c.Require(shape.size() == rank + 2, slot, "must have {} axes (batch, {})", rank + 2,
            last ? AxisNames(rank) + ", channels" : "channels, " + AxisNames(rank));
  const size_t first = last ? 1 : 2;
  for (size_t i = first; i < first + rank; ++i) {
    c.Require(shape[i] > 0, slot, "must have spatial sizes of at least 1");
  }
  if (last) c.RequireOrder(slot, MemoryOrder::kRowMajor);
  return first;
}

LaidOut LayOut(const TensorInfo& tensor, const AttrReader& attrs) {
  const bool last =
      NamesChannelsLast(attrs, "data_format") || tensor.order() == MemoryOrder::kChannelsLast;
  return {InMemoryOrder(tensor.shape(), tensor.order()),
          last ? math::Layout::kChannelsLast : math::Layout::kChannelsFirst};
}

}  // namespace plo::detail
