#include "math/pooling/cpu/rare_values.h"

#include <array>

namespace plo::detail::cpu {
namespace {

constexpr int64_t kMostRareValues = 64;

Range InputsOf(const Axis& axis, Range windows) {
  return {Max(axis.Start(windows.begin), 0),
          Min(axis.Start(windows.end - 1) + axis.span(), axis.input)};
}

Range Common(Range a, Range b) { return {Max(a.begin, b.begin), Min(a.end, b.end)}; }

int64_t SizeOfTile(const Tile& tile) {
  return tile.outer.size() * tile.d.size() * tile.h.size() * tile.w.size() * tile.inner.size();
}

// The tile's windows that span one input element.
Tile WindowsOver(const PoolingProblem& p, const Tile& tile, int64_t element) {
  const Tile at = Tiling{{p.outer}, {p.d.input}, {p.h.input}, {p.w.input}, {p.inner}}[element];
  return {Common(at.outer, tile.outer), Common(p.d.Windows(at.d.begin), tile.d),
          Common(p.h.Windows(at.h.begin), tile.h), Common(p.w.Windows(at.w.begin), tile.w),
          Common(at.inner, tile.inner)};
}

// Calls visit(elements) for stretches of the input that hold all that the tile reads, until that
// returns false.
template <typename F>
bool ForEachStretch(const PoolingProblem& p, const Tile& tile, const F& visit) {
  const Range slabs = InputsOf(p.d, tile.d), rows = InputsOf(p.h, tile.h),
              columns = InputsOf(p.w, tile.w);
  const int64_t row = p.w.input * p.inner, slab = p.h.input * row, sample = p.d.input * slab;
  const int64_t begin = rows.begin * row + columns.begin * p.inner,
                end = (rows.end - 1) * row + columns.end * p.inner;
  if (2 * slabs.size() * (end - begin) >= sample)
    return visit(Range{tile.outer.begin * sample, tile.outer.end * sample});
  for (int64_t n = tile.outer.begin; n < tile.outer.end; ++n) {
    for (int64_t z = slabs.begin; z < slabs.end; ++z) {
      const int64_t first = n * sample + z * slab;
      if (!visit(Range{first + begin, first + end})) return false;
    }
  }
  return true;
}

}  // namespace

void RedoRareWindows(const ExactForward& exact, const PoolingForwardArgs& args, const Tile& tile,
                     void* memory) {
  const PoolingProblem& p = exact.job.problem;
  // A box of one channel leaves most lanes idle, and starting one costs as much as many results.
  const int64_t cost_of_box = p.overlap() * Min(tile.inner.size(), 16) + 256;
  const int64_t most = Min(SizeOfTile(tile) / cost_of_box + 1, kMostRareValues);
  std::array<int64_t, kMostRareValues> found;
  int64_t count = 0;
  const bool are_few = ForEachStretch(p, tile, [&](Range rest) {
    for (; (rest.begin = exact.kernels->find_rare(p, args.x, rest)) < rest.end; ++rest.begin) {
      if (count == most) return false;
      found[count++] = rest.begin;
    }
    return true;
  });
  if (!are_few) return exact.Run(args, tile, memory);
  for (int64_t i = 0; i < count; ++i) {
    if (const Tile box = WindowsOver(p, tile, found[i]); SizeOfTile(box) != 0)
      exact.Run(args, box, memory);
  }
}

}  // namespace plo::detail::cpu
