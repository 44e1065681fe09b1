#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

namespace plo::detail {

// A lock for readers and writers. They are served in the order of their arrival, so a training loop
// does not starve a save. A thread may ask again while it waits or holds it, as Python's signal
// handlers do in the midst of a run.
class Turns {
  struct Request {
    std::thread::id thread;
    bool writes;
    bool granted = false;
  };
  using Position = std::list<Request>::iterator;

 public:
  class Turn {
   public:
    // Calls the thread's checkpoint while it waits.
    Turn(Turns& turns, bool writes);
    ~Turn() { turns_.Leave(position_); }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    Turns& turns_;
    Position position_;
  };

 private:
  bool CanGrant(Position request) const;
  void Leave(Position request);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Request> queue_;
};

}  // namespace plo::detail
