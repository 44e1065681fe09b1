// float64, which has so many bytes to a tap that plain loops in 32-bit coordinates keep up with
// memory.

#include "math/pooling/cuda/doubles.cuh"

namespace plo::detail::cuda {
namespace {

constexpr int kThreads = 256;

// Threads that share a window: 2^split_bits of them, 2^lane_bits apart. Those between have the
// next channels.
struct Teams {
  WorkGrid windows;  // Its "vectors" are groups of channels.
  int lane_bits, split_bits;
  TapNumbers taps;
  Divider parts;  // Of a long window, for a block each.
  int part_taps;
};

// Every real tap, in order.
template <typename State>
__device__ void TakeAlone(State& state, const FastProblem& p, const double* corner,
                          const WorkGrid::Place& at) {
  const Interval slabs = p.d.RealTaps(at.slab), rows = p.h.RealTaps(at.row),
                 columns = p.w.RealTaps(at.column);
#pragma unroll 1
  for (int kd = slabs.begin; kd < slabs.end; ++kd) {
#pragma unroll 1
    for (int kh = rows.begin; kh < rows.end; ++kh) {
      const double* row =
          Advance(corner, kd * p.d.dilation * p.h.input + kh * p.h.dilation, p.pitch);
      TakeRow(state, p, row, columns, (kd * p.h.ksize + kh) * p.w.ksize);
    }
  }
}

// Every splits-th tap of one part, from `split`.
template <typename State>
__device__ void TakeShare(State& state, const FastProblem& p, const double* corner,
                          const WorkGrid::Place& at, const Teams& teams, int part, int split) {
  const Interval slabs = p.d.RealTaps(at.slab), rows = p.h.RealTaps(at.row),
                 columns = p.w.RealTaps(at.column);
  const auto within = [](int k, Interval real) {
    return IsBelow(k - real.begin, real.end - real.begin);
  };
  const int splits = 1 << teams.split_bits;
  const int begin = part * teams.part_taps;
  const int end = begin + min(teams.part_taps, slabs.end * p.h.ksize * p.w.ksize - begin);
#pragma unroll 1
  for (int first = begin + split; first < end; first += kInFlight * splits) {
    double values[kInFlight] = {};
    bool is_real[kInFlight];
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      const auto [kd, kh, kw] = teams.taps.At(first + j * splits);
      is_real[j] = within(kd, slabs) & within(kh, rows) & within(kw, columns);
      const int distance = p.Position(kd * p.d.dilation, kh * p.h.dilation, kw * p.w.dilation);
      if (is_real[j]) values[j] = __ldg(Advance(corner, distance, p.inner));
    }
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      if (is_real[j]) state.Take(values[j], first + j * splits, p.problem.propagate_nan);
    }
  }
}

// In a fixed tree. The first `lanes` members get the results.
template <typename State>
__device__ void JoinTeam(State& state, int member, int lanes, int team) {
  extern __shared__ uint4 memory[];
  State* mine = reinterpret_cast<State*>(memory) + threadIdx.x;
  *mine = state;
  for (int half = team / 2; half >= lanes; half /= 2) {
    __syncthreads();
    if (member >= half) continue;
    state.Join(mine[half]);
    *mine = state;
  }
}

template <typename State, bool kShared>
__global__ void __launch_bounds__(kThreads, 6)
    DoublesForward(const __grid_constant__ FastProblem p, const PoolingForwardArgs args,
                   const __grid_constant__ Teams teams) {
  const int lanes = kShared ? 1 << teams.lane_bits : 1,
            team_bits = kShared ? teams.lane_bits + teams.split_bits : 0;
  const int member = static_cast<int>(threadIdx.x) & ((1 << team_bits) - 1);
  auto block = static_cast<int>(blockIdx.x);
  const int part = kShared ? teams.parts.Take(block) : 0;
  const uint32_t window = block * (kThreads >> team_bits) + (threadIdx.x >> team_bits);
  const WorkGrid::Place at = teams.windows.At(window);
  const int c = at.vector * lanes + (member & (lanes - 1));
  const bool is_active = window < teams.windows.count && c < p.inner;
  const int z = p.d.Start(at.slab), y = p.h.Start(at.row), x = p.w.Start(at.column);
  const double* corner = static_cast<const double*>(args.x) + p.InputAt(at.n, z, y, x) + c;
  State state;
  if constexpr (kShared) {
    if (is_active) TakeShare(state, p, corner, at, teams, part, member >> teams.lane_bits);
    JoinTeam(state, member, lanes, 1 << team_bits);
  } else if (is_active) {
    TakeAlone(state, p, corner, at);
  }
  if (!is_active || member >= lanes) return;

  if (kShared && teams.parts.divisor() > 1) {
    const int64_t index = p.OutputAt(at.n, at.slab, at.row, at.column) + c;
    static_cast<State*>(args.workspace)[index * teams.parts.divisor() + part] = state;
  } else {
    Write(state, p, args, teams.taps, at, c);
  }
}

// A warp joins the parts of an output.
template <typename State>
__global__ void __launch_bounds__(kWarp)
    JoinParts(const __grid_constant__ FastProblem p, const PoolingForwardArgs args,
              const __grid_constant__ Teams teams, const __grid_constant__ WorkGrid outputs) {
  const int parts = teams.parts.divisor();
  const State* partials = static_cast<const State*>(args.workspace) + int64_t{blockIdx.x} * parts;
  const auto member = static_cast<int>(threadIdx.x);
  State state;
  for (int part = member; part < parts; part += kWarp) state.Join(partials[part]);
  JoinTeam(state, member, 1, kWarp);
  const WorkGrid::Place at = outputs.At(blockIdx.x);
  if (member == 0) Write(state, p, args, teams.taps, at, at.vector);
}

// A thread gathers for one position in kInFlight samples, as that geometry costs more than the
// taps. An Offset of void stands for the average.
template <typename Offset>
__global__ void __launch_bounds__(kThreads, 4)
    DoublesBackward(const __grid_constant__ BackwardCall call,
                    const __grid_constant__ WorkGrid inputs) {
  const FastProblem& p = call.p;
  if (!inputs.IsMine()) return;
  const auto [group, z, y, x, c] = inputs.Mine<true>();
  const int n = group * kInFlight, samples = min(p.outer - n, kInFlight);
  const int64_t out_sample = p.OutputAt(1, 0, 0, 0);
  const Readers slabs = p.d.ReadersOf(z), rows = p.h.ReadersOf(y), columns = p.w.ReadersOf(x);
  double sums[kInFlight] = {};
#pragma unroll 1
  for (int i = 0; i < slabs.count; ++i) {
#pragma unroll 1
    for (int j = 0; j < rows.count; ++j) {
      const int od = p.d.Window(slabs, i), oh = p.h.Window(rows, j);
      const int64_t row = p.OutputAt(n, od, oh, 0) + c;
      const int first_tap = (p.d.Tap(slabs, i) * p.h.ksize + p.h.Tap(rows, j)) * p.w.ksize;
#pragma unroll 1
      for (int k = 0; k < columns.count; ++k) {
        const int ow = p.w.Window(columns, k);
        const auto at = [&](int s) {
          return row + ow * p.inner + min(s, samples - 1) * out_sample;
        };
        double gradients[kInFlight];
#pragma unroll
        for (int s = 0; s < kInFlight; ++s)
          gradients[s] = __ldg(static_cast<const double*>(call.args.out_grad) + at(s));
        if constexpr (std::is_void_v<Offset>) {
          const double scale = p.fixed_divisor != 0 ? 1 : 1 / p.ExactDivisor(od, oh, ow);
#pragma unroll
          for (int s = 0; s < kInFlight; ++s) sums[s] = fma(gradients[s], scale, sums[s]);
        } else {
          const uint32_t mine =
              sizeof(Offset) > 2 ? p.Position(z, y, x) : first_tap + p.w.Tap(columns, k);
#pragma unroll
          for (int s = 0; s < kInFlight; ++s) {
            if (__ldg(static_cast<const Offset*>(call.args.offsets) + at(s)) == mine)
              sums[s] += gradients[s];
          }
        }
      }
    }
  }
  const double scale =
      std::is_void_v<Offset> && p.fixed_divisor != 0 ? 1 / p.ExactDivisor(0, 0, 0) : 1;
#pragma unroll
  for (int s = 0; s < kInFlight; ++s) {
    if (s < samples)
      static_cast<double*>(call.args.x_grad)[p.InputAt(n + s, z, y, x) + c] = sums[s] * scale;
  }
}

}  // namespace

PlanOr<ForwardPlan> PlanDoublesForward(const PoolingProblem& problem) {
  if (auto decline = CheckDoubles(problem)) return *decline;
  const WindowSplit split = SplitWindowsOfDoubles(problem, CurrentGpu());
  const int64_t part_taps =
      RoundUp(CeilDiv(problem.taps(), split.parts), kInFlight << split.split_bits);
  const int64_t taps = part_taps >> split.split_bits;
  if (taps > (problem.type == PoolingType::kMax ? 1 << 16 : kLongestSum))
    return Decline("a thread would have {} taps", taps);
  const FastProblem p(problem, false);
  const Teams teams{
      {p.outer, p.d.output, p.h.output, p.w.output, CeilDiv(p.inner, 1 << split.lane_bits)},
      split.lane_bits,
      split.split_bits,
      TapNumbers(p),
      Divider(split.parts),
      static_cast<int>(part_taps)};
  const bool shares = split.split_bits != 0, max = problem.type == PoolingType::kMax;
  const auto kernel =
      max ? (shares ? DoublesForward<Largest, true> : DoublesForward<Largest, false>)
          : (shares ? DoublesForward<Total, true> : DoublesForward<Total, false>);
  const int64_t blocks =
      CeilDiv(teams.windows.count, kThreads >> (split.lane_bits + split.split_bits));
  const Grid grid{blocks * split.parts, kThreads, shares ? kThreads * sizeof(Largest) : 0};
  const WorkGrid outputs(p.outer, p.d.output, p.h.output, p.w.output, p.inner);
  const auto run = [=](PoolingForwardArgs args) {
    AlignWorkspace(args);
    Launch(kernel, grid, args.stream, p, args, teams);
    if (split.parts == 1) return;
    Launch(max ? JoinParts<Largest> : JoinParts<Total>,
           {outputs.count, kWarp, kWarp * sizeof(Largest)}, args.stream, p, args, teams, outputs);
  };
  return OwnPlan<ForwardPlan>(
      problem, run, split.parts == 1 ? 0 : WorkspaceFor(problem.output_size() * split.parts));
}

PlanOr<BackwardPlan> PlanDoublesBackward(const PoolingProblem& problem) {
  if (auto decline = CheckDoubles(problem)) return *decline;
  if (problem.overlap() > kLongestSum)
    return Decline("over {} windows may cover an element", kLongestSum);
  const FastProblem p(problem, false);
  const WorkGrid inputs(CeilDiv(p.outer, kInFlight), p.d.input, p.h.input, p.w.input, p.inner);
  auto kernel = DoublesBackward<void>;
  if (problem.offset_bytes == 1) kernel = DoublesBackward<uint8_t>;
  if (problem.offset_bytes == 2) kernel = DoublesBackward<uint16_t>;
  if (problem.offset_bytes == 4) kernel = DoublesBackward<uint32_t>;
  return OwnPlan<BackwardPlan>(problem, [=](const PoolingBackwardArgs& args) {
    Launch(kernel, {CeilDiv(inputs.count, kThreads), kThreads}, args.stream, BackwardCall{p, args},
           inputs);
  });
}

}  // namespace plo::detail::cuda
