#pragma once

// The attribute that says where a shape has its channels. Paddle calls it data_format in some ops
// and data_layout in others.

#include <string>
#include <string_view>
#include <vector>

#include "paddle_lite_ops/op.h"

namespace plo::detail {

inline constexpr size_t kAnyRank = 0;

// An op takes the names for its number of spatial axes, and as in Paddle those for two.
inline void AddLayout(OpMaker& op, std::string name, size_t rank = kAnyRank) {
  std::vector<std::string> names = {"NCHW", "NHWC", "AnyLayout"};
  if (rank == kAnyRank) names.insert(names.end() - 1, {"NCL", "NLC", "NCDHW", "NDHWC"});
  if (rank == 1) names.insert(names.begin(), {"NCL", "NLC"});
  if (rank == 3) names.insert(names.begin(), {"NCDHW", "NDHWC"});
  op.AddAttr<std::string>(std::move(name),
                          "Whether shapes have the channels first or last. AnyLayout means first.")
      .InEnum(names)
      .SetDefault(names[0]);
}

inline bool NamesChannelsLast(const AttrReader& attrs, std::string_view name) {
  return attrs.Attr<std::string>(name).ends_with('C');
}

inline size_t ChannelAxis(const AttrReader& attrs, std::string_view name, size_t axes) {
  return NamesChannelsLast(attrs, name) ? axes - 1 : 1;
}

}  // namespace plo::detail
