// Classifies an image with a saved program, without Python:
//
//   classify MODEL IMAGE [MEAN... DEVIATION...]
//
// The model takes float32 [batch, channels, height, width], and its first output is the logits. The
// image is a binary PGM or PPM, which `convert photo.jpg -resize 224x224! photo.ppm` makes. Its
// values are scaled to 0..1, and then by a mean and a deviation for each channel, if given.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <limits>

#include "paddle_lite_ops/runtime.h"

namespace {

int64_t NextNumber(std::istream& file) {
  while ((file >> std::ws).peek() == '#') file.ignore(std::numeric_limits<int>::max(), '\n');
  int64_t number = 0;
  file >> number;
  return number;
}

plo::Tensor ReadImage(const std::string& path, const std::vector<float>& scaling) {
  std::ifstream file(path, std::ios::binary);
  std::string kind;
  PLO_ENFORCE(file >> kind && (kind == "P5" || kind == "P6"), "'{}' is no binary PGM or PPM", path);
  const int64_t channels = kind == "P5" ? 1 : 3, width = NextNumber(file),
                height = NextNumber(file), brightest = NextNumber(file);
  PLO_ENFORCE(brightest > 0 && brightest < 256, "'{}' must have 8 bits to a value", path);
  PLO_ENFORCE(scaling.empty() || std::ssize(scaling) == 2 * channels,
              "give {} means and as many deviations", channels);
  file.get();

  // The file holds pixel after pixel, which is the channels-last order.
  plo::Tensor image(
      {{1, channels, height, width}, plo::DType::kFloat32, plo::MemoryOrder::kChannelsLast}, {});
  auto* values = static_cast<float*>(image.data());
  for (int64_t i = 0; i < image.numel(); ++i) {
    values[i] = static_cast<float>(file.get()) / static_cast<float>(brightest);
    PLO_ENFORCE(file, "'{}' is truncated", path);
    if (!scaling.empty())
      values[i] = (values[i] - scaling[i % channels]) / scaling[channels + i % channels];
  }
  return image;
}

}  // namespace

int main(int argc, char** argv) try {
  PLO_ENFORCE(argc >= 3, "usage: classify MODEL IMAGE [MEAN... DEVIATION...]");
  std::vector<float> scaling;
  for (int i = 3; i < argc; ++i) scaling.push_back(std::stof(argv[i]));

  plo::Scope scope;
  const plo::LoadedProgram model = plo::Load(argv[1], scope, {.for_test = true});
  PLO_ENFORCE(!model.inputs.empty() && !model.outputs.empty(),
              "the model must have an input, and be saved with a fetch_list");
  const plo::Tensor logits =
      plo::Executor().Run(*model.program, {{model.inputs[0], ReadImage(argv[2], scaling)}},
                          {model.outputs[0]}, &scope)[0];

  PLO_ENFORCE(logits.dtype() == plo::DType::kFloat32, "the logits must be float32");
  const auto* scores = static_cast<const float*>(logits.data());
  std::cout.precision(std::numeric_limits<float>::max_digits10);
  for (int64_t i = 0; i < logits.numel(); ++i) std::cout << scores[i] << ' ';
  std::cout << "\nclass " << std::max_element(scores, scores + logits.numel()) - scores << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
