#pragma once

#include <oneapi/dnnl/dnnl.h>

#include <memory>
#include <utility>
#include <vector>

#include "math/cpu/threads.h"
#include "math/dtype.h"
#include "math/kernel_selection.h"
#include "math/shared_library.h"

namespace plo::detail::onednn {

struct Api {
  // Intel's wheels install into the environment's lib folder, two above site-packages.
  SharedLibrary library{"libdnnl.so.3", "../.."};
  PLO_IMPORT(dnnl_engine_create);
  PLO_IMPORT(dnnl_stream_create);
  PLO_IMPORT(dnnl_stream_wait);
  PLO_IMPORT(dnnl_stream_destroy);
  PLO_IMPORT(dnnl_memory_desc_create_with_tag);
  PLO_IMPORT(dnnl_memory_desc_get_size);
  PLO_IMPORT(dnnl_memory_desc_destroy);
  PLO_IMPORT(dnnl_memory_create);
  PLO_IMPORT(dnnl_memory_destroy);
  PLO_IMPORT(dnnl_primitive_attr_create);
  PLO_IMPORT(dnnl_primitive_attr_set_scratchpad_mode);
  PLO_IMPORT(dnnl_primitive_attr_destroy);
  PLO_IMPORT(dnnl_primitive_desc_query_md);
  PLO_IMPORT(dnnl_primitive_desc_destroy);
  PLO_IMPORT(dnnl_primitive_create);
  PLO_IMPORT(dnnl_primitive_execute);
  PLO_IMPORT(dnnl_primitive_destroy);
  PLO_IMPORT(dnnl_pooling_forward_primitive_desc_create);
  PLO_IMPORT(dnnl_pooling_backward_primitive_desc_create);
  PLO_IMPORT(dnnl_memory_desc_create_with_strides);
  PLO_IMPORT(dnnl_memory_desc_equal);
  PLO_IMPORT(dnnl_memory_desc_query);
  PLO_IMPORT(dnnl_primitive_desc_query);
  PLO_IMPORT(dnnl_reorder_primitive_desc_create);
  PLO_IMPORT(dnnl_convolution_forward_primitive_desc_create);
  PLO_IMPORT(dnnl_convolution_backward_data_primitive_desc_create);
  PLO_IMPORT(dnnl_convolution_backward_weights_primitive_desc_create);
};

const Api& GetApi();
dnnl_engine_t Engine();
dnnl_data_type_t TypeOf(DType dtype);

// Throws an Error: kNotImplemented if oneDNN has no such primitive, else kRuntime.
void Check(dnnl_status_t status);

// Calls create(&object, args...) for an object that is destroyed with its last owner.
template <typename Object, typename F, typename... Args>
std::shared_ptr<Object> Create(dnnl_status_t (*destroy)(Object*), F create, const Args&... args) {
  Object* object = nullptr;
  Check(create(&object, args...));
  return {object, destroy};
}

// Has the caller supply scratch memory; a primitive's own cannot be shared between threads.
std::shared_ptr<dnnl_primitive_attr> UserScratchpad();

// oneDNN asks OpenMP for its thread count, both when it plans and when it runs. This gives it ours.
class ThreadCountGuard {
 public:
  explicit ThreadCountGuard(int threads);
  ~ThreadCountGuard();
  ThreadCountGuard(const ThreadCountGuard&) = delete;
  ThreadCountGuard& operator=(const ThreadCountGuard&) = delete;

 private:
  int previous_;
};

class Primitive {
 public:
  explicit Primitive(std::shared_ptr<dnnl_primitive_desc> description);

  dnnl_primitive_desc_t description() const { return description_.get(); }

  // Of a DNNL_ARG_* argument. The bytes are rounded up to a cache line.
  const_dnnl_memory_desc_t LayoutOf(int argument) const;
  size_t BytesOf(int argument) const;

  // Takes DNNL_ARG_* numbers and their memory. Arguments that it has no use for are passed over.
  void Run(const std::vector<std::pair<int, const void*>>& arguments) const;

 private:
  std::shared_ptr<dnnl_primitive_desc> description_;
  std::shared_ptr<dnnl_primitive> primitive_;
};

// Has make() plan, and its plan run, on our threads. Declines what oneDNN lacks.
template <typename Plan, typename F>
PlanOr<Plan> PlanWith(DType dtype, const F& make) {
  if (dtype == DType::kFloat64) return Decline("it does not take float64");
  if (const std::string& failure = GetApi().library.failure(); !failure.empty()) {
    return Decline("oneDNN cannot be loaded ({}); pip install onednn-cpu-gomp", failure);
  }
  try {
    const int threads = GetNumThreads();
    const ThreadCountGuard planning(threads);
    Plan plan = make();
    plan.run = [threads, run = std::move(plan.run)](const auto& args) {
      const ThreadCountGuard running(std::min(threads, GetNumThreads()));
      run(args);
    };
    return std::make_shared<Plan>(std::move(plan));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotImplemented) throw;
    return Decline("{}", error.what());
  }
}

}  // namespace plo::detail::onednn
