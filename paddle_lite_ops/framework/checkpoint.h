#pragma once

// Lets a language binding stop a long run.

namespace plo::detail {

using Checkpoint = void (*)(bool is_waiting);

// This thread's runs call it about ten times a second, between ops and while they wait for a scope,
// and end with what it throws. The scope is then as it was. Returns the previous one.
Checkpoint SetCheckpoint(Checkpoint checkpoint);
Checkpoint GetCheckpoint();

}  // namespace plo::detail
