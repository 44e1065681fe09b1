// `splits` threads share each window: thread s takes taps s, s + splits, ..., and a fixed tree
// joins them. The split depends on the problem alone, so sums come out the same at any alignment.

#include <bit>

#include "math/cuda/pooling.h"
#include "math/cuda/pooling_reductions.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 256;

// The maximum with every rule applied at once, as one thread must not redo a whole large window.
// Taps arrive last to first, so that `>=` against an initial -inf finds the first among equals.
template <typename T, int V>
class SharedMax {
 public:
  using Element = T;
  static constexpr int kChannels = V;

  struct State {
    float value[V];
    int tap[V];
  };

  explicit __device__ SharedMax(const ForwardCall& call) : call_(call) {}

  static __device__ State Empty() {
    State state;
#pragma unroll
    for (int i = 0; i < V; ++i) {
      state.value[i] = -INFINITY;
      state.tap[i] = -1;
    }
    return state;
  }

  __device__ void Prepend(State& state, const Pack<T, V>& pack, int tap, bool valid) const {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      const float x = pack.Float(i);
      const bool wins = valid & !(x < state.value[i]) & !isnan(state.value[i]) &
                        (call_.p.exact.propagate_nan | !isnan(x));
      state.value[i] = wins ? x : state.value[i];
      state.tap[i] = wins ? tap : state.tap[i];
    }
  }

  static __device__ State Mix(State state, const State& other) {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      const float mine = state.value[i], theirs = other.value[i];
      const bool sooner = static_cast<uint32_t>(other.tap[i]) < static_cast<uint32_t>(state.tap[i]);
      const bool wins =
          isnan(theirs) ? !isnan(mine) | !sooner : (theirs > mine) | ((theirs == mine) & sooner);
      state.value[i] = wins ? theirs : mine;
      state.tap[i] = wins ? other.tap[i] : state.tap[i];
    }
    return state;
  }

  template <typename Position>
  __device__ void Finish(const State& state, Column at, const Position& position_of,
                         float /*divisor*/) const {
    Pack<T, V>::FromFloats(state.value).Store(static_cast<T*>(call_.args.out) + at.index);
    const auto position = [&](int, int i) {
      return state.tap[i] < 0 ? -1 : position_of(state.tap[i]);
    };
    WriteWinners<1, V>(call_, at, [&](int, int i) { return state.tap[i]; }, position);
    if (call_.p.exact.offset_bytes == 4) {
      WriteInts<1, V>(call_.p, static_cast<int32_t*>(call_.args.offsets), at, position);
    }
  }

 private:
  const ForwardCall& call_;
};

template <typename T, int V, bool kNorm>
class SharedSum : public SumReduction<T, V, kNorm> {
  using Base = SumReduction<T, V, kNorm>;

 public:
  using typename Base::State;

  explicit __device__ SharedSum(const ForwardCall& call) : Base(call), call_(call) {}

  __device__ void Prepend(State& state, const Pack<T, V>& pack, int tap, bool /*valid*/) const {
    state = Base::Append(state, this->Single(pack, tap));
  }

  static __device__ State Mix(const State& state, const State& other) {
    return Base::Append(state, other);
  }

  template <typename Position>
  __device__ void Finish(const State& state, Column at, const Position& position_of,
                         float divisor) {
    const State states[] = {state};
    this->template Write<true>(states, at, position_of, [&](int) { return divisor; });
    if (this->unsound()) Base::Redo(call_, at);
  }

 private:
  const ForwardCall& call_;
};

// A block's threads are [windows, splits, lanes], both powers of two; lanes take adjacent channels.
struct Teams {
  Strips windows;  // Its "vectors" are groups of `lanes` vectors.
  int lane_bits, split_bits, taps;
  Divider row_taps, slab_rows;
};

template <typename State>
__device__ State ShuffleXor(const State& state, int distance) {
  auto words = BitCast<Pack<uint32_t, sizeof(State) / 4>>(state);
#pragma unroll
  for (uint32_t& word : words.words) word = __shfl_xor_sync(~0U, word, distance);
  return BitCast<State>(words);
}

// kOneRow promises a window of a single, undilated row.
template <typename Reduction, bool kOneRow>
__global__ void __launch_bounds__(kThreads, Reduction::kChannels == 1 ? 4 : 3)
    ReduceForward(const __grid_constant__ ForwardCall call, const __grid_constant__ Teams teams) {
  using T = typename Reduction::Element;
  using State = typename Reduction::State;
  constexpr int V = Reduction::kChannels;
  constexpr int kBatch = V == 1 ? 8 : 4;  // Loads in flight.
  constexpr int kRun = 32;                // Batches summed before they join the total.
  const FastProblem& p = call.p;
  const int thread = static_cast<int>(threadIdx.x);
  const int lanes = 1 << teams.lane_bits, splits = 1 << teams.split_bits, team = lanes * splits;
  const int split = (thread >> teams.lane_bits) & (splits - 1);
  const int team_bits = teams.lane_bits + teams.split_bits;
  const uint32_t window = blockIdx.x * (kThreads >> team_bits) + (thread >> team_bits);
  const auto [n, od, oh, ow, group] = teams.windows.At(window);
  const int c = (group * lanes + (thread & (lanes - 1))) * V;
  const bool active = window < teams.windows.count && c < p.inner;

  const int z = p.d.Start(od), y = p.h.Start(oh), x = p.w.Start(ow);
  const int z_limit = p.d.Limit(od), y_limit = p.h.Limit(oh), x_limit = p.w.Limit(ow);
  const T* corner = static_cast<const T*>(call.args.x) + p.InputAt(n, z, y, x) + c;
  // In one row the real taps are a range.
  const bool present = active && (!kOneRow || (IsBelow(z, z_limit) && IsBelow(y, y_limit)));
  const int begin = kOneRow ? max(-x, 0) : 0;
  const int count = !present ? 0 : (kOneRow ? min(teams.taps, x_limit - x) - begin : teams.taps);

  Reduction reduction(call);
  State total = Reduction::Empty();
  const int batch_taps = kBatch * splits;
  // The first tap of this thread's last batch, counted from `begin`.
  int first = count <= split ? -1 : ((count - 1 - split) & -batch_taps) + split;
  while (first >= 0) {
    State state = Reduction::Empty();
#pragma unroll 1
    for (int run = 0; run < kRun && first >= 0; ++run, first -= batch_taps) {
      Pack<T, V> packs[kBatch];
      bool valid[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        int tap = first + i * splits;
        valid[i] = tap < count;
        int distance = begin + tap;
        if constexpr (!kOneRow) {
          const int dx = teams.row_taps.Take(tap) * p.w.dilation;
          const int dy = teams.slab_rows.Take(tap) * p.h.dilation, dz = tap * p.d.dilation;
          valid[i] &=
              IsBelow(x + dx, x_limit) & IsBelow(y + dy, y_limit) & IsBelow(z + dz, z_limit);
          distance = (dz * p.h.input + dy) * p.w.input + dx;
        }
        packs[i] = Pack<T, V>::Load(Advance(corner, distance, p.inner), valid[i]);
      }
#pragma unroll
      for (int i = kBatch - 1; i >= 0; --i) {
        reduction.Prepend(state, packs[i], begin + first + i * splits, valid[i]);
      }
    }
    total = Reduction::Mix(total, state);
  }

  for (int distance = lanes; distance < min(team, kWarp); distance *= 2) {
    total = Reduction::Mix(total, ShuffleXor(total, distance));
  }
  if (team > kWarp) {
    __shared__ State partial[kThreads];
    partial[thread] = total;
    __syncthreads();
    for (int other = kWarp; split == 0 && other < team; other += kWarp) {
      total = Reduction::Mix(total, partial[thread + other]);
    }
  }
  if (!active || split != 0) return;
  const auto position_of = [&](int tap) {
    if (kOneRow) return p.Position(z, y, x + tap);
    const int kw = teams.row_taps.Take(tap), kh = teams.slab_rows.Take(tap);
    return p.Position(z + tap * p.d.dilation, y + kh * p.h.dilation, x + kw * p.w.dilation);
  };
  reduction.Finish(total, Column(p, n, od, oh, ow, c, 1), position_of, p.Divisor(od, oh, ow));
}

int CeilLog2(int64_t n) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(n - 1))); }

}  // namespace

PlanOr<ForwardPlan> PlanReduceForward(const PoolingProblem& problem) {
  if (auto decline = CheckLimits(problem)) return *decline;
  const int64_t taps = problem.taps();
  if (taps < 32) return Decline("the window has under 32 taps");
  if (taps <= 1024 && problem.w.MaxWindows() > 2) return Decline("the windows overlap much");
  if (!Strips::CanCount(problem.output_size())) return Decline("there are over 2^31 outputs");

  const auto per_vector =
      HasWholeVectors(problem) ? 16 / static_cast<int64_t>(SizeOf(problem.dtype)) : 1;
  const int64_t vectors = problem.inner / per_vector;
  const int even_bits = std::countr_zero(static_cast<uint64_t>(vectors));
  // Split until a warp reads one stretch of memory and there are threads to fill a large GPU, but
  // leave each thread a few taps. To make room for splits, lanes go down to 64 bytes.
  constexpr int64_t kEnoughThreads = 1 << 18;
  const bool one_row = taps == problem.w.ksize && problem.w.dilation == 1;
  const int most = CeilLog2(CeilDiv(taps, one_row ? 16 : 40));
  const int to_fill =
      std::min(CeilLog2(CeilDiv(kEnoughThreads, problem.output_size() / per_vector)), most);
  const int lane_bits = std::min({even_bits >= 2 ? even_bits : CeilLog2(vectors), 5,
                                  std::max(8 - to_fill, per_vector > 1 ? 2 : 4)});
  const int to_coalesce = lane_bits >= 3 ? 0 : 5 - lane_bits;
  const int split_bits = std::min({std::max(to_fill, to_coalesce), most, 8 - lane_bits});

  const FastProblem fast(problem, false);
  return OwnPlan<ForwardPlan>(problem, [=](const PoolingForwardArgs& args) {
    const auto launch = [&]<typename Reduction>() {
      const int64_t groups = CeilDiv(fast.inner / Reduction::kChannels, 1 << lane_bits);
      const Teams teams{{fast.outer, fast.d.output, fast.h.output, fast.w.output, groups},
                        lane_bits,
                        split_bits,
                        static_cast<int>(taps),
                        Divider(fast.w.ksize),
                        Divider(fast.h.ksize)};
      Launch(one_row ? ReduceForward<Reduction, true> : ReduceForward<Reduction, false>,
             {CeilDiv(teams.windows.count, kThreads >> (lane_bits + split_bits)), kThreads},
             args.stream, ForwardCall{fast, args}, teams);
    };
    VisitElements(problem, args, [&]<typename T, int V>() {
      if (problem.type == PoolingType::kMax) launch.template operator()<SharedMax<T, V>>();
      if (problem.type == PoolingType::kAvg) launch.template operator()<SharedSum<T, V, false>>();
      if (problem.type == PoolingType::kLp) launch.template operator()<SharedSum<T, V, true>>();
    });
  });
}

}  // namespace plo::detail::cuda
