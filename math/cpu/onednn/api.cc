#include "math/cpu/onednn/api.h"

#include <omp.h>

#include <array>

#include "math/cpu/team.h"
#include "math/integer.h"

namespace plo::detail::onednn {

const Api& GetApi() {
  static const auto* const kApi = new Api;
  return *kApi;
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

ThreadCountGuard::ThreadCountGuard(int threads) : previous_(omp_get_max_threads()) {
  omp_set_num_threads(cpu::AffordableTeam(threads, false));
}

ThreadCountGuard::~ThreadCountGuard() { omp_set_num_threads(previous_); }

Primitive::Primitive(std::shared_ptr<dnnl_primitive_desc> description)
    : description_(std::move(description)),
      primitive_(Create(GetApi().dnnl_primitive_destroy, GetApi().dnnl_primitive_create,
                        description_.get())) {}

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
