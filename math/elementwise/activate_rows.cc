#include "math/elementwise/activated.h"
#include "math/elementwise/epilogue.h"

namespace plo::detail::cpu {

void ActivateRows(FusedActivation activation, Bounds bounds, float* data, int64_t rows,
                  int64_t width, int64_t pitch) {
  if (width == pitch) width *= std::exchange(rows, 1);
  VisitActivated<float>(activation, bounds, [&](const auto function) {
    WithWidestVectors([&, function, width] {
      for (int64_t row = 0; row < rows; ++row) {
        float* values = data + row * pitch;
        PLO_SIMD
        for (int64_t i = 0; i < width; ++i) values[i] = function(values[i]);
      }
    });
  });
}

}  // namespace plo::detail::cpu
