#include "math/dispatch/selection.h"

#include <cstdio>
#include <cstdlib>

namespace plo::detail {
namespace {

void Report(const std::string& line) {
  const char* setting = std::getenv("PLO_VERBOSE");
  if (setting == nullptr || *setting == '\0' || std::string_view(setting) == "0") return;
  std::fprintf(stderr, "plo: %s\n", line.c_str());
}

}  // namespace

void SelectionLog::Declined(const std::string& kernel, const std::string& reason) {
  reasons_.push_back(Format("{} declines: {}", kernel, reason));
  Report(Format("{} on {}: {}", subject_, device_, reasons_.back()));
}

void SelectionLog::Chose(const std::string& kernel) const {
  Report(Format("{} on {}: chose {}", subject_, device_, kernel));
}

void SelectionLog::Fail(const std::vector<std::string>& kernels) const {
  std::string message = forced_.empty()
                            ? Format("no {} kernel takes this case", device_)
                            : Format("the kernel {} cannot run this case on {}", forced_, device_);
  if (!reasons_.empty()) message += " (" + Join(reasons_, "; ") + ")";
  throw Error(ErrorKind::kNotImplemented, "{}. Kernels: {}", message,
              kernels.empty() ? "none" : Join(kernels));
}

}  // namespace plo::detail
