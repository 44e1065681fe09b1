#pragma once

// Functions of float and double for a loop's body. On the CPU the standard ones are calls, which
// keep a loop scalar; the float ones here vectorise, and are within 2 units in the last place.

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <tuple>

#include "math/base/float16.h"
#include "math/cpu/widest.h"

namespace plo {
namespace detail::branchless {

using cpu::Fused;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity(),
                       kNan = std::numeric_limits<float>::quiet_NaN();
// The log of 2, of which small multiples of the first part are exact.
inline constexpr float kLn2High = 0.693359375F, kLn2Low = -2.12194440e-4F;
inline constexpr float kLog2E = 1.44269504F;
// Adding this leaves the nearest integer in the lowest bits.
inline constexpr float kIntegerRounder = 0x1.8p23F;
// Beyond it, exp is infinite or 0.
inline constexpr float kExpReach = 104;
// A Polynomial for exp within half the log of 2 from 0.
inline constexpr std::array kExpSeries = {
    0.0013814555F, 0.00836873603F, 0.04166839F, 0.166665205F, 0.499999934F, 1.F, 1.F};

// The coefficient of the highest power comes first.
template <typename T, typename... Ts>
inline T Polynomial(T x, T highest, Ts... rest) {
  ((highest = Fused<T>(highest, x, rest)), ...);
  return highest;
}

inline float PowerOfTwo(int32_t n) { return BitCast<float>(static_cast<uint32_t>(n + 127) << 23); }

// The value or 0. As a choice, the compiler would move the work around it into its branches.
inline float Keeping(bool keeps, float value) {
  return BitCast<float>(BitCast<uint32_t>(value) & -static_cast<uint32_t>(keeps));
}

// exp(x) is fraction * 2^power, for x of up to a few hundred.
struct Exponential {
  explicit Exponential(float x) {
    const float rounded = Fused(x, kLog2E, kIntegerRounder), n = rounded - kIntegerRounder;
    const float r = Fused(n, -kLn2Low, Fused(n, -kLn2High, x));
    fraction = std::apply([r](auto... terms) { return Polynomial(r, terms...); }, kExpSeries);
    power = static_cast<int32_t>(BitCast<uint32_t>(rounded) - BitCast<uint32_t>(kIntegerRounder));
  }

  // If the result is a normal number.
  float Normal() const { return fraction * PowerOfTwo(power); }

  float fraction;
  int32_t power;
};

inline float Exp(float x) {
  const Exponential parts(x);
  // In two steps, so that subnormal results and infinity come out right. Computing an underflow is
  // slow, so a result of 0 is not computed.
  const int32_t half = parts.power >> 1;
  const bool is_beyond = std::fabs(x) > kExpReach;
  const float result =
      parts.fraction * Keeping(!is_beyond, PowerOfTwo(half)) * PowerOfTwo(parts.power - half);
  return is_beyond ? Keeping(x > 0, kInfinity) : result;
}

// A positive number is mantissa * 2^exponent, with the mantissa within a factor sqrt(2) of 1.
struct Split {
  explicit Split(float x) {
    constexpr uint32_t kLeast = 0x3f3504f3;
    const bool is_subnormal = x < std::numeric_limits<float>::min();
    const uint32_t bits = BitCast<uint32_t>(x * (is_subnormal ? 0x1p24F : 1)) - kLeast;
    mantissa = BitCast<float>((bits & 0x7fffffU) + kLeast);
    exponent = static_cast<float>(static_cast<int32_t>(bits) >> 23) - (is_subnormal ? 24.F : 0.F);
  }

  float mantissa, exponent;
};

inline float Log(float x) {
  const Split split(x);
  // The series of 2 atanh(s), arranged so that the exact f is added last.
  const float f = split.mantissa - 1, s = f / (2 + f), z = s * s, half_square = 0.5F * f * f;
  const float rest = z * Polynomial(z, 2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3);
  const float small = Fused(s, half_square + rest, Fused(split.exponent, kLn2Low, -half_square));
  const float result = Fused(split.exponent, kLn2High, small + f);
  return x > 0 ? (x < kInfinity ? result : x) : (x == 0 ? -kInfinity : kNan);
}

inline float Log1p(float x) {
  const float sum = 1 + x;
  return sum == 1 || sum == kInfinity ? x : Log(sum) * (x / (sum - 1));
}

inline float Tanh(float x) {
  const float size = std::fabs(x), z = x * x;
  const float near_zero = size + size * z *
                                     Polynomial(z, -0.00571702579F, 0.0206505685F, -0.0537434917F,
                                                0.133314912F, -0.333332839F);
  const float beyond = size > 10 ? 1 : 1 - 2 / (Exponential(2 * size).Normal() + 1);
  return std::copysign(size < 0.625F ? near_zero : beyond, x);
}

inline float Erf(float x) {
  const float size = std::fabs(x);
  const float near_zero =
      size + size * Polynomial(x * x, 7.88911506e-05F, -0.000802083994F, 0.00518953519F,
                               -0.0268544445F, 0.112836002F, -0.376126271F, 0.128379166F);
  const float log_of_rest =
      Polynomial(size - 1, -1.80489637e-05F, 0.000268138588F, -0.00196584125F, 0.0100007688F,
                 -0.0415420702F, -0.843111466F, -2.63896721F, -1.84960551F);
  return std::copysign(
      size < 1 ? near_zero : (size > 4 ? 1 : 1 - Exponential(log_of_rest).Normal()), x);
}

// The exponent multiplies the logarithm's error, so both steps are in double.
inline float Pow(float x, float y) {
  constexpr double kRounder = 0x1.8p52, kLn2 = 0.6931471805599453;
  const float size = std::fabs(x);
  const Split split(size);
  const float exponent = size == 0 ? -kInfinity : (size < kInfinity ? split.exponent : size);
  const double s = (split.mantissa - 1.0) / (split.mantissa + 1.0);
  const double series = Polynomial(s * s, 2. / 13, 2. / 11, 2. / 9, 2. / 7, 2. / 5, 2. / 3, 2.);
  const double exact = y * (exponent + s * series * (1 / kLn2));
  const double power = exact > 200 ? 200 : (exact < -200 ? -200 : exact);
  const double rounded = power + kRounder, r = (power - (rounded - kRounder)) * kLn2;
  const double fraction =
      Polynomial(r, 1. / 40320, 1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 0.5, 1., 1.);
  const double whole = BitCast<double>((BitCast<uint64_t>(rounded) + 1023) << 52);
  const float magnitude = size == 1 ? 1 : static_cast<float>(fraction * whole);
  const auto is_whole = [](float value) {
    const float positive = std::fabs(value);
    return (positive >= 0x1p23F) | (positive + 0x1p23F - 0x1p23F == positive);
  };
  const float result = std::copysign(magnitude, (is_whole(y) & !is_whole(y / 2)) ? x : 1);
  const bool is_complex = (x < 0) & (x > -kInfinity) & !is_whole(y);
  return y == 0 ? 1 : (is_complex ? kNan : result);
}

}  // namespace detail::branchless

namespace math {

#ifdef __CUDA_ARCH__
#define PLO_FOR_FLOAT(name, standard) std::standard
#else
#define PLO_FOR_FLOAT(name, standard) detail::branchless::name
#endif
#define PLO_FUNCTION(name, standard)                                                      \
  PLO_HOST_DEVICE inline float name(float x) { return PLO_FOR_FLOAT(name, standard)(x); } \
  PLO_HOST_DEVICE inline double name(double x) { return std::standard(x); }

PLO_FUNCTION(Exp, exp)
PLO_FUNCTION(Log, log)
PLO_FUNCTION(Log1p, log1p)
PLO_FUNCTION(Tanh, tanh)
PLO_FUNCTION(Erf, erf)
PLO_HOST_DEVICE inline float Pow(float x, float y) { return PLO_FOR_FLOAT(Pow, pow)(x, y); }
PLO_HOST_DEVICE inline double Pow(double x, double y) { return std::pow(x, y); }

#undef PLO_FUNCTION
#undef PLO_FOR_FLOAT

}  // namespace math
}  // namespace plo
