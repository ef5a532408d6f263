// DistributedDataParallel times its steps with a timer for its device. The CPU's does for this one.
#pragma once

#include <c10/core/Device.h>
#include <c10/util/Registry.h>

// As much of `reducer_timer.hpp` as it takes to pass a timer on. That header would bring in the whole profiler.
namespace c10d {

class Timer {
 public:
  virtual ~Timer();
};

// A build without `torch.distributed` lacks it.
[[gnu::weak]] TORCH_API c10::Registry<c10::DeviceType, std::unique_ptr<Timer>, c10::Device>* TimerRegistry();

}  // namespace c10d

namespace wavetank {

inline void register_timer() {
  if (&c10d::TimerRegistry == nullptr) return;
  const auto of_cpu = [](c10::Device) { return c10d::TimerRegistry()->Create(c10::kCPU, c10::Device(c10::kCPU)); };
  c10d::TimerRegistry()->Register(c10::kCUDA, of_cpu, c10::REGISTRY_PREFERRED);
}

}  // namespace wavetank
