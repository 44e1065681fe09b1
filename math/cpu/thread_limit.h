#pragma once

namespace plo::detail::cpu {

// Whether the limit on address space leaves room to start so many threads.
bool HasRoomForThreads(int count);

// How many threads this one can have in its next parallel region, up to `wanted`. GNU OpenMP ends
// the process if it cannot start one, as under a limit on address space. `exact` promises that the
// region will have just that many.
int AffordableTeam(int wanted, bool exact);

}  // namespace plo::detail::cpu
