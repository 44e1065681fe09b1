#pragma once

// Any window, one axis after the other. A block keeps to one tile of a plane and marches through
// the slabs and the samples, so a thread works out its cells' geometry once. In each step the
// sources go to shared memory, are gathered along W and then along H, while the next step's are on
// their way. With depth, each thread keeps its last slabs in a ring, and gathers along D from
// there.
//
// A policy has the types Fetched, Source, Row and Plane, for a cell at each stage. A Run's key is
// its first tap's number, or for a gradient the low bits of the result's own position. A note is
// what the policy has worked out for a cell's place in its plane.

#include "math/pooling/cuda/tiles.cuh"

namespace plo::detail::cuda {

// Positions that one window can reach differ in these bits.
inline constexpr int kKeyMask = 63;

// The sources of one result along one axis.
struct Run {
  int first, count, key;
};

template <bool kBackward>
struct Direction {
  static __host__ __device__ int Sources(const FastAxis& a) {
    return kBackward ? a.output : a.input;
  }
  static __host__ __device__ int Results(const FastAxis& a) {
    return kBackward ? a.input : a.output;
  }
  static __host__ __device__ int Step(const FastAxis& a) {
    return kBackward ? a.window_step : a.dilation;
  }

  // What a result's sources lie within. Neither end falls as the result rises.
  static __device__ Interval Reach(const FastAxis& a, int result) {
    if (kBackward) return a.Windows(result);
    return {max(a.Start(result), 0), min(a.Start(result) + a.span, a.Limit(result))};
  }

  static __device__ Run RunOf(const FastAxis& a, int result) {
    if constexpr (kBackward) {
      const Readers readers = a.ReadersOf(result);
      return {readers.first, max(readers.count, 0), result & kKeyMask};
    } else {
      const Interval taps = a.RealTaps(result);
      return {a.Start(result) + taps.begin * a.dilation, taps.end - taps.begin, taps.begin};
    }
  }
};

// A Run over SharedStates, in one register. An empty one reads a blank cell.
template <typename State>
class PackedRun {
  static constexpr uint32_t kCellStep = SharedStates<State>::kCellStep;
  static constexpr uint32_t kAddresses = 2047 * kCellStep;

 public:
  PackedRun() = default;
  __device__ PackedRun(int first, int step, const Run& run, int blank) {
    const uint32_t begin = run.count == 0 ? blank : first,
                   last = begin + max(run.count - 1, 0) * step;
    bits_ = begin * kCellStep | run.key << 15 | last << 21;
  }

  __device__ bool is_idle() const { return bits_ == ~0U; }

  // Gives begin(state, key) after add(it, state, key, j) for the rest.
  template <typename Begin, typename Add>
  __device__ auto Gather(const SharedStates<State>& states, int step, const Begin& begin,
                         const Add& add) const {
    const int key = bits_ >> 15 & kKeyMask;
    uint32_t address = bits_ & kAddresses;
    auto gathered = begin(states.At(address), key);
#pragma unroll 1
    for (int j = 1; address != (bits_ >> 21) * kCellStep; ++j)
      add(gathered, states.At(address += step * kCellStep), key, j);
    return gathered;
  }

 private:
  uint32_t bits_ = ~0U;
};

struct March {
  WorkGrid blocks;   // [unit pieces, slab pieces, tile rows, tile columns, lane groups]
  WorkGrid sources;  // [groups, 1, source rows, source pitch, lanes]
  WorkGrid rows;     // [columns, 1, 1, line pitch, lanes]
  WorkGrid results;  // [groups, 1, rows, columns, lanes]
  Divider ring;
  int groups, source_columns, slabs, unit_pieces, units, all_lanes;
  // What a cell has of the outermost axis and of the innermost; one of them is 1.
  int group_size, lane_size;
  int64_t source_apart, result_apart;  // The elements of a cell.
  int column_step, row_step;           // The cells of a Run.
};

template <typename Policy, bool kDeep>
class Marcher {
  using Way = Direction<Policy::kBackward>;
  using Source = typename Policy::Source;
  using Row = typename Policy::Row;
  using Plane = typename Policy::Plane;

 public:
  __device__ Marcher(const typename Policy::Call& call, const March& march, void* memory)
      : p_(call.p),
        march_(march),
        policy_(call, march),
        block_(march.blocks.At<kDeep>(blockIdx.x)),
        lanes_(march.results.vectors.divisor()),
        // The last group of lanes, like the last unit, overlaps the one before it.
        first_c_(min(block_.vector * lanes_, march.all_lanes - lanes_) * march.lane_size),
        top_(block_.row * march.results.rows.divisor()),
        left_(block_.column * march.results.columns.divisor()),
        sources_(memory, Padded(march.sources.count + 1)),
        rows_(sources_.end(), Padded(march.rows.count + 1)),
        ring_(rows_.end(), Padded(march.results.count * march.ring.divisor())) {
    const int source_top = Way::Reach(p_.h, top_).begin,
              source_left = Way::Reach(p_.w, left_).begin;
    if (threadIdx.x == 0) {
      sources_.Set(march.sources.count, Policy::NoSource());
      rows_.Set(march.rows.count, Policy::NoRow());
    }
#pragma unroll
    for (int i = 0; i < kCellsPerThread; ++i) {
      if (Item(i) < march.sources.count) SetOutSource(i, source_top, source_left);
      if (Item(i) < march.rows.count) SetOutRow(i, source_left);
      if (Item(i) < march.results.count) SetOutResult(i, source_top);
    }
  }

  __device__ void Go() {
    const int first_slab = kDeep ? block_.slab * march_.slabs : 0;
    const int end_slab = kDeep ? min(first_slab + march_.slabs, Way::Results(p_.d)) : 1;
    // At least one, so that results without sources are written too.
    const int begin = kDeep ? min(Way::Reach(p_.d, first_slab).begin, Way::Sources(p_.d) - 1) : 0;
    const int last = kDeep ? max(Way::Reach(p_.d, end_slab - 1).end - 1, begin) : 0;
    Fetch(block_.n, begin);
    for (int unit = block_.n; unit < march_.units; unit += march_.unit_pieces) {
      bool is_unsound = false;
#pragma unroll 1
      for (int source = begin, slab = first_slab; source <= last; ++source) {
        const bool is_odd = Deposit(source);
        const int next_unit = source < last ? unit : unit + march_.unit_pieces;
        if (next_unit < march_.units) Fetch(next_unit, source < last ? source + 1 : begin);
        if constexpr (Policy::kMayRedo) {
          is_unsound |= __syncthreads_or(is_odd) != 0;
        } else {
          __syncthreads();
        }
        GatherRows();
        __syncthreads();
        if constexpr (kDeep) {
          KeepPlanes(source);
          for (; slab < end_slab && (source == last || Way::Reach(p_.d, slab).end <= source + 1);
               ++slab) {
            const Run run = Way::RunOf(p_.d, slab);
            const int slot = SlotOf(run.first);
            Write(unit, slab, is_unsound, [&](int i) { return GatherSlabs(i, run, slot); });
          }
        } else {
          Write(unit, 0, is_unsound, [&](int i) { return GatherPlane(i); });
        }
      }
    }
  }

 private:
  static __device__ uint32_t Item(int i) { return i * kMarchThreads + threadIdx.x; }
  static __device__ int Padded(uint32_t count) { return static_cast<int>((count + 3) & ~3U); }

  __device__ int FirstOf(int unit) const {
    const int size = march_.groups * march_.group_size;
    return min(unit * size, p_.outer - size);
  }

  __device__ int Offset(const WorkGrid::Place& at, int depth, int height, int width, int y,
                        int x) const {
    return ((at.n * march_.group_size * depth * height + y) * width + x) * p_.inner + first_c_ +
           at.vector * march_.lane_size;
  }

  __device__ void SetOutSource(int i, int top, int left) {
    const WorkGrid::Place at = march_.sources.At<false>(Item(i));
    const int y = top + at.row, x = left + at.column;
    const int height = Way::Sources(p_.h), width = Way::Sources(p_.w);
    if (y >= height || x >= width || at.column >= march_.source_columns) return;
    source_at_[i] = Offset(at, Way::Sources(p_.d), height, width, y, x);
    if constexpr (Policy::kBackward) notes_[i] = policy_.Note(y, x);
  }

  // Threads run down the lines, where no stride makes them meet in a bank.
  __device__ void SetOutRow(int i, int source_left) {
    const WorkGrid::Place at = march_.rows.At<false>(Item(i));
    const int line = at.column, x = left_ + at.n;
    if (line >= march_.groups * march_.sources.rows.divisor() || x >= Way::Results(p_.w)) return;
    const Run run = Way::RunOf(p_.w, x);
    const int column = line * march_.sources.columns.divisor() + run.first - source_left;
    across_[i] = {column * lanes_ + at.vector, march_.column_step, run,
                  static_cast<int>(march_.sources.count)};
  }

  __device__ void SetOutResult(int i, int source_top) {
    const WorkGrid::Place at = march_.results.At<false>(Item(i));
    const int y = top_ + at.row, x = left_ + at.column;
    const int height = Way::Results(p_.h), width = Way::Results(p_.w);
    if (y >= height || x >= width) return;
    const Run run = Way::RunOf(p_.h, y);
    const int line = at.n * march_.sources.rows.divisor() + run.first - source_top;
    down_[i] = {(at.column * march_.rows.columns.divisor() + line) * lanes_ + at.vector,
                march_.row_step, run, static_cast<int>(march_.rows.count)};
    result_at_[i] = Offset(at, Way::Results(p_.d), height, width, y, x);
    if constexpr (!Policy::kBackward) notes_[i] = policy_.Note(y, x);
  }

  __device__ void Fetch(int unit, int slab) {
    const int n = FirstOf(unit);
    const auto base =
        policy_.Sources(Policy::kBackward ? p_.OutputAt(n, slab, 0, 0) : p_.InputAt(n, slab, 0, 0));
#pragma unroll
    for (int i = 0; i < kCellsPerThread; ++i) {
      if (source_at_[i] >= 0) policy_.Fetch(fetched_[i], base, source_at_[i]);
    }
  }

  // Whether a value needs the slow path.
  __device__ bool Deposit(int slab) {
    auto opener = policy_.Opener(slab);
#pragma unroll
    for (int i = 0; i < kCellsPerThread; ++i) {
      if (source_at_[i] >= 0) sources_.Set(Item(i), opener.Open(fetched_[i], notes_[i]));
    }
    if constexpr (Policy::kMayRedo) return opener.is_odd();
    return false;
  }

  __device__ void GatherRows() const {
#pragma unroll
    for (int i = 0; i < kCellsPerThread; ++i) {
      if (across_[i].is_idle()) continue;
      rows_.Set(Item(i),
                across_[i].Gather(
                    sources_, march_.column_step,
                    [&](const Source& first, int key) { return policy_.BeginRow(first, key); },
                    [&](Row& row, const Source& next, int key, int j) {
                      policy_.AddColumn(row, next, key, j);
                    }));
    }
  }

  __device__ Plane GatherPlane(int i) const {
    return down_[i].Gather(
        rows_, march_.row_step,
        [&](const Row& first, int key) { return policy_.BeginPlane(first, key); },
        [&](Plane& plane, const Row& next, int key, int j) {
          policy_.AddRow(plane, next, key, j);
        });
  }

  __device__ int SlotOf(int source) const { return march_.ring.Take(source); }

  __device__ void KeepPlanes(int source) const {
    const int first = SlotOf(source) * static_cast<int>(march_.results.count);
#pragma unroll
    for (int i = 0; i < kCellsPerThread; ++i) {
      if (!down_[i].is_idle()) ring_.Set(first + Item(i), GatherPlane(i));
    }
  }

  __device__ Plane GatherSlabs(int i, const Run& run, int slot) const {
    Plane whole = Policy::NoPlane();
#pragma unroll 1
    for (int j = 0; j < run.count; ++j) {
      policy_.AddSlab(whole, ring_.Get(slot * march_.results.count + Item(i)), run.key, j);
      slot += Way::Step(p_.d);
      if (slot >= march_.ring.divisor()) slot -= march_.ring.divisor();
    }
    return whole;
  }

  template <typename F>
  __device__ void Write(int unit, int slab, bool is_unsound, const F& result_of) const {
    const int n = FirstOf(unit);
    const auto writer = policy_.Writer(
        Policy::kBackward ? p_.InputAt(n, slab, 0, 0) : p_.OutputAt(n, slab, 0, 0), slab);
    uint32_t redone = 0;
#pragma unroll
    for (int i = 0; i < kCellsPerThread; ++i) {
      if (down_[i].is_idle()) continue;
      if (!writer.Write(result_of(i), result_at_[i], notes_[i]) || is_unsound) redone |= 1 << i;
    }
    if constexpr (Policy::kMayRedo) {
#pragma unroll 1
      for (int k = 0; redone >> k / kCellWidth != 0; ++k) {
        if ((redone >> k / kCellWidth & 1) == 0) continue;
        const WorkGrid::Place at = march_.results.At<false>(Item(k / kCellWidth));
        const int element = k % kCellWidth;
        policy_.Redo(n + at.n * march_.group_size + element % march_.group_size, slab,
                     top_ + at.row, left_ + at.column,
                     first_c_ + at.vector * march_.lane_size + element % march_.lane_size);
      }
    }
  }

  const FastProblem& p_;
  const March& march_;
  const Policy policy_;
  const WorkGrid::Place block_;
  const int lanes_, first_c_, top_, left_;
  const SharedStates<Source> sources_;
  const SharedStates<Row> rows_;
  const SharedStates<Plane> ring_;

  int source_at_[kCellsPerThread] = {-1, -1, -1, -1}, result_at_[kCellsPerThread] = {};
  int notes_[kCellsPerThread] = {};  // Of the cells that are outputs.
  PackedRun<Source> across_[kCellsPerThread];
  PackedRun<Row> down_[kCellsPerThread];
  typename Policy::Fetched fetched_[kCellsPerThread];
};

// To a multiprocessor, without spills.
template <typename Policy, bool kDeep>
inline constexpr int kBlocksOf =
    sizeof(typename Policy::Element) == 8 ? 2 : (kDeep || !Policy::kIsLight ? 3 : 4);

template <typename Policy, bool kDeep>
__global__ void __launch_bounds__(kMarchThreads, kBlocksOf<Policy, kDeep>)
    MarchKernel(const __grid_constant__ typename Policy::Call call,
                const __grid_constant__ March march) {
  extern __shared__ uint4 memory[];
  Marcher<Policy, kDeep>(call, march, memory).Go();
}

inline std::optional<Decline> CheckMarching(const PoolingProblem& p) {
  if (!IsFloating(p.dtype)) return Decline("it does not take {}", p.dtype);
  if (p.divisor_override > 1 << 24) return Decline("a float does not hold the divisor");
  if (auto decline = CheckCoordinates(p)) return decline;
  if (p.type == PoolingType::kLp) return Decline("it does not take Lp pooling");
  if (Max(p.input_plane(), p.output_plane()) * p.inner >= 1 << 27)
    return Decline("a sample has over 2^27 elements");
  for (const Axis& axis : {p.d, p.h, p.w}) {
    if (axis.span() > kKeyMask || axis.MaxWindows() > kKeyMask)
      return Decline("a window spans over {} positions, or as many cover one", kKeyMask);
  }
  return std::nullopt;
}

// Policy<kVector> must not change the sizes of its cells, so that sums keep their order at any
// alignment.
template <template <bool> typename Policy, bool kDeep, typename Plan>
PlanOr<Plan> PlanMarch(const PoolingProblem& problem) {
  using Scalar = Policy<false>;
  using Way = Direction<Scalar::kBackward>;
  const CellBytes bytes{sizeof(typename Scalar::Source), sizeof(typename Scalar::Row),
                        sizeof(typename Scalar::Plane)};
  constexpr int kBlocks = kBlocksOf<Scalar, kDeep>;
  const auto cut =
      CutForMarch(problem, Scalar::kBackward, bytes, kBlocks < 4 ? kMaxSharedBytes : kTileBytes,
                  kBlocks * CurrentGpu().multiprocessors);
  if (!cut) return Decline("there are too few planes, or a window does not fit a tile");
  const MarchTile& tile = *cut;
  const FastProblem p(problem, false);
  const bool of_channels = HasCellsOfChannels(problem);
  const int group_size = of_channels ? 1 : kCellWidth, lane_size = kCellWidth / group_size;
  const auto apart = [&](const auto& size_of) {
    return of_channels ? 1 : size_of(p.d) * size_of(p.h) * size_of(p.w) * p.inner;
  };
  const int64_t counts[] = {
      CeilDiv(Way::Results(p.d), tile.slabs), CeilDiv(Way::Results(p.h), tile.rows),
      CeilDiv(Way::Results(p.w), tile.columns), CeilDiv(p.inner / lane_size, tile.lanes)};
  const March march{.blocks = {tile.unit_pieces, counts[0], counts[1], counts[2], counts[3]},
                    .sources = {tile.groups, 1, tile.source_rows, tile.source_pitch(), tile.lanes},
                    .rows = {tile.columns, 1, 1, tile.line_pitch(), tile.lanes},
                    .results = {tile.groups, 1, tile.rows, tile.columns, tile.lanes},
                    .ring = Divider(Max(tile.ring, 1)),
                    .groups = static_cast<int>(tile.groups),
                    .source_columns = static_cast<int>(tile.source_columns),
                    .slabs = static_cast<int>(tile.slabs),
                    .unit_pieces = static_cast<int>(tile.unit_pieces),
                    .units = static_cast<int>(CeilDiv(p.outer, tile.groups * group_size)),
                    .all_lanes = p.inner / lane_size,
                    .group_size = group_size,
                    .lane_size = lane_size,
                    .source_apart = apart(Way::Sources),
                    .result_apart = apart(Way::Results),
                    .column_step = Way::Step(p.w) * static_cast<int>(tile.lanes),
                    .row_step = Way::Step(p.h) * static_cast<int>(tile.lanes)};
  const Grid grid{march.blocks.count, kMarchThreads, static_cast<size_t>(tile.SharedBytes(bytes))};
  return OwnPlan<Plan>(problem, [=](const auto& args) {
    Launch(of_channels && AreAligned(args) ? MarchKernel<Policy<true>, kDeep>
                                           : MarchKernel<Scalar, kDeep>,
           grid, args.stream, typename Scalar::Call{p, args}, march);
  });
}

}  // namespace plo::detail::cuda
