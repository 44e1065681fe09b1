#include "paddle_lite_ops/framework/turns.h"

#include <algorithm>
#include <chrono>

#include "paddle_lite_ops/framework/checkpoint.h"

namespace plo::detail {

Turns::Turn::Turn(Turns& turns, bool writes) : turns_(turns) {
  const std::thread::id self = std::this_thread::get_id();
  std::unique_lock lock(turns.mutex_);
  // Behind other threads it would wait for ever, as they wait for its own earlier request.
  position_ =
      turns.queue_.insert(std::ranges::find(turns.queue_, self, &Request::thread), {self, writes});
  const auto is_due = [&] { return turns.CanGrant(position_); };
  while (!is_due() && !turns.changed_.wait_for(lock, std::chrono::milliseconds(20), is_due)) {
    lock.unlock();
    try {
      if (const Checkpoint checkpoint = GetCheckpoint()) checkpoint(true);
    } catch (...) {
      turns.Leave(position_);
      throw;
    }
    lock.lock();
  }
  position_->granted = true;
}

bool Turns::CanGrant(Position request) const {
  bool earlier = true;
  for (const Request& other : queue_) {
    earlier = earlier && &other != &*request;
    const bool conflicts = other.thread != request->thread && (other.writes || request->writes);
    if (conflicts && (earlier || other.granted)) return false;
  }
  return true;
}

void Turns::Leave(Position request) {
  const std::scoped_lock lock(mutex_);
  queue_.erase(request);
  if (!queue_.empty()) changed_.notify_all();
}

}  // namespace plo::detail
