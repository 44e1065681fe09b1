#pragma once

#include <cstdint>

#include "math/base/divider.h"

namespace plo::detail {

// A batch of images in either layout, with each plane's positions numbered through.
struct Planes {
  struct Place {
    int64_t image, position, channel;
  };

  PLO_HOST_DEVICE int64_t size() const { return images * positions * channels; }
  PLO_HOST_DEVICE int64_t position_step() const { return last ? channels : 1; }
  PLO_HOST_DEVICE int64_t channel_step() const { return last ? 1 : positions; }

  PLO_HOST_DEVICE int64_t At(int64_t image, int64_t position, int64_t channel) const {
    return image * positions * channels + position * position_step() + channel * channel_step();
  }

  // The inverse of At.
  PLO_HOST_DEVICE Place Locate(int64_t i) const {
    const int64_t inner = last ? channels : positions, middle = last ? positions : channels;
    const int64_t row = Quotient(i, inner), image = Quotient(row, middle);
    const int64_t a = row - image * middle, b = i - row * inner;
    return {image, last ? a : b, last ? b : a};
  }

  int64_t images, positions, channels;
  bool last;  // Whether the channels are.
};

}  // namespace plo::detail
