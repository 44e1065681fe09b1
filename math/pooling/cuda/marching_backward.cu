// The gradient's policies of the marching kernel.

#include "math/pooling/cuda/marching.cuh"
#include "math/pooling/cuda/paths.h"

namespace plo::detail::cuda {
namespace {

template <typename T>
struct SumsOf {
  Compute<T> sum[kCellWidth];
};

template <typename T, bool kVector>
class Backward {
 public:
  using Element = T;
  using Call = BackwardCall;
  static constexpr bool kBackward = true, kMayRedo = false;

  struct SlabWriter {
    template <typename Plane>
    __device__ bool Write(const Plane& plane, int at, int /*note*/) const {
      StoreCell<kVector>(Pack<T, kCellWidth>::FromFloats(plane.sum), x_grad, at, apart);
      return true;
    }

    T* x_grad;
    int64_t apart;
  };

  __device__ Backward(const Call& call, const March& march) : call_(call), march_(march) {}

  __device__ SlabWriter Writer(int64_t first, int /*z*/) const {
    return {static_cast<T*>(call_.args.x_grad) + first, march_.result_apart};
  }

 protected:
  const Call& call_;
  const March& march_;
};

template <typename T, bool kDeep, bool kVector>
class AverageGradient : public Backward<T, kVector> {
 public:
  using Backward<T, kVector>::Backward;
  static constexpr bool kIsLight = true;
  using Fetched = FetchedCell<T, kVector>;
  using Sums = SumsOf<T>;
  using Source = Sums;
  using Row = Sums;
  using Plane = Sums;

  struct Divides {
    __device__ Source Open(const Fetched& fetched, int note) const {
      const Pack<T, kCellWidth> gradients = fetched.Packed();
      const float count = __int_as_float(note) * depth;
      const Compute<T> scale = sizeof(T) == 8 ? 1 / Compute<T>{count} : __fdividef(1, count);
      Source source;
#pragma unroll
      for (int i = 0; i < kCellWidth; ++i) source.sum[i] = gradients.Float(i) * scale;
      return source;
    }

    float depth;
  };

  __device__ int Note(int oh, int ow) const {
    return __float_as_int(this->call_.p.PlaneDivisor(oh, ow));
  }
  __device__ Divides Opener(int od) const { return {kDeep ? this->call_.p.DepthDivisor(od) : 1}; }

  __device__ const T* Sources(int64_t first) const {
    return static_cast<const T*>(this->call_.args.out_grad) + first;
  }
  __device__ void Fetch(Fetched& fetched, const T* base, int at) const {
    fetched.Load(base, at, this->march_.source_apart);
  }

  static __device__ Sums NoSource() { return {}; }
  static __device__ Sums NoRow() { return {}; }
  static __device__ Sums NoPlane() { return {}; }

  static __device__ Sums BeginRow(const Sums& first, int /*key*/) { return first; }
  static __device__ Sums BeginPlane(const Sums& first, int /*key*/) { return first; }
  static __device__ void AddColumn(Sums& sums, const Sums& more, int /*key*/, int /*j*/) {
#pragma unroll
    for (int i = 0; i < kCellWidth; ++i) sums.sum[i] += more.sum[i];
  }
  static __device__ void AddRow(Sums& sums, const Sums& more, int key, int j) {
    AddColumn(sums, more, key, j);
  }
  static __device__ void AddSlab(Sums& sums, const Sums& more, int key, int j) {
    AddColumn(sums, more, key, j);
  }
};

// Gradients, with the keys of the positions that they go to: a word for each axis that is left, and
// in it a byte for each element.
template <typename T, int kAxes>
struct Addressed {
  __device__ Compute<T> Gradient(int i) const { return sum[i]; }

  Compute<T> sum[kCellWidth];
  uint32_t keys[kAxes];
};

template <typename T>
struct Addressed<T, 0> : SumsOf<T> {};

// Outputs of one row that chose the same column chose the same element of it, so a sum has one
// address.
template <typename T, bool kDeep, bool kVector>
class MaxGradient : public Backward<T, kVector> {
  static constexpr int kAxes = kDeep ? 3 : 2;
  static constexpr uint32_t kEachByte = 0x01010101;

 public:
  using Backward<T, kVector>::Backward;
  static constexpr bool kIsLight = false;
  using Row = Addressed<T, kAxes - 1>;
  using Plane = Addressed<T, kAxes - 2>;

  struct Fetched {
    FetchedCell<T, kVector> gradients;
    FetchedCell<uint8_t, kVector> offsets;
  };

  struct Source {
    __device__ Compute<T> Gradient(int i) const { return gradients.Float(i); }

    Pack<T, kCellWidth> gradients;
    uint32_t keys[kAxes];
  };

  // All four bytes at once: no tap's distance exceeds kKeyMask, so no sum carries.
  struct Decoder {
    __device__ Source Open(const Fetched& fetched, int note) const {
      const uint32_t offsets = fetched.offsets.Packed().words[0];
      const uint32_t no_winner = __vcmpeq4(offsets, ~0U), taps = offsets & ~no_winner;
      const uint32_t rows = Quotients(taps, p.per_row),
                     slabs = kDeep ? Quotients(taps, p.per_slab) : 0;
      Source source{fetched.gradients.Packed()};
      source.keys[0] = Keys(note, taps - rows * p.w.ksize, p.w) | no_winner;
      source.keys[1] = Keys(note >> 8, rows - slabs * p.h.ksize, p.h);
      if constexpr (kDeep) source.keys[2] = Keys(z, slabs, p.d);
      return source;
    }

    static __device__ uint32_t Quotients(uint32_t bytes, uint32_t reciprocal) {
      const auto in_top_byte = [&](int i) {
        return __byte_perm(bytes, 0, 0x4440 + i) * (reciprocal << (24 - FastProblem::kScale));
      };
      return __byte_perm(__byte_perm(in_top_byte(0), in_top_byte(1), 0x73),
                         __byte_perm(in_top_byte(2), in_top_byte(3), 0x73), 0x5410);
    }

    static __device__ uint32_t Keys(int start, uint32_t taps, const FastAxis& axis) {
      return ((start & kKeyMask) * kEachByte + taps * axis.dilation) & kKeyMask * kEachByte;
    }

    const FastProblem& p;
    int z;
  };

  struct Base {
    const T* gradients;
    const uint8_t* offsets;
  };

  __device__ int Note(int oh, int ow) const {
    const FastProblem& p = this->call_.p;
    return (p.h.Start(oh) & kKeyMask) << 8 | (p.w.Start(ow) & kKeyMask);
  }
  __device__ Decoder Opener(int od) const { return {this->call_.p, this->call_.p.d.Start(od)}; }

  __device__ Base Sources(int64_t first) const {
    const PoolingBackwardArgs& args = this->call_.args;
    return {static_cast<const T*>(args.out_grad) + first,
            static_cast<const uint8_t*>(args.offsets) + first};
  }
  __device__ void Fetch(Fetched& fetched, const Base& base, int at) const {
    fetched.gradients.Load(base.gradients, at, this->march_.source_apart);
    fetched.offsets.Load(base.offsets, at, this->march_.source_apart);
  }

  static __device__ Source NoSource() { return {}; }
  static __device__ Row NoRow() { return {}; }
  static __device__ Plane NoPlane() { return {}; }

  static __device__ Row BeginRow(const Source& first, int key) {
    return Begin<kAxes - 1>(first, key);
  }
  static __device__ Plane BeginPlane(const Row& first, int key) {
    return Begin<kAxes - 2>(first, key);
  }
  static __device__ void AddColumn(Row& row, const Source& source, int key, int /*j*/) {
    Add<kAxes - 1>(row, source, key);
  }
  static __device__ void AddRow(Plane& plane, const Row& row, int key, int /*j*/) {
    Add<kAxes - 2>(plane, row, key);
  }
  static __device__ void AddSlab(Plane& whole, const Plane& plane, int key, int /*j*/) {
    Add<0>(whole, plane, key);
  }

 private:
  template <int kKept, typename From>
  static __device__ Addressed<T, kKept> Begin(const From& from, int key) {
    const uint32_t differences = from.keys[0] ^ key * kEachByte;
    Addressed<T, kKept> to;
#pragma unroll
    for (int i = 0; i < kCellWidth; ++i)
      to.sum[i] = (differences & 0xffU << 8 * i) == 0 ? from.Gradient(i) : 0;
    if constexpr (kKept > 0) {
#pragma unroll
      for (int k = 0; k < kKept; ++k) to.keys[k] = from.keys[k + 1];
    }
    return to;
  }

  // Takes the gradients that are addressed to `key`, with their next kKept keys.
  template <int kKept, typename To, typename From>
  static __device__ void Add(To& to, const From& from, int key) {
    const uint32_t differences = from.keys[0] ^ key * kEachByte;
#pragma unroll
    for (int i = 0; i < kCellWidth; ++i) {
      const uint32_t byte = 0xffU << 8 * i;
      // A sum that nothing was added to has no address.
      const bool is_blank = kKept > 0 && !std::is_same_v<From, Source> && from.Gradient(i) == 0;
      if ((differences & byte) != 0 || is_blank) continue;
      to.sum[i] += from.Gradient(i);
      if constexpr (kKept > 0) {
#pragma unroll
        for (int k = 0; k < kKept; ++k)
          to.keys[k] = (to.keys[k] & ~byte) | (from.keys[k + 1] & byte);
      }
    }
  }
};

template <typename T, bool kDeep>
struct Policies {
  template <bool kVector>
  using OfAverage = AverageGradient<T, kDeep, kVector>;
  template <bool kVector>
  using OfMaximum = MaxGradient<T, kDeep, kVector>;

  static PlanOr<BackwardPlan> Plan(const PoolingProblem& problem) {
    return problem.type == PoolingType::kAvg ? PlanMarch<OfAverage, kDeep, BackwardPlan>(problem)
                                             : PlanMarch<OfMaximum, kDeep, BackwardPlan>(problem);
  }
};

}  // namespace

PlanOr<BackwardPlan> PlanMarchingBackward(const PoolingProblem& problem) {
  if (auto decline = CheckMarching(problem)) return *decline;
  if (problem.offset_bytes > 1) return Decline("the window has over 255 taps");
  PlanOr<BackwardPlan> (*plan)(const PoolingProblem&) = nullptr;
  Floats::Visit(problem.dtype, [&]<typename T>() {
    plan = problem.d.IsAbsent() ? Policies<T, false>::Plan : Policies<T, true>::Plan;
  });
  return plan(problem);
}

}  // namespace plo::detail::cuda
