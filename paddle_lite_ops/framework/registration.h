#pragma once

// The registration macros. Each only links a record into its own library's list; nothing is checked
// or published until the library is loaded.

#include "math/loops/loops.h"
#include "paddle_lite_ops/framework/kernel.h"
#include "paddle_lite_ops/framework/op_maker.h"

namespace plo::detail {

// Changes whenever a type that crosses the boundary to a library of ops does.
inline constexpr int kAbiVersion = 3;

struct Record;

// The version stays first, so that any release can read it.
struct OpLibrary {
  int abi_version;
  const Record* records;
  LaunchCheck check_launch;
};

// Each library has its own CUDA runtime, and so its own last error. These find that runtime, if the
// library has one, from whichever of its files registers the kernel.
[[gnu::weak]] int OwnLastCudaError() __asm__("cudaGetLastError");
[[gnu::weak]] const char* OwnCudaErrorString(int) __asm__("cudaGetErrorString");

[[gnu::visibility("hidden")]] inline const char* CheckOwnLaunch() {
  const int status =
      OwnLastCudaError == nullptr || OwnCudaErrorString == nullptr ? 0 : OwnLastCudaError();
  return status == 0 ? nullptr : OwnCudaErrorString(status);
}

// One per shared library or executable. The framework's own kernels check their launches.
#ifdef PLO_BUILDING_FRAMEWORK
[[gnu::visibility("hidden")]] inline OpLibrary this_library{kAbiVersion, nullptr, nullptr};
#else
[[gnu::visibility("hidden")]] inline OpLibrary this_library{kAbiVersion, nullptr, CheckOwnLaunch};
#endif

struct Record {
  Record(OpLibrary& library, const char* op, void (*declare)(OpMaker&),
         KernelTable (*kernels)()) noexcept
      : op(op), declare(declare), kernels(kernels), next(library.records) {
    library.records = this;
  }

  const char* op;
  void (*declare)(OpMaker&);
  KernelTable (*kernels)();
  const Record* next;
};

template <typename... Ts, typename F>
KernelPlanner PlanFunctionsFor(const F& function_for) {
  return PlanFunctions({{DTypeOf<Ts>(), function_for(static_cast<Ts*>(nullptr))}...});
}

template <typename... Ts, typename F>
KernelPlanner PlanBodiesFor(const F& function_for) {
  return PlanBodies({{DTypeOf<Ts>(), function_for(static_cast<Ts*>(nullptr))}...});
}

template <typename Loops, void (*kFunction)(const KernelContext&, Loops)>
void RunBody(const KernelContext& context, Workspace& workspace) {
  kFunction(context, Loops(context.stream(), workspace));
}

}  // namespace plo::detail

#ifndef PLO_BUILDING_FRAMEWORK
// What the loader looks up.
extern "C" [[gnu::visibility("default"), gnu::used]] inline const plo::detail::OpLibrary*
plo_op_library() {
  return &plo::detail::this_library;
}
#endif

#define PLO_PASTE_NOW(a, b) a##b
#define PLO_PASTE(a, b) PLO_PASTE_NOW(a, b)
#define PLO_RECORD_IN_ANY_PASS(op, ...)                                   \
  static const ::plo::detail::Record PLO_PASTE(plo_record_, __COUNTER__)( \
      ::plo::detail::this_library, #op, __VA_ARGS__)

// A file with REGISTER_OP_KERNELS is compiled a second time, by nvcc, for those kernels alone.
#ifdef PLO_CUDA_PASS
#define PLO_RECORD(...) static_assert(true)
#else
#define PLO_RECORD PLO_RECORD_IN_ANY_PASS
#endif

// Registers the rows of a kernel table, given as an expression.
#define PLO_REGISTER_KERNEL_TABLE(op, ...) \
  PLO_RECORD(op, nullptr, []() -> ::plo::detail::KernelTable { return __VA_ARGS__; })

#define PLO_REGISTER_FUNCTIONS(op, name, device, function, ...)                               \
  PLO_REGISTER_KERNEL_TABLE(                                                                  \
      op, {{name, device, ::plo::detail::kLastResort,                                         \
            ::plo::detail::PlanFunctionsFor<__VA_ARGS__>(                                     \
                []<typename T>(T*) -> ::plo::detail::KernelFunction { return function<T>; }), \
            nullptr}})

// declare is a void(plo::OpMaker&).
#define REGISTER_OP(type, ...) PLO_RECORD(type, __VA_ARGS__, nullptr)

// function is a template <typename T> void(const plo::KernelContext&), and the types follow. These
// become the op's last kernels, `reference` and `generic`.
#define REGISTER_OP_CPU_KERNEL(type, function, ...) \
  PLO_REGISTER_FUNCTIONS(type, "reference", ::plo::Device::kCPU, function, __VA_ARGS__)
#define REGISTER_OP_CUDA_KERNEL(type, function, ...) \
  PLO_REGISTER_FUNCTIONS(type, "generic", ::plo::Device::kCUDA, function, __VA_ARGS__)

#define PLO_REGISTER_BODIES(op, name, device, function, ...)                                       \
  PLO_RECORD_IN_ANY_PASS(op, nullptr, []() -> ::plo::detail::KernelTable {                         \
    return {                                                                                       \
        {name, device, ::plo::detail::kLastResort,                                                 \
         ::plo::detail::PlanBodiesFor<__VA_ARGS__>([]<typename T>(                                 \
                                                       T*) -> ::plo::detail::BodyFunction {        \
           return ::plo::detail::RunBody<::plo::Loops<device>, function<T, ::plo::Loops<device>>>; \
         }),                                                                                       \
         nullptr}};                                                                                \
  })

// Both of those from one template <typename T, typename Loops> void(const plo::KernelContext&,
// Loops).
#ifdef __CUDACC__
#define REGISTER_OP_KERNELS(type, function, ...) \
  PLO_REGISTER_BODIES(type, "generic", ::plo::Device::kCUDA, function, __VA_ARGS__)
#else
#define REGISTER_OP_KERNELS(type, function, ...) \
  PLO_REGISTER_BODIES(type, "reference", ::plo::Device::kCPU, function, __VA_ARGS__)
#endif

// Lists of types for those macros.
#define PLO_FLOATS float, double, ::plo::Float16, ::plo::BFloat16
#define PLO_INTEGERS int8_t, uint8_t, int32_t, int64_t

// device is CPU or CUDA, and the planner a plo::KernelChoice(const plo::KernelRequest&). The higher
// priority is asked first; built-in kernels have 0 or less.
#define REGISTER_OP_KERNEL(type, name, device, priority, ...) \
  PLO_REGISTER_KERNEL_TABLE(type,                             \
                            {{#name, ::plo::Device::k##device, priority, __VA_ARGS__, nullptr}})
