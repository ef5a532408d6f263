// A `cuda` device for torch, whose memory is the emulator's and whose operators are the CPU's. These are Python's
// calls.
//
// It is one translation unit, because parsing torch's headers is most of the time that a build takes.

#include "hooks.h"
#include "registration.h"
#include "timer.h"

namespace wavetank {
namespace {

// Returns why `action` failed, or null. The text lasts until this thread's next failure.
template <class Action>
const char* attempt(const Action& action) noexcept {
  static thread_local std::string failure;
  try {
    action();
    return nullptr;
  } catch (const c10::Error& error) {
    failure = error.what_without_backtrace();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  return failure.c_str();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* wavetank_install() {
  return attempt([] {
    constexpr uint8_t HIGHEST_PRIORITY = 255;
    c10::SetAllocator(c10::kCUDA, &immortal<DeviceMemory>(), HIGHEST_PRIORITY);
    c10::impl::registerDeviceGuard(c10::kCUDA, &immortal<Guard>());
    Hooks::install();
    register_operators();
    register_timer();
  });
}

const char* wavetank_set_default_generator(c10::GeneratorImpl* generator) {
  return attempt([&] {
    TORCH_CHECK(dynamic_cast<Random*>(generator) != nullptr, "torch did not take wavetank's hooks");
    immortal<std::array<DefaultGenerator, MOST_GPUS>>().at(generator->device().index()).generator =
        at::Generator(c10::intrusive_ptr<c10::GeneratorImpl>::reclaim_copy(generator));
  });
}

// Python has checked these indices.
Handle wavetank_current_stream(c10::DeviceIndex index) { return current_stream(index); }

void wavetank_set_current_stream(c10::DeviceIndex index, Handle stream) { current_stream(index) = stream; }

const char* wavetank_check_ordinal(c10::DeviceIndex index) {
  return attempt([&] { checked_ordinal(index); });
}

// torch resizes a device storage with NVIDIA's runtime, so Python makes a new one and has them trade places.
const char* wavetank_swap_storages(c10::StorageImpl* one, c10::StorageImpl* other) {
  return attempt([&] {
    const size_t size = one->nbytes();
    one->set_nbytes(other->nbytes());
    other->set_nbytes(size);
    std::swap(one->mutable_data_ptr(), other->mutable_data_ptr());
  });
}

// Moves a host storage's bytes into a device storage, which gets a new address.
const char* wavetank_move_bytes(c10::StorageImpl* device, c10::StorageImpl* host) {
  return attempt([&] {
    // The device's threads can be the last to hold them, and must not touch a storage that Python has seen.
    const size_t size = host->nbytes();
    const c10::Storage bytes(c10::Storage::use_byte_size_t(), size, host->set_data_ptr({nullptr, c10::kCPU}));
    host->set_nbytes(0);
    const OnGpu on(device->device().index());
    device->set_data_ptr_noswap(Block::lend(bytes));
    check(wavetankFix(device->data()));
    device->set_nbytes(size);
  });
}

const char* wavetank_add_capture(uint64_t id) {
  return attempt([&] { immortal<Captures>().add(id); });
}

const char* wavetank_remove_capture(uint64_t id) {
  return attempt([&] { immortal<Captures>().remove(id); });
}

// Fails if an operator did when the capture's graph was last replayed.
const char* wavetank_check_replay(uint64_t id) {
  return attempt([&] {
    const std::string failure = immortal<Captures>().add(id).take_failure();
    TORCH_CHECK(failure.empty(), failure);
  });
}
}
#pragma GCC visibility pop

}  // namespace wavetank
