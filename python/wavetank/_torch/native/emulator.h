// The calls into wavetank's HIP library, and the errors that reach the user. `crates/hip/src/adapter` is the other
// side.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <cstdint>
#include <string>

namespace wavetank {

// A stream or an event. torch's id of a stream is its handle.
using Handle = int64_t;

struct Found {
  void* host;
  uint64_t size;
  uint32_t is_on_device;
};

struct GivenStorage {
  void* host;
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

inline c10::Device gpu() { return {c10::kCUDA, 0}; }

inline void check_ordinal(c10::DeviceIndex index) {
  TORCH_CHECK(index <= 0, "HIP error: invalid device ordinal: there is no cuda:", static_cast<int>(index),
              ", since wavetank emulates one GPU");
}

inline void check(int code) {
  if (code == 0) return;
  const std::string cause = wavetankLastCause();
  TORCH_CHECK(false, "HIP error: ", hipGetErrorString(code), cause.empty() ? "" : ": ", cause);
}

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

}  // namespace wavetank
