// The kernel that takes every resize: an element at a time, in float64.

#include "math/loops/on_target.h"
#include "math/sampling/bands.h"

namespace plo::detail {
namespace {

// Without kBlends it moves words, so that any value keeps its bits.
template <typename T, bool kBlends>
struct ResizeElement {
  using IsScalar = void;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    std::array<Span, 3> spans{};
    std::array<const double*, 3> weights{};
    int64_t rest = Quotient(i, inner);
    const int64_t channel = i - rest * inner;
    for (int axis = 2; axis >= 0; --axis) {
      const int64_t next = Quotient(rest, bands[axis].rows), row = rest - next * bands[axis].rows;
      spans[axis] = bands[axis].spans[row];
      weights[axis] = bands[axis].WeightsOf<double>(row);
      rest = next;
    }
    if (spans[0].count == 0 || spans[1].count == 0 || spans[2].count == 0) {
      to[i] = outside;
      return;
    }
    const int64_t row = sizes[2] * inner, slab = sizes[1] * row;
    const T* corner = from + (rest * sizes[0] + spans[0].first) * slab + spans[1].first * row +
                      spans[2].first * inner + channel;
    if constexpr (kBlends) {
      double sum = 0;
      for (int d = 0; d < spans[0].count; ++d) {
        for (int h = 0; h < spans[1].count; ++h) {
          for (int w = 0; w < spans[2].count; ++w) {
            const double weight = weights[0][d] * weights[1][h] * weights[2][w];
            if (weight != 0) sum += weight * corner[d * slab + h * row + w * inner];
          }
        }
      }
      to[i] = RoundResized<T>(sum);
    } else {
      to[i] = *corner;
    }
  }

  Bands bands;
  std::array<int64_t, 3> sizes;
  int64_t inner;
  T outside;
  const T* from;
  T* to;
};

}  // namespace

PlanOr<ResizePlan> PlanPlainResize(const ResizeProblem& p, Device device) {
  if (p.to_size() == 0) return PlanOf<ResizeArgs>([](const ResizeArgs&) {});
  const BandLayout layout(p, true, false);
  const auto run = [=](const ResizeArgs& args) {
    const Target target{device, args.stream};
    const Bands bands = layout.Fill(target, args.workspace);
    const auto each = [&]<typename T, bool kBlends>(T outside) {
      ForEach(target, p.to_size(),
              ResizeElement<T, kBlends>{bands,
                                        {p.from(0), p.from(1), p.from(2)},
                                        p.inner,
                                        outside,
                                        static_cast<const T*>(args.from),
                                        static_cast<T*>(args.to)},
              16);
    };
    if (ResizedTypes::TryVisit(p.dtype, [&]<typename T>() {
          each.template operator()<T, true>(RoundResized<T>(p.outside));
        })) {
      return;
    }
    VisitWord(SizeOf(p.dtype), [&]<typename Word>() {
      each.template operator()<Word, false>(static_cast<Word>(static_cast<int64_t>(p.outside)));
    });
  };
  return PlanOf<ResizeArgs>(run, layout.bytes());
}

}  // namespace plo::detail
