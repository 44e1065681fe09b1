#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "paddle_lite_ops/framework/op_info.h"

namespace plo {

// A variable of a Program.
struct Var {
  int id = -1;

  bool operator==(const Var&) const = default;
};

// Variables by slot name.
using VarMap = std::map<std::string, std::vector<Var>, std::less<>>;

// What a gradient maker is given: one forward op, and the means to append ops after it.
class GradContext : public detail::AttrReader {
 public:
  virtual ~GradContext() = default;

  Var Input(std::string_view slot) const { return Only(Inputs(slot), slot); }
  Var Output(std::string_view slot) const { return Only(Outputs(slot), slot); }
  virtual const std::vector<Var>& Inputs(std::string_view slot) const = 0;
  virtual const std::vector<Var>& Outputs(std::string_view slot) const = 0;

  // Zeros, if no target depends on that output.
  virtual Var OutputGrad(std::string_view slot, size_t index = 0) = 0;

  // Returns the new op's outputs. Those that nothing reads are never computed.
  virtual VarMap Append(std::string_view type, const VarMap& inputs,
                        const AttributeMap& attrs = {}) = 0;

  virtual void SetInputGrad(std::string_view slot, Var gradient, size_t index = 0) = 0;

 protected:
  using AttrReader::AttrReader;
};

}  // namespace plo
