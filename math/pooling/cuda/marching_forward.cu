// The forward policies of the marching kernel. Going along W, H and then D keeps the first among
// equals.

#include "math/pooling/cuda/marching.cuh"
#include "math/pooling/cuda/paths.h"
#include "math/pooling/cuda/policies.cuh"
#include "math/pooling/cuda/wide_policies.cuh"

namespace plo::detail::cuda {
namespace {

template <typename T>
using SumOf =
    std::conditional_t<sizeof(T) == 8, WideSum<kCellWidth>, SumReduction<T, kCellWidth, false>>;
template <typename T, bool kIndex>
using MaxOf = std::conditional_t<sizeof(T) == 8, WideMax<kCellWidth, kIndex>,
                                 MaxReduction<T, kCellWidth, kIndex>>;

template <typename Reduction, bool kVector>
class Forward {
 public:
  using Element = typename Reduction::Element;
  using T = Element;
  using Call = ForwardCall;
  using Fetched = FetchedCell<T, kVector>;
  using Source = Pack<T, kCellWidth>;
  using Row = typename Reduction::State;
  using Plane = Row;
  static constexpr bool kBackward = false;

  struct Watcher {
    __device__ Source Open(const Fetched& fetched, int /*note*/) {
      const Source source = fetched.Packed();
      reduction.Single(source, 0);
      return source;
    }
    __device__ bool is_odd() const { return reduction.unsound(); }

    Reduction reduction;
  };

  __device__ Forward(const Call& call, const March& march) : call_(call), march_(march) {}

  __device__ const T* Sources(int64_t first) const {
    return static_cast<const T*>(call_.args.x) + first;
  }
  __device__ void Fetch(Fetched& fetched, const T* base, int at) const {
    fetched.Load(base, at, march_.source_apart);
  }
  __device__ Watcher Opener(int /*slab*/) const { return {Reduction(call_)}; }

  static __device__ Source NoSource() { return Reduction::Fetch(nullptr, false); }
  static __device__ Row NoRow() { return Reduction::Empty(); }
  static __device__ Plane NoPlane() { return Reduction::Empty(); }

  __device__ Row BeginRow(const Source& source, int tap) const {
    return Reduction::Lead(Reduction(call_).Single(source, tap));
  }
  __device__ Plane BeginPlane(const Row& row, int tap) const {
    return Reduction::Renumbered(row, tap * call_.p.w.ksize);
  }
  __device__ void AddColumn(Row& row, const Source& source, int first_tap, int j) const {
    row = Reduction::Append(row, Reduction(call_).Single(source, first_tap + j));
  }
  __device__ void AddRow(Plane& plane, const Row& row, int first_tap, int j) const {
    plane = Reduction::Append(plane, Reduction::Renumbered(row, (first_tap + j) * call_.p.w.ksize));
  }
  __device__ void AddSlab(Plane& whole, const Plane& plane, int first_tap, int j) const {
    AddRow(whole, plane, (first_tap + j) * call_.p.h.ksize, 0);
  }

 protected:
  const Call& call_;
  const March& march_;
};

template <typename T, bool kDeep, bool kVector>
class Average : public Forward<SumOf<T>, kVector> {
  using Reduction = SumOf<T>;

 public:
  using Forward<Reduction, kVector>::Forward;
  static constexpr bool kMayRedo = false, kIsLight = sizeof(T) == 2;

  struct SlabWriter {
    __device__ bool Write(typename Reduction::State state, int at, int note) const {
      const float count = __int_as_float(note) * depth, scale = __fdividef(1, count);
#pragma unroll
      for (auto& sum : state.sum) sum = Reduction::Quotient(sum, count, scale);
      StoreCell<kVector>(Pack<T, kCellWidth>::FromFloats(state.sum), out, at, apart);
      return true;
    }

    T* out;
    int64_t apart;
    float depth;
  };

  __device__ int Note(int oh, int ow) const {
    return __float_as_int(this->call_.p.PlaneDivisor(oh, ow));
  }

  __device__ SlabWriter Writer(int64_t first, int od) const {
    return {static_cast<T*>(this->call_.args.out) + first, this->march_.result_apart,
            kDeep ? this->call_.p.DepthDivisor(od) : 1};
  }
};

template <typename T, bool kIndex, bool kDeep, bool kVector>
class Maximum : public Forward<MaxOf<T, kIndex>, kVector> {
  using Reduction = MaxOf<T, kIndex>;

 public:
  using Forward<Reduction, kVector>::Forward;
  static constexpr bool kMayRedo = true, kIsLight = sizeof(T) == 2 && !kIndex;

  struct SlabWriter {
    // Whether that was right: a window of -inf has no tap yet.
    __device__ bool Write(const typename Reduction::State& state, int at, int origin) const {
      StoreCell<kVector>(BitCast<Pack<T, kCellWidth>>(state.value),
                         static_cast<T*>(call.args.out) + first, at, apart);
      if constexpr (kIndex) {
        const PoolingProblem& problem = call.p.problem;
        int values[kCellWidth];
#pragma unroll
        for (int i = 0; i < kCellWidth; ++i) values[i] = Reduction::TapOf(state, i);
        if (problem.offset_bytes == 1) StoreInts<uint8_t>(call.args.offsets, at, values);
        if (problem.offset_bytes == 2) StoreInts<uint16_t>(call.args.offsets, at, values);
        if (problem.mask_bytes != 0) {
#pragma unroll
          for (int& tap : values) tap = slab_origin + origin + call.p.template Distance<kDeep>(tap);
          if (problem.mask_bytes == 4) StoreInts<int32_t>(call.args.mask, at, values);
          if (problem.mask_bytes == 8) StoreInts<int64_t>(call.args.mask, at, values);
        }
        return Reduction::HasWinners(state);
      }
      return true;
    }

    template <typename Word>
    __device__ void StoreInts(void* tensor, int at, const int (&values)[kCellWidth]) const {
      StoreCell<kVector>(values, static_cast<Word*>(tensor) + first, at, apart);
    }

    const ForwardCall& call;
    int64_t first, apart;
    int slab_origin;
  };

  __device__ int Note(int oh, int ow) const {
    const FastProblem& p = this->call_.p;
    return p.Position(0, p.h.Start(oh), p.w.Start(ow));
  }

  __device__ SlabWriter Writer(int64_t first, int od) const {
    const FastProblem& p = this->call_.p;
    return {this->call_, first, this->march_.result_apart,
            kDeep ? p.Position(p.d.Start(od), 0, 0) : 0};
  }

  __device__ void Redo(int n, int od, int oh, int ow, int c) const {
    Reduction::Scalar::Redo(this->call_, Column(this->call_.p, n, od, oh, ow, c, 1));
  }
};

template <typename T, bool kDeep>
struct Policies {
  template <bool kVector>
  using OfAverage = Average<T, kDeep, kVector>;
  template <bool kVector>
  using OfValues = Maximum<T, false, kDeep, kVector>;
  template <bool kVector>
  using OfWinners = Maximum<T, true, kDeep, kVector>;

  static PlanOr<ForwardPlan> Plan(const PoolingProblem& problem) {
    if (problem.type == PoolingType::kAvg) return PlanMarch<OfAverage, kDeep, ForwardPlan>(problem);
    return problem.wants_index() ? PlanMarch<OfWinners, kDeep, ForwardPlan>(problem)
                                 : PlanMarch<OfValues, kDeep, ForwardPlan>(problem);
  }
};

}  // namespace

PlanOr<ForwardPlan> PlanMarchingForward(const PoolingProblem& problem) {
  if (auto decline = CheckMarching(problem)) return *decline;
  if (problem.wants_index() && problem.taps() > 1024 && problem.d.ksize > 1)
    return Decline("the window is over 1024 taps, and not flat");
  PlanOr<ForwardPlan> (*plan)(const PoolingProblem&) = nullptr;
  Floats::Visit(problem.dtype, [&]<typename T>() {
    plan = problem.d.IsAbsent() ? Policies<T, false>::Plan : Policies<T, true>::Plan;
  });
  return plan(problem);
}

}  // namespace plo::detail::cuda
