#include "paddle_lite_ops/framework/registry.h"

#include <algorithm>
#include <mutex>

#include "paddle_lite_ops/framework/declaration_checks.h"
#include "paddle_lite_ops/framework/grad_op_builder.h"
#include "paddle_lite_ops/framework/plugin_kernel.h"
#include "paddle_lite_ops/platform/fork.h"

namespace plo::detail {
namespace {

// Never destroyed: plans refer to ops until the process ends.
struct Published {
  Published() { GuardAgainstFork(reading); }

  std::mutex loading, reading;
  std::shared_ptr<const Registry> registry;
};

Published& published = *new Published;

}  // namespace

std::shared_ptr<const Registry> Registry::Current() {
  const std::scoped_lock lock(published.reading);
  if (!published.registry) {
    published.registry = std::make_shared<Registry>(Registry().With(this_library));
  }
  return published.registry;
}

void Registry::Load(const OpLibrary& library) {
  const std::scoped_lock one_at_a_time(published.loading);
  const auto current = Current();
  if (std::ranges::count(current->libraries_, &library) != 0) return;
  auto next = std::make_shared<Registry>(current->With(library));
  const std::scoped_lock lock(published.reading);
  published.registry = std::move(next);
}

const Registry::Entry& Registry::Find(std::string_view type) const {
  if (const auto found = entries_.find(type); found != entries_.end()) return found->second;
  std::vector<std::string> types;
  types.reserve(entries_.size());
  for (const auto& entry : entries_) types.push_back(entry.first);
  throw Error(ErrorKind::kValue, "there is no op '{}'{}", type, SuggestName(type, types));
}

Registry Registry::With(const OpLibrary& library) const {
  PLO_ENFORCE(library.abi_version == kAbiVersion,
              "it was built for ABI version {} and this release has {}; build it again",
              library.abi_version, kAbiVersion);
  std::vector<const Record*> records;
  for (const Record* record = library.records; record != nullptr; record = record->next) {
    records.push_back(record);
  }
  std::ranges::reverse(records);
  std::ranges::stable_partition(records, [](auto* record) { return record->declare != nullptr; });

  Registry next = *this;
  next.libraries_.push_back(&library);
  for (const Record* record : records) {
    try {
      if (record->declare != nullptr) {
        next.AddOp(*record);
      } else {
        next.AddKernels(*record);
      }
    } catch (...) {
      RethrowFromOp(record->op);
    }
  }
  return next;
}

void Registry::AddOp(const Record& record) {
  const auto op = std::make_shared<OpInfo>();
  op->type = record.op;
  OpMaker maker(*op);
  record.declare(maker);
  CheckDeclaration(*op);
  const auto grad = GradOpBuilder::Build(maker);
  if (grad) CheckDeclaration(*grad);
  for (const auto& declared : {op, grad}) {
    if (!declared) continue;
    const auto [entry, added] =
        entries_.emplace(declared->type, Entry{declared, {}, libraries_.back()});
    PLO_ENFORCE(added, "an op named {} is already registered{}", declared->type,
                Advice(entry->second.library));
  }
}

std::string Registry::Advice(const OpLibrary* owner) const {
  if (owner == libraries_.front()) return ", as part of paddle_lite_ops";
  return owner == libraries_.back() ? " by this same library" : Format(". {}", kAfterEditing);
}

void Registry::AddKernels(const Record& record) {
  KernelTable& table = entries_.find(Find(record.op).op->type)->second.kernels;
  for (auto& row : record.kernels()) {
    if (row.device == Device::kCUDA && !BuiltWithCuda()) continue;
    CheckSnakeCase("a kernel's name", row.name);
    const auto [owner, added] = kernel_owners_.emplace(
        Format("{} {} {}", record.op, row.device, row.name), libraries_.back());
    PLO_ENFORCE(added, "a {} kernel named {} is already registered{}", row.device, row.name,
                Advice(owner->second));
    if (libraries_.back() != &this_library) {
      const LaunchCheck check =
          row.device == Device::kCUDA ? libraries_.back()->check_launch : nullptr;
      row.plan = GuardPluginKernel(std::move(row.plan), check);
    }
    table.push_back(std::move(row));
  }
  std::ranges::stable_sort(table, std::greater(), &KernelRow<KernelPlanner>::priority);
}

}  // namespace plo::detail
