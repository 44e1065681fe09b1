// Convolution as matrix products. A task gathers the windows of a few hundred positions, for one
// sample and group, into the columns of a matrix whose rows are [tap][channel].

#include <algorithm>
#include <numeric>

#include "math/conv/planners.h"
#include "math/cpu/threads.h"
#include "math/matmul/eigen_job.h"

namespace plo::detail::cpu {
namespace {

// The positions of one axis that the same taps reach. For y that is all of them. For x there is one
// phase per remainder of the stride, so that no product is spent on a tap that steps over.
struct Phase {
  int64_t first, step, count;
  std::vector<int64_t> taps, sources;  // Position j reads sources[i] + j * source_step by taps[i].
  int64_t source_step;
};

std::vector<Phase> PhasesOf(const Axis& axis, bool of_x) {
  std::vector<Phase> phases;
  if (!of_x) phases.push_back({0, 1, axis.output, {}, {}, axis.stride});
  for (int64_t first = 0; of_x && first < Min(axis.stride, axis.input); ++first) {
    phases.push_back({first, axis.stride, CeilDiv(axis.input - first, axis.stride), {}, {}, 1});
  }
  for (int64_t tap = 0; tap < axis.ksize; ++tap) {
    const int64_t reach = tap * axis.dilation - axis.pad_begin;
    const int64_t turns = FloorDiv(reach, axis.stride),
                  first = of_x ? reach - turns * axis.stride : 0;
    if (first >= std::ssize(phases)) continue;
    phases[first].taps.push_back(tap);
    phases[first].sources.push_back(of_x ? -turns : reach);
  }
  return phases;
}

class GemmConv {
 public:
  GemmConv(const ConvProblem& p, Isa isa)
      : p_(p),
        of_x_(p.pass == ConvPass::kInput),
        axes_{p.d, p.h, p.w},
        reads_(of_x_ ? p.outputs : p.inputs),
        makes_(of_x_ ? p.inputs : p.outputs),
        multiply_(KernelsFor<GemmKernel>(isa).multiply) {
    for (size_t i = 0; i < 3; ++i) phases_[i] = PhasesOf(axes_[i], of_x_);
    constexpr int64_t kTileElements = 1 << 17;
    const int64_t rows = reads_ * p.taps();
    int64_t positions = 1;
    for (const auto& phases : phases_) positions *= phases[0].count;
    const int64_t most = std::clamp<int64_t>(kTileElements / Max(rows, makes_), 48, 768);
    width_ = Min(RoundUp(EvenPiece(positions, most), 16), positions);
    for (const Phase& d : phases_[0]) {
      for (const Phase& h : phases_[1]) {
        for (const Phase& w : phases_[2]) AddBlock({&d, &h, &w});
      }
    }
    threads_ = static_cast<int>(
        Min(ThreadsFor(static_cast<double>(p.y_size()) * static_cast<double>(p.filter().row) / 8),
            tasks()));

    const size_t size = SizeOf(WidenedDType(p.dtype));
    columns_ = scratch_.Add(rows * width_ * size);
    products_ = scratch_.Add(makes_ * width_ * size);
    offsets_ = scratch_.Add(width_ * sizeof(int64_t));
    places_ = scratch_.Add(3 * width_ * sizeof(int64_t));
    packed_ = scratch_.Add(GemmJob::ScratchBytes(makes_, Max(rows, width_), Max(rows, width_)));
    layout_.Add(threads_ * scratch_.size());
    // The filter as [group][made channel][tap, block by block][read channel]; for its gradient, one
    // such for each thread to add to.
    matrices_ = layout_.Add((p.pass == ConvPass::kFilter ? threads_ : 1) * p.filter_size() * size);
  }

  GemmConv(const GemmConv&) = delete;
  GemmConv& operator=(const GemmConv&) = delete;

  size_t workspace_size() const { return layout_.size(); }

  template <typename T>
  void Run(const ConvArgs& args) const {
    using Wide = Compute<T>;
    Wide* matrices = matrices_.In<Wide>(args.workspace);
    const int64_t size = p_.filter_size();
    const bool for_filter = p_.pass == ConvPass::kFilter;
    if (!for_filter) {
      const auto* filter = static_cast<const T*>(args.filter);
      ForEachWeight([=](int64_t element, int64_t cell) { matrices[cell] = filter[element]; });
    }
    // Shares, not threads, own the sums, so that a smaller team gives the same bits.
    ParallelFor(threads_, threads_, [&](int64_t begin, int64_t end, int) {
      for (int64_t share = begin; share < end; ++share) {
        Wide* own = matrices + (for_filter ? share * size : 0);
        if (for_filter) std::fill_n(own, size, 0);
        void* scratch = static_cast<std::byte*>(args.workspace) + share * scratch_.size();
        for (int64_t task = tasks() * share / threads_; task < tasks() * (share + 1) / threads_;
             ++task) {
          RunTask<T>(args, task, own, scratch);
        }
      }
    });
    if (!for_filter) return;
    ForEachWeight([&, result = static_cast<T*>(args.result)](int64_t element, int64_t cell) {
      Wide sum = 0;
      for (int share = 0; share < threads_; ++share) sum += matrices[share * size + cell];
      result[element] = Narrow<T>(sum);
    });
  }

 private:
  // One phase of each axis.
  struct Block {
    std::array<const Phase*, 3> phases;
    int64_t positions, first_tile, first_tap, taps;
  };

  int64_t tasks() const { return p_.batch * p_.groups * tiles_; }

  void AddBlock(std::array<const Phase*, 3> phases) {
    const int64_t first_tap = std::ssize(tap_order_);
    for (const int64_t d : phases[0]->taps) {
      for (const int64_t h : phases[1]->taps) {
        for (const int64_t w : phases[2]->taps) {
          tap_order_.push_back((d * p_.h.ksize + h) * p_.w.ksize + w);
        }
      }
    }
    const int64_t positions = phases[0]->count * phases[1]->count * phases[2]->count;
    blocks_.push_back({phases, positions, tiles_, first_tap, std::ssize(tap_order_) - first_tap});
    tiles_ += CeilDiv(positions, width_);
  }

  // Calls visit(element of the filter, cell of the matrices).
  template <typename F>
  void ForEachWeight(const F& visit) const {
    const ConvStrides filter = p_.filter();
    const int64_t step = of_x_ ? filter.row : filter.channel;
    ForEachIndex(p_.groups * makes_, reads_ * p_.taps(), [&](int64_t row) {
      int64_t cell = row * reads_ * p_.taps();
      for (const int64_t tap : tap_order_) {
        const int64_t first =
            of_x_ ? filter.At(row / makes_ * reads_, row % makes_, tap) : filter.At(row, 0, tap);
        for (int64_t c = 0; c < reads_; ++c) visit(first + c * step, cell++);
      }
    });
  }

  // Fills the columns, for positions whose numbers within their phases are places[3 * j + axis].
  template <typename T>
  void Gather(const Block& block, const T* source, int64_t width, void* scratch) const {
    const ConvStrides steps = of_x_ ? p_.y() : p_.x();
    const int64_t* places = places_.In<int64_t>(scratch);
    auto* offsets = offsets_.In<int64_t>(scratch);
    auto* row = columns_.In<Compute<T>>(scratch);
    const auto gather_tap = [&](std::array<int64_t, 3> starts) {
      for (int64_t j = 0; j < width; ++j) {
        int64_t position = 0;
        bool inside = true;
        for (size_t i = 0; i < 3; ++i) {
          const int64_t size = of_x_ ? axes_[i].output : axes_[i].input;
          const int64_t at = starts[i] + places[3 * j + i] * block.phases[i]->source_step;
          inside = inside && at >= 0 && at < size;
          position = inside ? position * size + at : 0;
        }
        offsets[j] = inside ? position * steps.position : -1;
      }
      for (int64_t c = 0; c < reads_; ++c, row += width) {
        const T* plane = source + c * steps.channel;
        for (int64_t j = 0; j < width; ++j) {
          row[j] = offsets[j] < 0 ? 0 : static_cast<Compute<T>>(plane[offsets[j]]);
        }
      }
    };
    for (const int64_t d : block.phases[0]->sources) {
      for (const int64_t h : block.phases[1]->sources) {
        for (const int64_t w : block.phases[2]->sources) gather_tap({d, h, w});
      }
    }
  }

  template <typename T>
  void RunTask(const ConvArgs& args, int64_t task, Compute<T>* matrices, void* scratch) const {
    using Wide = Compute<T>;
    const int64_t tile = task % tiles_, group = task / tiles_ % p_.groups,
                  n = task / tiles_ / p_.groups;
    const Block& block = *(std::ranges::upper_bound(blocks_, tile, {}, &Block::first_tile) - 1);
    const int64_t first = (tile - block.first_tile) * width_,
                  width = Min(width_, block.positions - first);
    auto* places = places_.In<int64_t>(scratch);
    for (int64_t j = 0; j < width; ++j) {
      for (int64_t i = 2, rest = first + j; i >= 0; rest /= block.phases[i--]->count) {
        places[3 * j + i] = rest % block.phases[i]->count;
      }
    }
    const ConvStrides read = of_x_ ? p_.y() : p_.x(), made = of_x_ ? p_.x() : p_.y();
    Gather(block, static_cast<const T*>(of_x_ ? args.y : args.x) + read.At(n, group * reads_, 0),
           width, scratch);

    auto* offsets = offsets_.In<int64_t>(scratch);
    for (int64_t j = 0; j < width; ++j) {
      int64_t position = 0;
      for (size_t i = 0; i < 3; ++i) {
        position = position * (of_x_ ? axes_[i].input : axes_[i].output) + block.phases[i]->first +
                   places[3 * j + i] * block.phases[i]->step;
      }
      offsets[j] = made.At(n, group * makes_, position);
    }
    Wide* products = products_.In<Wide>(scratch);
    const auto for_each_product = [&](const auto& visit) {
      for (int64_t c = 0; c < makes_; ++c) {
        for (int64_t j = 0; j < width; ++j)
          visit(products[c * width + j], offsets[j] + c * made.channel);
      }
    };
    constexpr bool kWide = sizeof(Wide) == 8;
    const int64_t pitch = reads_ * p_.taps(), rows = reads_ * block.taps;
    Wide* matrix = matrices + group * makes_ * pitch + block.first_tap * reads_;
    const void* columns = columns_.In(scratch);
    if (p_.pass == ConvPass::kFilter) {
      for_each_product(
          [y = static_cast<const T*>(args.y)](Wide& cell, int64_t at) { cell = y[at]; });
      multiply_(
          {kWide, makes_, rows, width, {products, width}, {columns, width, true}, matrix, pitch},
          packed_.In(scratch));
      return;
    }
    std::fill_n(products, makes_ * width, 0);
    multiply_({kWide, makes_, width, rows, {matrix, pitch}, {columns, width}, products, width},
              packed_.In(scratch));
    for_each_product([result = static_cast<T*>(args.result)](Wide cell, int64_t at) {
      result[at] = Narrow<T>(cell);
    });
  }

  ConvProblem p_;
  bool of_x_;
  std::array<Axis, 3> axes_;
  int64_t reads_, makes_;  // Channels per group.
  void (*multiply_)(const GemmJob&, void*);
  std::array<std::vector<Phase>, 3> phases_;
  std::vector<Block> blocks_;
  std::vector<int64_t> tap_order_;
  int64_t width_, tiles_ = 0;
  int threads_;
  WorkspaceLayout scratch_, layout_;
  WorkspaceLayout::Part columns_, products_, offsets_, places_, packed_, matrices_;
};

}  // namespace

PlanOr<ConvPlan> PlanGemmConv(const ConvProblem& problem, Isa isa) {
  double phases = 1;
  for (const Axis& axis : {problem.d, problem.h, problem.w}) {
    phases *= static_cast<double>(Min(axis.stride, axis.input));
  }
  if (problem.pass == ConvPass::kInput && phases > 1 << 16) {
    return Decline("the strides multiply to over 2^16");
  }
  const auto conv = std::make_shared<GemmConv>(problem, isa);
  const auto run = [conv, dtype = problem.dtype](const ConvArgs& args) {
    Floats::Visit(dtype, [&]<typename T>() { conv->Run<T>(args); });
  };
  return PlanOf<ConvArgs>(run, conv->workspace_size());
}

}  // namespace plo::detail::cpu
