// One tile of a depthwise convolution: see DepthwiseJob.

#include <algorithm>
#include <span>

#include "math/conv/cpu/depthwise_job.h"
#include "math/cpu/simd.h"

namespace plo::detail::cpu {
namespace {

using Floats = Vector<float>;
using Side = DepthwiseJob::Side;
using Spot = DepthwiseJob::Spot;

constexpr int kWidth = kLanes<float>;
constexpr int kGroup = DepthwiseJob::kGroup;

// The sources that fall within a tile's image, along one axis.
struct Overlap {
  Overlap(const Side& side, Range results)
      : start(results.begin * side.stride + side.offset),
        begin(Max(CeilDiv(start, side.spread), 0)),
        end(Min(CeilDiv(start + side.Extent(results.size()), side.spread), side.sources)),
        spread(side.spread) {}

  int64_t InImage(int64_t source) const { return source * spread - start; }

  int64_t start, begin, end, spread;
};

template <typename T>
class TileWork {
 public:
  TileWork(const DepthwiseJob& job, const ConvArgs& args, const Tile& tile,
           DepthwiseScratch& scratch)
      : job_(job),
        p_(job.problem),
        args_(args),
        tile_(tile),
        scratch_(scratch),
        image_(scratch.image),
        weights_(reinterpret_cast<Floats*>(scratch.weights)) {}

  void Run() const {
    const int64_t place =
        (tile_.d.begin * job_.h.results + tile_.h.begin) * job_.w.results + tile_.w.begin;
    if (std::exchange(scratch_.place, place) != place) {
      std::fill_n(image_, job_.image_size + kWidth, 0.0F);
      ListSpots();
    }
    CopyImage();
    const int64_t pitch = RoundUp(p_.groups, kWidth), taps = p_.taps();
    float* turned = scratch_.turned + tile_.inner.begin;
    if (p_.pass != ConvPass::kFilter) {
      for (int64_t tap = 0; tap < taps; ++tap, turned += pitch) {
        weights_[tap] = job_.along_channels ? Load(turned) : Broadcast<Floats>(*turned);
      }
      return job_.broadcasts ? Correlate<true>() : Correlate<false>();
    }
    std::fill_n(weights_, taps, Floats{});
    AddToTaps();
    for (int64_t tap = 0; tap < taps; ++tap, turned += pitch) {
      if (job_.along_channels) {
        Store(turned, Load(turned) + weights_[tap], kWidth);
      } else {
        *turned += FoldLanes(weights_[tap], std::plus());
      }
    }
  }

 private:
  template <bool kBroadcasts>
  void Correlate() const {
    T* result = static_cast<T*>(args_.result) + RowOf(&Side::results, 0, 0);
    const int most = MostLanes();
    const std::span distances(job_.tap_distances);
    const Floats bias = Bias();
    const auto low = Broadcast<Floats>(Narrow<T>(p_.bounds.low)),
               high = Broadcast<Floats>(Narrow<T>(p_.bounds.high));
    for (const Spot *spots = scratch_.spots, *end = spots + scratch_.spot_count; spots < end;
         spots += kGroup) {
      const float* windows[kGroup];
      Floats sums[kGroup];
      Unrolled<kGroup>([&](int i) {
        windows[i] = image_ + spots[i].window;
        sums[i] = bias;
        Prefetch(result, spots[i].element + kWidth);
      });
      const Floats* weight = weights_;
      for (const int64_t distance : distances) {
        Unrolled<kGroup>([&](int i) {
          const float* at = windows[i] + distance;
          sums[i] = MultiplyAdd(
              *weight, kBroadcasts ? Broadcast<Floats>(*at) : LoadBits<Floats>(at), sums[i]);
        });
        ++weight;
      }
      Unrolled<kGroup>([&](int i) {
        const Floats raised = Larger(low, sums[i]);
        Store(result + spots[i].element, high < raised ? high : raised,
              std::min(spots[i].lanes, most));
      });
    }
  }

  Floats Bias() const {
    if (!p_.bias) return Floats{};
    if (job_.along_channels) return Reader<T>(args_.bias, p_.groups).Read(tile_.inner.begin);
    return Broadcast<Floats>(static_cast<const T*>(args_.bias)[tile_.inner.begin]);
  }

  void AddToTaps() const {
    const Reader<T> y(args_.y, p_.y_size());
    const int64_t first = RowOf(&Side::results, 0, 0);
    const int most = MostLanes();
    const std::span distances(job_.tap_distances);
    for (const Spot *spots = scratch_.spots, *end = spots + scratch_.spot_count; spots < end;
         spots += kGroup) {
      const float* windows[kGroup];
      Floats gradients[kGroup];
      Unrolled<kGroup>([&](int i) {
        windows[i] = image_ + spots[i].window;
        const auto real = Iota<Vector<int32_t>>() < std::min(spots[i].lanes, most);
        gradients[i] = real ? y.Read(first + spots[i].element) : 0;
        y.Prefetch(first + spots[i].element + kWidth);
      });
      Floats* sum = weights_;
      for (const int64_t distance : distances) {
        Floats chains[2] = {*sum, Floats{}};
        Unrolled<kGroup>([&](int i) {
          chains[i % 2] =
              MultiplyAdd(gradients[i], LoadBits<Floats>(windows[i] + distance), chains[i % 2]);
        });
        *sum++ = chains[0] + chains[1];
      }
    }
  }

  int MostLanes() const {
    return job_.along_channels ? static_cast<int>(tile_.inner.size()) : kWidth;
  }

  // The element at which a row of this tile's channels starts.
  int64_t RowOf(int64_t Side::* size, int64_t d, int64_t h) const {
    return RowOf(size, d, h, tile_.inner.begin, p_.groups);
  }
  int64_t RowOf(int64_t Side::* size, int64_t d, int64_t h, int64_t channel,
                int64_t channels) const {
    const int64_t sample = tile_.outer.begin;
    const int64_t plane = job_.along_channels ? sample : sample * channels + channel;
    const int64_t position = ((plane * job_.d.*size + d) * job_.h.*size + h) * job_.w.*size;
    return job_.along_channels ? position * channels + channel : position;
  }

  void CopyImage() const {
    const bool of_x = p_.pass == ConvPass::kInput;
    const auto* data = static_cast<const T*>(of_x ? args_.y : args_.x);
    const Reader<T> source(data, of_x ? p_.y_size() : p_.x_size() / job_.repeats);
    const Overlap ds(job_.d, tile_.d), hs(job_.h, tile_.h), ws(job_.w, tile_.w);
    const int64_t stride = job_.w.stride, repeats = job_.repeats;
    const int64_t channels = p_.groups / repeats, channel = tile_.inner.begin / repeats;
    Vector<int32_t> lanes{};
    for (int i = 0; repeats != 1 && job_.along_channels && i < kWidth; ++i)
      lanes[i] = static_cast<int32_t>((tile_.inner.begin + i) / repeats - channel);
    for (int64_t d = ds.begin; d < ds.end; ++d) {
      for (int64_t h = hs.begin; h < hs.end; ++h) {
        float* to = image_ + ds.InImage(d) * job_.d.step + hs.InImage(h) * job_.h.step;
        const int64_t row = RowOf(&Side::sources, d, h, channel, channels);
        if (job_.broadcasts) {
          for (int64_t w = ws.begin; w < ws.end; ++w) to[ws.InImage(w)] = data[row + w * channels];
        } else if (job_.along_channels && repeats != 1) {
          for (int64_t w = ws.begin; w < ws.end; ++w) {
            Store(to + ws.InImage(w) * kWidth, Permute(source.Read(row + w * channels), lanes),
                  kWidth);
            source.Prefetch(row + w * channels + kWidth);
          }
        } else if (job_.along_channels) {
          for (int64_t w = ws.begin; w < ws.end; ++w) {
            Store(to + ws.InImage(w) * kWidth, source.Read(row + w * channels), kWidth);
            source.Prefetch(row + w * channels + kWidth);
          }
        } else if (ws.spread != 1) {
          for (int64_t w = ws.begin; w < ws.end; ++w) to[ws.InImage(w)] = data[row + w];
        } else if (stride == 1) {
          CopyPhase<1>(source, row + ws.begin, ws.end - ws.begin, to + ws.InImage(ws.begin));
        } else {
          for (int64_t w = ws.begin; w < Min(ws.begin + stride, ws.end); ++w) {
            const auto at = static_cast<int>(ws.InImage(w)), by = static_cast<int>(stride);
            float* phase = to + at % by * job_.phase_step + at / by;
            if (stride == 2) CopyPhase<2>(source, row + w, (ws.end - w + 1) / 2, phase);
            for (int64_t i = w; stride > 2 && i < ws.end; i += stride) *phase++ = data[row + i];
          }
        }
      }
    }
  }

  template <int kStride>
  PLO_INLINE static void CopyPhase(const Reader<T>& source, int64_t at, int64_t count, float* to) {
    for (int64_t i = 0; i < count; i += kWidth) {
      Store(to + i, source.template Read<kStride>(at + i * kStride),
            static_cast<int>(Min(count - i, kWidth)));
    }
  }

  // The last group is filled up with spots of no lanes.
  void ListSpots() const {
    const bool along_channels = job_.along_channels;
    const int64_t origin = RowOf(&Side::results, 0, 0);
    Spot* spot = scratch_.spots;
    for (int64_t d = 0; d < tile_.d.size(); ++d) {
      for (int64_t h = 0; h < tile_.h.size(); ++h) {
        const int64_t window = d * job_.d.stride * job_.d.step + h * job_.h.stride * job_.h.step;
        const int64_t row = RowOf(&Side::results, tile_.d.begin + d, tile_.h.begin + h) - origin;
        for (int64_t w = 0; w < tile_.w.size(); w += along_channels ? 1 : kWidth) {
          *spot++ = {
              static_cast<int32_t>(window + (along_channels ? w * job_.w.stride * job_.w.step : w)),
              static_cast<int32_t>(along_channels ? kWidth : Min(tile_.w.size() - w, kWidth)),
              row + (tile_.w.begin + w) * (along_channels ? p_.groups : 1)};
        }
      }
    }
    scratch_.spot_count = spot - scratch_.spots;
    std::fill_n(spot, kGroup - 1, Spot{});
  }

  const DepthwiseJob& job_;
  const ConvProblem& p_;
  const ConvArgs& args_;
  Tile tile_;
  DepthwiseScratch& scratch_;
  float* image_;
  Floats* weights_;
};

}  // namespace

void DepthwiseTile(const DepthwiseJob& job, const ConvArgs& args, const Tile& tile,
                   DepthwiseScratch& scratch) {
  Types<float, Float16, BFloat16>::TryVisit(
      job.problem.dtype, [&]<typename T>() { TileWork<T>(job, args, tile, scratch).Run(); });
}

PLO_SIMD_TABLE(DepthwiseKernel) = {.run = DepthwiseTile};

}  // namespace plo::detail::cpu
