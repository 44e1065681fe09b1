#include "paddle_lite_ops/framework/walk.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <set>

#include "math/elementwise/fill.h"
#include "math/pooling.h"
#include "math/training/training.h"
#include "paddle_lite_ops/framework/checkpoint.h"
#include "paddle_lite_ops/framework/kernel_audit.h"

namespace plo::detail {
namespace {

using Home = Value::Home;

// A few milliseconds off, but several times cheaper to read than the exact clock.
double CoarseSeconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

}  // namespace

Walk::Walk(const ExecutionPlan& plan, const RunContext& context,
           const std::vector<const Tensor*>& feeds, Scope* scope, Scope& counting)
    : plan_(plan),
      context_(context),
      scope_(scope),
      counting_(counting),
      tensors_(plan.values.size()),
      addresses_(plan.values.size()),
      access_(context) {
  if (context.place.is_cuda()) {
    // Results may reach the host through another library, so this can be the only chance to report.
    math::ThrowDeferredError();
    if (!access_.capturing()) ReleaseFinished();
  }
  if (plan.uses_scope) turn_.emplace(counting.turns_, plan.writes_scope);
  if (plan.arena_size != 0) {
    arena_ = plan.replays ? AllocateSteadily(context, plan.arena_size)
                          : context.Allocate(plan.arena_size);
  }
  for (size_t i = 0; i < plan.values.size(); ++i) {
    const Value& value = plan.values[i];
    std::optional<Tensor>& tensor = tensors_[i];
    if (value.home == Home::kFeed) {
      const Tensor& feed = *feeds[value.at];
      tensor = MustMove(feed, value) ? feed.CopyTo(context) : feed;
    }
    if (value.home == Home::kScope) tensor = FromScope(i);
    if (value.home == Home::kKept) tensor = FromScope(value.at).InForm(*value.form, context);
    if (value.home == Home::kResult) {
      PLO_ENFORCE(value.name.empty() || scope != nullptr,
                  "'{}' is persistent, so the run needs a scope", value.name);
      tensor.emplace(value.info, context);
      if (plan.flag_at && !value.name.empty()) NoteReplaced(i);
    }
    addresses_[i] = value.draft_at ? InArena(*value.draft_at)
                                   : (tensor ? tensor->address() : InArena(value.at));
  }
  for (size_t i = 0; i < plan.values.size(); ++i) {
    const Value& value = plan.values[i];
    if (value.view_of >= 0)
      addresses_[i] = static_cast<std::byte*>(addresses_[value.view_of]) + value.at;
  }
}

bool Walk::MustMove(const Tensor& tensor, const Value& value) const {
  return tensor.place() != context_.place ||
         (value.aligned && reinterpret_cast<uintptr_t>(tensor.address()) % 16 != 0);
}

Tensor Walk::FromScope(size_t index) {
  const Value& value = plan_.values[index];
  Scope* scope = std::cmp_equal(index, plan_.random_step) ? &counting_ : scope_;
  std::optional<Tensor> tensor = scope == nullptr ? std::nullopt : scope->Find(value.name);
  if (!tensor && scope != nullptr && value.zeros_if_absent) return Zeros(index);
  if (!tensor) {
    throw Error(ErrorKind::kValue,
                "the scope has no value for the persistent variable '{}': set it, or run the "
                "startup program",
                value.name);
  }
  if (tensor->dtype() != value.info.dtype()) {
    throw Error(ErrorKind::kType, "the scope's '{}' must have the dtype {}, got {}", value.name,
                value.info.dtype(), tensor->dtype());
  }
  PLO_ENFORCE(tensor->shape() == value.info.shape(),
              "the scope's '{}' must have the shape {}, got {}", value.name, value.info.shape(),
              tensor->shape());
  if (!MustMove(*tensor, value) && tensor->order() == value.info.order()) return *tensor;
  // Whoever else has that memory goes on using it, so it stays in the scope.
  if (tensor->place() == context_.place && tensor->is_exposed()) {
    if (value.updated) originals_.emplace_back(index, *tensor);
    return tensor->CopyTo(context_, value.info.order());
  }
  RequireNoCapture(value);
  Tensor moved = tensor->CopyTo(context_, value.info.order());
  scope->Put(value.name, moved);
  return moved;
}

void Walk::NoteReplaced(size_t index) {
  const Value& value = plan_.values[index];
  const std::optional<Tensor> old = scope_->Find(value.name);
  if (!old || old->dtype() != value.info.dtype() || old->shape() != value.info.shape()) return;
  const bool fits = old->place() == context_.place && old->order() == value.info.order();
  replaced_.emplace_back(index, fits ? *old : old->CopyTo(context_, value.info.order()));
}

// Each replay would start again from the value that the capture found.
void Walk::RequireNoCapture(const Value& value) const {
  if (!access_.capturing() || !value.updated) return;
  throw Error(ErrorKind::kRuntime,
              "run the program once before a graph captures it, to put '{}' on the GPU",
              value.name);
}

Tensor Walk::Zeros(size_t index) {
  const Value& value = plan_.values[index];
  RequireNoCapture(value);
  Tensor zeros(value.info, context_);
  FillZeros(target(), zeros.dtype(), zeros.address(), zeros.numel());
  absent_.push_back(index);
  return zeros;
}

std::vector<Piece> Walk::Drafts(bool back) const {
  std::vector<Piece> pieces;
  for (size_t i = 0; plan_.writes_scope && i < plan_.values.size(); ++i) {
    if (!plan_.values[i].draft_at) continue;
    void *original = TensorOf(i).address(), *draft = addresses_[i];
    pieces.push_back({back ? draft : original, back ? original : draft, TensorOf(i).bytes()});
  }
  return pieces;
}

std::vector<Tensor> Walk::Finish(Trace* trace) {
  for (size_t i = 0; i < plan_.values.size(); ++i) {
    const Value& value = plan_.values[i];
    if (!tensors_[i] || value.home == Home::kResult) continue;
    value.updated ? access_.Write(TensorOf(i)) : access_.Read(TensorOf(i));
  }
  for (const auto& [index, original] : originals_) access_.Write(original);
  for (const auto& [index, old] : replaced_) access_.Read(old);
  access_.Begin();
  CopyPieces(target(), Drafts(false), nullptr);

  // A GPU's kernel cannot stop the run. It notes its error in the arena, where the updates see it.
  auto* errors = plan_.flag_at ? static_cast<DeferredCells*>(InArena(*plan_.flag_at)) : nullptr;
  std::optional<DeferredDetour> detour;
  if (errors != nullptr) {
    FillZeros(target(), DType::kInt64, errors, kDeferredKinds);
    detour.emplace(errors);
  }
  TakeAll(trace);
  detour.reset();
  Commit(errors);

  std::vector<Tensor> results;
  results.reserve(plan_.fetches.size());
  for (const int value : plan_.fetches) access_.NoteResult(results.emplace_back(TensorOf(value)));
  return results;
}

std::shared_ptr<const Replays::Stretches> Walk::Graphs() const {
  if (!plan_.replays || access_.capturing()) return nullptr;
  return plan_.replays->For(addresses_, arena_.get(), [&](size_t step, Stream stream) {
    Take(plan_.steps[step], {context_.place, stream});
  });
}

void Walk::TakeAll(Trace* trace) const {
  const Checkpoint checkpoint = plan_.steps.size() > 1 ? GetCheckpoint() : nullptr;
  double checked = checkpoint == nullptr ? 0 : CoarseSeconds();
  const auto graphs = trace == nullptr ? Graphs() : nullptr;
  for (size_t i = 0, next = 0; i < plan_.steps.size();) {
    if (checkpoint != nullptr && i <= plan_.final_steps && CoarseSeconds() > checked + 0.1) {
      checkpoint(false);
      checked = CoarseSeconds();
    }
    if (graphs && next < graphs->size() && (*graphs)[next].begin == i) {
      const Replays::Stretch& stretch = (*graphs)[next++];
      LaunchGraph(*stretch.graph, context_.stream);
      ReplayedSteps() += static_cast<int64_t>(stretch.end - stretch.begin);
      i = stretch.end;
    } else {
      const Step& step = plan_.steps[i++];
      trace == nullptr ? Take(step, context_) : TakeTraced(step, *trace);
    }
  }
}

void Walk::Commit(const DeferredCells* errors) {
  if (!plan_.writes_scope) return;
  CopyPieces(target(), Drafts(true), errors);
  if (plan_.random_step >= 0)
    Increment(target(), static_cast<int64_t*>(addresses_[plan_.random_step]), errors);
  for (const auto& [index, original] : originals_) {
    const Tensor& copy = TensorOf(index);
    CopyDense(copy, copy.address(), original.order(), original.address(), context_);
  }
  std::vector<Piece> restored;
  restored.reserve(replaced_.size());
  for (const auto& [index, old] : replaced_)
    restored.push_back({old.address(), addresses_[index], old.bytes()});
  CopyPieces(target(), restored, errors, When::kFailed);
  if (errors != nullptr) PassOnDeferredErrors(target(), errors);
  if (plan_.is_startup) counting_.Erase(kRandomStep);
  // Where there is no scope, only the random step can have been absent.
  for (const size_t i : absent_) counting_.Put(plan_.values[i].name, TensorOf(i));
  for (size_t i = 0; i < plan_.values.size(); ++i) {
    const Value& value = plan_.values[i];
    if (value.home == Home::kResult && !value.name.empty()) scope_->Put(value.name, TensorOf(i));
  }
}

void Walk::Take(const Step& step, const RunContext& context) const {
  if (!step.kernel) {
    const int from = step.reads[0], to = step.writes[0];
    if (const auto& form = plan_.values[to].form) {
      form->convert(addresses_[from], addresses_[to], context.stream);
      return;
    }
    CopyDense(plan_.values[from].info, addresses_[from], plan_.values[to].info.order(),
              addresses_[to], context);
    return;
  }
  try {
    void* workspace = step.workspace_size == 0 ? nullptr : InArena(step.workspace_at);
    const auto run = [&](const BoundOp& bound) {
      step.kernel->Run({bound, addresses_.data(), workspace, context.stream});
    };
    step.needs_seeds_advanced ? run(WithAdvancedSeeds(step.bound)) : run(step.bound);
  } catch (...) {
    RethrowFromOp(step.bound.op->type, step.source);
  }
}

BoundOp Walk::WithAdvancedSeeds(BoundOp bound) const {
  if (access_.capturing()) {
    throw Error(ErrorKind::kRuntime,
                "a graph would repeat its random numbers, as it has no input called {}", kStepSlot);
  }
  int64_t step = 0;
  if (context_.place.is_cuda()) {
    CopyOnStream(&step, addresses_[plan_.random_step], sizeof(step), true, context_.stream);
  } else {
    step = *static_cast<const int64_t*>(addresses_[plan_.random_step]);
  }
  for (size_t i = 0; i < bound.attrs.size(); ++i) {
    std::optional<Attribute>& seed = bound.attrs[i];
    if (bound.op->attrs[i].is_seed && seed) seed = SeedAtStep(std::get<int64_t>(*seed), step);
  }
  return bound;
}

void Walk::TakeTraced(const Step& step, Trace& trace) const {
  auto& entry = trace.entries.emplace_back(
      Trace::Entry{step.kernel ? step.bound.op->type : "copy", step.kernel_name});
  for (const auto* values : {&step.reads, &step.writes}) {
    for (const int value : std::set(values->begin(), values->end()))
      entry.bytes += plan_.values[value].view_of < 0 ? plan_.values[value].info.bytes() : 0;
  }
  try {
    if (trace.audit && step.kernel) entry.finding = AuditKernel(plan_, step, addresses_, context_);
    if (entry.finding) throw Error(ErrorKind::kRuntime, "its kernel {}", *entry.finding);
  } catch (...) {
    RethrowFromOp(entry.op, step.source);
  }
  const auto when_idle = [&] {
    if (context_.place.is_cuda()) SynchronizeStream(context_.stream);
    return std::chrono::steady_clock::now();
  };
  const auto start = when_idle();
  for (int repeat = 0; repeat < trace.repeats; ++repeat) Take(step, context_);
  entry.seconds = std::chrono::duration<double>(when_idle() - start).count() / trace.repeats;
}

}  // namespace plo::detail
