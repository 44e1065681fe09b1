// Shares a batch of matrix products out among the threads.

#include "math/matmul/gemm.h"

#include "math/cpu/threads.h"
#include "math/cpu/tiling.h"
#include "math/elementwise/cast.h"
#include "math/elementwise/fill.h"
#include "math/matmul/eigen_job.h"

namespace plo::detail::cpu {
namespace {

// The 16-bit types go through float32 copies.
PlanOr<GemmPlan> PlanWidened(const GemmProblem& p, Isa isa) {
  GemmProblem wide = p;
  wide.dtype = DType::kFloat32;
  const auto plan = PlanGemm(wide, isa).plan();
  const int64_t a_size = p.m * p.k * (p.repeat_a ? 1 : p.batch),
                b_size = p.k * p.n * (p.repeat_b ? 1 : p.batch);
  WorkspaceLayout layout;
  layout.Add(plan->workspace_size);
  const auto a = layout.Add(a_size * sizeof(float)), b = layout.Add(b_size * sizeof(float)),
             c = layout.Add(p.c_size() * sizeof(float));
  const auto run = [=](const GemmArgs& args) {
    void* memory = args.workspace;
    Cast({}, p.dtype, args.a, wide.dtype, a.In(memory), a_size);
    Cast({}, p.dtype, args.b, wide.dtype, b.In(memory), b_size);
    plan->run({a.In(memory), b.In(memory), c.In(memory), memory, nullptr});
    Cast({}, wide.dtype, c.In(memory), p.dtype, args.c, p.c_size());
  };
  return PlanOf<GemmArgs>(run, layout.size());
}

}  // namespace

PlanOr<GemmPlan> PlanGemm(const GemmProblem& p, Isa isa) {
  if (SizeOf(p.dtype) == 2) return PlanWidened(p, isa);
  // A product is far quicker per multiplication than a pass over memory is per element.
  const int threads = ThreadsFor(static_cast<double>(p.batch * p.k) * static_cast<double>(p.n) *
                                 static_cast<double>(p.m + 16) / 32);
  Tiling tiling{.outer = {p.batch, 1}, .h = {p.m, p.m}, .w = {p.n, p.n}};
  Tiling::Cut& longer = p.m >= p.n ? tiling.h : tiling.w;
  longer.piece = RoundUp(CeilDiv(longer.total, CeilDiv(threads, p.batch)), 16);
  const int64_t scratch = GemmJob::ScratchBytes(tiling.h.piece, tiling.w.piece, p.k);
  const auto run = [=, multiply = KernelsFor<GemmKernel>(isa).multiply](const GemmArgs& args) {
    const auto at = [size = SizeOf(p.dtype)](const void* tensor, int64_t element) {
      return static_cast<std::byte*>(const_cast<void*>(tensor)) + element * size;
    };
    FillZeros({}, p.dtype, args.c, p.c_size());
    ParallelFor(tiling.count(), threads, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t task = begin; task < end; ++task) {
        const Tile tile = tiling[task];
        const int64_t matrix = tile.outer.begin, row = tile.h.begin, column = tile.w.begin;
        multiply({p.dtype == DType::kFloat64,
                  tile.h.size(),
                  tile.w.size(),
                  p.k,
                  {at(args.a, matrix * p.a_step() + row * (p.transpose_a ? 1 : p.k)), p.a_pitch(),
                   p.transpose_a},
                  {at(args.b, matrix * p.b_step() + column * (p.transpose_b ? p.k : 1)),
                   p.b_pitch(), p.transpose_b},
                  at(args.c, (matrix * p.m + row) * p.n + column),
                  p.n,
                  p.alpha},
                 static_cast<std::byte*>(args.workspace) + thread * scratch);
      }
    });
  };
  return PlanOf<GemmArgs>(run, threads * scratch);
}

}  // namespace plo::detail::cpu
