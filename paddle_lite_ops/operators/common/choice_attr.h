#pragma once

// A string attribute that stands for an enum, whose names it lists in order.

#include <algorithm>
#include <string>
#include <vector>

#include "paddle_lite_ops/op.h"

namespace plo::detail {

template <typename Enum>
struct ChoiceAttr {
  void Add(OpMaker& op, std::string doc, Enum usual = {}) const {
    op.AddAttr<std::string>(name, std::move(doc))
        .InEnum(choices)
        .SetDefault(choices[static_cast<size_t>(usual)]);
  }

  Enum Read(const AttrReader& attrs) const {
    return static_cast<Enum>(std::ranges::find(choices, attrs.Attr<std::string>(name)) -
                             choices.begin());
  }

  const char* name;
  std::vector<std::string> choices;
};

}  // namespace plo::detail
