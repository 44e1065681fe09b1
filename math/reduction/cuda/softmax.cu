#include "math/reduction/cuda/member.cuh"
#include "math/reduction/softmax_passes.h"

namespace plo::detail::cuda {
namespace {

// Without splits one launch makes all three passes. With them each makes one, and first collects
// what the earlier ones left.
constexpr int kAllPasses = 3;

struct AddEach {
  template <typename W, size_t kCount>
  __device__ std::array<W, kCount> operator()(std::array<W, kCount> a,
                                              std::array<W, kCount> b) const {
#pragma unroll
    for (size_t k = 0; k < kCount; ++k) a[k] += b[k];
    return a;
  }
};

template <typename Passes, typename T>
__global__ void __launch_bounds__(kLoopThreads)
    SoftmaxKernel(const __grid_constant__ Sharing s, const SoftmaxArgs args, int pass) {
  constexpr int kLength = RunLengthOf(sizeof(T));
  using W = Compute<T>;
  using Sums = typename Passes::Sums;
  using Values = Run<T, kLength>;
  const int64_t split = s.splits == 1 ? 0 : Quotient(blockIdx.x, s.blocks);
  const Member<kLength> member(s, blockIdx.x - split * s.blocks, split);
  struct Loaded {
    Values x, g;
  };
  const auto load = [&](int64_t offset, int count) -> Loaded {
    const Values x = Values::Load(static_cast<const T*>(args.given) + offset, count);
    return {x, Passes::kHasUpstream
                   ? Values::Load(static_cast<const T*>(args.upstream) + offset, count)
                   : x};
  };
  const auto for_each_run = [&](const auto& visit) {
    constexpr int kAtOnce = sizeof(T) == 8 ? 1 : (Passes::kHasUpstream || sizeof(T) == 2 ? 2 : 4);
    member.template ForEachStep<kAtOnce>(
        load, [&](const Loaded& run, int64_t offset, int count, int64_t /*step*/) {
          visit(run.x, run.g, offset, count);
        });
  };
  auto* lead_pieces = static_cast<W*>(args.workspace);
  auto* sum_pieces = reinterpret_cast<Sums*>(static_cast<std::byte*>(args.workspace) +
                                             s.splits * s.results * kLeadBytes);

  W leads[kLength];
#pragma unroll
  for (W& lead : leads) lead = Passes::Start();
  if (pass == 0 || pass == kAllPasses) {
    for_each_run([&](const Values& x, const Values& g, int64_t /*offset*/, int count) {
#pragma unroll
      for (int k = 0; k < kLength; ++k) {
        if (k < count) leads[k] = Passes()(leads[k], Passes::Lead(x.values[k], g.values[k]));
      }
    });
  } else {
    member.Collect(leads, lead_pieces, Passes());
  }
  member.Combine(leads, Passes());
  if (pass == 0) return member.Leave(leads, lead_pieces);
#pragma unroll
  for (int k = 1; k < kLength; ++k) leads[k] = s.is_by_rows ? leads[0] : leads[k];

  Sums sums[kLength] = {};
  if (pass != 2) {
    for_each_run([&](const Values& x, const Values& g, int64_t /*offset*/, int count) {
#pragma unroll
      for (int k = 0; k < kLength; ++k) {
        if (k < count)
          sums[k] = AddEach()(sums[k], Passes::Terms(leads[k], x.values[k], g.values[k]));
      }
    });
  } else {
    member.Collect(sums, sum_pieces, AddEach());
  }
  member.Combine(sums, AddEach());
  if (pass == 1) return member.Leave(sums, sum_pieces);

  typename Passes::State states[kLength];
#pragma unroll
  for (int k = 0; k < kLength; ++k)
    states[k] = k > 0 && s.is_by_rows ? states[0] : Passes::Conclude(leads[k], sums[k]);
  for_each_run([&](const Values& x, const Values& g, int64_t offset, int count) {
    Values results;
#pragma unroll
    for (int k = 0; k < kLength; ++k)
      results.values[k] = Narrow<T>(Passes::Result(states[k], x.values[k], g.values[k]));
    results.Store(static_cast<T*>(args.result) + offset, count);
  });
}

}  // namespace

void Softmax(Stream stream, const SoftmaxProblem& p, const SoftmaxArgs& args) {
  const Sharing s(Reduction(p.view), p.dtype);
  Floats::Visit(p.dtype, [&]<typename T>() {
    VisitPasses<Compute<T>>(p, [&]<typename Passes>(Passes /*passes*/) {
      const auto launch = [&](int pass) {
        Launch(SoftmaxKernel<Passes, T>, {s.blocks * s.splits, kLoopThreads}, stream, s, args,
               pass);
      };
      if (s.splits == 1) return launch(kAllPasses);
      for (int pass = 0; pass < kAllPasses; ++pass) launch(pass);
    });
  });
}

}  // namespace plo::detail::cuda
