#pragma once

#include <string>
#include <utility>
#include <vector>

#include "math/base/flags.h"
#include "paddle_lite_ops/framework/program.h"
#include "paddle_lite_ops/framework/scope.h"

namespace plo {

using Feeds = std::vector<std::pair<Var, Tensor>>;

// Runs programs in one context. On CUDA a run only queues work on the context's stream.
class Executor {
 public:
  // Throws a RuntimeError if the place cannot be used.
  explicit Executor(RunContext context = {});

  // Runs what the fetches need, and every op that writes a persistent variable. Feeds and
  // persistent values on another place are copied over. The results are new tensors. A run that
  // fails leaves the scope as it was.
  std::vector<Tensor> Run(const Program& program, const Feeds& feeds,
                          const std::vector<Var>& fetches, Scope* scope = nullptr) const;

  // Runs one op at once. Inputs are by slot, in declared order, and are never changed. Outputs are
  // likewise; an intermediate one is left empty.
  std::vector<std::vector<Tensor>> RunOp(std::string_view type,
                                         const std::vector<std::vector<Tensor>>& inputs,
                                         const AttributeMap& attrs = {}) const;

 private:
  RunContext context_;
};

// Forgets the cached plans and returns the memory that is held for reuse.
void EmptyCache();

namespace detail {

// For the whole process.
Flags GetFlags();
void SetFlags(Flags flags);

// What a thread's runs record of each of their steps.
struct Trace {
  struct Entry {
    std::string op, kernel;
    double seconds;
    size_t bytes;                        // Read and written.
    std::optional<std::string> finding;  // Of the audit.
  };

  int repeats = 1;     // A step is timed over that many runs, which an update in place will show.
  bool audit = false;  // A kernel that fails its audit ends the run with an Error.
  std::vector<Entry> entries;
};

// While this thread has a trace, its runs wait for each kernel and record it there.
void SetTrace(Trace* trace);

}  // namespace detail
}  // namespace plo
