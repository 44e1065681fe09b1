#pragma once

// The kernel protocol: shown a KernelRequest, a kernel declines or returns a KernelPlan, which then
// runs any number of times, from any thread, on a KernelContext.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "math/base/flags.h"
#include "math/dispatch/selection.h"
#include "math/loops/workspace.h"
#include "paddle_lite_ops/framework/op_info.h"
#include "paddle_lite_ops/framework/tensor_info.h"
#include "paddle_lite_ops/platform/place.h"

namespace plo {
namespace detail {

struct Binding {
  TensorInfo info;
  bool wanted = true;     // For an output: whether anything reads it.
  int value = -1;         // Where a run keeps its address; negative if it has no data.
  bool* asked = nullptr;  // In a rehearsal: is set when the kernel asks for the data.
};

// One op on tensors of known shapes.
struct BoundOp {
  const OpInfo* op;
  AttrValues attrs;
  Place place;
  Slots<Binding> inputs, outputs;
  Flags flags;
  int64_t output_pitch = 0;
};

class BodyPlan;
class PluginPlan;

// Says why the kernel has only the shape of that input, and how to get its data.
[[noreturn]] void ThrowNoData(const OpInfo& op, const SlotInfo& input);

}  // namespace detail

class KernelRequest : public detail::AttrReader {
 public:
  explicit KernelRequest(const detail::BoundOp& bound)
      : AttrReader(*bound.op, bound.attrs), bound_(&bound) {}

  Place place() const { return bound_->place; }
  detail::Flags flags() const { return bound_->flags; }

  // That of the first input, or with no inputs of the first output.
  DType dtype() const;

  size_t InputCount(std::string_view slot) const {
    return bound_->inputs[op().InputIndex(slot)].size();
  }
  bool HasInput(std::string_view slot) const { return InputCount(slot) != 0; }
  const TensorInfo& Input(std::string_view slot, size_t index = 0) const {
    return InputBinding(op().InputIndex(slot), index).info;
  }
  const TensorInfo& Output(std::string_view slot, size_t index = 0) const {
    return OutputBinding(op().OutputIndex(slot), index).info;
  }

  // Whether anything reads that output.
  bool WantsOutput(std::string_view slot, size_t index = 0) const;

 private:
  friend class KernelContext;
  friend class detail::BodyPlan;
  friend class detail::PluginPlan;

  const detail::Binding& InputBinding(size_t slot, size_t index) const;
  const detail::Binding& OutputBinding(size_t slot, size_t index) const;

  const detail::BoundOp* bound_;
};

// A tensor during one run of a kernel. It is aligned to its element, and maybe no more.
template <typename Void>
class TensorRef {
 public:
  const detail::CheckedVector<int64_t>& shape() const { return binding_->info.shape(); }
  DType dtype() const { return binding_->info.dtype(); }
  MemoryOrder order() const { return binding_->info.order(); }
  int64_t numel() const { return binding_->info.numel(); }

  // Throws for an input that is given only for its shape, but is null if the plan skipped it.
  Void* data() const {
    if (binding_->value < 0 && slot_->shape_only) detail::ThrowNoData(*op_, *slot_);
    if (binding_->asked != nullptr) *binding_->asked = true;
    return data_;
  }

  // Throws unless the tensor has data, of that type.
  template <typename T>
  auto* data() const {
    if (binding_->value < 0) detail::ThrowNoData(*op_, *slot_);
    if (dtype() != DTypeOf<T>()) {
      throw Error(ErrorKind::kType, "the kernel took {}, a {} tensor, as {}",
                  detail::SpeakOf(slot_->name), dtype(), DTypeOf<T>());
    }
    return static_cast<std::conditional_t<std::is_const_v<Void>, const T, T>*>(data());
  }

 private:
  friend class KernelContext;

  TensorRef(const detail::OpInfo& op, const detail::SlotInfo& slot, const detail::Binding& binding,
            void* const* values)
      : op_(&op),
        slot_(&slot),
        binding_(&binding),
        data_(binding.value < 0 ? nullptr : values[binding.value]) {}

  const detail::OpInfo* op_;
  const detail::SlotInfo* slot_;
  const detail::Binding* binding_;
  Void* data_;
};

using InputTensor = TensorRef<const void>;
using OutputTensor = TensorRef<void>;

// A kernel allocates nothing, writes every element of the outputs that it is given, and on CUDA
// only queues work on stream().
class KernelContext : public detail::AttrReader {
 public:
  KernelContext(const detail::BoundOp& bound, void* const* values, void* workspace, Stream stream)
      : AttrReader(*bound.op, bound.attrs),
        request_(bound),
        output_pitch_(bound.output_pitch),
        values_(values),
        workspace_(workspace),
        stream_(stream) {}

  Place place() const { return request_.place(); }
  Stream stream() const { return stream_; }
  void* workspace() const { return workspace_; }

  size_t InputCount(std::string_view slot) const { return request_.InputCount(slot); }
  bool HasInput(std::string_view slot) const { return request_.HasInput(slot); }
  InputTensor Input(std::string_view slot, size_t index = 0) const;

  bool HasOutput(std::string_view slot, size_t index = 0) const;
  OutputTensor Output(std::string_view slot, size_t index = 0) const;
  // After KernelPlan::SpacesRows: the bytes from one row to the next, or 0 if they are dense.
  int64_t OutputPitch() const { return output_pitch_; }

 private:
  friend class detail::PluginPlan;

  KernelRequest request_;
  int64_t output_pitch_;
  void* const* values_;
  void* workspace_;
  Stream stream_;
};

namespace detail {

class Planner;
struct InputForm;

}  // namespace detail

class KernelPlan {
 public:
  virtual ~KernelPlan() = default;
  virtual void Run(const KernelContext& context) const = 0;

  size_t workspace_size() const { return workspace_size_; }

 protected:
  // A constructor calls these.
  void SetWorkspaceSize(size_t bytes) { workspace_size_ = bytes; }
  // Only the input's shape is needed, so its data need not be kept.
  void SkipInput(std::string slot) { skipped_inputs_.push_back(std::move(slot)); }
  // An output that is not wanted will not be written, so it needs no memory.
  void SkipOutput(std::string slot) { skipped_outputs_.push_back(std::move(slot)); }
  // Spares a plugin's kernel the pass that first fills its outputs with zeros.
  void WritesEveryElement() { writes_every_element_ = true; }
  // The inputs arrive aligned to 16 bytes, as outputs always are; by a copy if need be.
  void AlignInputs() { aligns_inputs_ = true; }
  // This plan writes that private output. If none does, the gradient's kernel finds it absent.
  void ProvideOutput(std::string slot) { provided_outputs_.push_back(std::move(slot)); }
  // That input or output is channels-last, whatever shape inference said. Fetches do not show it.
  void PutChannelsLast(std::string slot) { channels_last_.push_back(std::move(slot)); }
  // For an update of persistent values, which then needs no copy of them to go back to: Run never
  // throws, and on a GPU it writes nothing if DeferredDetour::Cells() holds an error.
  void PromiseNoFailure() { can_fail_ = false; }
  // The only output is a copy of the first bytes of the only input that is read, as after a
  // reshape. A run may then let the two share their memory, and leave the kernel out.
  void OnlyCopies() { only_copies_ = true; }
  // The only output is rows of so many bytes, which Run can write OutputPitch() apart. A run may
  // then have them written straight into a concatenation.
  void SpacesRows(int64_t bytes) { row_bytes_ = bytes; }
  // Each row of the only output is a row of each input in turn, of these widths in bytes. Run must
  // pass over an input that is at its place already.
  void JoinsRows(std::vector<int64_t> widths) { joined_widths_ = std::move(widths); }
  // The input's data arrives in this form, which a persistent value keeps until it changes.
  void ConvertInput(std::string slot, std::shared_ptr<const detail::InputForm> form) {
    forms_.emplace_back(std::move(slot), std::move(form));
  }

 private:
  friend class detail::Planner;
  friend class detail::PluginPlan;

  size_t workspace_size_ = 0;
  bool aligns_inputs_ = false;
  bool can_fail_ = true;
  bool only_copies_ = false;
  int64_t row_bytes_ = 0;
  std::vector<int64_t> joined_widths_;
  bool writes_every_element_ = false;
  std::vector<std::string> skipped_inputs_, skipped_outputs_, provided_outputs_, channels_last_;
  std::vector<std::pair<std::string, std::shared_ptr<const detail::InputForm>>> forms_;
};

using KernelChoice = PlanOr<KernelPlan>;

namespace detail {

using KernelPlanner = std::function<KernelChoice(const KernelRequest&)>;
using KernelTable = std::vector<KernelRow<KernelPlanner>>;
using KernelFunction = void (*)(const KernelContext&);
using BodyFunction = void (*)(const KernelContext&, Workspace&);

// The planners of kernels that are one function per dtype.
KernelPlanner PlanFunctions(std::vector<std::pair<DType, KernelFunction>> functions);
KernelPlanner PlanBodies(std::vector<std::pair<DType, BodyFunction>> functions);

template <typename Plan, typename Function>
KernelPlanner PlanByDType(std::vector<std::pair<DType, Function>> functions) {
  return [functions = std::move(functions)](const KernelRequest& request) -> KernelChoice {
    std::vector<DType> dtypes;
    for (const auto& [dtype, function] : functions) {
      if (dtype == request.dtype()) return std::make_shared<Plan>(request, function);
      dtypes.push_back(dtype);
    }
    return Decline("it takes {}, not {}", Join(dtypes), request.dtype());
  };
}

// Returns a message if the last launch failed.
using LaunchCheck = const char* (*)();

}  // namespace detail
}  // namespace plo
