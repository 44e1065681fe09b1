#include <cstring>
#include <optional>

#include "math/conv/planners.h"
#include "math/dispatch/onednn.h"

namespace plo::detail::onednn {
namespace {

using Sizes = std::vector<dnnl_dim_t>;
using Layout = std::shared_ptr<dnnl_memory_desc>;

// One tensor of the problem: how the caller holds it, and how oneDNN is to; by default as it likes.
struct Operand {
  Layout given, wanted;
};

Operand Describe(const ConvProblem& p, Sizes sizes, Sizes strides, int64_t step,
                 int64_t Axis::* size, dnnl_format_tag_t wanted = dnnl_format_tag_any) {
  const std::vector<Axis> axes = p.library_axes();
  const auto at = std::ssize(sizes);
  for (size_t i = axes.size(); i-- > 0; step *= axes[i].*size) {
    sizes.insert(sizes.begin() + at, axes[i].*size);
    strides.insert(strides.begin() + at, step);
  }
  const Api& api = GetApi();
  const auto rank = static_cast<int>(sizes.size());
  return {Create(api.dnnl_memory_desc_destroy, api.dnnl_memory_desc_create_with_strides, rank,
                 sizes.data(), TypeOf(p.dtype), strides.data()),
          Create(api.dnnl_memory_desc_destroy, api.dnnl_memory_desc_create_with_tag, rank,
                 sizes.data(), TypeOf(p.dtype), wanted)};
}

// Tells layouts of one tensor apart. Empty for a kind whose description oneDNN does not give.
std::string NameOf(const_dnnl_memory_desc_t layout) {
  const auto ask = [&]<typename T>(dnnl_query_t what, T answer) {
    Check(GetApi().dnnl_memory_desc_query(layout, what, static_cast<void*>(&answer)));
    return answer;
  };
  if (ask(dnnl_query_format_kind, dnnl_format_kind_undef) != dnnl_blocked) return "";
  const int rank = ask(dnnl_query_ndims_s32, 0), blocks = ask(dnnl_query_inner_nblks_s32, 0);
  std::string name = "onednn";
  for (const auto& [what, count] : {std::pair(dnnl_query_padded_dims, rank),
                                    {dnnl_query_strides, rank},
                                    {dnnl_query_inner_blks, blocks},
                                    {dnnl_query_inner_idxs, blocks}}) {
    const dnnl_dim_t* values = *ask(what, static_cast<const dnnl_dims_t*>(nullptr));
    name += ToText(Sizes(values, values + count));
  }
  return name;
}

class Convolution {
 public:
  explicit Convolution(const ConvProblem& p) : Convolution(p, Operands(p), false) {}

  ConvPlan Plan() const {
    return {{}, [*this](const ConvArgs& args) { Run(args); }, layout_.size(), filter_form_};
  }

  // For the current team, and for the same arguments: a filter comes in the form that this keeps.
  Convolution Replanned(ConvProblem p) const {
    std::array<Operand, 3> operands = Operands(p);
    if (filter_form_) {
      operands[1].given = Create(GetApi().dnnl_memory_desc_destroy, GetApi().dnnl_memory_desc_clone,
                                 primitive_.LayoutOf(DNNL_ARG_WEIGHTS));
    }
    p.keeps_filter = false;
    return {p, operands, true};
  }

  void Run(const ConvArgs& args) const {
    const std::byte* scratch = scratch_.In(args.workspace);
    const auto reorder = [&](const Primitive& primitive, const void* from, const void* to) {
      primitive.Run({{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}, {DNNL_ARG_SCRATCHPAD, scratch}});
    };
    std::vector<std::pair<int, const void*>> arguments = {{DNNL_ARG_SCRATCHPAD, scratch}};
    if (args.bias != nullptr && bias_) arguments.emplace_back(DNNL_ARG_BIAS, args.bias);
    const std::array given = {args.x, args.filter, args.y};
    for (size_t i = 0; i < given.size(); ++i) {
      const Bound& bound = bound_[i];
      const void* tensor = i == result_ ? args.result : given[i];
      if (bound.reorder && i != result_)
        reorder(*bound.reorder, tensor, bound.part.In(args.workspace));
      arguments.emplace_back(bound.argument,
                             bound.reorder ? bound.part.In(args.workspace) : tensor);
    }
    primitive_.Run(arguments);
    if (const Bound& bound = bound_[result_]; bound.reorder) {
      reorder(*bound.reorder, bound.part.In(args.workspace), args.result);
    }
  }

 private:
  // A tensor that oneDNN wants in another layout goes through the workspace.
  struct Bound {
    int argument = 0;
    std::optional<Primitive> reorder;
    WorkspaceLayout::Part part;
  };

  Convolution(const ConvProblem& p, const std::array<Operand, 3>& operands, bool takes_any)
      : primitive_(Choose(p, operands, takes_any)),
        result_(p.pass == ConvPass::kOutput ? 2 : (p.pass == ConvPass::kInput ? 0 : 1)),
        bias_(p.bias) {
    bound_[0].argument = p.pass == ConvPass::kInput ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC;
    bound_[1].argument = p.pass == ConvPass::kFilter ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS;
    bound_[2].argument = p.pass == ConvPass::kOutput ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST;
    const Api& api = GetApi();
    size_t scratch = primitive_.BytesOf(DNNL_ARG_SCRATCHPAD);
    for (size_t i = 0; i < bound_.size(); ++i) {
      Bound& bound = bound_[i];
      const_dnnl_memory_desc_t from = operands[i].given.get(),
                               to = primitive_.LayoutOf(bound.argument);
      if (api.dnnl_memory_desc_equal(from, to) != 0) continue;
      if (i == result_) std::swap(from, to);
      const Primitive& reorder = bound.reorder.emplace(
          Create(api.dnnl_primitive_desc_destroy, api.dnnl_reorder_primitive_desc_create, from,
                 Engine(), to, Engine(), UserScratchpad().get()));
      if (i == 1 && p.keeps_filter && KeepFilter(reorder)) {
        bound.reorder.reset();
        continue;
      }
      scratch = std::max(scratch, reorder.BytesOf(DNNL_ARG_SCRATCHPAD));
      bound.part = layout_.Add(primitive_.BytesOf(bound.argument));
    }
    scratch_ = layout_.Add(scratch);
  }

  bool KeepFilter(const Primitive& reorder) {
    const std::string name = NameOf(reorder.LayoutOf(DNNL_ARG_TO));
    if (name.empty() || reorder.BytesOf(DNNL_ARG_SCRATCHPAD) != 0) return false;
    const auto convert = [reorder](const void* from, void* to, Stream) {
      // A reorder without scratch memory shares its work out among the threads that come.
      const Team team(GetNumThreads());
      reorder.Run({{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
    };
    filter_form_ =
        std::make_shared<InputForm>(InputForm{name, reorder.BytesOf(DNNL_ARG_TO), convert});
    return true;
  }

  static std::array<Operand, 3> Operands(const ConvProblem& p) {
    const ConvStrides x = p.x(), filter = p.filter(), y = p.y();
    Sizes sizes = {p.outputs, p.inputs}, strides = {filter.row, filter.channel};
    if (p.groups > 1) {
      sizes.insert(sizes.begin(), p.groups);
      strides.insert(strides.begin(), p.outputs * filter.row);
    }
    // Its 3-D kernels for blocked layouts can write out of bounds in oneDNN 3.2.
    const dnnl_format_tag_t images =
        !p.d.IsAbsent() ? dnnl_ndhwc : (p.channels_last ? dnnl_nhwc : dnnl_format_tag_any);
    return {Describe(p, {p.batch, p.x_channels()}, {x.row, x.channel}, x.position, &Axis::input,
                     images),
            Describe(p, sizes, strides, filter.position, &Axis::ksize),
            Describe(p, {p.batch, p.y_channels()}, {y.row, y.channel}, y.position, &Axis::output,
                     images)};
  }

  static Primitive Choose(const ConvProblem& p, const std::array<Operand, 3>& operands,
                          bool takes_any) {
    Sizes strides, gaps, before, after;
    for (const Axis& axis : p.library_axes()) {
      strides.push_back(axis.stride);
      gaps.push_back(axis.dilation - 1);
      before.push_back(axis.pad_begin);
      after.push_back(Max(Overhang(axis), 0));
    }
    const Api& api = GetApi();
    const auto pick = [&](size_t i) { return operands[i].wanted.get(); };
    const dnnl_dim_t channels = p.y_channels();
    const Layout bias =
        p.bias ? Create(api.dnnl_memory_desc_destroy, api.dnnl_memory_desc_create_with_tag, 1,
                        &channels, TypeOf(p.dtype), dnnl_a)
               : nullptr;
    const auto create = [&](auto* function, auto... arguments) {
      return Create(api.dnnl_primitive_desc_destroy, function, Engine(), arguments...,
                    UserScratchpad().get());
    };
    auto chosen = create(api.dnnl_convolution_forward_primitive_desc_create, dnnl_forward_training,
                         dnnl_convolution_direct, pick(0), pick(1), bias.get(), pick(2),
                         strides.data(), gaps.data(), before.data(), after.data());
    if (p.pass == ConvPass::kInput) {
      chosen = create(api.dnnl_convolution_backward_data_primitive_desc_create,
                      dnnl_convolution_direct, pick(0), pick(1), pick(2), strides.data(),
                      gaps.data(), before.data(), after.data(), chosen.get());
    } else if (p.pass == ConvPass::kFilter) {
      chosen = create(api.dnnl_convolution_backward_weights_primitive_desc_create,
                      dnnl_convolution_direct, pick(0), pick(1), nullptr, pick(2), strides.data(),
                      gaps.data(), before.data(), after.data(), chosen.get());
    }
    const char* name = "";
    Check(api.dnnl_primitive_desc_query(chosen.get(), dnnl_query_impl_info_str, 0,
                                        static_cast<void*>(&name)));
    // Its fallbacks are no faster than ours, and some allocate.
    if (!takes_any && (strstr(name, "ref") != nullptr || strstr(name, "gemm:") != nullptr)) {
      throw Error(ErrorKind::kNotImplemented, "oneDNN has only a fallback for this case, {}", name);
    }
    return Primitive(chosen);
  }

  Primitive primitive_;
  size_t result_;
  bool bias_;
  std::array<Bound, 3> bound_;
  std::shared_ptr<const InputForm> filter_form_;
  WorkspaceLayout layout_;
  WorkspaceLayout::Part scratch_;
};

}  // namespace

PlanOr<ConvPlan> PlanConv(const ConvProblem& p) {
  if (Max(Max(p.x().row, p.y().row), p.filter_size()) * SizeOf(p.dtype) > INT32_MAX) {
    return Decline("a sample or the filter has 2 GiB or more");
  }
  for (const Axis& axis : {p.d, p.h, p.w}) {
    if (Max(axis.pad_begin, Overhang(axis)) >= axis.span() || axis.dilation > axis.input ||
        axis.IsMostlyPadding()) {
      return Decline("a window may hold only padding");
    }
    if (!p.d.IsAbsent() && axis.span() > axis.input)
      return Decline("a 3-D window is beyond the input");
    if (-Overhang(axis) >= axis.stride) return Decline("another window would fit");
    if (axis.stride > axis.input + axis.span()) return Decline("the stride is beyond the input");
  }
  // oneDNN 3.2, the newest that PyPI has for OpenMP, gets these wrong, writes out of bounds or
  // crashes.
  const bool strided = p.d.stride > 1 || p.h.stride > 1 || p.w.stride > 1;
  if (p.pass == ConvPass::kInput && strided && SizeOf(p.dtype) == 2) {
    return Decline("its strided 16-bit input gradients are not reliable");
  }
  if (p.pass == ConvPass::kFilter) {
    if (SizeOf(p.dtype) == 2) return Decline("its 16-bit filter gradients are not reliable");
    if (p.taps() == 1 && strided && (p.inputs % 16 != 0 || p.outputs % 16 != 0)) {
      return Decline("its strided 1x1 filter gradients need whole blocks of 16 channels");
    }
  }
  return PlanWith<ConvPlan>(p.dtype, [&](const Team& team) {
    const Convolution convolution(p);
    return OnTeam(team, convolution.Plan(), [=] { return convolution.Replanned(p).Plan(); });
  });
}

}  // namespace plo::detail::onednn
