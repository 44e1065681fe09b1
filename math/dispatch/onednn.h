#pragma once

#include <oneapi/dnnl/dnnl.h>

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "math/base/dtype.h"
#include "math/base/shared_library.h"
#include "math/cpu/threads.h"
#include "math/dispatch/plan.h"

namespace plo::detail::onednn {

struct Api {
  // Intel's wheels install into the environment's lib folder, two above site-packages.
  SharedLibrary library{"libdnnl.so.3", "../.."};
  PLO_IMPORT(dnnl_version);
  PLO_IMPORT(dnnl_engine_create);
  PLO_IMPORT(dnnl_stream_create);
  PLO_IMPORT(dnnl_stream_wait);
  PLO_IMPORT(dnnl_stream_destroy);
  PLO_IMPORT(dnnl_memory_desc_create_with_tag);
  PLO_IMPORT(dnnl_memory_desc_get_size);
  PLO_IMPORT(dnnl_memory_desc_clone);
  PLO_IMPORT(dnnl_memory_desc_destroy);
  PLO_IMPORT(dnnl_memory_create);
  PLO_IMPORT(dnnl_memory_destroy);
  PLO_IMPORT(dnnl_primitive_attr_create);
  PLO_IMPORT(dnnl_primitive_attr_set_scratchpad_mode);
  PLO_IMPORT(dnnl_primitive_attr_destroy);
  PLO_IMPORT(dnnl_primitive_desc_query_md);
  PLO_IMPORT(dnnl_primitive_desc_destroy);
  PLO_IMPORT(dnnl_get_primitive_cache_capacity);
  PLO_IMPORT(dnnl_set_primitive_cache_capacity);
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

// Throws an Error: kNotImplemented if oneDNN has no such primitive, kMemory, or else kRuntime.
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

// oneDNN asks OpenMP how many threads there may be, both when it plans and when it runs, and some
// of its kernels wait for ever unless they all come. While this lives, the answer is a number, at
// most `wanted`, that OpenMP will really give.
class Team {
 public:
  explicit Team(int wanted);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int size() const { return size_; }

 private:
  int size_, previous_size_, was_dynamic_;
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

// Why the library that was found cannot be used, if so.
std::optional<Decline> CheckLibrary();

// Has a run use the team that was planned for. A run that cannot have it, as within the caller's
// own parallel region or at a limit on memory, takes the plan that replan() makes for its own.
template <typename Plan, typename F>
Plan OnTeam(const Team& planned, Plan plan, const F& replan) {
  plan.run = [plan, replan, size = planned.size()](auto args) {
    const Team team(std::min(size, GetNumThreads()));
    if (team.size() == size) return plan.run(args);
    const Plan smaller = replan();
    struct alignas(64) Line {
      std::byte bytes[64];
    };
    std::vector<Line> workspace;
    if (smaller.workspace_size > plan.workspace_size) {
      workspace.resize(CeilDiv(smaller.workspace_size, sizeof(Line)));
      args.workspace = workspace.data();
    }
    smaller.run(args);
  };
  return plan;
}

// Has make(team) plan on our threads. Declines what oneDNN lacks.
template <typename Plan, typename F>
PlanOr<Plan> PlanWith(DType dtype, const F& make) {
  if (dtype == DType::kFloat64) return Decline("it does not take float64");
  if (auto decline = CheckLibrary()) return *decline;
  try {
    return std::make_shared<Plan>(make(Team(GetNumThreads())));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotImplemented) throw;
    return Decline("{}", error.what());
  }
}

}  // namespace plo::detail::onednn
