#include "math/matmul/gemm.h"
#include "math/reduction/reduce.h"
#include "paddle_lite_ops/operators/common/kernel_adapter.h"
#include "paddle_lite_ops/operators/common/shape_rules.h"

namespace plo::detail {
namespace {

using Sizes = std::vector<int64_t>;

// A batch of matrices as a product uses them.
template <typename Size>
struct Factor {
  std::vector<Size> batch;
  Size rows, columns;
  bool transposed = false;  // Stored the other way round.
  const char* slot = "";

  Factor Transposed() const { return {batch, columns, rows, !transposed, slot}; }
};

// X and Y, with batches of one rank. A vector is a row on the left, and a column on the right.
template <typename Size>
std::array<Factor<Size>, 2> FactorsOf(const AttrReader& attrs, const std::vector<Size>& x,
                                      const std::vector<Size>& y) {
  const size_t rank = std::max({x.size(), y.size(), size_t{2}});
  const auto factor = [&](const std::vector<Size>& shape, const char* attribute, bool left) {
    const std::vector<Size> padded =
        PadRank(shape, rank, rank - shape.size() - (shape.size() == 1 && !left));
    const Factor<Size> stored{
        {padded.begin(), padded.end() - 2}, padded[rank - 2], padded[rank - 1]};
    return shape.size() > 1 && attrs.Attr<bool>(attribute) ? stored.Transposed() : stored;
  };
  return {factor(x, "transpose_X", true), factor(y, "transpose_Y", false)};
}

void DeclareMatmul(OpMaker& op) {
  op.AddComment(
      "The matrix product, by NumPy's rules.\n\n"
      "The last two axes are the matrices, and the others are broadcast. A vector is a row on the "
      "left and a column on the right, and that axis is left out of the result.");
  op.AddInput("X", "The left factor, floating-point.");
  op.AddInput("Y", "The right factor, of the same dtype.");
  op.AddOutput("Out", "The product.");
  op.AddAttr<bool>("transpose_X", "Swap the last two axes of X first.").SetDefault(false);
  op.AddAttr<bool>("transpose_Y", "Swap the last two axes of Y first.").SetDefault(false);
  op.AddAttr<double>("alpha", "Multiplies the product.").SetDefault(1);
  op.SetInferShape([](ShapeContext& c) {
    c.RequireDType("X", Floats::List());
    c.RequireDType("Y", {c.Input("X").dtype()});
    for (const char* slot : {"X", "Y"})
      c.Require(!c.Input(slot).shape().empty(), slot, "must have an axis");
    const auto [x, y] = FactorsOf(c, c.Input("X").shape(), c.Input("Y").shape());
    c.Require(x.columns == y.rows, "Y", "must have {} {}, to match X of {}", x.columns,
              y.transposed ? "columns" : "rows", c.Input("X").shape());
    const auto batch = Broadcast(x.batch, y.batch);
    c.Require(batch.has_value(), "Y",
              "must match the batch of X, {}, except where either has size 1", x.batch);
    Shape shape = batch.value_or(Shape());
    if (c.Input("X").shape().size() > 1) shape.push_back(x.rows);
    if (c.Input("Y").shape().size() > 1) shape.push_back(y.columns);
    c.SetOutput("Out", shape, c.Input("X").dtype());
  });
  op.SetAutocast(Autocast::kLower);
  op.AddGradOp().Reads("X").Reads("Y").ReadsGrad("Out");
}

using Operand = Factor<int64_t>;

Operand In(const char* slot, Operand operand) {
  operand.slot = slot;
  return operand;
}

// result = a * b, summed over the axes of the batch that the result lacks.
class Product {
 public:
  Product(const KernelRequest& request, Operand a, Operand b, const Sizes& batch,
          const Operand& result)
      : result_(result.slot),
        device_(request.place().device),
        copies_(MatricesOf(result, batch), MatricesOf(result, result.batch)) {
    if (result.transposed) std::tie(a, b) = std::pair(b.Transposed(), a.Transposed());
    slots_ = {a.slot, b.slot};
    problem_ = {a.rows, b.columns, a.columns, a.transposed, b.transposed};
    problem_.dtype = request.dtype();
    problem_.alpha = request.Attr<double>("alpha");
    problem_.flags = request.flags();
    // The innermost axes that broadcast alike make one call; the rest are a loop.
    std::array<int64_t, 2> steps = {a.rows * a.columns, b.rows * b.columns};
    for (size_t i = batch.size(); i-- > 0;) {
      if (batch[i] == 1) continue;
      const std::pair repeats(a.batch[i] == 1, b.batch[i] == 1);
      if (problem_.batch == 1) std::tie(problem_.repeat_a, problem_.repeat_b) = repeats;
      if (loops_.empty() && repeats == std::pair(problem_.repeat_a, problem_.repeat_b)) {
        problem_.batch *= batch[i];
      } else {
        loops_.push_back({batch[i], repeats.first ? 0 : steps[0], repeats.second ? 0 : steps[1]});
      }
      steps = {steps[0] * a.batch[i], steps[1] * b.batch[i]};
    }
  }

  PlanOr<GemmPlan> Plan(const GemmPlanner& planner) {
    auto answer = planner(problem_);
    plan_ = answer.plan();
    layout_.Add(std::max(plan_ ? plan_->workspace_size : 0,
                         copies_.WorkspaceSize(device_, problem_.dtype)));
    full_ = layout_.Add(copies_.terms() == 1 ? 0 : full_size() * SizeOf(problem_.dtype));
    return answer;
  }

  size_t workspace_size() const { return layout_.size(); }

  void Run(const KernelContext& c) const {
    const size_t size = SizeOf(problem_.dtype);
    auto* result = static_cast<std::byte*>(c.Output(result_).data());
    std::byte* full = copies_.terms() == 1 ? result : full_.In(c.workspace());
    for (int64_t call = 0; call * problem_.c_size() < full_size(); ++call) {
      const auto* a = static_cast<const std::byte*>(c.Input(slots_[0]).data());
      const auto* b = static_cast<const std::byte*>(c.Input(slots_[1]).data());
      int64_t rest = call;
      for (const Loop& loop : loops_) {
        a += rest % loop.count * loop.a_step * size;
        b += rest % loop.count * loop.b_step * size;
        rest /= loop.count;
      }
      plan_->run({a, b, full + call * problem_.c_size() * size, c.workspace(), c.stream()});
    }
    if (copies_.terms() != 1) {
      Reduce(TargetOf(c), Fold::kSum, copies_, problem_.dtype, full, result, c.workspace());
    }
  }

 private:
  struct Loop {
    int64_t count, a_step, b_step;
  };

  int64_t full_size() const { return copies_.results() * copies_.terms(); }

  static Sizes MatricesOf(const Operand& operand, Sizes batch) {
    batch.push_back(operand.rows * operand.columns);
    return batch;
  }

  std::array<const char*, 2> slots_{};
  const char* result_;
  Device device_;
  Reduction copies_;
  GemmProblem problem_{};
  std::vector<Loop> loops_;  // Innermost first.
  std::shared_ptr<const GemmPlan> plan_;
  WorkspaceLayout layout_;
  WorkspaceLayout::Part full_;
};

class MatmulKernel : public KernelPlan {
 public:
  static KernelChoice Plan(const KernelRequest& request, bool gradient,
                           const GemmPlanner& planner) {
    auto kernel = std::make_shared<MatmulKernel>(request, gradient);
    for (Product& product : kernel->products_) {
      if (const auto answer = product.Plan(planner); !answer.plan())
        return Decline("{}", answer.reason());
      kernel->SetWorkspaceSize(std::max(kernel->workspace_size(), product.workspace_size()));
    }
    return kernel;
  }

  MatmulKernel(const KernelRequest& request, bool gradient) {
    AlignInputs();
    auto [x, y] = FactorsOf(request, request.Input("X").shape(), request.Input("Y").shape());
    // Under one matrix on the right, a batch on the left is just more rows.
    if (CountElements(y.batch) == 1 && !x.transposed) {
      x.rows *= CountElements(x.batch);
      x.batch = y.batch;
    }
    Sizes batch = x.batch;
    for (size_t i = 0; i < batch.size(); ++i) batch[i] = batch[i] == 1 ? y.batch[i] : batch[i];
    const Operand left = In("X", x), right = In("Y", y),
                  out{batch, x.rows, y.columns, false, gradient ? "Out@GRAD" : "Out"};
    if (!gradient) {
      products_.emplace_back(request, left, right, batch, out);
      return;
    }
    if (request.WantsOutput("X@GRAD")) {
      products_.emplace_back(request, out, right.Transposed(), batch, In("X@GRAD", x));
    } else {
      SkipInput("Y");
    }
    if (request.WantsOutput("Y@GRAD")) {
      products_.emplace_back(request, left.Transposed(), out, batch, In("Y@GRAD", y));
    } else {
      SkipInput("X");
    }
  }

  void Run(const KernelContext& c) const override {
    for (const Product& product : products_) product.Run(c);
  }

 private:
  std::vector<Product> products_;
};

KernelTable Kernels(bool gradient) {
  return ImportKernels(GemmKernels(),
                       [=](const KernelRequest& request, const GemmPlanner& planner) {
                         return MatmulKernel::Plan(request, gradient, planner);
                       });
}

REGISTER_OP(matmul, DeclareMatmul);
PLO_REGISTER_KERNEL_TABLE(matmul, Kernels(false));
PLO_REGISTER_KERNEL_TABLE(matmul_grad, Kernels(true));

}  // namespace
}  // namespace plo::detail
