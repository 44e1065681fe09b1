#include "math/dispatch/onednn.h"

#include <omp.h>

#include <array>
#include <future>
#include <system_error>

#include "math/base/integer.h"
#include "math/cpu/thread_limit.h"

namespace plo::detail::onednn {
namespace {

// oneDNN 3.2 leaves a failure in its cache, under a key that points into the description. A later
// look-up would repeat the failure or crash, so the cache is emptied.
dnnl_status_t CompileOnce(dnnl_primitive_t* primitive, const_dnnl_primitive_desc_t description) {
  const Api& api = GetApi();
  const dnnl_status_t status = api.dnnl_primitive_create(primitive, description);
  if (status == dnnl_success) return status;
  static const int kCapacity = [&] {
    int capacity = 0;
    api.dnnl_get_primitive_cache_capacity(&capacity);
    return capacity;
  }();
  api.dnnl_set_primitive_cache_capacity(0);
  api.dnnl_set_primitive_cache_capacity(kCapacity);
  return status;
}

// Once oneDNN's assembler has run out of memory on a thread, it says so there for ever after. So a
// new thread has a second try.
dnnl_status_t Compile(dnnl_primitive_t* primitive, const_dnnl_primitive_desc_t description) {
  const dnnl_status_t status = CompileOnce(primitive, description);
  if (status != dnnl_out_of_memory || !cpu::HasRoomForThreads(1)) return status;
  const auto again = [=, threads = omp_get_max_threads()] {
    omp_set_num_threads(threads);
    return CompileOnce(primitive, description);
  };
  try {
    return std::async(std::launch::async, again).get();
  } catch (const std::system_error&) {
    return status;
  }
}

}  // namespace

const Api& GetApi() {
  static const auto* const kApi = new Api;
  return *kApi;
}

std::optional<Decline> CheckLibrary() {
  const Api& api = GetApi();
  if (const std::string& failure = api.library.failure(); !failure.empty()) {
    return Decline("oneDNN cannot be loaded ({}); pip install onednn-cpu-gomp", failure);
  }
  // PyPI's package `onednn` is such a build. It needs an OpenCL driver, and memory from SYCL.
  if (api.dnnl_version()->cpu_runtime == DNNL_RUNTIME_SYCL) {
    return Decline(
        "oneDNN cannot be loaded (the one found runs on SYCL); pip install onednn-cpu-gomp");
  }
  return std::nullopt;
}

dnnl_engine_t Engine() {
  static dnnl_engine* const kEngine = [] {
    dnnl_engine_t engine = nullptr;
    Check(GetApi().dnnl_engine_create(&engine, dnnl_cpu, 0));
    return engine;
  }();
  return kEngine;
}

dnnl_data_type_t TypeOf(DType dtype) {
  return std::array{dnnl_f32, dnnl_f64, dnnl_f16, dnnl_bf16}.at(static_cast<size_t>(dtype));
}

void Check(dnnl_status_t status) {
  if (status == dnnl_unimplemented) {
    throw Error(ErrorKind::kNotImplemented, "oneDNN has no such primitive for this processor");
  }
  if (status == dnnl_out_of_memory) throw Error(ErrorKind::kMemory, "oneDNN is out of memory");
  if (status != dnnl_success) {
    throw Error(ErrorKind::kRuntime, "oneDNN failed with status {}", static_cast<int>(status));
  }
}

std::shared_ptr<dnnl_primitive_attr> UserScratchpad() {
  const Api& api = GetApi();
  auto attributes = Create(api.dnnl_primitive_attr_destroy, api.dnnl_primitive_attr_create);
  Check(api.dnnl_primitive_attr_set_scratchpad_mode(attributes.get(), dnnl_scratchpad_mode_user));
  return attributes;
}

Team::Team(int wanted) : previous_size_(omp_get_max_threads()), was_dynamic_(omp_get_dynamic()) {
  // oneDNN nests no parallel regions, even where OpenMP would.
  const bool alone = omp_in_parallel() != 0 || omp_get_max_active_levels() == 0;
  size_ = alone ? 1 : cpu::AffordableTeam(std::min(wanted, omp_get_thread_limit()), false);
  omp_set_dynamic(0);
  omp_set_num_threads(size_);
}

Team::~Team() {
  omp_set_num_threads(previous_size_);
  omp_set_dynamic(was_dynamic_);
}

Primitive::Primitive(std::shared_ptr<dnnl_primitive_desc> description)
    : description_(std::move(description)),
      primitive_(Create(GetApi().dnnl_primitive_destroy, Compile, description_.get())) {}

const_dnnl_memory_desc_t Primitive::LayoutOf(int argument) const {
  return GetApi().dnnl_primitive_desc_query_md(description_.get(), dnnl_query_exec_arg_md,
                                               argument);
}

size_t Primitive::BytesOf(int argument) const {
  const auto* layout = LayoutOf(argument);
  return layout == nullptr ? 0 : RoundUp(GetApi().dnnl_memory_desc_get_size(layout), 64);
}

void Primitive::Run(const std::vector<std::pair<int, const void*>>& arguments) const {
  const Api& api = GetApi();
  std::vector<std::shared_ptr<dnnl_memory>> memories;
  std::vector<dnnl_exec_arg_t> bound;
  for (const auto& [argument, data] : arguments) {
    if (BytesOf(argument) == 0) continue;
    memories.push_back(Create(api.dnnl_memory_destroy, api.dnnl_memory_create, LayoutOf(argument),
                              Engine(), const_cast<void*>(data)));
    bound.push_back({argument, memories.back().get()});
  }
  const auto stream =
      Create(api.dnnl_stream_destroy, api.dnnl_stream_create, Engine(), dnnl_stream_default_flags);
  Check(api.dnnl_primitive_execute(primitive_.get(), stream.get(), static_cast<int>(bound.size()),
                                   bound.data()));
  Check(api.dnnl_stream_wait(stream.get()));
}

}  // namespace plo::detail::onednn
