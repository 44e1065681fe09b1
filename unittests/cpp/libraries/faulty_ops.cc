// A sound op and a sound kernel, followed by whichever fault PLO_TEST_FAULT names when the library
// is opened. Tests open a fresh copy of the file for each.

#include <cstdlib>
#include <string_view>

#include "paddle_lite_ops/op.h"

namespace {

bool Plants(std::string_view fault) noexcept {
  const char* chosen = std::getenv("PLO_TEST_FAULT");
  return chosen != nullptr && fault == chosen;
}

void Declare(plo::OpMaker& op) {
  op.AddComment("An op for the tests.");
  op.AddInput("X", "The input.");
  op.AddOutput("Out", "The output.");
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutputs("Out", c.Inputs("X")); });
}

void DeclareFaulty(plo::OpMaker& op) {
  Declare(op);
  if (Plants("undocumented_slot")) op.AddInput("Y", "");
  if (Plants("undocumented_attribute")) op.AddAttr<int>("size", "");
  if (Plants("camel_case_attribute")) op.AddAttr<int>("poolingType", "A name.");
  if (Plants("repeated_attribute")) op.AddAttr<int>("x", "The input's keyword.");
  if (Plants("bad_default")) op.AddAttr<int>("size", "A size.").SetDefault(0).GreaterThan(0);
  if (Plants("no_shape_inference")) op.SetInferShape(nullptr);
  if (Plants("unknown_slot")) op.AddGradOp().ReadsGrad("Output");
  if (Plants("misspelt_read")) op.AddGradOp().Reads("x").ReadsGrad("Out");
  if (Plants("read_of_a_gradient")) op.AddGradOp().Reads("Out@GRAD").ReadsGrad("Out");
  if (Plants("gradient_of_an_input")) op.AddGradOp().ReadsGrad("X");
}

plo::KernelChoice Never(const plo::KernelRequest& /*request*/) { return plo::Decline("never"); }

REGISTER_OP(faulty__sound, Declare);
REGISTER_OP_KERNEL(sum, sound, CPU, 1, Never);
REGISTER_OP(faulty__last, DeclareFaulty);

void PlantCamelCase() { REGISTER_OP(maxPoolWithIndex, Declare); }
void PlantDuplicate() { REGISTER_OP(mean, Declare); }
void PlantDuplicateKernel() { REGISTER_OP_KERNEL(mean, reference, CPU, 1, Never); }
void PlantOrphanKernel() { REGISTER_OP_KERNEL(meen, fast, CPU, 1, Never); }

[[gnu::constructor]] void Plant() {
  if (Plants("camel_case")) PlantCamelCase();
  if (Plants("duplicate")) PlantDuplicate();
  if (Plants("duplicate_kernel")) PlantDuplicateKernel();
  if (Plants("orphan_kernel")) PlantOrphanKernel();
  if (Plants("abi")) plo::detail::this_library.abi_version = -1;
}

}  // namespace
