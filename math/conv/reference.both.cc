// Convolution by its definition.

#include <cmath>

#include "math/conv/planners.h"
#include "math/loops/on_target.h"
#include "math/loops/sums.h"

namespace plo::detail {
namespace {

// An element of a [rows, channels, positions] tensor, taken apart.
struct Element {
  PLO_HOST_DEVICE Element(int64_t i, ConvStrides strides, bool channels_last)
      : row(Quotient(i, strides.row)) {
    const int64_t rest = i - row * strides.row;
    const int64_t major = Quotient(rest, channels_last ? strides.position : strides.channel);
    const int64_t minor = rest - major * (channels_last ? strides.position : strides.channel);
    channel = channels_last ? minor : major;
    position = channels_last ? major : minor;
  }

  int64_t row, channel, position;
};

struct Point {
  PLO_HOST_DEVICE Point(int64_t position, int64_t height, int64_t width) {
    const int64_t row = Quotient(position, width);
    w = position - row * width;
    d = Quotient(row, height);
    h = row - d * height;
  }

  int64_t d, h, w;
};

template <typename T>
struct Tensors {
  Tensors(const ConvProblem& problem, const ConvArgs& args, bool mends)
      : p(problem),
        x(static_cast<const T*>(args.x)),
        filter(static_cast<const T*>(args.filter)),
        y(static_cast<const T*>(args.y)),
        result(static_cast<T*>(args.result)),
        mends(mends) {}

  PLO_HOST_DEVICE bool Keeps(int64_t i) const {
    return mends && std::isfinite(static_cast<Compute<T>>(result[i]));
  }

  PLO_HOST_DEVICE int64_t Tap(int64_t d, int64_t h, int64_t w) const {
    return (d * p.h.ksize + h) * p.w.ksize + w;
  }

  // The position that a tap of a window reads, or -1 in the padding.
  PLO_HOST_DEVICE int64_t Read(Point window, int64_t d, int64_t h, int64_t w) const {
    d = p.d.Start(window.d) + d * p.d.dilation;
    h = p.h.Start(window.h) + h * p.h.dilation;
    w = p.w.Start(window.w) + w * p.w.dilation;
    const bool inside = Min(Min(d, h), w) >= 0 && d < p.d.input && h < p.h.input && w < p.w.input;
    return inside ? (d * p.h.input + h) * p.w.input + w : -1;
  }

  ConvProblem p;
  const T *x, *filter, *y;
  T* result;
  bool mends;
};

template <typename T>
struct OutputBody {
  using IsScalar = void;

  Tensors<T> t;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    const ConvProblem& p = t.p;
    if (t.Keeps(i)) return;
    const Element out(i, p.y(), p.channels_last);
    const Point window(out.position, p.h.output, p.w.output);
    const int64_t first_channel = out.channel / p.outputs * p.inputs;
    const Range ds = p.d.Taps(window.d), hs = p.h.Taps(window.h), ws = p.w.Taps(window.w);
    double sum = 0;
    for (int64_t d = ds.begin; d < ds.end; ++d) {
      for (int64_t h = hs.begin; h < hs.end; ++h) {
        for (int64_t w = ws.begin; w < ws.end; ++w) {
          // A network that has diverged is mended everywhere, and so must not take long.
          if (std::isnan(sum)) break;
          sum += Dot(t.x + p.x().At(out.row, first_channel, t.Read(window, d, h, w)), p.x().channel,
                     t.filter + p.filter().At(out.channel, 0, t.Tap(d, h, w)), p.filter().channel,
                     p.inputs);
        }
      }
    }
    t.result[i] = Narrow<T>(sum);
  }
};

template <typename T>
struct InputBody {
  using IsScalar = void;

  Tensors<T> t;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    const ConvProblem& p = t.p;
    if (t.Keeps(i)) return;
    const Element in(i, p.x(), p.channels_last);
    const Point cell(in.position, p.h.input, p.w.input);
    const int64_t first_channel = in.channel / p.inputs * p.outputs;
    const Range ds = p.d.Windows(cell.d), hs = p.h.Windows(cell.h), ws = p.w.Windows(cell.w);
    double sum = 0;
    for (int64_t d = ds.begin; d < ds.end; ++d) {
      for (int64_t h = hs.begin; h < hs.end; ++h) {
        for (int64_t w = ws.begin; w < ws.end; ++w) {
          const int64_t tap_d = p.d.TapAt(d, cell.d), tap_h = p.h.TapAt(h, cell.h),
                        tap_w = p.w.TapAt(w, cell.w);
          if (Min(Min(tap_d, tap_h), tap_w) < 0 || std::isnan(sum)) continue;
          const int64_t window = (d * p.h.output + h) * p.w.output + w;
          sum += Dot(t.y + p.y().At(in.row, first_channel, window), p.y().channel,
                     t.filter + p.filter().At(first_channel, in.channel % p.inputs,
                                              t.Tap(tap_d, tap_h, tap_w)),
                     p.filter().row, p.outputs);
        }
      }
    }
    t.result[i] = Narrow<T>(sum);
  }
};

// A line is one element of the filter, and its positions are the windows.
template <typename T>
struct FilterBody {
  Tensors<T> t;

  PLO_HOST_DEVICE void operator()(const Line& line) const {
    const ConvProblem& p = t.p;
    if (t.Keeps(line.number())) return;
    const Element weight(line.number(), p.filter(), p.filter_channels_last);
    const Point tap(weight.position, p.h.ksize, p.w.ksize);
    const int64_t channel = weight.row / p.outputs * p.inputs + weight.channel;
    double term = 0;
    const double sum = line.Sum([&](int64_t window) {
      if (std::isnan(term)) return term;
      const int64_t cell = t.Read(Point(window, p.h.output, p.w.output), tap.d, tap.h, tap.w);
      if (cell < 0) return 0.0;
      return term = Dot(t.x + p.x().At(0, channel, cell), p.x().row,
                        t.y + p.y().At(0, weight.row, window), p.y().row, p.batch);
    });
    if (line.leads()) t.result[line.number()] = Narrow<T>(sum);
  }
};

void ConvolvePlainly(const ConvProblem& p, Device device, const ConvArgs& args, bool mends) {
  const Target target{device, args.stream};
  Floats::Visit(p.dtype, [&]<typename T>() {
    const Tensors<T> tensors(p, args, mends);
    if (p.pass == ConvPass::kOutput) {
      ForEach(target, p.y_size(), OutputBody<T>{tensors}, p.filter().row);
    } else if (p.pass == ConvPass::kInput) {
      ForEach(target, p.x_size(), InputBody<T>{tensors}, p.outputs * p.taps());
    } else {
      ForEachLine(target, {p.filter_size(), p.y_plane(), 1}, FilterBody<T>{tensors});
    }
  });
}

}  // namespace

PlanOr<ConvPlan> PlanPlainConv(const ConvProblem& p, Device device) {
  return PlanOf<ConvArgs>(
      [p, device](const ConvArgs& args) { ConvolvePlainly(p, device, args, false); });
}

PlanOr<ConvPlan> WithNonFiniteMended(const ConvProblem& p, Device device,
                                     const PlanOr<ConvPlan>& answer) {
  if (!answer.plan()) return answer;
  const auto run = [p, device, plan = answer.plan()](const ConvArgs& args) {
    plan->run(args);
    ConvolvePlainly(p, device, args, true);
  };
  return PlanOf<ConvArgs>(run, answer.plan()->workspace_size);
}

}  // namespace plo::detail
