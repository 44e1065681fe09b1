// The steps of the GPU's resize, run thread by thread on the CPU, against the reference.

#include "math/sampling/resize_tiles.h"

#include <random>

#include "support.h"

namespace plo::detail {
namespace {

using test::Buffer;

AxisRule RandomRule(std::mt19937& random, int longest) {
  const auto below = [&](int bound) { return static_cast<int64_t>(random() % bound); };
  AxisRule rule{.in = 1 + below(longest), .out = 1 + below(longest)};
  if (below(2) == 0) rule.in = RoundUp(rule.in, 8);
  rule.filter = static_cast<Filter>(below(3));
  rule.numerator = static_cast<double>(rule.in);
  rule.denominator = static_cast<double>(rule.out);
  rule.centre = 0.5;
  rule.parameter = -0.5;
  rule.width = below(2) == 0 ? 1 : Max(rule.numerator / rule.denominator, 1.0);
  rule.reach = rule.width * static_cast<double>(rule.filter);
  if (below(6) == 0) {  // A crop that overhangs and runs backwards.
    rule.crops = true;
    rule.shift = rule.numerator * rule.denominator * 0.7;
    rule.numerator *= -0.9;
  }
  return rule;
}

template <typename T>
void Compare(const ResizeProblem& p, const ResizeTiling& tiling, std::mt19937& random) {
  std::vector<T> values(p.from_size());
  for (T& value : values) value = Narrow<T>(random() % 200);
  // Each ends at a guard page if that leaves it aligned.
  const auto shift = [](size_t bytes) { return bytes % 16 == 0; };
  const size_t to_bytes = p.to_size() * sizeof(T);
  const Buffer from(Device::kCPU, test::BytesOf(values), shift(values.size() * sizeof(T)));
  const Buffer expected(Device::kCPU, to_bytes), actual(Device::kCPU, to_bytes, shift(to_bytes));
  const auto plan = PlanPlainResize(p, Device::kCPU).plan();
  plan->run({from.data(), expected.data(), Buffer(Device::kCPU, plan->workspace_size).data(), {}});

  const BandLayout layout(p, sizeof(T) == 8, true);
  const Buffer tables(Device::kCPU, layout.bytes()), shared(Device::kCPU, tiling.shared_bytes, 1);
  const Bands bands = layout.Fill({}, tables.data());
  for (int block = 0; block < tiling.blocks; ++block) {
    memset(shared.data(), 0xff, tiling.shared_bytes);
    const ResizeTile<T> tile(tiling, bands, block, shared.data());
    for (int thread = 0; thread < ResizeTiling::kThreads; ++thread) tile.FindRows(thread);
    for (int thread = 0; thread < ResizeTiling::kThreads; ++thread)
      tile.SumRows(thread, static_cast<const T*>(from.data()));
    for (int thread = 0; thread < ResizeTiling::kThreads; ++thread)
      tile.ResizeRows(thread, static_cast<T*>(actual.data()));
  }
  const std::vector<T> right = expected.Read<T>(), made = actual.Read<T>();
  for (size_t i = 0; i < right.size(); ++i) {
    const double size = std::abs(static_cast<double>(right[i]));
    const double spacing = sizeof(T) == 2 ? size / 128.0 : 0;
    ASSERT_NEAR(made[i], right[i], sizeof(T) == 1 ? 1 : spacing + 1e-5 * (200 + size))
        << "at " << i;
  }
}

TEST(ResizeTiles, EveryFormMatchesTheReference) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::array<int, 9> by_read_width{};
  int with_column_tiles = 0, with_channel_tiles = 0;
  for (int number = 0; number < 400; ++number) {
    SCOPED_TRACE(number);
    const int64_t inner = std::array{1, 1, 1, 3, 4, 21, 64, 136, 150}[random() % 9];
    ResizeProblem p{.outer = 1 + number % 3, .inner = inner};
    if (number % 4 == 0) p.axes[0] = RandomRule(random, 4);
    if (number % 5 != 0) p.axes[1] = RandomRule(random, 9);
    p.axes[2] = RandomRule(random, static_cast<int>(number % 2 == 0 ? 20 : 30 + 2500 / inner));
    p.dtype = ResizedTypes::List()[random() % 5];
    p.backward = IsFloating(p.dtype) && random() % 2 == 0;
    const auto tiling = ResizeTiling::For(p, 1);
    if (!tiling) continue;
    ASSERT_LE(tiling->shared_bytes, 64 << 10);
    ++by_read_width[tiling->read_width];
    with_column_tiles += tiling->column_tiles.divisor() > 1;
    with_channel_tiles += tiling->channel_tiles.divisor() > 1;
    ResizedTypes::Visit(p.dtype, [&]<typename T>() { Compare<T>(p, *tiling, random); });
  }
  for (const int count : {by_read_width[1], by_read_width[4], by_read_width[8], with_column_tiles,
                          with_channel_tiles})
    EXPECT_GT(count, 30);
}

}  // namespace
}  // namespace plo::detail
