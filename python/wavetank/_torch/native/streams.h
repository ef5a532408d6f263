// Streams and events, which are HIP's own.
#pragma once

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <array>
#include <memory>
#include <mutex>

#include "emulator.h"

namespace wavetank {

// The handle 0 is the default stream of whichever GPU is current.
inline Handle& current_stream(c10::DeviceIndex index = -1) {
  static thread_local std::array<Handle, MOST_GPUS> streams{};
  return streams.at(checked_ordinal(index));
}

// torch never destroys a stream. As on a GPU, it gets them in rotation from a pool for each priority.
class StreamPools {
 public:
  Handle next(int priority) {
    constexpr unsigned NON_BLOCKING = 1;
    const bool is_urgent = priority < 0;
    const std::lock_guard lock(mutex_);
    Pool& pool = pools_[is_urgent];
    Handle& stream = pool.streams[pool.taken++ % pool.streams.size()];
    if (stream == 0) check(hipStreamCreateWithPriority(&stream, NON_BLOCKING, is_urgent ? -1 : 0));
    return stream;
  }

 private:
  struct Pool {
    std::array<Handle, 32> streams{};
    size_t taken = 0;
  };
  std::mutex mutex_;
  std::array<Pool, 2> pools_;
};

// The id of the capture that takes what is sent to `stream`, or 0.
inline uint64_t capture_id(Handle stream) {
  constexpr unsigned INVALIDATED = 2;
  // The default stream cannot be captured.
  if (stream == 0) return 0;
  unsigned status = 0;
  uint64_t id = 0;
  check(hipStreamGetCaptureInfo(stream, &status, &id));
  if (status == INVALIDATED) check(CAPTURE_INVALIDATED);
  return id;
}

// Makes the current stream of the GPU `later` wait for what is in that of `earlier`.
inline void order_gpus(c10::DeviceIndex earlier, c10::DeviceIndex later) {
  constexpr unsigned DISABLE_TIMING = 2;
  const OnGpu on_earlier(earlier);
  void* event = nullptr;
  check(hipEventCreateWithFlags(&event, DISABLE_TIMING));
  const std::unique_ptr<void, int (*)(void*)> owner(event, hipEventDestroy);
  check(hipEventRecord(event, current_stream()));
  const OnGpu on_later(later);
  check(hipStreamWaitEvent(current_stream(), event, 0));
}

class Guard final : public c10::impl::DeviceGuardImplInterface {
  using Device = c10::Device;
  using DeviceIndex = c10::DeviceIndex;
  using Stream = c10::Stream;

  static Stream named(Device device, Handle stream) {
    return Stream(Stream::UNSAFE, Device(c10::kCUDA, checked_ordinal(device.index())), stream);
  }

 public:
  c10::DeviceType type() const override { return c10::kCUDA; }
  DeviceIndex deviceCount() const noexcept override { return static_cast<DeviceIndex>(wavetankDeviceCount()); }
  Device getDevice() const override { return gpu(); }
  void setDevice(Device device) const override { exchange_ordinal(device.index()); }
  Device exchangeDevice(Device device) const override { return {c10::kCUDA, exchange_ordinal(device.index())}; }

  void uncheckedSetDevice(Device device) const noexcept override {
    if (device.has_index() && device.index() != current_ordinal()) hipSetDevice(device.index());
  }

  void synchronizeDevice(DeviceIndex index) const override {
    const OnGpu on(index);
    check(hipDeviceSynchronize());
  }

  Stream getStream(Device device) const override { return named(device, current_stream(device.index())); }
  Stream getDefaultStream(Device device) const override { return named(device, 0); }

  Stream getNewStream(Device device, int priority) const override {
    const OnGpu on(device.index());
    return named(device, of_gpu<StreamPools>().next(priority));
  }

  Stream exchangeStream(Stream next) const override {
    return named(next.device(), std::exchange(current_stream(next.device_index()), next.id()));
  }

  bool queryStream(const Stream& stream) const override {
    const OnGpu on(stream.device_index());
    return is_ready(hipStreamQuery(stream.id()));
  }

  void synchronizeStream(const Stream& stream) const override {
    const OnGpu on(stream.device_index());
    check(hipStreamSynchronize(stream.id()));
  }

  bool isStreamCapturing(const Stream& stream) const override { return capture_id(stream.id()) != 0; }
  void* getStreamNativeHandle(const Stream stream) const override { return std::bit_cast<void*>(stream.id()); }

  Stream getStreamFromGlobalPool(Device device, bool is_urgent) const override {
    return getNewStream(device, is_urgent ? -1 : 0);
  }

  // An event is made when it is first recorded. Until then it counts as reached.
  void record(void** event, const Stream& stream, DeviceIndex, c10::EventFlag flag) const override {
    constexpr unsigned DISABLE_TIMING = 2;
    const bool is_timed = flag == c10::EventFlag::BACKEND_DEFAULT;
    const OnGpu on(stream.device_index());
    if (*event == nullptr) check(hipEventCreateWithFlags(event, is_timed ? 0 : DISABLE_TIMING));
    check(hipEventRecord(*event, stream.id()));
  }

  void block(void* event, const Stream& stream) const override {
    const OnGpu on(stream.device_index());
    if (event != nullptr) check(hipStreamWaitEvent(stream.id(), event, 0));
  }

  bool queryEvent(void* event) const override { return event == nullptr || is_ready(hipEventQuery(event)); }

  void synchronizeEvent(void* event) const override {
    if (event != nullptr) check(hipEventSynchronize(event));
  }

  void destroyEvent(void* event, DeviceIndex) const noexcept override {
    if (event != nullptr) hipEventDestroy(event);
  }

  double elapsedTime(void* start, void* end, DeviceIndex) const override {
    float milliseconds = 0;
    check(hipEventElapsedTime(&milliseconds, start, end));
    return milliseconds;
  }
};

}  // namespace wavetank
