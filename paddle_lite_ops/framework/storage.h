#pragma once

// A tensor's memory, and the order of the streams that use it.

#include <atomic>
#include <list>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "math/base/deferred_error.h"
#include "paddle_lite_ops/framework/tensor.h"
#include "paddle_lite_ops/platform/cuda.h"

namespace plo::detail {

// Its streams are Lasting ones.
struct Storage {
  // The end of the last work that a stream other than the home did on the memory.
  struct Visit {
    Stream stream;
    Event end;
  };

  Storage(std::shared_ptr<void> memory, const RunContext& context);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  void ForgetForms();

  const RunContext home;  // The memory is released in the order of this stream.
  const std::shared_ptr<void> data;
  std::atomic<bool> exposed = false;  // It may be written at any time, without an Access.

  std::mutex mutex;
  Stream writer;
  std::shared_ptr<void> writer_owner;
  std::vector<Visit> visits;
  bool lent = false;                      // To a stream whose work on it has no known end.
  bool in_graph = false;                  // A graph writes it, on any stream.
  std::shared_ptr<DeferredInbox> author;  // That of the thread whose run gave it.
  std::list<std::pair<std::string, Tensor>> forms;  // The most recently used first.
};

// One stream's work on some tensors: name them, Begin, and queue the work while this lives. It
// follows earlier writes, a write follows earlier reads too, and no memory is reused before it
// ends. The context's device must be the current one.
class Access {
 public:
  explicit Access(const RunContext& context);
  ~Access();
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;

  bool capturing() const { return capturing_; }

  void Read(const Tensor& tensor);
  void Write(const Tensor& tensor);
  void Begin();

  // Once the work is queued, for a new tensor that it writes.
  void NoteResult(const Tensor& tensor) const;

 private:
  void Follow(Stream stream, const std::shared_ptr<void>& owner);
  void Follow(const Event& event);
  void LeaveVisits();

  const RunContext& context_;
  const Stream lasting_;
  const bool capturing_;
  std::vector<std::pair<Stream, std::shared_ptr<void>>> streams_;
  std::vector<Event> events_;
  std::vector<std::shared_ptr<Storage>> visited_, written_;
};

}  // namespace plo::detail
