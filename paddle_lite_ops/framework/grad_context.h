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
using VarMap = std::map<std::string, detail::CheckedVector<Var>, std::less<>>;

// The outputs of an op that a gradient maker appended. A slot that the op lacks is a TypeError.
class AppendedOutputs : public VarMap {
 public:
  AppendedOutputs(const detail::OpInfo& op, VarMap outputs)
      : VarMap(std::move(outputs)), op_(&op) {}

  mapped_type& at(std::string_view slot) { return VarMap::at(Declared(slot)); }
  const mapped_type& at(std::string_view slot) const { return VarMap::at(Declared(slot)); }
  mapped_type& operator[](std::string_view slot) { return at(slot); }

 private:
  const std::string& Declared(std::string_view slot) const {
    return op_->outputs[op_->OutputIndex(slot)].name;
  }

  const detail::OpInfo* op_;
};

// What a gradient maker is given: one forward op, and the means to append ops after it.
class GradContext : public detail::AttrReader {
 public:
  virtual ~GradContext() = default;

  Var Input(std::string_view slot) const { return Only(Inputs(slot), slot); }
  Var Output(std::string_view slot) const { return Only(Outputs(slot), slot); }
  virtual const detail::CheckedVector<Var>& Inputs(std::string_view slot) const = 0;
  virtual const detail::CheckedVector<Var>& Outputs(std::string_view slot) const = 0;

  // Zeros, if no target depends on that output.
  virtual Var OutputGrad(std::string_view slot, size_t index = 0) = 0;

  // Returns the new op's outputs. Those that nothing reads are never computed.
  virtual AppendedOutputs Append(std::string_view type, const VarMap& inputs,
                                 const AttributeMap& attrs = {}) = 0;

  // Does nothing for an input that is declared to have no gradient.
  virtual void SetInputGrad(std::string_view slot, Var gradient, size_t index = 0) = 0;

 protected:
  using AttrReader::AttrReader;
};

}  // namespace plo
