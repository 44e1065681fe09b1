#pragma once

// Lets a language binding stop a long run.

namespace plo::detail {

using Checkpoint = void (*)();

// This thread's runs call it between ops, about ten times a second, and end with what it throws.
// They never do so between an optimizer's updates. Returns the previous one.
Checkpoint SetCheckpoint(Checkpoint checkpoint);

}  // namespace plo::detail
