// What a CUDA graph keeps alive besides HIP's graph.
#pragma once

#include <c10/util/intrusive_ptr.h>

#include <map>
#include <mutex>
#include <vector>

#include "streams.h"

namespace wavetank {

class Capture {
 public:
  // Memory that was allocated in the capture, or one of its operators.
  void keep(c10::intrusive_ptr<c10::intrusive_ptr_target> part) {
    const std::lock_guard lock(mutex_);
    parts_.push_back(std::move(part));
  }

  // An operator is replayed on one of the device's threads, where it cannot raise.
  void fail(const std::string& cause) {
    const std::lock_guard lock(mutex_);
    if (failure_.empty()) failure_ = cause;
  }

  std::string take_failure() {
    const std::lock_guard lock(mutex_);
    return std::exchange(failure_, "");
  }

 private:
  std::mutex mutex_;
  std::vector<c10::intrusive_ptr<c10::intrusive_ptr_target>> parts_;
  std::string failure_;
};

// By HIP's id for each, from the start of the capture until its graph is reset.
class Captures {
 public:
  Capture& add(uint64_t id) {
    const std::lock_guard lock(mutex_);
    return by_id_[id];
  }

  void remove(uint64_t id) {
    const std::lock_guard lock(mutex_);
    by_id_.erase(id);
  }

  // The one that takes the calling thread's work, if any does.
  Capture* current() {
    const uint64_t id = capture_id(current_stream());
    if (id == 0) return nullptr;
    std::unique_lock lock(mutex_);
    const auto found = by_id_.find(id);
    if (found != by_id_.end()) return &found->second;
    lock.unlock();
    refuse("tensors in a stream capture that torch.cuda.CUDAGraph did not begin");
  }

 private:
  std::mutex mutex_;
  std::map<uint64_t, Capture> by_id_;
};

}  // namespace wavetank
