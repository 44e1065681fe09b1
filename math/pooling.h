#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "math/base/device.h"
#include "math/base/dtype.h"
#include "math/window/output_size.h"

namespace plo::math {

// Where the channel axis stands, both in a shape and in memory.
enum class Layout : uint8_t { kChannelsFirst, kChannelsLast };
enum class PoolingType : uint8_t { kMax, kAvg, kLp };
enum class NanPolicy : uint8_t { kPropagate, kIgnore };

// The ops' attributes of the same names. A list has one entry per spatial axis, or one for all;
// paddings may also have two per axis: {top, bottom, left, right}.
struct PoolingGeometry {
  std::vector<int64_t> ksize;
  std::vector<int64_t> strides = {1};
  std::vector<int64_t> paddings = {0};
  std::vector<int64_t> dilations = {1};
  PaddingAlgorithm padding_algorithm = PaddingAlgorithm::kExplicit;
  bool ceil_mode = false;
  bool keep_last_window = false;
  bool global_pooling = false;
  bool adaptive = false;
};

struct PoolingOptions {
  Device device = Device::kCPU;
  DType dtype = DType::kFloat32;
  Layout layout = Layout::kChannelsFirst;
  PoolingType type = PoolingType::kMax;
  NanPolicy nan_policy = NanPolicy::kPropagate;
  std::optional<DType> mask_dtype;  // kInt32 or kInt64 to have max pooling write a mask.
  bool exclusive = true;
  int64_t divisor_override = 0;
  double norm_type = 2.0;
  bool backward = false;  // Whether Backward will be called.
  std::string kernel;     // Forces the kernel of this name, in each pass that has one.
};

// Tensors are dense, in the handle's layout, aligned to their element, and do not overlap.
struct PoolingForwardArgs {
  const void* x = nullptr;
  void* out = nullptr;
  void* mask = nullptr;       // Shaped like out; needed if the options name a mask_dtype.
  void* offsets = nullptr;    // offsets_size() opaque bytes, aligned to 8, for Backward.
  void* workspace = nullptr;  // workspace_size() bytes.
  Stream stream = nullptr;
};

struct PoolingBackwardArgs {
  const void* x = nullptr;    // Needed if backward_reads_x().
  const void* out = nullptr;  // Needed if backward_reads_out().
  const void* offsets = nullptr;
  const void* out_grad = nullptr;
  void* x_grad = nullptr;
  void* workspace = nullptr;
  Stream stream = nullptr;
};

// Unpooling undoes the handle's pooling: `from` and `mask` have its output's shape, and `to` its
// input's. For the gradient, `from` has the input's shape and `to` the output's.
struct UnpoolArgs {
  const void* from = nullptr;
  const void* mask = nullptr;
  void* to = nullptr;
  void* workspace = nullptr;  // unpool_workspace_size() bytes, aligned to 8.
  Stream stream = nullptr;
};

// Pooling of one shape with its kernels chosen. It is immutable and allocates nothing when it runs,
// so threads may share it, each with its own workspace. On CUDA it runs on the current device.
class PoolingHandle {
 public:
  // `shape` has a batch axis, a channel axis and one to three spatial axes. Throws plo::Error.
  PoolingHandle(const std::vector<int64_t>& shape, const PoolingGeometry& geometry,
                const PoolingOptions& options = {});

  const std::vector<int64_t>& output_shape() const;
  size_t offsets_size() const;
  size_t workspace_size() const;
  bool backward_reads_x() const;
  bool backward_reads_out() const;
  const std::string& forward_kernel() const;
  const std::string& backward_kernel() const;

  void Forward(const PoolingForwardArgs& args) const;
  void Backward(const PoolingBackwardArgs& args) const;

  // These need options.mask_dtype. An index out of range throws on the CPU; on CUDA, see below.
  size_t unpool_workspace_size() const;
  void Unpool(const UnpoolArgs& args) const;
  void UnpoolBackward(const UnpoolArgs& args) const;

 private:
  struct Plans;
  std::shared_ptr<const Plans> plans_;
};

// Throws, once, if a GPU kernel that this thread launched has met an index or a label out of range.
// Call it after synchronising.
void ThrowDeferredError();

}  // namespace plo::math
