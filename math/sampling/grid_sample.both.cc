// The passes in which each point of the grid gathers.

#include "math/sampling/bundles.h"
#include "math/sampling/grid_point.h"

namespace plo::detail {
namespace {

template <typename T, bool kCubic>
struct SampleBundle {
  using Point = GridPoint<Compute<T>, kCubic>;
  using Tap = typename Point::Tap;

  template <typename B>
  PLO_HOST_DEVICE void operator()(B sums, Planes::Place place) const {
    const Point point(p, grid, place.image * p.out.positions + place.position);
    const T* plane = x + p.in.At(place.image, 0, place.channel);
    point.ForEachCell([&](int cell, const Tap& column, const Tap& row, const Tap& slab) {
      sums.Add(column.weight * row.weight * slab.weight, plane + cell * p.in.position_step(),
               p.in.channel_step());
    });
    if (!point.is_finite()) {
      PLO_UNROLL
      for (auto& value : sums.values) value = static_cast<Compute<T>>(p.not_finite);
    }
    sums.Store(out + p.out.At(place.image, place.position, place.channel), p.out.channel_step());
  }

  GridProblem p;
  const T *x, *grid;
  T* out;
};

// One call takes all the bundles of a point.
template <typename T, bool kCubic>
struct SlopeOfPoint {
  using Real = Compute<T>;
  using Point = GridPoint<Real, kCubic>;
  using Tap = typename Point::Tap;

  template <typename B>
  PLO_HOST_DEVICE void operator()(B upstream, Planes::Place place) const {
    const int64_t number = place.image * p.out.positions + place.position;
    const Point point(p, grid, number);
    std::array<Real, 3> slopes{};
    for (int64_t c = 0; c < p.in.channels && p.filter != Filter::kNearest; c += B::kCount) {
      upstream.count = static_cast<int>(Min(p.in.channels - c, B::kCount));
      upstream.Read(out_grad + p.out.At(place.image, place.position, c), p.out.channel_step(),
                    [&](int k, Real value) { upstream.values[k] = value; });
      point.ForEachCell([&](int cell, const Tap& column, const Tap& row, const Tap& slab) {
        Real dot = 0;
        upstream.Read(x + p.in.At(place.image, cell, c), p.in.channel_step(),
                      [&](int k, Real value) { dot += upstream.values[k] * value; });
        slopes[0] += dot * (column.slope * row.weight * slab.weight);
        slopes[1] += dot * (column.weight * row.slope * slab.weight);
        slopes[2] += dot * (column.weight * row.weight * slab.slope);
      });
    }
    PLO_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const Real slope = point.is_finite() ? slopes[axis] : static_cast<Real>(p.not_finite);
      if (axis < p.rank) grid_grad[number * p.rank + axis] = Narrow<T>(slope);
    }
  }

  GridProblem p;
  const T *x, *grid, *out_grad;
  T* grid_grad;
};

}  // namespace

void GridSample(Target target, const GridProblem& p, const void* x, const void* grid, void* out) {
  if (target.device == Device::kCPU && p.dtype == DType::kFloat32 && p.filter == Filter::kLinear &&
      !p.in.last) {
    return cpu::GridSampleByPlanes(p, static_cast<const float*>(x), static_cast<const float*>(grid),
                                   static_cast<float*>(out));
  }
  VisitGridKind(p, [&]<typename T, bool kCubic>() {
    ForEachBundle<T, !kCubic>(
        target, p.out,
        SampleBundle<T, kCubic>{p, static_cast<const T*>(x), static_cast<const T*>(grid),
                                static_cast<T*>(out)},
        {.width = p.out_width});
  });
}

void GridSampleGridGradient(Target target, const GridProblem& p, const void* x, const void* grid,
                            const void* out_grad, void* grid_grad) {
  VisitGridKind(p, [&]<typename T, bool kCubic>() {
    ForEachBundle<T, !kCubic>(
        target, p.out,
        SlopeOfPoint<T, kCubic>{p, static_cast<const T*>(x), static_cast<const T*>(grid),
                                static_cast<const T*>(out_grad), static_cast<T*>(grid_grad)},
        {.width = p.out_width, .only_first = true});
  });
}

}  // namespace plo::detail
