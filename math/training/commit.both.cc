#include "math/training/commit.h"

#include <algorithm>
#include <cstring>

#include "math/loops/on_target.h"

namespace plo::detail {
namespace {

// As many as fit a kernel's arguments.
constexpr size_t kPiecesAtOnce = 128;

struct CopyPiecesBody {
  using IsScalar = void;

  std::array<Piece, kPiecesAtOnce> pieces;
  int64_t lanes;  // The threads to a piece.
  const DeferredCells* errors;
  When when;

  template <typename Word>
  PLO_HOST_DEVICE void Copy(const Piece& piece, int64_t lane) const {
    for (size_t i = lane; i < piece.bytes / sizeof(Word); i += lanes)
      static_cast<Word*>(piece.to)[i] = static_cast<const Word*>(piece.from)[i];
  }

  PLO_HOST_DEVICE void operator()(int64_t thread) const {
    if ((errors != nullptr && errors->any()) != (when == When::kFailed)) return;
    const Piece& piece = pieces[thread / lanes];
    const size_t low_bits = reinterpret_cast<uintptr_t>(piece.from) |
                            reinterpret_cast<uintptr_t>(piece.to) | piece.bytes;
    low_bits % 4 == 0 ? Copy<uint32_t>(piece, thread % lanes)
                      : Copy<uint8_t>(piece, thread % lanes);
  }
};

struct IncrementBody {
  using IsScalar = void;

  int64_t* count;
  const DeferredCells* errors;

  PLO_HOST_DEVICE void operator()(int64_t /*i*/) const {
    // Unsigned, as a count that a user has set may be about to wrap.
    if (errors == nullptr || !errors->any()) ++*reinterpret_cast<uint64_t*>(count);
  }
};

struct PassOnBody {
  using IsScalar = void;

  const DeferredCells* errors;
  volatile int64_t* records;

  PLO_HOST_DEVICE void operator()(int64_t kind) const {
    if (errors->values[kind] != 0) records[kind] = errors->values[kind];
  }
};

}  // namespace

void CopyPieces(Target target, const std::vector<Piece>& pieces, const DeferredCells* errors,
                When when) {
  if (target.device == Device::kCPU) {
    for (const Piece& piece : pieces) {
      if (piece.bytes != 0 && when == When::kSucceeded) memcpy(piece.to, piece.from, piece.bytes);
    }
    return;
  }
  for (size_t first = 0; first < pieces.size(); first += kPiecesAtOnce) {
    const size_t count = std::min(kPiecesAtOnce, pieces.size() - first);
    CopyPiecesBody body{.errors = errors, .when = when};
    size_t longest = 0;
    for (size_t i = 0; i < count; ++i) {
      body.pieces[i] = pieces[first + i];
      longest = std::max(longest, body.pieces[i].bytes);
    }
    body.lanes = RoundUp(std::clamp<int64_t>(static_cast<int64_t>(longest / 32), 1, 1 << 16), 32);
    ForEach(target, static_cast<int64_t>(count) * body.lanes, body);
  }
}

void Increment(Target target, int64_t* count, const DeferredCells* errors) {
  ForEach(target, 1, IncrementBody{count, errors});
}

void PassOnDeferredErrors(Target target, const DeferredCells* errors) {
  ForEach(target, kDeferredKinds, PassOnBody{errors, DeferredRecord(Deferred{})});
}

}  // namespace plo::detail
