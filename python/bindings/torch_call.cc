// One op, called on PyTorch's tensors.

#include <algorithm>
#include <unordered_map>

#include "math/base/deferred_error.h"
#include "paddle_lite_ops/framework/executor.h"
#include "paddle_lite_ops/framework/plan_cache.h"
#include "paddle_lite_ops/framework/registry.h"
#include "paddle_lite_ops/platform/cuda.h"
#include "python/bindings/quick_function.h"
#include "python/bindings/torch_memory.h"
#include "python/bindings/torch_repeat.h"
#include "python/bindings/without_gil.h"

namespace plo::python {
namespace {

using Writes = detail::BareKernel::Writes;

// OpenMP keeps a count for each thread, and PyTorch copies that of torch.set_num_threads to a
// thread only when it first asks for it there.
void AdoptTorchThreadCount() {
  thread_local bool adopted = false;
  if (adopted) return;
  py::module_::import("torch").attr("get_num_threads")();
  adopted = true;
}

// Unlike Executor::RunOp it computes just the outputs listed, intermediate ones too, and takes a
// TensorInfo for an input whose data was not kept.
class TorchCall {
 public:
  // An entry of `inputs` is a value's slot; one of `outputs` is a slot and a position in it. An
  // output that is written in an input's memory, as `writes` may allow, is given as None.
  TorchCall(const TorchLibrary& torch, const std::string& type, const py::dict& attrs,
            std::vector<std::string> inputs, std::vector<std::pair<std::string, size_t>> outputs,
            Writes writes)
      : torch_(torch),
        op_(*detail::Registry::Current()->Find(type).op),
        attrs_(ToAttributesOfCall(op_, attrs)),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        writes_(writes) {}

  // Gives None for a private output that the kernel does not write, and None in place of the list
  // if the kernel would read data that was not kept. `gpu` counts only if no value is a tensor.
  py::object Run(const py::tuple& values, bool prefer_channels_last, int gpu) {
    PLO_ENFORCE(values.size() == inputs_.size(), "{}: takes {} values, got {}", op_.type,
                inputs_.size(), values.size());
    AdoptTorchThreadCount();
    Views views(values.size());
    for (size_t i = 0; i < views.size(); ++i) {
      if (!Py_IS_TYPE(values[i].ptr(), OutlineType())) views[i] = torch_.ViewOf(values[i]);
    }
    const Place place = PlaceOf(views, gpu);
    // The forward call has noted a bad label for its own thread; this one is autograd's.
    std::optional<detail::DeferredDetour> detour;
    if (place.is_cuda() && op_.type.ends_with("_grad")) {
      const detail::DeviceGuard guard(place);
      detour.emplace(detail::DeferredDetour::Nowhere());
    }
    const Given given{values, views, place, prefer_channels_last};
    const detail::PlanKey key = KeyOf(given);
    const auto found = prepared_.find(key.bytes());
    const std::shared_ptr<Prepared> known = found == prepared_.end() ? nullptr : found->second;
    if (py::object results = known ? Repeat(*known, given) : py::object()) return results;
    return Execute(known, key, given);
  }

  // Those that a run on such inputs would choose.
  std::vector<std::string> KernelsFor(const std::vector<TensorInfo>& infos, int gpu) const {
    Feeds feeds;
    for (const TensorInfo& info : infos) {
      feeds.emplace_back(Var{static_cast<int>(feeds.size())}, Tensor(info, nullptr, {}));
    }
    Program program;
    const std::vector<Var> fetches = Build(program, feeds);
    const detail::ExecutionPlan plan =
        Plan(program, feeds, fetches, gpu < 0 ? CPUPlace() : CUDAPlace(gpu));
    std::vector<std::string> names;
    names.reserve(plan.steps.size());
    for (const detail::Step& step : plan.steps) names.push_back(step.kernel_name);
    return names;
  }

  // Whether shape inference and some kernel take such inputs.
  bool Accepts(const std::vector<TensorInfo>& infos, int gpu) const {
    try {
      KernelsFor(infos, gpu);
    } catch (const Error& error) {
      return error.kind() != ErrorKind::kType && error.kind() != ErrorKind::kNotImplemented;
    }
    return true;
  }

 private:
  static constexpr size_t kMaxPrepared = 256;

  struct Prepared {
    Program program;
    std::vector<Var> fetches;
    std::vector<bool> written;  // By entry of outputs_.
    bool lacks_data = false;
    bool may_repeat = true;
    std::shared_ptr<const RepeatedCall> repeated;
  };

  using Views = std::vector<std::optional<dlpack::View>>;

  struct Given {
    void* Address(size_t i) const {
      const auto& view = views[i];
      return view ? dlpack::DataOf(*view) : nullptr;
    }
    bool IsAligned(size_t i) const { return reinterpret_cast<uintptr_t>(Address(i)) % 16 == 0; }

    const py::tuple& values;
    const Views& views;
    Place place;
    bool prefer_channels_last;
  };

  static detail::PlanKey KeyOf(const Given& given) {
    detail::PlanKey key(given.place, detail::GetFlags());
    key.Add(given.prefer_channels_last);
    for (size_t i = 0; i < given.views.size(); ++i) {
      const std::optional<dlpack::View>& view = given.views[i];
      key.Add(view ? view->rank : -1);
      if (!view) {
        key.Add(given.values[i].cast<const TensorInfo&>());
        continue;
      }
      key.Add(view->type_code << 16 | view->type_bits << 8 | given.IsAligned(i) << 1 |
              (view->data == nullptr));
      for (int axis = 0; axis < view->rank; ++axis) {
        key.Add(view->shape[axis]);
        key.Add(view->strides == nullptr ? -1 : view->strides[axis]);
      }
    }
    return key;
  }

  static py::object Repeat(const Prepared& prepared, const Given& given) {
    // Another thread may replace it while the kernel runs.
    const std::shared_ptr<const RepeatedCall> repeated = prepared.repeated;
    if (!repeated) return {};
    std::vector<void*> memory;
    memory.reserve(given.views.size() + prepared.fetches.size() + 1);
    for (size_t i = 0; i < given.views.size(); ++i) memory.push_back(given.Address(i));
    return repeated->Run(std::move(memory), given.place);
  }

  std::shared_ptr<const RepeatedCall> ToRepeat(const Prepared& prepared, const Feeds& feeds,
                                               const Given& given) const {
    for (size_t i = 0; i < feeds.size(); ++i) {
      const Tensor& tensor = feeds[i].second;
      if (tensor.address() != given.Address(i) || !given.IsAligned(i) || tensor.numel() == 0)
        return nullptr;
    }
    std::shared_ptr<const detail::ExecutionPlan> plan;
    {
      const WithoutGil without_gil;
      plan = detail::PlanOfRun(prepared.program, feeds, prepared.fetches, given.place);
    }
    std::optional<detail::BareKernel> kernel = detail::BareKernel::Of(plan, feeds.size(), writes_);
    if (!kernel) return nullptr;
    return std::make_shared<RepeatedCall>(torch_, std::move(*kernel), *plan, prepared.written,
                                          given.prefer_channels_last, given.place);
  }

  py::object Execute(std::shared_ptr<Prepared> prepared, const detail::PlanKey& key,
                     const Given& given) {
    TorchAllocator allocator(torch_, given.prefer_channels_last);
    const RunContext context{given.place, torch_.CurrentStream(given.place), &allocator};
    const Executor executor(context);
    Feeds feeds;
    feeds.reserve(given.views.size());
    for (size_t i = 0; i < given.views.size(); ++i) {
      const std::optional<dlpack::View>& view = given.views[i];
      feeds.emplace_back(Var{static_cast<int>(i)},
                         view
                             ? Borrow(*view, i, context)
                             : Tensor(given.values[i].cast<const TensorInfo&>(), nullptr, context));
    }
    if (!prepared) {
      prepared = Prepare(feeds, given.place);
      // The GIL guards the cache.
      if (prepared_.size() >= kMaxPrepared) prepared_.erase(prepared_.begin());
      prepared_.emplace(key.bytes(), prepared);
    }
    if (prepared->lacks_data) return py::none();
    if (prepared->may_repeat && (!prepared->repeated || prepared->repeated->expired())) {
      prepared->repeated = ToRepeat(*prepared, feeds, given);
      prepared->may_repeat = prepared->repeated != nullptr;
      if (py::object results = Repeat(*prepared, given)) return results;
    }
    std::vector<Tensor> tensors;
    {
      const WithoutGil without_gil;
      tensors = executor.Run(prepared->program, feeds, prepared->fetches);
    }
    py::list results;
    auto next = tensors.begin();
    for (const bool written : prepared->written) {
      results.append(written ? allocator.TensorFor(*next++) : py::none());
    }
    return results;
  }

  static PyTypeObject* OutlineType() {
    static auto* const kType = reinterpret_cast<PyTypeObject*>(py::type::of<TensorInfo>().ptr());
    return kType;
  }

  Place PlaceOf(const Views& views, int gpu) const {
    std::optional<Place> found;
    for (const std::optional<dlpack::View>& view : views) {
      if (!view) continue;
      const bool on_gpu = view->device_type == dlpack::kCuda;
      if (!on_gpu && view->device_type != dlpack::kCpu && view->device_type != dlpack::kCudaHost) {
        throw Error(ErrorKind::kType, "{}: the inputs must be on the CPU or a CUDA GPU", op_.type);
      }
      const Place place = on_gpu ? CUDAPlace(view->device_id) : CPUPlace();
      PLO_ENFORCE(place == found.value_or(place),
                  "{}: the inputs must be on one device, got {} and {}", op_.type,
                  found.value_or(place), place);
      found = place;
    }
    return found.value_or(gpu < 0 ? CPUPlace() : CUDAPlace(gpu));
  }

  Tensor Borrow(const dlpack::View& view, size_t input, const RunContext& context) const {
    try {
      PLO_ENFORCE(view.data != nullptr || std::count(view.shape, view.shape + view.rank, 0) != 0,
                  "must have memory, got a tensor whose storage is empty");
      return FromDlpackView(view, {std::shared_ptr<void>(), dlpack::DataOf(view)}, context);
    } catch (const Error& error) {
      throw Error(error.kind(), "{}: {} {}", op_.type, detail::SpeakOf(inputs_[input]),
                  error.what());
    }
  }

  // Returns a variable for each entry of outputs_.
  std::vector<Var> Build(Program& program, const Feeds& feeds) const {
    program.SetCountsSteps(false);
    VarMap slots;
    for (size_t i = 0; i < feeds.size(); ++i) {
      const Tensor& tensor = feeds[i].second;
      slots[inputs_.at(i)].push_back(program.AddVar("", tensor.shape(), tensor.dtype()));
    }
    VarMap made = program.Append(op_.type, slots, attrs_);
    std::vector<Var> results;
    for (const auto& [slot, position] : outputs_) {
      PLO_ENFORCE(position < made[slot].size(), "{}: there is no {} for these inputs", op_.type,
                  detail::SpeakOf(slot));
      results.push_back(made[slot][position]);
    }
    return results;
  }

  static detail::ExecutionPlan Plan(const Program& program, const Feeds& feeds,
                                    const std::vector<Var>& fetches, Place place) {
    const detail::DeviceGuard guard(place);
    return detail::MakePlan(program, {feeds.begin(), feeds.end()}, fetches, place,
                            detail::GetFlags());
  }

  // Fetching a private output that the kernel leaves out is a ValueError.
  static bool CanFetch(const Program& program, const Feeds& feeds, const std::vector<Var>& fetches,
                       Place place) {
    try {
      Plan(program, feeds, fetches, place);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kValue) throw;
      return false;
    }
    return true;
  }

  static bool HasData(const Tensor& tensor) {
    return tensor.address() != nullptr || tensor.numel() == 0;
  }

  std::shared_ptr<Prepared> Prepare(const Feeds& feeds, Place place) const {
    auto prepared = std::make_shared<Prepared>();
    const std::vector<Var> results = Build(prepared->program, feeds);
    for (size_t i = 0; i < results.size(); ++i) {
      prepared->fetches.push_back(results[i]);
      prepared->written.push_back(!op_.outputs[op_.OutputIndex(outputs_[i].first)].is_private ||
                                  CanFetch(prepared->program, feeds, prepared->fetches, place));
      if (!prepared->written.back()) prepared->fetches.pop_back();
    }
    bool may_lack_data = false;
    for (size_t i = 0; i < feeds.size(); ++i) {
      may_lack_data |=
          !HasData(feeds[i].second) && !op_.inputs[op_.InputIndex(inputs_[i])].shape_only;
    }
    if (!may_lack_data) return prepared;
    const detail::ExecutionPlan plan = Plan(prepared->program, feeds, prepared->fetches, place);
    prepared->lacks_data = std::ranges::any_of(plan.values, [&](const detail::Value& value) {
      return value.home == detail::Value::Home::kFeed && !HasData(feeds[value.at].second);
    });
    return prepared;
  }

  const TorchLibrary& torch_;
  const detail::OpInfo& op_;
  AttributeMap attrs_;
  std::vector<std::string> inputs_;
  std::vector<std::pair<std::string, size_t>> outputs_;
  Writes writes_;
  std::unordered_map<std::string, std::shared_ptr<Prepared>> prepared_;
};

}  // namespace

void BindTorchCalls(py::module_& module) {
  py::class_<TorchLibrary>(module, "TorchLibrary")
      .def(py::init<const py::capsule&, const py::dict&, py::object, py::object, py::object,
                    py::object>())
      .def("make",
           [](const TorchLibrary& self, int64_t count, int gpu) {
             const TorchLibrary::Order order = self.OrderFor(count);
             return self.Make({&order, 1}, gpu < 0 ? CPUPlace() : CUDAPlace(gpu))[0].tensor;
           })
      .def("signer", MakeSigner)
      .def_property_readonly("lies_in_memory", [](const py::object& self) {
        return MakeQuickFunction(1, [owner = self, &torch = self.cast<TorchLibrary&>()](auto args) {
          return py::bool_(torch.ViewInMemory(args[0]).has_value());
        });
      });
  py::class_<TensorInfo>(module, "Outline", py::is_final())
      .def(py::init([](std::vector<int64_t> shape, const py::object& dtype, bool channels_last) {
        return TensorInfo(std::move(shape), ToDType(dtype),
                          channels_last ? MemoryOrder::kChannelsLast : MemoryOrder::kRowMajor);
      }));
  py::enum_<Writes>(module, "Writes")
      .value("NEW_MEMORY", Writes::kNewMemory)
      .value("UPDATES", Writes::kUpdates)
      .value("FIRST_INPUT", Writes::kFirstFeed);
  py::class_<TorchCall>(module, "TorchCall")
      .def(
          py::init<const TorchLibrary&, const std::string&, const py::dict&,
                   std::vector<std::string>, std::vector<std::pair<std::string, size_t>>, Writes>(),
          py::keep_alive<1, 2>())
      .def_property_readonly("run",
                             [](const py::object& self) {
                               return MakeQuickFunction(
                                   3, [owner = self, &call = self.cast<TorchCall&>()](auto args) {
                                     return call.Run(py::reinterpret_borrow<py::object>(args[0]),
                                                     py::cast<bool>(py::handle(args[1])),
                                                     py::cast<int>(py::handle(args[2])));
                                   });
                             })
      .def("kernels_for", &TorchCall::KernelsFor)
      .def("accepts", &TorchCall::Accepts);
}

}  // namespace plo::python
