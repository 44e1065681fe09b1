#include "paddle_lite_ops/platform/fork.h"

#include <pthread.h>

#include <vector>

namespace plo::detail {
namespace {

std::mutex list_mutex;

std::vector<std::mutex*>& Guarded() {
  static auto* const kGuarded = new std::vector<std::mutex*>;
  return *kGuarded;
}

void LockAll() {
  list_mutex.lock();
  for (std::mutex* mutex : Guarded()) mutex->lock();
}

void UnlockAll() {
  for (std::mutex* mutex : Guarded()) mutex->unlock();
  list_mutex.unlock();
}

[[maybe_unused]] const int kForkWatch = pthread_atfork(LockAll, UnlockAll, UnlockAll);

}  // namespace

void GuardAgainstFork(std::mutex& mutex) {
  const std::scoped_lock lock(list_mutex);
  Guarded().push_back(&mutex);
}

}  // namespace plo::detail
