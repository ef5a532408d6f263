// How torch's device-neutral code learns that there is a GPU.
#pragma once

#include <ATen/detail/CUDAHooksInterface.h>

#include "memory.h"
#include "random.h"

namespace wavetank {

// What is not overridden says no, as in a CPU build: there is no cuDNN, MIOpen or MAGMA.
class Hooks final : public at::CUDAHooksInterface {
 public:
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  int getNumGPUs() const override { return wavetankDeviceCount(); }
  c10::DeviceIndex deviceCount() const override { return immortal<Guard>().deviceCount(); }
  c10::DeviceIndex current_device() const override { return current_ordinal(); }
  c10::DeviceIndex getCurrentDevice() const override { return current_ordinal(); }
  void deviceSynchronize(c10::DeviceIndex index) const override { immortal<Guard>().synchronizeDevice(index); }
  std::string showConfig() const override { return "  - an AMD GPU, emulated by wavetank\n"; }

  c10::Device getDeviceFromPtr(void* address) const override {
    const Found found = find(address);
    return found.is_on_device ? c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(found.ordinal)) : gpu();
  }

  c10::Allocator* getCUDADeviceAllocator() const override { return &immortal<DeviceMemory>(); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &immortal<PinnedMemory>(); }

  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return at::make_generator<Random>(index < 0 ? current_ordinal() : index);
  }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return of_gpu<DefaultGenerator>(index).generator;
  }

  bool isPinnedPtr(const void* host) const override {
    Found found{};
    // A data loader's forked workers ask this too, and have no pinned memory.
    return wavetankFind(&found, host) == 0 && found.host != nullptr && !found.is_on_device;
  }

  // torch chooses its hooks as it loads, and has no way to set them. They have no state, so ours can be built over
  // them.
  static void install() {
    static_assert(sizeof(Hooks) == sizeof(void*));
    new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks;
  }
};

}  // namespace wavetank
