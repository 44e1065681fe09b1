#include "math/conv/cuda/cudnn_graph.h"

#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "math/cuda/cudnn.h"
#include "math/cuda/runtime.h"
#include "math/dispatch/workspace_limit.h"
#include "math/training/training.h"

namespace plo::detail::cudnn {
namespace {

using Sizes = std::vector<int64_t>;

constexpr std::array<int64_t, 3> kTensorIds = {'x', 'w', 'y'};
constexpr size_t kEnginesToTime = 12;

// A backend descriptor, which keeps those that it refers to alive.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
    Check(GetApi().cudnnBackendCreateDescriptor(type, &state_->handle));
  }

  void* handle() const { return state_->handle; }
  std::shared_ptr<void> Share() const { return {state_, state_->handle}; }

  Descriptor& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  const void* values, size_t count = 1) {
    Check(GetApi().cudnnBackendSetAttribute(handle(), name, type, static_cast<int64_t>(count),
                                            values));
    return *this;
  }

  Descriptor& Set(cudnnBackendAttributeName_t name, std::span<const int64_t> values) {
    return Set(name, CUDNN_TYPE_INT64, values.data(), values.size());
  }

  Descriptor& Set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    state_->parts.push_back(part.state_);
    return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, static_cast<const void*>(&part.state_->handle));
  }

  Descriptor& SetHandle(cudnnBackendAttributeName_t name) {
    cudnnHandle_t cudnn = HandleOn(nullptr);
    return Set(name, CUDNN_TYPE_HANDLE, static_cast<const void*>(&cudnn));
  }

  // Returns how many values there were.
  int64_t Get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, void* values,
              size_t room) const {
    int64_t count = 0;
    const cudnnStatus_t status = GetApi().cudnnBackendGetAttribute(
        handle(), name, type, static_cast<int64_t>(room), &count, values);
    return status == CUDNN_STATUS_SUCCESS ? count : 0;
  }

  // Whether cuDNN accepts it. A want of memory is no refusal, which would be cached.
  bool Finalize() const {
    const cudnnStatus_t status = GetApi().cudnnBackendFinalize(handle());
    if (IsOutOfMemory(status)) Check(status);
    return status == CUDNN_STATUS_SUCCESS;
  }

 private:
  struct State {
    ~State() {
      if (handle != nullptr) GetApi().cudnnBackendDestroyDescriptor(handle);
    }

    void* handle = nullptr;
    std::vector<std::shared_ptr<State>> parts;
  };

  std::shared_ptr<State> state_;
};

Descriptor DescribeTensor(const ConvProblem& p, int64_t id, int64_t rows, int64_t channels,
                          ConvStrides steps, int64_t Axis::* size) {
  Sizes sizes = {rows, channels}, strides = {steps.row, steps.channel};
  const std::vector<Axis> axes = p.library_axes();
  int64_t step = steps.position;
  for (size_t i = axes.size(); i-- > 0; step *= axes[i].*size) {
    sizes.insert(sizes.begin() + 2, axes[i].*size);
    strides.insert(strides.begin() + 2, step);
  }
  const cudnnDataType_t type = TypeOf(p.dtype);
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &type)
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .Set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Sizes{id})
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Sizes{16});
  return tensor;
}

Descriptor DescribeWindow(const ConvProblem& p) {
  Sizes paddings, strides, dilations;
  for (const Axis& axis : p.library_axes()) {
    paddings.push_back(axis.pad_begin);
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
  }
  const cudnnDataType_t sums = TypeOf(WidenedDType(p.dtype));
  const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window.Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &sums)
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &mode)
      .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Sizes{static_cast<int64_t>(strides.size())})
      .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, paddings)
      .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, paddings)
      .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, strides)
      .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, dilations);
  return window;
}

// What cuDNN calls the parts of each pass, in the order of ConvPass.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  std::array<cudnnBackendAttributeName_t, 4> parts;  // x, the filter, y and the window.
  cudnnBackendAttributeName_t alpha, beta;
};

#define PLO_PASS(operation, pass, x, filter, y)                   \
  PassNames {                                                     \
    CUDNN_BACKEND_OPERATION_CONVOLUTION_##operation##_DESCRIPTOR, \
        {CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##x,           \
         CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##filter,      \
         CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##y,           \
         CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_CONV_DESC},    \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_ALPHA,          \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_BETA            \
  }
constexpr std::array kPasses = {PLO_PASS(FORWARD, FORWARD, X, W, Y),
                                PLO_PASS(BACKWARD_DATA, BWD_DATA, DX, W, DY),
                                PLO_PASS(BACKWARD_FILTER, BWD_FILTER, X, DW, DY)};
#undef PLO_PASS

std::optional<Descriptor> DescribeGraph(const ConvProblem& p, bool accumulate) {
  const PassNames& names = kPasses.at(static_cast<size_t>(p.pass));
  const std::array parts = {
      DescribeTensor(p, kTensorIds[0], p.batch, p.x_channels(), p.x(), &Axis::input),
      DescribeTensor(p, kTensorIds[1], p.y_channels(), p.inputs, p.filter(), &Axis::ksize),
      DescribeTensor(p, kTensorIds[2], p.batch, p.y_channels(), p.y(), &Axis::output),
      DescribeWindow(p)};
  Descriptor operation(names.operation);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i].Finalize()) return std::nullopt;
    operation.Set(names.parts[i], parts[i]);
  }
  const auto type = p.dtype == DType::kFloat64 ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
  operation.Set(names.alpha, type, Scalar(p.dtype, 1))
      .Set(names.beta, type, Scalar(p.dtype, accumulate ? 1 : 0));
  if (!operation.Finalize()) return std::nullopt;
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation).SetHandle(CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
  return graph.Finalize() ? std::optional(graph) : std::nullopt;
}

// Engine configurations, the most promising first.
std::vector<Descriptor> Suggest(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode);
  if (!heuristics.Finalize()) return {};
  const auto get = [&](std::vector<void*> handles) {
    return heuristics.Get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                          static_cast<void*>(handles.data()), handles.size());
  };
  std::vector<Descriptor> configurations;
  std::vector<void*> handles(get({}));
  for (void*& handle : handles) {
    handle = configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).handle();
  }
  configurations.erase(configurations.begin() + Min(get(handles), std::ssize(handles)),
                       configurations.end());
  return configurations;
}

using Notes = std::vector<cudnnBackendNumericalNote_t>;

// These engines of cuDNN 9 keep partial sums in a 16-bit result's own dtype, and have no note of
// it.
bool RoundsOnItsWay(const ConvProblem& p, int64_t engine) {
  if (SizeOf(p.dtype) != 2) return false;
  return p.pass == ConvPass::kFilter ? engine == 47 || engine == 61
                                     : p.pass == ConvPass::kInput && engine == 2;
}

std::optional<Notes> NotesOn(const Descriptor& configuration, const ConvProblem& p) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  void* handle = engine.handle();
  if (configuration.Get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                        static_cast<void*>(&handle), 1) == 0) {
    return std::nullopt;
  }
  Notes notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(engine.Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.data(),
                          notes.size()));
  int64_t number = -1;
  engine.Get(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, &number, 1);
  if (RoundsOnItsWay(p, number)) notes.push_back(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
  return notes;
}

// cuDNN 9.19 leaves out the notes on some engines that transform tiles, so these two go by the
// workspace: it holds the transformed filter, and without fusion both transformed tensors too.
bool MayTransform(const ConvProblem& p, int64_t workspace_bytes) {
  const auto is_dense = [](const Axis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  return p.taps() > 1 && std::ranges::all_of(p.library_axes(), is_dense) &&
         workspace_bytes >= p.filter_size() * static_cast<int64_t>(SizeOf(p.dtype));
}

// Winograd's tile for 5x5 windows has 13x13 points for 9x9 results, and its float32 sums are off in
// the third digit.
bool MayUseLargeTiles(const ConvProblem& p, int64_t workspace_bytes) {
  const int64_t least = (p.x_size() + p.y_size()) * 3 / 2 + p.filter_size() * 4;
  return p.d.ksize == 1 && p.h.ksize == 5 && p.w.ksize == 5 && MayTransform(p, workspace_bytes) &&
         workspace_bytes >= least * static_cast<int64_t>(SizeOf(p.dtype));
}

bool IsTransform(cudnnBackendNumericalNote_t note) {
  return note == CUDNN_NUMERICAL_NOTE_FFT || note == CUDNN_NUMERICAL_NOTE_WINOGRAD;
}

bool IsAllowed(const Notes& notes, const ConvProblem& p) {
  const bool strict = p.dtype == DType::kFloat32 && !p.flags.allow_tf32;
  return std::ranges::none_of(notes, [&](auto note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && strict) ||
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && !p.flags.autotune);
  });
}

std::shared_ptr<const ConvEngine> Build(const Descriptor& graph, const Descriptor& configuration,
                                        const Notes& notes, const ConvProblem& p) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.SetHandle(CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
      .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
  int64_t bytes = 0;
  if (!plan.Finalize() ||
      plan.Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &bytes, 1) == 0 ||
      static_cast<size_t>(bytes) > WorkspaceLimit::Current() || MayUseLargeTiles(p, bytes)) {
    return nullptr;
  }
  const auto both = std::make_shared<std::array<Descriptor, 2>>(std::array{graph, plan});
  return std::make_shared<ConvEngine>(
      std::shared_ptr<void>(both, plan.handle()), bytes,
      std::ranges::any_of(notes, IsTransform) || MayTransform(p, bytes));
}

// Times engines on tensors and a stream of its own.
class Stopwatch {
 public:
  explicit Stopwatch(const ConvProblem& p) {
    cudaStream_t stream = nullptr;
    cuda::Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), kFailure);
    stream_.reset(stream, cudaStreamDestroy);
    for (auto& event : events_) {
      cudaEvent_t made = nullptr;
      cuda::Check(cudaEventCreate(&made), kFailure);
      event.reset(made, cudaEventDestroy);
    }
    for (const int64_t count : {p.x_size(), p.filter_size(), p.y_size()}) {
      void* tensor = tensors_.emplace_back(Allocate(count * SizeOf(p.dtype))).get();
      if (tensor != nullptr)
        FillUniform({Device::kCUDA, stream}, p.dtype, {1}, -1, 1, tensor, count);
    }
  }

  // Infinite if there is no memory to try it.
  float Time(const ConvEngine& engine) const {
    float best = std::numeric_limits<float>::infinity();
    const std::shared_ptr<void> workspace = Allocate(engine.workspace_size() + 1);
    if (!workspace || std::ranges::count(tensors_, nullptr) != 0) return best;
    for (int round = 0; round < 4; ++round) {
      cudaEventRecord(events_[0].get(), stream_.get());
      engine.Run(tensors_[0].get(), tensors_[1].get(), tensors_[2].get(), workspace.get(),
                 stream_.get());
      cudaEventRecord(events_[1].get(), stream_.get());
      cuda::Check(cudaEventSynchronize(events_[1].get()), kFailure);
      float milliseconds = 0;
      cudaEventElapsedTime(&milliseconds, events_[0].get(), events_[1].get());
      best = std::min(best, milliseconds);
    }
    return best;
  }

 private:
  static constexpr const char* kFailure = "cuDNN's algorithms cannot be timed";

  std::shared_ptr<void> Allocate(size_t bytes) const {
    void* memory = nullptr;
    if (cudaMallocAsync(&memory, bytes, stream_.get()) != cudaSuccess) {
      cudaGetLastError();
      return nullptr;
    }
    return {memory, [stream = stream_](void* block) { cudaFreeAsync(block, stream.get()); }};
  }

  std::shared_ptr<CUstream_st> stream_;
  std::array<std::shared_ptr<CUevent_st>, 2> events_;
  std::vector<std::shared_ptr<void>> tensors_;
};

}  // namespace

std::shared_ptr<const ConvEngine> ConvEngine::Find(const ConvProblem& p, bool accumulate) {
  const cuda::OutsideCapture outside;
  const std::optional<Descriptor> graph = DescribeGraph(p, accumulate);
  if (!graph) return nullptr;
  const size_t wanted = p.flags.autotune ? kEnginesToTime : 1;
  std::vector<std::shared_ptr<const ConvEngine>> engines;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (engines.size() == wanted) break;
    for (const Descriptor& configuration : Suggest(*graph, mode)) {
      if (engines.size() == wanted) break;
      const std::optional<Notes> notes = NotesOn(configuration, p);
      if (!notes || !IsAllowed(*notes, p)) continue;
      if (auto engine = Build(*graph, configuration, *notes, p))
        engines.push_back(std::move(engine));
    }
  }
  if (engines.size() <= 1) return engines.empty() ? nullptr : engines[0];
  const Stopwatch stopwatch(p);
  std::vector<float> times(engines.size());
  std::ranges::transform(engines, times.begin(),
                         [&](const auto& engine) { return stopwatch.Time(*engine); });
  return engines[std::ranges::min_element(times) - times.begin()];
}

void ConvEngine::Run(const void* x, const void* filter, const void* y, void* workspace,
                     Stream stream) const {
  const std::array tensors = {x, filter, y};
  Descriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  arguments.Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, kTensorIds)
      .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
           static_cast<const void*>(tensors.data()), tensors.size())
      .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
           static_cast<const void*>(&workspace));
  Check(GetApi().cudnnBackendFinalize(arguments.handle()));
  const std::scoped_lock lock(launching_);
  Check(GetApi().cudnnBackendExecute(HandleOn(stream), plan_.get(), arguments.handle()));
}

}  // namespace plo::detail::cudnn
