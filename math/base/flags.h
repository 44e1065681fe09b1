#pragma once

namespace plo::detail {

// What a user has traded for speed.
struct Flags {
  bool allow_tf32 = false;  // float32 products may keep only 10 bits of each factor.
  bool autotune = false;    // A library's algorithms are timed, those that do not repeat included.
};

}  // namespace plo::detail
