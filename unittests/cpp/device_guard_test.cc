#include "paddle_lite_ops/platform/device_guard.h"

#include <gtest/gtest.h>

#include <array>

#include "unittests/cpp/support.h"

namespace plo::test {
namespace {

// Three GPUs as one thread sees them, by CUDA's rules. The last cannot be used.
class ThreeGpus : public detail::DeviceCalls {
 public:
  void* Context() override { return current_; }
  void SetContext(void* context) noexcept override { current_ = static_cast<bool*>(context); }
  int DeviceIndex() override {
    return current_ == nullptr ? 0 : static_cast<int>(current_ - has_context.data());
  }

  void SetDevice(int index) override {
    if (index == 2) throw Error(ErrorKind::kRuntime, "GPU 2 is busy");
    current_ = &has_context.at(index);
    *current_ = true;
  }

  std::array<bool, 3> has_context{};

 private:
  bool* current_ = nullptr;
};

TEST(DeviceGuard, MakesNoContextOnTheFirstGpuForWorkOnTheSecond) {
  ThreeGpus gpus;
  {
    const detail::DeviceGuard guard(1, gpus);
    EXPECT_EQ(gpus.DeviceIndex(), 1);
  }
  EXPECT_EQ(gpus.Context(), nullptr);
  EXPECT_EQ(gpus.has_context, (std::array{false, true, false}));
}

TEST(DeviceGuard, GoesBackToTheCallersGpu) {
  ThreeGpus gpus;
  gpus.SetDevice(1);
  {
    const detail::DeviceGuard guard(0, gpus);
    EXPECT_EQ(gpus.DeviceIndex(), 0);
  }
  EXPECT_EQ(gpus.DeviceIndex(), 1);
}

TEST(DeviceGuard, UndoesTheSwitchOfAnAllocator) {
  ThreeGpus gpus;
  gpus.SetDevice(1);
  {
    const detail::DeviceGuard guard(1, gpus);
    gpus.SetDevice(0);
  }
  EXPECT_EQ(gpus.DeviceIndex(), 1);
}

TEST(DeviceGuard, ReportsAFailureToSwitch) {
  ThreeGpus gpus;
  gpus.SetDevice(0);
  EXPECT_EQ(ErrorOf([&] { const detail::DeviceGuard guard(2, gpus); }), "GPU 2 is busy");
  EXPECT_EQ(gpus.DeviceIndex(), 0);
}

}  // namespace
}  // namespace plo::test
