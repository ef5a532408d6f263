// The calls into wavetank's HIP library, and the errors that reach the user. `crates/hip/src/adapter` is the other
// side.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <array>
#include <cstdint>
#include <string>

namespace wavetank {

// A stream or an event. torch's id of a stream is its handle.
using Handle = int64_t;

struct Found {
  void* host;
  uint64_t size;
  uint32_t is_on_device;
  int32_t ordinal;
};

struct GivenStorage {
  void** home;
  uint64_t size;
  const char* element;
  const int64_t* lengths;
  uint32_t rank;
  bool is_pinned;
  bool is_unset;
};

struct GivenOperand {
  const void* address;
  uint64_t element_size;
  const int64_t* lengths;
  const int64_t* strides;
  uint32_t rank;
  bool is_read;
  bool is_written;
};

struct GivenOperator {
  const char* name;
  const GivenOperand* operands;
  uint32_t operand_count;
  bool is_conservative;
};

extern "C" {
int wavetankLend(void** address, const GivenStorage* storage, void (*release)(void*), void* context);
int wavetankDevice();
int wavetankDeviceCount();
int wavetankFix(const void* address);
int wavetankTakeBack(void* address);
int wavetankFind(Found* found, const void* address);
int wavetankAvailable(uint64_t* bytes);
int wavetankBlockLaunches(void* (*release)(), void (*acquire)(void*));
int wavetankIsTraced(bool* answer);
int wavetankAwaitTurn(Handle stream);
int wavetankRecordOperator(Handle stream, const GivenOperator* description, uint64_t nanoseconds);
int wavetankCaptureOperator(Handle stream, const GivenOperator* description, void (*function)(void*), void* data);
int wavetankRemark(const char* text);
const char* wavetankLastCause();

const char* hipGetErrorString(int code);
int hipSetDevice(int device);
int hipDeviceSynchronize();
int hipDeviceTotalMem(size_t* bytes, int device);
int hipStreamCreateWithPriority(Handle* stream, unsigned flags, int priority);
int hipStreamGetCaptureInfo(Handle stream, unsigned* status, uint64_t* id);
int hipStreamQuery(Handle stream);
int hipStreamSynchronize(Handle stream);
int hipStreamWaitEvent(Handle stream, void* event, unsigned flags);
int hipEventCreateWithFlags(void** event, unsigned flags);
int hipEventDestroy(void* event);
int hipEventElapsedTime(float* milliseconds, void* start, void* end);
int hipEventQuery(void* event);
int hipEventRecord(void* event, Handle stream);
int hipEventSynchronize(void* event);
}

constexpr int OUT_OF_MEMORY = 2;
constexpr int NOT_READY = 600;
constexpr int CAPTURE_INVALIDATED = 901;

inline void check(int code) {
  if (code == 0) return;
  const std::string cause = wavetankLastCause();
  TORCH_CHECK(false, "HIP error: ", hipGetErrorString(code), cause.empty() ? "" : ": ", cause);
}

constexpr size_t MOST_GPUS = 8;

// The thread's current GPU, which is HIP's own.
inline c10::DeviceIndex current_ordinal() { return static_cast<c10::DeviceIndex>(wavetankDevice()); }
inline c10::Device gpu() { return {c10::kCUDA, current_ordinal()}; }

// As in torch, a negative index stands for the current GPU.
inline c10::DeviceIndex checked_ordinal(c10::DeviceIndex index) {
  const c10::DeviceIndex current = current_ordinal();
  if (index < 0 || index == current) return current;
  TORCH_CHECK(
      index < wavetankDeviceCount(), "HIP error: invalid device ordinal: there is no cuda:", static_cast<int>(index),
      ", since this process sees ", wavetankDeviceCount(), " emulated GPU(s); `wavetank run --gpus` sets their number");
  return index;
}

// Returns the GPU that was current.
inline c10::DeviceIndex exchange_ordinal(c10::DeviceIndex index) {
  const c10::DeviceIndex before = current_ordinal();
  if (index >= 0 && index != before) check(hipSetDevice(checked_ordinal(index)));
  return before;
}

// Makes a GPU the current one for as long as it lasts.
class OnGpu {
 public:
  explicit OnGpu(c10::DeviceIndex index) : before_(exchange_ordinal(index)) {}
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

  ~OnGpu() {
    if (before_ != current_ordinal()) hipSetDevice(before_);
  }

 private:
  c10::DeviceIndex before_;
};

// For a call that asks whether something has finished.
inline bool is_ready(int code) {
  if (code != NOT_READY) check(code);
  return code != NOT_READY;
}

// Raises `wavetank.Unsupported`. Only Python can make one, so an operator that is written in Python does.
[[noreturn]] inline void refuse(const std::string& what) {
  torch::jit::Stack stack{what};
  c10::Dispatcher::singleton().findSchemaOrThrow("wavetank::refuse", "").callBoxed(stack);
  TORCH_CHECK_NOT_IMPLEMENTED(false, "wavetank does not support ", what);
}

// For state that tensors still need while the process is ending.
template <class T>
T& immortal() {
  static T& value = *new T;
  return value;
}

// One such value for each GPU.
template <class T>
T& of_gpu(c10::DeviceIndex index = -1) {
  return immortal<std::array<T, MOST_GPUS>>().at(checked_ordinal(index));
}

}  // namespace wavetank
