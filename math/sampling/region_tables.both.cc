#include "math/sampling/region_tables.h"

#include <cmath>

#include "math/base/deferred_error.h"
#include "math/loops/on_target.h"
#include "math/sampling/take.h"

namespace plo::detail {
namespace {

using Bin = BinTables::Bin;

// a * b, which no compiler may fuse with a sum.
template <typename Real>
PLO_HOST_DEVICE Real Product(Real a, Real b) {
  return std::fma(a, b, Real{0});
}

PLO_HOST_DEVICE int Clamped(double x, int most) {
  return x > 0 ? static_cast<int>(Min(x, static_cast<double>(most))) : 0;
}

// Boxes are scaled in Real, as the systems that we follow do.
template <typename Real>
struct FillBin {
  using IsScalar = void;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t box = Quotient(i, t.bins_of_box), number = i - box * t.bins_of_box;
    const int axis = number < t.rows_of_bins ? 0 : 1;
    const auto bin = static_cast<int>(number - axis * t.rows_of_bins);
    const int64_t corners = p.images == BoxImages::kFirstColumn ? 5 * box + 1 : 4 * box;
    const auto scaled = [&](int k) {
      return Product(Given(corners + k), static_cast<Real>(p.scale));
    };

    const int64_t image = ImageOf(box);
    const bool is_sound = image >= 0 && image < p.in.images &&
                          std::isfinite(scaled(2) - scaled(0)) &&
                          std::isfinite(scaled(3) - scaled(1));
    if (number == 0) t.images[box] = is_sound ? static_cast<int>(image) : -1;
    if (number == 0 && !is_sound && image != -1) *bad_box = box + 1;
    const Real low = scaled(1 - axis), high = scaled(3 - axis);
    if (!is_sound) {
      t.bins[i] = {};
    } else {
      t.bins[i] =
          p.takes_max ? WholeCells(axis, bin, low, high) : Sampled(box, axis, bin, low, high);
    }
  }

  PLO_HOST_DEVICE Real Given(int64_t i) const {
    if (p.box_dtype == DType::kFloat16) return static_cast<const Float16*>(args.boxes)[i];
    if (p.box_dtype == DType::kBFloat16) return static_cast<const BFloat16*>(args.boxes)[i];
    if (p.box_dtype == DType::kFloat32) return static_cast<const float*>(args.boxes)[i];
    return static_cast<Real>(static_cast<const double*>(args.boxes)[i]);
  }

  PLO_HOST_DEVICE int64_t Listed(int64_t i) const {
    return p.wide_images ? static_cast<const int64_t*>(args.images)[i]
                         : static_cast<const int32_t*>(args.images)[i];
  }

  PLO_HOST_DEVICE int64_t ImageOf(int64_t box) const {
    if (p.images == BoxImages::kOnlyOne) return 0;
    if (p.images == BoxImages::kIndices) return Listed(box);
    if (p.images == BoxImages::kFirstColumn) {
      const Real given = Given(5 * box);
      return given >= -1 && given < Real{0x1p31} ? static_cast<int64_t>(given) : -2;
    }
    int64_t image = 0;
    while (image < p.in.images && !(Listed(image) <= box && box < Listed(image + 1))) ++image;
    return image;
  }

  PLO_HOST_DEVICE Bin WholeCells(int axis, int bin, Real low, Real high) const {
    const double start = std::round(low), length = Max(std::round(high) - start + 1, 1.0);
    const Real step = static_cast<Real>(length) / static_cast<Real>(p.bins[axis]);
    const int first = Clamped(start + std::floor(static_cast<Real>(bin) * step), p.sizes[axis]);
    const int end = Clamped(start + std::ceil(static_cast<Real>(bin + 1) * step), p.sizes[axis]);
    return {{first, end - first}, 0};
  }

  PLO_HOST_DEVICE Bin Sampled(int64_t box, int axis, int bin, Real low, Real high) const {
    const int size = p.sizes[axis];
    const Real shift = p.aligned ? 0.5 : 0, given = (high - shift) - (low - shift);
    const Real length = p.aligned ? given : Max(given, Real{1});
    const double samples =
        p.samples > 0 ? p.samples : std::ceil(length / static_cast<Real>(p.bins[axis]));
    // An inverted box has the same samples as the upright one, in the opposite bins.
    if (length < 0) bin = p.bins[axis] - 1 - bin;
    const double start = static_cast<double>(low - shift) + Min(length, Real{0});
    const double step = std::abs(static_cast<double>(length)) / p.bins[axis];

    // A vast box has a vast number of samples, of which at most two fall on each cell.
    double k = 0, count = samples;
    if (p.samples == 0 && samples > 2.0 * size + 8) {
      k = Min(Max(std::floor(((-1 - start) / step - bin) * samples) - 1, 0.0), samples);
      count = Min(samples - k, 2.0 * size + 8);
    }
    Bin made{{0, 0},
             box * t.weights_of_box + int64_t{bin} * BinTables::kOverlap +
                 (axis == 0 ? 0 : p.sizes[0] + t.rows_of_bins * BinTables::kOverlap)};
    Real* weights = static_cast<Real*>(t.weights) + made.weights;
    const auto add = [&](int cell, double weight) {
      if (made.cells.count == 0) made.cells.first = cell;
      while (made.cells.end() <= cell) weights[made.cells.first + made.cells.count++] = 0;
      weights[cell] += static_cast<Real>(weight / samples);
    };
    for (int64_t n = 0; static_cast<double>(n) < count; ++n) {
      const double within = Min((k + static_cast<double>(n) + 0.5) / samples, 1.0);
      const double at = std::fma(bin + within, step, start);
      if (!(at >= -1 && at <= size)) continue;
      const int cell = Clamped(at, size - 1);
      const double fraction = cell == size - 1 ? 0 : Max(at - cell, 0.0);
      add(cell, 1 - fraction);
      if (fraction != 0) add(cell + 1, fraction);
    }
    return made;
  }

  RegionProblem p;
  RegionArgs args;
  BinTables t;
  volatile int64_t* bad_box;
};

struct FindReaders {
  using IsScalar = void;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t box = Quotient(i, r.cells_of_box), number = i - box * r.cells_of_box;
    const int axis = number < r.height ? 0 : 1;
    const int64_t cell = number - axis * r.height;
    const Bin* of_axis = t.BinsOf(box, axis);
    Span readers{};
    for (int bin = 0; bin < bins[axis]; ++bin) {
      const Span cells = of_axis[bin].cells;
      if (cell < cells.first || cell >= cells.end()) continue;
      if (readers.count++ == 0) readers.first = bin;
    }
    r.readers[i] = readers;
  }

  BinTables t;
  ReaderTables r;
  std::array<int, 2> bins;
};

struct MarkBoxes {
  using IsScalar = void;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t word = Quotient(i, r.lines), line = i - word * r.lines;
    const int64_t image = line < r.rows ? Quotient(line, r.height) : -1;
    const int64_t cell = image < 0 ? line - r.rows + r.height : line - image * r.height;
    const int64_t first = word * ReaderTables::kBoxesOfWord;
    uint64_t bits = 0;
    for (int64_t box = first; box < Min(first + ReaderTables::kBoxesOfWord, boxes); ++box) {
      if ((image < 0 || images[box] == image) && r.readers[box * r.cells_of_box + cell].count != 0)
        bits |= uint64_t{1} << (box - first);
    }
    r.boxes[i] = bits;
  }

  ReaderTables r;
  const int* images;
  int64_t boxes;
};

struct FindWords {
  using IsScalar = void;

  PLO_HOST_DEVICE void operator()(int64_t row) const {
    Span words{};
    for (int word = 0; word < r.word_count; ++word) {
      if (r.boxes[word * r.lines + row] == 0) continue;
      if (words.count == 0) words.first = word;
      words.count = word + 1 - words.first;
    }
    r.words[row] = words;
  }

  ReaderTables r;
};

}  // namespace

BinTables::BinTables(Target target, const RegionProblem& p, const RegionArgs& args,
                     Workspace& workspace)
    : bins_of_box(int64_t{p.bins[0]} + p.bins[1]),
      rows_of_bins(p.bins[0]),
      weights_of_box(p.takes_max ? 0 : bins_of_box * kOverlap + p.sizes[0] + p.sizes[1]),
      images(Take<int>(workspace, p.out.images)),
      bins(Take<Bin>(workspace, p.out.images, bins_of_box)),
      weights(workspace.Take(CountElements({p.out.images, weights_of_box}),
                             SizeOf(WidenedDType(p.dtype)))) {
  volatile int64_t bad_box = 0;
  // Asked for in a rehearsal too, as the first time allocates.
  volatile int64_t* record =
      target.device == Device::kCPU ? &bad_box : DeferredRecord(Deferred::kBox);
  if (workspace.is_rehearsal()) return;
  VisitBool(p.dtype == DType::kFloat64, [&]<bool kWide>() {
    using Real = std::conditional_t<kWide, double, float>;
    ForEach(target, p.out.images * bins_of_box, FillBin<Real>{p, args, *this, record}, 64);
  });
  const int64_t box = bad_box - 1;
  PLO_ENFORCE(box < 0,
              "ROIs must be finite, and each of one of the {} images or of -1; box {} is not",
              p.in.images, box);
}

ReaderTables::ReaderTables(Target target, const RegionProblem& p, const BinTables& tables,
                           Workspace& workspace)
    : height(p.sizes[0]),
      cells_of_box(height + p.sizes[1]),
      rows(p.in.images * height),
      lines(rows + p.sizes[1]),
      word_count(CeilDiv(p.out.images, kBoxesOfWord)),
      readers(Take<Span>(workspace, p.out.images, cells_of_box)),
      boxes(Take<uint64_t>(workspace, word_count, lines)),
      words(Take<Span>(workspace, rows)) {
  if (workspace.is_rehearsal()) return;
  ForEach(target, p.out.images * cells_of_box, FindReaders{tables, *this, p.bins}, 16);
  ForEach(target, word_count * lines, MarkBoxes{*this, tables.images, p.out.images}, kBoxesOfWord);
  ForEach(target, rows, FindWords{*this}, word_count);
}

}  // namespace plo::detail
