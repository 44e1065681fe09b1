#include <array>

#include "math/pooling/cpu/fast_plans.h"

namespace plo::detail::cpu {
namespace {

// Channels-first planes go through scratch memory as pixels, a band of the outermost real axis at
// a time, so that the kernels for channels-last serve them whatever their geometry.
class Turning {
 public:
  // The tiles are of the result, which for the gradient is the input.
  Turning(const PoolingProblem& p, Isa isa, bool backward)
      : pixels(p),
        tiling(WholeOf(p, backward ? &Axis::input : &Axis::output)),
        p_(p),
        backward_(backward) {
    const int level = !p.d.IsAbsent() ? 0 : (!p.h.IsAbsent() ? 1 : 2);
    axis_ = std::array{p.d, p.h, p.w}[level];
    range_ = std::array{&Tile::d, &Tile::h, &Tile::w}[level];
    Tiling::Cut& band = tiling.*std::array{&Tiling::d, &Tiling::h, &Tiling::w}[level];
    const int threads = ThreadsOf(p);
    const int64_t lanes = LanesOf(isa), input_slice = p.input_plane() / axis_.input,
                  output_slice = p.output_plane() / axis_.output;
    pixels.outer = 1;
    pixels.inner = Min(RoundUp(p.outer, lanes), 4 * lanes);
    pixels.mask_bytes = p.mask_bytes == 0 ? 0 : 4;
    const auto lay_out = [&] {
      const int64_t inputs = backward ? band.piece : axis_.Extent(band.piece);
      const int64_t outputs =
          !backward ? band.piece
                    : Min(axis_.output,
                          CeilDiv(band.piece * axis_.output, axis_.input) + axis_.MaxWindows() + 1);
      const auto cells = [&](int64_t positions) {
        return RoundUp(positions, lanes) * pixels.inner;
      };
      scratch = {};
      scratch.Add(pixels.inner * 8);
      input = scratch.Add(cells(inputs * input_slice) * SizeOf(p.dtype));
      output = scratch.Add(cells(outputs * output_slice) * SizeOf(p.dtype));
      offsets = scratch.Add(cells(outputs * output_slice) * p.offset_bytes);
      mask = scratch.Add(cells(outputs * output_slice) * pixels.mask_bytes);
      return static_cast<int64_t>(scratch.size());
    };
    // A band stays a few windows deep, as the rows that two bands share are turned twice.
    const int64_t shared =
        Max(axis_.span() - (axis_.adaptive ? axis_.span() - 1 : axis_.stride), 0);
    const int64_t least = Max(CeilDiv(3 * shared * band.total, axis_.input), 1);
    if (level == 2) band.piece = Min(band.piece, MostColumns(p, backward));
    while (lay_out() > kTileBytes && band.piece > least) band.piece = Max(band.piece / 2, least);
    while (lay_out() > kTileBytes && pixels.inner > lanes)
      pixels.inner = RoundUp(pixels.inner / 2, lanes);
    // Kernels sum in different orders, so this must not depend on the threads.
    fits = lay_out() <= 4 * kTileBytes && tiling.w.piece <= MostColumns(p, backward);
    pixels.inner = Min(pixels.inner, RoundUp(CeilDiv(p.outer, threads), lanes));
    tiling.outer.piece = pixels.inner;
    if (tiling.count() < threads)
      band.piece = CeilDiv(band.piece, CeilDiv(threads, tiling.count()));
    lay_out();
  }

  struct Band {
    Turn input, output;
    Tile tile;  // In the problem of pixels.
    Shifts shifts;
  };

  Band BandOf(const Tile& tile) const {
    Range inputs = tile.*range_, outputs = inputs;
    if (backward_) {
      outputs = {axis_.Windows(inputs.begin).begin, axis_.Windows(inputs.end - 1).end};
    } else {
      const int64_t last = outputs.end - 1;
      inputs = {Max(axis_.Start(outputs.begin), 0),
                Min(axis_.Start(last) + axis_.span(), axis_.input)};
    }
    const Shifts shifts{inputs.begin * (p_.input_plane() / axis_.input),
                        outputs.begin * (p_.output_plane() / axis_.output)};
    const auto turn = [&](int64_t plane, int64_t shift, int64_t positions) {
      return Turn{tile.outer.begin * plane + shift, tile.outer.size(), plane, positions,
                  pixels.inner};
    };
    return {
        turn(p_.input_plane(), shifts.input, inputs.size() * (p_.input_plane() / axis_.input)),
        turn(p_.output_plane(), shifts.output, outputs.size() * (p_.output_plane() / axis_.output)),
        {{0, 1}, tile.d, tile.h, tile.w, {0, pixels.inner}},
        shifts};
  }

  PoolingProblem pixels;
  Tiling tiling;
  WorkspaceLayout scratch;
  WorkspaceLayout::Part input, output, offsets, mask;
  bool fits;

 private:
  PoolingProblem p_;
  bool backward_;
  Axis axis_;
  Range Tile::* range_;
};

const char* const kTooLarge = "a band of the planes does not fit the cache";

}  // namespace

PlanOr<ForwardPlan> PlanTransposedForward(const PoolingProblem& p, Isa isa) {
  if (p.inner > 1) return Decline("the tensor is channels-last");
  if (auto decline = CheckPixelsForward(p)) return *decline;
  const Turning turning(p, isa, false);
  if (!turning.fits) return Decline(kTooLarge);
  const PoolingKernels& kernels = KernelsFor<PoolingKernels>(isa);
  const QuickJob job = JobFor(turning.pixels);
  return PlanOrRedo(
      p, isa, turning.tiling, turning.scratch.size(),
      [p, job, turning, &kernels](const auto& args, const Tile& tile, void* memory) {
        const Turning::Band band = turning.BandOf(tile);
        const PoolingForwardArgs turned{turning.input.In(memory), turning.output.In(memory),
                                        turning.mask.In(memory), turning.offsets.In(memory)};
        kernels.to_pixels(band.input, SizeOf(p.dtype), args.x, p.input_size(),
                          turning.input.In(memory));
        const bool ordinary = kernels.pixels(job, turned, band.tile, band.shifts, memory);
        kernels.to_planes(band.output, SizeOf(p.dtype), turned.out, args.out);
        kernels.to_planes(band.output, p.mask_bytes, turned.mask, args.mask);
        kernels.to_planes(band.output, p.offset_bytes, turned.offsets, args.offsets);
        return ordinary;
      });
}

PlanOr<BackwardPlan> PlanTransposedBackward(const PoolingProblem& p, Isa isa) {
  if (p.inner > 1) return Decline("the tensor is channels-last");
  if (auto decline = CheckPixelsBackward(p)) return *decline;
  const Turning turning(p, isa, true);
  if (!turning.fits) return Decline(kTooLarge);
  const PoolingKernels& kernels = KernelsFor<PoolingKernels>(isa);
  return PlanTiles<PoolingBackwardArgs>(
      p, turning.tiling, ThreadsOf(p), turning.scratch.size(),
      [p, turning, &kernels](const auto& args, const Tile& tile, void* memory) {
        const Turning::Band band = turning.BandOf(tile);
        const PoolingBackwardArgs turned{.offsets = turning.offsets.In(memory),
                                         .out_grad = turning.output.In(memory),
                                         .x_grad = turning.input.In(memory)};
        kernels.to_pixels(band.output, SizeOf(p.dtype), args.out_grad, p.output_size(),
                          turning.output.In(memory));
        if (p.offset_bytes != 0) {
          kernels.to_pixels(band.output, p.offset_bytes, args.offsets, p.output_size(),
                            turning.offsets.In(memory));
        }
        kernels.gather_pixels(turning.pixels, turned, band.tile, band.shifts);
        kernels.to_planes(band.input, SizeOf(p.dtype), turned.x_grad, args.x_grad);
      });
}

}  // namespace plo::detail::cpu
