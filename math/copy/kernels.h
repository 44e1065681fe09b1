#pragma once

// What each device does for the copies. They move words of 1, 2, 4 or 8 bytes.

#include <vector>

#include "math/copy/concat.h"
#include "math/copy/pad.h"
#include "math/loops/strided_index.h"

namespace plo::detail {

// A view whose rows are not adjacent in its memory, though its columns are: a batch of matrices,
// each of which is read in columns and written in rows.
struct Transposition {
  int64_t rows, columns;
  int64_t from_pitch, to_pitch;  // Between the columns that are read, and the rows written.
  StridedIndex from, to;         // Of each matrix.
};

namespace cpu {

void Transpose(const Transposition& matrices, size_t word, const void* from, void* to);

}  // namespace cpu

namespace cuda {

void Gather(Stream stream, const StridedIndex& index, size_t word, const void* from, void* to);
void Transpose(Stream stream, const Transposition& matrices, size_t word, const void* from,
               void* to);
void JoinRows(Stream stream, int64_t rows, int64_t pitch, const std::vector<JoinedPart>& parts,
              void* out);
void Pad(Stream stream, const Padding& padding, size_t word, const void* constant, const void* x,
         void* padded);
bool CanPadTurning(const Padding& padding, size_t word, int64_t channels);
void PadTurning(Stream stream, const Padding& padding, size_t word, int64_t images,
                const void* constant, const void* x, void* padded);
void SumPadded(Stream stream, const Padding& padding, DType dtype, const void* padded, void* x);

}  // namespace cuda
}  // namespace plo::detail
