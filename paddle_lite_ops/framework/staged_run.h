#pragma once

// Runs a program in which sizes depend on the data. Each stage computes all that it can, reads the
// next sizes on the host, and feeds what it made to the next, which is planned for those sizes.

#include <functional>
#include <vector>

#include "paddle_lite_ops/framework/executor.h"

namespace plo::detail {

class StagedRun {
 public:
  using RunStage = std::function<std::vector<Tensor>(const Feeds&, const std::vector<Var>&)>;

  StagedRun(const Program& program, Feeds feeds, const std::vector<Var>& fetches)
      : program_(program), feeds_(std::move(feeds)), fetches_(fetches) {}

  std::vector<Tensor> Finish(Scope* scope, const RunStage& run);

 private:
  enum class Need : uint8_t { kNothing, kShape, kData };

  struct Stage {
    std::vector<Var> results;
    std::vector<const OpDesc*> measurements;  // Those whose inputs it leaves ready.
  };

  static Need NeedOfInput(const OpDesc& op, Need need, size_t slot);
  std::vector<Need> NeedsOfOps(const std::vector<bool>& fed) const;
  Stage NextStage() const;
  void RequireNoState() const;
  void Measure(const OpDesc& op, const Scope* scope);

  const Program& program_;
  Feeds feeds_;
  const std::vector<Var>& fetches_;
};

}  // namespace plo::detail
