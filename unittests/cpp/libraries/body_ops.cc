// Ops of one body, which use each of the loops.

#include "paddle_lite_ops/op.h"

namespace {

void DeclareHistogram(plo::OpMaker& op) {
  op.AddComment("Adds each element of X to its bin.");
  op.AddInput("X", "The terms.");
  op.AddInput("Bins", "An int64 for each.");
  op.AddOutput("Out", "The sums.");
  op.AddAttr<int64_t>("size", "The number of bins.");
  op.SetAutocast(plo::Autocast::kFloat32);
  op.SetInferShape([](plo::ShapeContext& c) {
    c.Require(SameShape(c.Input("Bins").shape(), c.Input("X").shape()), "Bins", "must be like X");
    c.SetOutput("Out", {c.Attr<int64_t>("size")}, c.Input("X").dtype());
  });
  op.AddGradOp().Reads("Bins").ReadsGrad("Out");
}

template <typename T, typename Loops>
void Histogram(const plo::KernelContext& c, Loops on) {
  const T* x = c.Input("X").data<T>();
  const int64_t* bins = c.Input("Bins").data<int64_t>();
  on.ScatterAdd(c.Input("X").numel(), c.Output("Out").data<T>(), c.Output("Out").numel(),
                [=] PLO_BODY(int64_t i, plo::Scatter add) { add(bins[i], x[i]); });
}

template <typename T, typename Loops>
void HistogramGrad(const plo::KernelContext& c, Loops on) {
  const T* upstream = c.Input("Out@GRAD").data<T>();
  const int64_t *bins = c.Input("Bins").data<int64_t>(), size = c.Attr<int64_t>("size");
  T* gradient = c.Output("X@GRAD").data<T>();
  on.ForEach(c.Input("X").numel(), [=] PLO_BODY(int64_t i) {
    gradient[i] = bins[i] >= 0 && bins[i] < size ? upstream[bins[i]] : T(0);
  });
}

void DeclareCenter(plo::OpMaker& op) {
  op.AddComment("X less the mean of its channel, and each pixel's largest channel.");
  op.AddInput("X", "Images.");
  op.AddOutput("Out", "The result.");
  op.AddOutput("Peak", "One for each pixel, flat.");
  op.SetAutocast(plo::Autocast::kLower);
  op.SetInferShape([](plo::ShapeContext& c) {
    const plo::Shape& shape = c.Input("X").shape();
    c.SetOutputs("Out", c.Inputs("X"));
    c.SetOutput("Peak", {shape[0] * shape[2]}, c.Input("X").dtype());
  });
}

template <typename T, typename Loops>
void Center(const plo::KernelContext& c, Loops on) {
  const T* x = c.Input("X").data<T>();
  T *out = c.Output("Out").data<T>(), *peak = c.Output("Peak").data<T>();
  const auto view = plo::AxisView::Of(c.Input("X").shape(), 1);
  const auto count = static_cast<double>(view.outer * view.inner);
  auto* means = on.template Scratch<double>(view.length);
  on.SumAcross(
      view, [=] PLO_BODY(int64_t i, int64_t /*c*/) { return x[i]; },
      [=] PLO_BODY(int64_t k, double sum) { means[k] = sum / count; });
  on.ForEachAlong(view, [=] PLO_BODY(int64_t i, int64_t k) { out[i] = T(x[i] - means[k]); });
  on.ForEachLine(view, [=] PLO_BODY(const plo::Line& line) {
    const auto most = line.Max([&](int64_t k) { return x[line.At(k)]; });
    if (line.leads()) peak[line.number()] = T(most);
  });
}

void DeclareMistaken(plo::OpMaker& op) {
  op.AddComment("Takes as much scratch memory as X's first element says.");
  op.AddInput("X", "Anything.");
  op.AddOutput("Out", "Zeros.");
  op.AddAttr<std::vector<int>>("entries", "Its second entry is read.").SetDefault({1, 2});
  op.SetInferShape([](plo::ShapeContext& c) { c.SetOutputs("Out", c.Inputs("X")); });
}

template <typename T, typename Loops>
void Mistaken(const plo::KernelContext& c, Loops on) {
  on.template Scratch<T>(*c.Input("X").data<T>() * c.Attr<std::vector<int>>("entries")[1]);
}

}  // namespace

REGISTER_OP(body__histogram, DeclareHistogram);
REGISTER_OP_KERNELS(body__histogram, Histogram, PLO_FLOATS);
REGISTER_OP_KERNELS(body__histogram_grad, HistogramGrad, PLO_FLOATS);
REGISTER_OP(body__center, DeclareCenter);
REGISTER_OP_KERNELS(body__center, Center, float, plo::BFloat16);
REGISTER_OP(body__mistaken, DeclareMistaken);
REGISTER_OP_KERNELS(body__mistaken, Mistaken, int64_t);
