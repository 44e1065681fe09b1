#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <set>

#include "math/base/float16.h"
#include "math/window/axis.h"
#include "paddle_lite_ops/framework/attribute.h"
#include "paddle_lite_ops/framework/fraction.h"
#include "unittests/cpp/support.h"

namespace plo::test {
namespace {

using math::OutputSize;
using math::PaddingAlgorithm;
using Window = math::Window<>;

std::vector<Window> ManyWindows() {
  std::vector<Window> windows = {{.global = true}};
  for (int64_t k = 1; k <= 7; k += 2) {
    windows.push_back({.ksize = k, .adaptive = true});
    for (int64_t n = 0; n < 216; ++n) {
      Window window{k, n % 3 + 1, n / 3 % 2 + 1, n / 6 % 3 * 2, n / 18 % 2 * 3};
      const int64_t mode = n / 36;
      window.padding_algorithm = static_cast<PaddingAlgorithm>(mode < 4 ? mode : 0);
      window.ceil_mode = mode >= 4;
      window.keep_last_window = mode == 5;
      windows.push_back(window);
    }
  }
  return windows;
}

TEST(OutputSize, FollowsEachRule) {
  EXPECT_EQ(OutputSize(112, Window{3, 2, 1, 1, 1}), 56);
  EXPECT_EQ(OutputSize(7, Window{.ksize = 3, .dilation = 3}), 1);
  EXPECT_EQ(OutputSize(2, Window{.ksize = 3, .stride = 2}), 0);
  Window window{2, 2, 1, 1, 1};
  window.ceil_mode = true;
  EXPECT_EQ(OutputSize(5, window), 3);
  window.keep_last_window = true;
  EXPECT_EQ(OutputSize(5, window), 4);
  window.padding_algorithm = PaddingAlgorithm::kValid;
  EXPECT_EQ(OutputSize(5, window), 2);
  window.padding_algorithm = PaddingAlgorithm::kSame;
  EXPECT_EQ(OutputSize(5, window), 3);
  EXPECT_EQ(OutputSize(5, Window{.ksize = 9, .adaptive = true}), 9);
  EXPECT_EQ(OutputSize(5, Window{.ksize = 9, .global = true, .adaptive = true}), 1);
}

TEST(OutputSize, CeilModeDropsOneWindowAtMost) {
  EXPECT_EQ(OutputSize(2, Window{.pad_end = 4, .ceil_mode = true}), 5);
}

TEST(OutputSize, OnAnUnknownSizeEvaluatesToTheRealOne) {
  for (const Window& window : ManyWindows()) {
    const Dim symbolic = OutputSize(Dim::Unknown("n"), window.As<Dim>());
    for (int64_t n = 1; n < 20; ++n) {
      ASSERT_EQ(symbolic.Evaluate([n](const std::string&) { return n; }), OutputSize(n, window));
    }
  }
}

TEST(Axis, WindowsAndTapAtInvertTaps) {
  for (const Window& window : ManyWindows()) {
    for (int64_t input = 1; input < 14; ++input) {
      if (OutputSize(input, window) < 1) continue;
      const detail::Axis axis = detail::Resolve(input, window);
      std::set<std::array<int64_t, 3>> forward, inverse;
      for (int64_t o = 0; o < axis.output; ++o) {
        ASSERT_LE(axis.Taps(o).end, axis.ksize);
        for (int64_t j = axis.Taps(o).begin; j < axis.Taps(o).end; ++j) {
          forward.insert({o, j, axis.Start(o) + j * axis.dilation});
        }
      }
      for (int64_t i = 0; i < input; ++i) {
        ASSERT_LE(axis.Windows(i).size(), axis.MaxWindows());
        for (int64_t o = axis.Windows(i).begin; o < axis.Windows(i).end; ++o) {
          if (axis.TapAt(o, i) >= 0) inverse.insert({o, axis.TapAt(o, i), i});
        }
      }
      ASSERT_EQ(forward, inverse);
    }
  }
}

TEST(Dim, DividesDownwardsAndRefusesOverflow) {
  EXPECT_EQ((Dim(-7) / 2).value(), -4);
  EXPECT_EQ((Dim(-7) % 2).value(), 1);
  EXPECT_THROW(Dim(INT64_MAX) + 1, Error);
  EXPECT_THROW(Dim(1) / 0, Error);
}

TEST(MinAndMax, KeepAFraction) {
  EXPECT_EQ(Max(2.7F, 0.F), 2.7F);
  EXPECT_EQ(Min(2.5, 3), 2.5);
  EXPECT_EQ(Max(int64_t{2}, 2.5F), 2.5F);
  EXPECT_EQ(Min(Float16(0.5F), Float16(1.F)), 0.5F);
  EXPECT_TRUE(std::isnan(Max(NAN, 0.F)));
  EXPECT_EQ(Max(INT64_MAX, 1), INT64_MAX);
}

// The rule on a known size and on an unknown one, against the same rule on a double.
template <typename Rule>
void ExpectAsOnDoubles(const Rule& rule) {
  const Dim symbolic = rule(Dim::Unknown("n"));
  for (int64_t n = 1; n < 40; ++n) {
    const auto expected = static_cast<int64_t>(std::floor(rule(static_cast<double>(n))));
    EXPECT_EQ(Dim(rule(Dim(n))).value(), expected) << n;
    EXPECT_EQ(symbolic.Evaluate([n](const std::string&) { return n; }), expected) << n;
  }
}

TEST(Dim, KeepsAFloatsFractionUntilTheResultIsASize) {
  ExpectAsOnDoubles([](const auto& n) { return n * 1.5F; });
  ExpectAsOnDoubles([](const auto& n) { return 0.5 * n; });
  ExpectAsOnDoubles([](const auto& n) { return n / 0.75; });
  ExpectAsOnDoubles([](const auto& n) { return n * 0.25 + 0.5; });
  ExpectAsOnDoubles([](const auto& n) { return (n + 0.5) * 2 - n / -2.5; });
  ExpectAsOnDoubles([](const auto& n) { return 100.5 / (n - 7.5); });
  ExpectAsOnDoubles([](const auto& n) { return n * std::sqrt(2.0); });
  ExpectAsOnDoubles([](const auto& n) { return Min(n, 7.5) * 2 + Max(2.5F, n * 0.5) * 2; });
  ExpectAsOnDoubles([](auto n) { return n *= 2.5; });
  ExpectAsOnDoubles([](auto n) { return n /= 0.5; });
  ExpectAsOnDoubles([](auto n) { return n -= 0.5; });
  EXPECT_EQ(Dim(Dim(10) * 0.7F).value(), 7);
  EXPECT_EQ(Dim(Dim(9) * (1.0 / 3)).value(), 3);
  EXPECT_EQ(Dim(Dim(7) % 2.5 * 2).value(), 4);
  EXPECT_EQ(FloorDiv(Dim(7), 1.5).value(), 4);
  const Dim n = Dim::Unknown("n");
  EXPECT_TRUE(Dim(n * 1.0).IsSameAs(n));
}

TEST(Dim, ComparesWithTheWholeFloat) {
  const Dim two = 2;
  EXPECT_TRUE((two < 2.5 && two != 2.5 && 2.5F > two && two == 2.0 && two * 0.75 >= 1.5).is_true());
  EXPECT_TRUE((two == 2.5 || two >= 2.5 || 2.5 <= two || two * 0.75 == 1).is_false());
  const Condition open = Dim::Unknown("n") < 2.5;
  EXPECT_FALSE(open.is_true() || open.is_false());
}

TEST(Dim, RefusesAFloatThatIsNoSize) {
  for (const double bad : {std::nan(""), HUGE_VAL, 1e30}) {
    EXPECT_THROW(Dim(3) * bad, Error);
    EXPECT_THROW(Dim{bad}, Error);
  }
  EXPECT_THROW(Dim(3) * 1e-30, Error);
  EXPECT_THROW(Dim(3) / 0.0, Error);
}

TEST(AttrMaker, CutsNoFloatToAnInteger) {
  detail::AttrInfo info{"factor"};
  const AttrMaker<int> maker(info);
  maker.SetDefault(2.0).GreaterThan(0.0);
  EXPECT_EQ(info.default_value, Attribute(int64_t{2}));
  const char* refusal = "the attribute 'factor' holds integers, so it cannot be declared with 1.5";
  EXPECT_EQ(ErrorOf([&] { maker.SetDefault(1.5); }), refusal);
  EXPECT_EQ(ErrorOf([&] { maker.EqualGreaterThan(1.5F); }), refusal);
}

TEST(Shape, RefusesAnAxisThatItLacks) {
  Shape shape = {2, 3}, scalar;
  EXPECT_THROW(shape[2], Error);
  EXPECT_THROW(shape[-1], Error);
  EXPECT_THROW(shape.erase(shape.end()), Error);
  EXPECT_THROW(scalar.front(), Error);
  EXPECT_THROW(scalar.back(), Error);
  EXPECT_THROW(scalar.pop_back(), Error);
  shape.insert(shape.end(), 4);
  shape.insert(shape.begin(), 2, 1);
  shape.erase(shape.begin(), shape.begin() + 1);
  shape.pop_back();
  EXPECT_EQ(detail::ToText(shape), "[1, 2, 3]");
}

TEST(Dim, ComparisonsWaitForUnknownSizes) {
  const Dim n = Dim::Unknown("n");
  EXPECT_FALSE((n > 0).is_true() || (n > 0).is_false());
  EXPECT_TRUE((n + 2 - 2 == n).is_true());
  EXPECT_TRUE((n > 0 && Dim(1) > 2).is_false());
  EXPECT_TRUE((n > 0 || Dim(3) > 2).is_true());
}

TEST(Dim, ALongChainOfSharedExpressionsStaysCheap) {
  Dim size = Dim::Unknown("n");
  for (int i = 0; i < 500; ++i) size = Max(size, size - 1);
  EXPECT_EQ(size.Evaluate([](const std::string&) { return 5; }), 5);
  for (int i = 0; i < 200000; ++i) size = Max(size, size - 1);
  EXPECT_FALSE(size.known());
}

template <typename T>
void ExpectRoundsToNearestEven(uint16_t infinity) {
  for (uint16_t bits = 0; bits + 1 < infinity; ++bits) {
    const float low = detail::BitCast<T>(bits),
                high = detail::BitCast<T>(static_cast<uint16_t>(bits + 1));
    const float middle = low + (high - low) / 2;
    ASSERT_EQ(T(low).bits, bits);
    ASSERT_EQ(T(-low).bits, bits | 0x8000);
    ASSERT_EQ(T(middle).bits, bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(middle, low)).bits, bits);
    ASSERT_EQ(T(std::nextafter(middle, high)).bits, bits + 1);
  }
  EXPECT_EQ(T(INFINITY).bits, infinity);
  EXPECT_TRUE(std::isnan(static_cast<float>(T(NAN))));
}

TEST(Float16, RoundsToNearestEven) {
  ExpectRoundsToNearestEven<Float16>(0x7c00);
  ExpectRoundsToNearestEven<BFloat16>(0x7f80);
  EXPECT_EQ(static_cast<float>(Float16(65519.0F)), 65504.0F);
  EXPECT_EQ(static_cast<float>(Float16(65520.0F)), INFINITY);
}

}  // namespace
}  // namespace plo::test
