#include "paddle_lite_ops/framework/program.h"

#include <algorithm>
#include <atomic>
#include <unordered_set>

#include "paddle_lite_ops/framework/registry.h"
#include "paddle_lite_ops/framework/scope.h"

namespace plo {

using detail::Format;
using detail::OpDesc;
using detail::SpeakOf;
using detail::VarDesc;

namespace {

Shape DeclaredShape(const std::string& name, const std::vector<int64_t>& sizes) {
  Shape shape;
  std::vector<int64_t> known;
  for (const int64_t size : sizes) {
    PLO_ENFORCE(size >= -1, "the sizes of '{}' must be at least 0, or -1 for unknown, got {}", name,
                sizes);
    shape.push_back(size < 0 ? Dim::Unknown(Format("{}[{}]", name, shape.size())) : Dim(size));
    known.push_back(size < 0 ? 1 : size);
  }
  detail::CountElements(known);
  return shape;
}

// The variable that an in-place output changes, if its input is persistent.
std::optional<Var> UpdatedBy(const Program& program, const OpDesc& op, size_t output) {
  const std::string& slot = op.op->outputs[output].in_place_of;
  if (slot.empty()) return std::nullopt;
  const std::vector<Var>& input = op.inputs[op.op->InputIndex(slot)];
  if (input.empty() || !program.var(input[0]).persistent) return std::nullopt;
  return input[0];
}

Var SeedingOutput(const OpDesc& op) {
  if (const detail::OpInfo* forward = op.op->forward) {
    const std::vector<Var>& made = op.inputs[op.op->InputIndex(forward->outputs.at(0).name)];
    if (!made.empty()) return made[0];
  }
  return op.outputs.at(0).at(0);
}

}  // namespace

VarInfo VarDesc::info() const {
  if (!shape || !dtype) {
    throw Error(ErrorKind::kValue,
                "the variable '{}' has no value yet: no op writes it, and it lacks the shape and "
                "dtype to be fed",
                name);
  }
  return {*shape, *dtype};
}

detail::AttrValues Program::SeededAttrs(const OpDesc& op) const {
  detail::AttrValues attrs = op.attrs;
  for (size_t i = 0; i < attrs.size(); ++i) {
    if (!op.op->attrs[i].is_seed || attrs[i] != Attribute(int64_t{0})) continue;
    uint64_t hash = 0xcbf29ce484222325U;  // FNV-1a
    for (const char letter : Format("{} {}", random_seed_, var(SeedingOutput(op)).name)) {
      hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3U;
    }
    attrs[i] = static_cast<int64_t>(hash);
  }
  return attrs;
}

bool OpDesc::DrawsAtEachRun() const {
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (op->inputs[slot].name == kStepSlot && !inputs[slot].empty()) return false;
  }
  return std::ranges::any_of(op->attrs, &AttrInfo::is_seed);
}

bool Program::OnlyInitializes() const {
  bool initializes = false;
  for (const VarDesc& desc : vars_) {
    const bool is_given = desc.is_data || (desc.writer < 0 && desc.first_reader >= 0);
    if (is_given || !desc.updates.empty()) return false;
    initializes |= desc.persistent && desc.writer >= 0;
  }
  return initializes;
}

bool Program::DrawsAtEachRun() const {
  const auto lock = Lock();
  return counts_steps_ && std::ranges::any_of(ops_, &OpDesc::DrawsAtEachRun) &&
         (role_ == Role::kMain || (role_ == Role::kUnstated && !OnlyInitializes()));
}

void Program::SetRole(Role role) {
  const auto lock = Lock();
  if (std::exchange(role_, role) != role) version_ = NextVersion();
}

void Program::SetCountsSteps(bool counts) {
  const auto lock = Lock();
  counts_steps_ = counts;
  version_ = NextVersion();
}

uint64_t Program::NextVersion() {
  static std::atomic<uint64_t> next = 1;
  return next++;
}

Var Program::Declare(VarDesc desc) {
  const auto lock = Lock();
  PLO_ENFORCE(!desc.name.empty(), "a variable's name must not be empty");
  PLO_ENFORCE(desc.name != kRandomStep, "the name '{}' is the scope's own", desc.name);
  const Var var{static_cast<int>(vars_.size())};
  PLO_ENFORCE(by_name_.emplace(desc.name, var).second,
              "the program already has a variable named '{}'", desc.name);
  vars_.push_back(std::move(desc));
  version_ = NextVersion();
  return var;
}

std::string Program::UnusedName(const std::string& wish) const {
  std::string name = wish;
  for (int n = 1; by_name_.contains(name); ++n) name = Format("{}_{}", wish, n);
  return name;
}

Var Program::AddData(const std::string& name, const std::vector<int64_t>& shape, DType dtype) {
  return Declare(
      {.name = name, .shape = DeclaredShape(name, shape), .dtype = dtype, .is_data = true});
}

Var Program::AddPersistent(const std::string& name, const std::vector<int64_t>& shape,
                           DType dtype) {
  PLO_ENFORCE(std::ranges::count(shape, -1) == 0,
              "the persistent variable '{}' must have known sizes, got {}", name, shape);
  return Declare(
      {.name = name, .shape = DeclaredShape(name, shape), .dtype = dtype, .persistent = true});
}

Var Program::AddVar(const std::string& name, const std::optional<std::vector<int64_t>>& shape,
                    std::optional<DType> dtype) {
  const auto lock = Lock();
  VarDesc desc{.name = name.empty() ? UnusedName(Format("var_{}", vars_.size())) : name,
               .dtype = dtype};
  if (shape) desc.shape = DeclaredShape(desc.name, *shape);
  return Declare(std::move(desc));
}

VarMap Program::Append(std::string_view type, const VarMap& inputs, const AttributeMap& attrs,
                       const AppendOptions& options) {
  const detail::OpInfo& info = *detail::Registry::Current()->Find(type).op;
  const auto lock = Lock();
  const size_t var_count = vars_.size();
  OpDesc op{&info,
            {},
            detail::Slots<Var>(info.inputs.size()),
            detail::Slots<Var>(info.outputs.size()),
            options.source};
  detail::Slots<VarInfo> inferred;
  try {
    op.attrs = info.CheckAttrs(attrs);
    detail::Slots<VarInfo> given(info.inputs.size());
    for (const auto& [slot, list] : inputs) {
      const size_t index = info.InputIndex(slot);
      op.inputs[index] = list;
      for (const Var input : list) given[index].push_back(var(input).info());
    }
    for (const auto& [slot, list] : options.outputs) op.outputs[info.OutputIndex(slot)] = list;
    inferred = detail::InferShapes(info, op.attrs, std::move(given)).outputs;
    BindOutputs(op, inferred, options.name);
  } catch (...) {
    Truncate(ops_.size(), var_count);
    detail::RethrowFromOp(type, options.source);
  }

  const auto index = static_cast<int>(ops_.size());
  for (const auto& list : op.inputs) {
    for (const Var input : list) {
      if (vars_[input.id].first_reader < 0) vars_[input.id].first_reader = index;
    }
  }
  VarMap outputs;
  for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
    for (size_t i = 0; i < op.outputs[slot].size(); ++i) {
      VarDesc& output = vars_[op.outputs[slot][i].id];
      if (UpdatedBy(*this, op, slot) == op.outputs[slot][i]) {
        output.updates.push_back(index);
      } else {
        output.writer = index;
      }
      if (output.persistent) continue;
      // A declared size stays where inference has none yet; the run checks it.
      Shape shape = inferred[slot][i].shape();
      for (size_t axis = 0; output.shape && axis < shape.size(); ++axis) {
        if ((*output.shape)[axis].known()) shape[axis] = (*output.shape)[axis];
      }
      output.shape = std::move(shape);
      output.dtype = inferred[slot][i].dtype();
    }
    outputs[info.outputs[slot].name] = op.outputs[slot];
  }
  if (type == detail::kMeasuringOp) may_measure_ = true;
  ops_.push_back(std::move(op));
  version_ = NextVersion();
  return outputs;
}

void Program::BindOutputs(OpDesc& op, const detail::Slots<VarInfo>& inferred,
                          const std::string& name) {
  const std::string prefix = name.empty() ? Format("{}_{}", op.op->type, ops_.size()) : name;
  bool name_is_free = !name.empty();
  std::unordered_set<int> written;
  for (size_t slot = 0; slot < inferred.size(); ++slot) {
    const detail::SlotInfo& declared = op.op->outputs[slot];
    std::vector<Var>& bound = op.outputs[slot];
    const auto updated = UpdatedBy(*this, op, slot);
    if (updated && bound.empty()) bound = {*updated};
    // An update that the op does not make, under these attributes, leaves its variable as it is.
    if (updated && bound == std::vector{*updated} && inferred[slot].empty()) bound.clear();
    const bool is_given = !bound.empty();
    const std::string wish = prefix + "." + detail::KeywordOf(declared.name);
    for (size_t i = 0, taken = 0; !is_given && i < inferred[slot].size(); ++i) {
      const bool gets_name = !declared.intermediate && std::exchange(name_is_free, false);
      // A long list would otherwise try all its earlier names again for each new one.
      const auto numbered = [&] { return taken == 0 ? wish : Format("{}_{}", wish, taken); };
      while (!gets_name && by_name_.contains(numbered())) ++taken;
      bound.push_back(AddVar(gets_name ? name : numbered()));
    }
    PLO_ENFORCE(bound.size() == inferred[slot].size(), "{} must be given {} variables, got {}",
                SpeakOf(declared.name), inferred[slot].size(), bound.size());
    for (size_t i = 0; is_given && i < bound.size(); ++i) {
      CheckWritable(op, slot, bound[i], inferred[slot][i]);
      PLO_ENFORCE(written.insert(bound[i].id).second, "'{}' is given for two outputs",
                  var(bound[i]).name);
    }
  }
}

void Program::CheckWritable(const OpDesc& op, size_t slot, Var output,
                            const VarInfo& inferred) const {
  if (UpdatedBy(*this, op, slot) == output) return;
  const VarDesc& desc = var(output);
  const std::string name = SpeakOf(op.op->outputs[slot].name);
  const bool is_input = std::ranges::any_of(
      op.inputs, [&](const auto& list) { return std::ranges::count(list, output) != 0; });
  PLO_ENFORCE(
      !desc.is_data && desc.writer < 0 && desc.first_reader < 0 && !is_input,
      "{} must be a variable that has no value yet, as variables are written once, got '{}'", name,
      desc.name);
  PLO_ENFORCE(!desc.shape || !SameShape(*desc.shape, inferred.shape()).is_false(),
              "{} has the shape {}, but '{}' was declared with {}", name, inferred.shape(),
              desc.name, desc.shape.value_or(Shape()));
  if (desc.dtype && desc.dtype != inferred.dtype()) {
    throw Error(ErrorKind::kType, "{} has the dtype {}, but '{}' was declared with {}", name,
                inferred.dtype(), desc.name, *desc.dtype);
  }
}

void Program::NoteTargetGradient(Var target, Var gradient) {
  const auto lock = Lock();
  if (SameShape(var(target).info().shape(), var(gradient).info().shape()).is_true()) return;
  vars_[gradient.id].gradient_of.push_back(target);
  version_ = NextVersion();
}

void Program::SetRandomSeed(int64_t seed) {
  const auto lock = Lock();
  random_seed_ = seed;
  version_ = NextVersion();
}

void Program::MarkForTraining(size_t first_op) {
  const auto lock = Lock();
  for (size_t i = first_op; i < ops_.size(); ++i) ops_[i].for_training = true;
}

void Program::Truncate(size_t ops, size_t vars) {
  const auto lock = Lock();
  for (; ops_.size() > ops; ops_.pop_back()) {
    for (const auto& list : ops_.back().inputs) {
      for (const Var input : list) {
        int& reader = vars_[input.id].first_reader;
        if (reader >= static_cast<int>(ops)) reader = -1;
      }
    }
    for (const auto& list : ops_.back().outputs) {
      for (const Var output : list) {
        VarDesc& desc = vars_[output.id];
        if (desc.writer >= static_cast<int>(ops)) desc.writer = -1;
        std::erase_if(desc.updates, [&](int op) { return op >= static_cast<int>(ops); });
      }
    }
    version_ = NextVersion();
  }
  for (; vars_.size() > vars; vars_.pop_back()) by_name_.erase(vars_.back().name);
}

bool Program::Has(const std::string& name) const {
  const auto lock = Lock();
  return by_name_.contains(name);
}

Var Program::Find(std::string_view name) const {
  const auto lock = Lock();
  if (const auto found = by_name_.find(std::string(name)); found != by_name_.end())
    return found->second;
  std::vector<std::string> names;
  names.reserve(vars_.size());
  for (const VarDesc& desc : vars_) names.push_back(desc.name);
  throw Error(ErrorKind::kValue, "the program has no variable '{}'{}", name,
              detail::SuggestName(name, names));
}

const VarDesc& Program::var(Var var) const {
  PLO_ENFORCE(var.id >= 0 && static_cast<size_t>(var.id) < vars_.size(),
              "the program has no variable number {}", var.id);
  return vars_[var.id];
}

void Program::SetStopGradient(Var which, bool stop) {
  const auto lock = Lock();
  var(which);
  vars_[which.id].stop_gradient = stop;
}

void Program::SetZerosIfAbsent(Var which) {
  const auto lock = Lock();
  PLO_ENFORCE(var(which).persistent, "only a persistent variable can be absent, got '{}'",
              var(which).name);
  vars_[which.id].zeros_if_absent = true;
  version_ = NextVersion();
}

std::string Program::ToString() const {
  const auto lock = Lock();
  const auto typed = [](const VarDesc& desc) {
    const VarInfo info = desc.info();
    return Format("{}: {}{}", desc.name, info.dtype(), info.shape());
  };
  std::vector<std::string> lines;
  for (const VarDesc& desc : vars_) {
    if (!desc.shape || !desc.dtype || (desc.writer >= 0 && !desc.persistent)) continue;
    lines.push_back((desc.persistent ? "persistent " : "data ") + typed(desc));
  }
  for (const OpDesc& op : ops_) {
    std::vector<std::string> results, arguments;
    for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
      if (op.op->outputs[slot].is_private) continue;
      for (const Var output : op.outputs[slot]) results.push_back(typed(var(output)));
    }
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      if (op.op->inputs[slot].is_private) continue;
      for (const Var input : op.inputs[slot]) arguments.push_back(var(input).name);
    }
    for (size_t i = 0; i < op.attrs.size(); ++i) {
      const std::optional<Attribute>& value = op.attrs[i];
      if (!value || value == op.op->attrs[i].default_value) continue;
      arguments.push_back(op.op->attrs[i].name + "=" + detail::Describe(*value));
    }
    lines.push_back(
        Format("{} = {}({})", detail::Join(results), op.op->type, detail::Join(arguments)));
  }
  return lines.empty() ? "(an empty program)" : detail::Join(lines, "\n");
}

}  // namespace plo
