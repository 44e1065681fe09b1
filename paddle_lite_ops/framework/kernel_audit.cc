#include "paddle_lite_ops/framework/kernel_audit.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "paddle_lite_ops/framework/plugin_kernel.h"
#include "paddle_lite_ops/platform/cuda.h"

namespace plo::detail {
namespace {

using Bytes = std::string;
using Finding = std::optional<std::string>;

// Large in every dtype; and NaN, or -1.
constexpr std::array<char, 2> kPoisons = {'\x7b', '\xff'};
constexpr int kRepeats = 3;

thread_local std::function<void(const std::string&)> audit_observer;

// One tensor of the step, or its workspace.
struct Audited {
  std::string name;
  int value;  // Negative for the workspace.
  TensorInfo info;
  bool read = false, written = false;
  Bytes initial;
  std::shared_ptr<void> memory;
  bool aligned = false;  // A kernel has asked for that.

  // As long as the tensor, to hold a loop that runs twice too far.
  size_t guard() const { return RoundUp(std::clamp<size_t>(info.bytes(), 4096, 1 << 24), 256); }
  size_t element_size() const { return SizeOf(info.dtype()); }

  std::string Position(size_t byte) const {
    std::vector<int64_t> position = info.strides();
    for (size_t i = 0; i < position.size(); ++i) {
      position[i] = static_cast<int64_t>(byte / element_size()) / position[i] % info.shape()[i];
    }
    return Format("{}{}", name, position);
  }
};

class Audit {
 public:
  Audit(const ExecutionPlan& plan, const Step& step, const std::vector<void*>& addresses,
        const RunContext& context)
      : step_(step), context_(context), addresses_(addresses) {
    Collect(plan, step.bound.inputs, step.bound.op->inputs, &Audited::read);
    Collect(plan, step.bound.outputs, step.bound.op->outputs, &Audited::written);
    tensors_.push_back(
        {"its workspace", -1, {{static_cast<int64_t>(step.workspace_size)}, DType::kUInt8}});
    for (Audited& tensor : tensors_) {
      if (tensor.read) tensor.initial = Download(addresses[tensor.value], tensor.info.bytes());
      tensor.memory =
          context.Allocate(tensor.info.bytes() + 2 * tensor.guard() + tensor.element_size());
    }
  }

  Finding Check() const {
    std::vector<Bytes> first, again, other;
    Announce("between guard bands");
    if (Finding finding = Run(kPoisons[0], first)) return finding;
    Announce("again, to compare the bits");
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      if (Finding finding = Run(kPoisons[0], again)) return finding;
      if (Finding where = FirstDifference(first, again)) {
        return Format("gives other bits for {} when it runs again", *where);
      }
    }
    Announce("with another poison in its outputs and its workspace");
    if (Finding finding = Run(kPoisons[1], other)) return finding;
    if (Finding finding = FindUnwritten(first, other)) return finding;
    if (Finding where = FirstDifference(first, other)) {
      return Format(
          "makes {} from memory that holds nothing: an output or the workspace before it is "
          "written, or beyond an input",
          *where);
    }
    Announce("with its inputs aligned only to their elements");
    if (Finding finding = Run(kPoisons[0], again, true)) return finding;
    if (Finding where = FirstDifference(first, again)) {
      return Format("gives other bits for {} when its inputs are aligned only to their elements",
                    *where);
    }
    Announce("for its results");
    return std::nullopt;
  }

 private:
  void Announce(const char* how) const {
    if (!audit_observer) return;
    audit_observer(
        Format("the kernel {} of {} ran {}", step_.kernel_name, step_.bound.op->type, how));
  }

  void Collect(const ExecutionPlan& plan, const Slots<Binding>& slots,
               const std::deque<SlotInfo>& declared, bool Audited::* role) {
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      for (size_t i = 0; i < slots[slot].size(); ++i) {
        const int value = slots[slot][i].value;
        if (value < 0) continue;
        auto found = std::ranges::find(tensors_, value, &Audited::value);
        if (found == tensors_.end()) {
          const std::string name = SpeakOf(declared[slot].name);
          found = tensors_.insert(
              found, {declared[slot].duplicable ? Format("{} number {} ", name, i) : name, value,
                      plan.values[value].info});
          found->aligned = plan.values[value].aligned;
        }
        (*found).*role = true;
      }
    }
  }

  void Copy(void* to, const void* from, size_t bytes) const {
    if (context_.place.is_cuda()) {
      CopyOnStream(to, from, bytes, true, context_.stream);
    } else if (bytes != 0) {
      memcpy(to, from, bytes);
    }
  }

  Bytes Download(const void* from, size_t bytes) const {
    Bytes copy(bytes, 0);
    Copy(copy.data(), from, bytes);
    return copy;
  }

  // Gives each tensor's contents afterwards.
  Finding Run(char poison, std::vector<Bytes>& contents, bool misalign = false) const {
    const auto start_of = [&](const Audited& tensor) {
      const bool shifts = misalign && tensor.read && !tensor.written && !tensor.aligned;
      return static_cast<std::byte*>(tensor.memory.get()) + (shifts ? tensor.element_size() : 0);
    };
    std::vector<void*> addresses = addresses_;
    void* workspace = nullptr;
    for (const Audited& tensor : tensors_) {
      (tensor.value < 0 ? workspace : addresses[tensor.value]) = start_of(tensor) + tensor.guard();
      Bytes memory(tensor.info.bytes() + 2 * tensor.guard(), poison);
      memory.replace(tensor.guard(), tensor.initial.size(), tensor.initial);
      // Else what is copied from the workspace would look unwritten.
      if (tensor.value < 0)
        memory.replace(tensor.guard(), tensor.info.bytes(), tensor.info.bytes(),
                       static_cast<char>(poison - 1));
      Copy(start_of(tensor), memory.data(), memory.size());
    }
    RunWithoutZeroing(*step_.kernel, {step_.bound, addresses.data(), workspace, context_.stream});
    contents.clear();
    for (const Audited& tensor : tensors_) {
      const size_t guard = tensor.guard(), bytes = tensor.info.bytes(),
                   size = tensor.element_size();
      const Bytes memory = Download(start_of(tensor), bytes + 2 * guard);
      if (const size_t at = memory.find_last_not_of(poison, guard - 1); at != Bytes::npos) {
        return Format("writes before the start of {}, at element -{}", tensor.name,
                      (guard - 1 - at) / size + 1);
      }
      if (const size_t at = memory.find_first_not_of(poison, guard + bytes); at != Bytes::npos) {
        return Format("writes past the end of {}, at element {} of {}", tensor.name,
                      (at - guard) / size, tensor.info.numel());
      }
      const Bytes& content = contents.emplace_back(memory, guard, bytes);
      if (tensor.read && !tensor.written && content != tensor.initial) {
        return Format("changes its input {}", tensor.Position(Mismatch(content, tensor.initial)));
      }
    }
    return std::nullopt;
  }

  static size_t Mismatch(const Bytes& a, const Bytes& b) {
    return std::ranges::mismatch(a, b).in1 - a.begin();
  }

  Finding FirstDifference(const std::vector<Bytes>& a, const std::vector<Bytes>& b) const {
    for (size_t i = 0; i < tensors_.size(); ++i) {
      if (tensors_[i].written && a[i] != b[i]) return tensors_[i].Position(Mismatch(a[i], b[i]));
    }
    return std::nullopt;
  }

  // No element that is written can equal both poisons.
  Finding FindUnwritten(const std::vector<Bytes>& a, const std::vector<Bytes>& b) const {
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const size_t size = tensors_[i].element_size();
      const Bytes first(size, kPoisons[0]), second(size, kPoisons[1]);
      for (size_t at = 0; tensors_[i].written && at < a[i].size(); at += size) {
        if (a[i].compare(at, size, first) == 0 && b[i].compare(at, size, second) == 0) {
          const bool untouched = a[i].find_first_not_of(kPoisons[0]) == Bytes::npos;
          return Format("does not write {}, or only adds to it{}", tensors_[i].Position(at),
                        untouched && step_.bound.op->forward != nullptr
                            ? ". If that input has no gradient, declare it WithoutGradient()"
                            : "");
        }
      }
    }
    return std::nullopt;
  }

  const Step& step_;
  const RunContext& context_;
  const std::vector<void*>& addresses_;

  std::vector<Audited> tensors_;
};

}  // namespace

std::optional<std::string> AuditKernel(const ExecutionPlan& plan, const Step& step,
                                       const std::vector<void*>& addresses,
                                       const RunContext& context) {
  return Audit(plan, step, addresses, context).Check();
}

void SetAuditObserver(std::function<void(const std::string&)> observer) {
  audit_observer = std::move(observer);
}

}  // namespace plo::detail
