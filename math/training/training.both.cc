#include "math/training/training.h"

#include <cmath>
#include <numbers>

#include "math/base/deferred_error.h"
#include "math/loops/on_target.h"

namespace plo::detail {
namespace {

template <typename T, bool kNormal>
struct RandomBody {
  using IsScalar = void;

  Seed source;
  double offset, scale;
  T* out;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    const uint64_t seed = source.Now();
    const double unit = kNormal ? std::sqrt(-2 * std::log(1 - Draw(seed, 2 * i))) *
                                      std::cos(2 * std::numbers::pi * Draw(seed, 2 * i + 1))
                                : Draw(seed, i);
    // Fused by name, as only one of the two compilers would do it unasked.
    out[i] = Narrow<T>(std::fma(unit, scale, offset));
  }
};

template <typename T>
struct Step {
  using Wide = Compute<T>;

  explicit Step(const Update& update)
      : parameter(static_cast<T*>(update.parameter)),
        gradient(static_cast<const T*>(update.gradient)),
        rate(update.rate),
        wide_rate(update.rate_dtype == DType::kFloat64),
        weight_decay(static_cast<Wide>(update.weight_decay)),
        master(update.master),
        new_master(update.new_master) {}

  // A master copy counts only while it rounds to the parameter, so whoever else sets that is
  // obeyed.
  PLO_HOST_DEVICE Wide Weight(int64_t i) const {
    const Wide weight = parameter[i];
    if constexpr (sizeof(T) == 2) {
      if (master != nullptr && static_cast<Wide>(Narrow<T>(master[i])) == weight) return master[i];
    }
    return weight;
  }

  PLO_HOST_DEVICE Wide Gradient(int64_t i, Wide weight) const {
    const Wide given = gradient[i];
    return weight_decay == 0 ? given : given + weight_decay * weight;
  }

  PLO_HOST_DEVICE void Descend(int64_t i, Wide weight, Wide direction) const {
    const Wide length = wide_rate ? static_cast<Wide>(*static_cast<const double*>(rate))
                                  : *static_cast<const float*>(rate);
    weight -= length * direction;
    parameter[i] = Narrow<T>(weight);
    if constexpr (sizeof(T) == 2) {
      if (new_master != nullptr) new_master[i] = weight;
    }
  }

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    const Wide weight = Weight(i);
    Descend(i, weight, Gradient(i, weight));
  }

  T* parameter;
  const T* gradient;
  const void* rate;
  bool wide_rate;
  Wide weight_decay;
  const float* master;
  float* new_master;
};

template <typename T>
struct MomentumBody {
  Step<T> step;
  Compute<T> mu;
  bool nesterov;
  Compute<T>* velocity;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    const Compute<T> weight = step.Weight(i), gradient = step.Gradient(i, weight);
    const Compute<T> speed = velocity[i] * mu + gradient;
    velocity[i] = speed;
    step.Descend(i, weight, nesterov ? gradient + mu * speed : speed);
  }
};

template <typename T>
struct AdamBody {
  using Wide = Compute<T>;

  Step<T> step;
  Wide beta1, beta2, epsilon, decay;
  Wide *moment1, *moment2, *beta1_power, *beta2_power;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
    const Wide weight = step.Weight(i), gradient = step.Gradient(i, weight);
    const Wide mean = moment1[i] = beta1 * moment1[i] + (1 - beta1) * gradient;
    const Wide square = moment2[i] = beta2 * moment2[i] + (1 - beta2) * gradient * gradient;
    const Wide direction =
        mean / (1 - *beta1_power) / (std::sqrt(square / (1 - *beta2_power)) + epsilon);
    step.Descend(i, weight, decay == 0 ? direction : direction + decay * weight);
  }
};

template <typename T>
struct AdvancePowers {
  using IsScalar = void;

  AdamBody<T> adam;

  PLO_HOST_DEVICE void operator()(int64_t /*i*/) const {
    *adam.beta1_power *= adam.beta1;
    *adam.beta2_power *= adam.beta2;
  }
};

template <typename Body>
struct UnlessFailed {
  Body body;
  const DeferredCells* errors;

  PLO_HOST_DEVICE void operator()(int64_t i) const {
#ifdef __CUDA_ARCH__
    if (errors != nullptr && errors->any()) return;
#endif
    body(i);
  }
};

template <typename Body>
void UpdateEach(Target target, int64_t count, const Body& body, int64_t work = 1) {
  ForEach(target, count, UnlessFailed<Body>{body, DeferredDetour::Cells()}, work);
}

}  // namespace

void FillUniform(Target target, DType dtype, Seed seed, double low, double high, void* out,
                 int64_t count) {
  Floats::Visit(dtype, [&]<typename T>() {
    ForEach(target, count, RandomBody<T, false>{seed, low, high - low, static_cast<T*>(out)});
  });
}

void FillNormal(Target target, DType dtype, Seed seed, double mean, double deviation, void* out,
                int64_t count) {
  Floats::Visit(dtype, [&]<typename T>() {
    ForEach(target, count, RandomBody<T, true>{seed, mean, deviation, static_cast<T*>(out)}, 16);
  });
}

void Sgd(Target target, const Update& update) {
  Floats::Visit(update.dtype,
                [&]<typename T>() { UpdateEach(target, update.count, Step<T>(update)); });
}

void Momentum(Target target, const Update& update, double mu, bool nesterov, void* velocity) {
  Floats::Visit(update.dtype, [&]<typename T>() {
    using Wide = Compute<T>;
    UpdateEach(target, update.count,
               MomentumBody<T>{Step<T>(update), static_cast<Wide>(mu), nesterov,
                               static_cast<Wide*>(velocity)});
  });
}

void Adam(Target target, const Update& update, const AdamState& state) {
  Floats::Visit(update.dtype, [&]<typename T>() {
    using Wide = Compute<T>;
    const AdamBody<T> body{Step<T>(update),
                           static_cast<Wide>(state.beta1),
                           static_cast<Wide>(state.beta2),
                           static_cast<Wide>(state.epsilon),
                           static_cast<Wide>(state.decoupled_decay),
                           static_cast<Wide*>(state.moment1),
                           static_cast<Wide*>(state.moment2),
                           static_cast<Wide*>(state.beta1_power),
                           static_cast<Wide*>(state.beta2_power)};
    UpdateEach(target, update.count, body, 4);
    UpdateEach(target, 1, AdvancePowers<T>{body});
  });
}

}  // namespace plo::detail
