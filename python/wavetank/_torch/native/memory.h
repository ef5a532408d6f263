// Device memory. A CPU storage holds a tensor's bytes, and its data pointer is the address at which kernels see them.
#pragma once

#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Storage.h>
#include <c10/core/TensorImpl.h>

#include <cstring>
#include <mutex>

#include "capture.h"

namespace wavetank {

// The counters behind `torch.cuda.memory_stats`. Nothing is cached, so memory is reserved only by tensors and graphs.
class Statistics {
 public:
  using Counters = c10::CachingDeviceAllocator::DeviceStats;

  void reserve(size_t size) {
    const std::lock_guard lock(mutex_);
    counters_.num_device_alloc++;
    add(counters_.segment, size, 1);
    add(counters_.reserved_bytes, size, rounded(size));
  }

  void unreserve(size_t size) {
    const std::lock_guard lock(mutex_);
    counters_.num_device_free++;
    add(counters_.segment, size, -1);
    add(counters_.reserved_bytes, size, -rounded(size));
  }

  // `change` is 1 when a storage takes the memory, and -1 when it lets go.
  void count(size_t size, int64_t change) {
    const std::lock_guard lock(mutex_);
    add(counters_.allocation, size, change);
    add(counters_.active, size, change);
    add(counters_.allocated_bytes, size, change * rounded(size));
    add(counters_.active_bytes, size, change * rounded(size));
    add(counters_.requested_bytes, size, change * static_cast<int64_t>(size));
  }

  void count_failure() {
    const std::lock_guard lock(mutex_);
    counters_.num_ooms++;
  }

  Counters copy() {
    const std::lock_guard lock(mutex_);
    return counters_;
  }

  void reset(void (c10::CachingAllocator::Stat::*how)()) {
    const std::lock_guard lock(mutex_);
    for (auto* by_pool : {&counters_.segment, &counters_.reserved_bytes, &counters_.allocation, &counters_.active,
                          &counters_.allocated_bytes, &counters_.active_bytes, &counters_.requested_bytes}) {
      for (auto& counter : *by_pool) (counter.*how)();
    }
  }

 private:
  // A GPU's allocator counts in these units.
  static int64_t rounded(size_t size) { return static_cast<int64_t>((size + 511) / 512 * 512); }

  static void add(c10::CachingAllocator::StatArray& by_pool, size_t size, int64_t amount) {
    using Pool = c10::CachingAllocator::StatType;
    constexpr size_t LARGEST_SMALL = 1 << 20;
    for (const Pool pool : {Pool::AGGREGATE, size <= LARGEST_SMALL ? Pool::SMALL_POOL : Pool::LARGE_POOL}) {
      auto& counter = by_pool[static_cast<size_t>(pool)];
      amount > 0 ? counter.increase(amount) : counter.decrease(-amount);
    }
  }

  std::mutex mutex_;
  Counters counters_;
};

inline uint64_t available() {
  uint64_t bytes = 0;
  check(wavetankAvailable(&bytes));
  return bytes;
}

[[noreturn]] inline void run_out_of_memory(const std::string& cause) {
  of_gpu<Statistics>().count_failure();
  TORCH_CHECK_WITH(OutOfMemoryError, false, "HIP out of memory. ", cause);
}

extern "C" {
int Py_IsInitialized();
int PyGILState_Check();
void* PyEval_SaveThread();
void PyEval_RestoreThread(void* state);
}

// With the first tensor, launches begin to wait for their kernels. Python's other threads run meanwhile.
inline void block_launches() {
  const auto release = []() { return Py_IsInitialized() && PyGILState_Check() ? PyEval_SaveThread() : nullptr; };
  const auto acquire = [](void* state) {
    if (state != nullptr) PyEval_RestoreThread(state);
  };
  check(wavetankBlockLaunches(release, acquire));
  check(wavetankRemark("torch's own operators ran on the CPU; only the launches counted here ran on the emulated GPU"));
}

// What is known of a new storage.
struct Contents {
  bool is_pinned = false;
  // Its bytes hold no value yet.
  bool is_unset = false;
  // The tensor that it is made for, if any.
  const c10::TensorImpl* tensor = nullptr;
};

// As Python spells it.
inline const char* type_name(caffe2::TypeMeta type) {
  static thread_local std::array<std::string, c10::NumScalarTypes> names;
  std::string& name = names.at(static_cast<size_t>(type.toScalarType()));
  if (name.empty()) name = c10::getDtypeNames(type.toScalarType()).first;
  return name.c_str();
}

// A CPU storage that kernels can reach.
class Block final : public c10::intrusive_ptr_target {
 public:
  Block(c10::Storage host, Contents contents)
      : host_(std::move(host)), bytes_(host_.mutable_data()), is_pinned_(contents.is_pinned) {
    static const bool launches_block [[maybe_unused]] = [] {
      block_launches();
      return true;
    }();
    // A launch on another thread can be using the bytes when the block dies, so the emulator holds them too.
    void* loan = c10::Storage(host_).unsafeReleaseStorageImpl();
    const auto release = [](void* lent) { c10::raw::intrusive_ptr::decref(static_cast<c10::StorageImpl*>(lent)); };
    const c10::TensorImpl* tensor = contents.tensor;
    const GivenStorage given{.home = &bytes_,
                             .size = size(),
                             .element = tensor != nullptr ? type_name(tensor->dtype()) : nullptr,
                             .lengths = tensor != nullptr ? tensor->sizes().data() : nullptr,
                             .rank = tensor != nullptr ? static_cast<uint32_t>(tensor->dim()) : 0,
                             .is_pinned = is_pinned_,
                             .is_unset = contents.is_unset};
    const int code = wavetankLend(&address_, &given, release, loan);
    if (code == OUT_OF_MEMORY)
      run_out_of_memory(c10::str("Tried to allocate ", size(), " bytes, and ", available(), " are free"));
    check(code);
    if (!is_pinned_) statistics_.reserve(size());
  }

  ~Block() override {
    wavetankTakeBack(address_);
    if (!is_pinned_) statistics_.unreserve(size());
  }

  void* bytes() const { return bytes_; }
  size_t size() const { return host_.nbytes(); }

  // Makes a block of `host`, and the pointer that owns it.
  static c10::DataPtr lend(const c10::Storage& host, Contents contents = {}) {
    const c10::Device device = contents.is_pinned ? c10::Device(c10::kCPU) : gpu();
    if (host.nbytes() == 0 || host.data() == nullptr) return {nullptr, device};
    auto block = c10::make_intrusive<Block>(host, contents);
    // A graph's kernels hold only the address.
    if (Capture* capture = immortal<Captures>().current()) capture->keep(block);
    if (!contents.is_pinned) block->statistics_.count(block->size(), 1);
    void* address = block->address_;
    return {address, block.release(), let_go, device};
  }

  // Null unless `pointer` came from `lend`.
  static const Block* owned_by(const c10::DataPtr& pointer) { return pointer.cast_context<Block>(let_go); }

 private:
  static void let_go(void* context) {
    const auto block = c10::intrusive_ptr<Block>::reclaim(static_cast<Block*>(context));
    if (!block->is_pinned_) block->statistics_.count(block->size(), -1);
  }

  c10::Storage host_;
  // The emulator changes this when it moves the bytes to share them with another process.
  void* bytes_;
  bool is_pinned_;
  Statistics& statistics_ = of_gpu<Statistics>();
  void* address_ = nullptr;
};

inline Found find(const void* address) {
  Found found{};
  check(wavetankFind(&found, address));
  return found;
}

// Where the host finds `size` bytes of the device's. They need not be a tensor's: DLPack brings in any allocation.
inline void* host_address(const void* address, size_t size) {
  if (address == nullptr || size == 0) return nullptr;
  const Found found = find(address);
  TORCH_CHECK(size <= found.size, "a device tensor's ", size, " bytes at ", address, " are not within an allocation");
  return found.host;
}

inline c10::Storage new_host_storage(size_t size) {
  return {c10::Storage::use_byte_size_t(), size, c10::GetCPUAllocator(), /*resizable=*/true};
}

class DeviceMemory final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t size) override { return Block::lend(new_host_storage(size)); }

  void copy_data(void* to, const void* from, size_t size) const override {
    if (size > 0) std::memcpy(host_address(to, size), host_address(from, size), size);
  }

  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t) override {}
  // Freed memory is never handed out while a task could still use it.
  void recordStream(const c10::DataPtr&, c10::Stream) override {}

  Statistics::Counters getDeviceStats(c10::DeviceIndex index) override { return of_gpu<Statistics>(index).copy(); }

  void resetAccumulatedStats(c10::DeviceIndex index) override {
    of_gpu<Statistics>(index).reset(&c10::CachingAllocator::Stat::reset_accumulated);
  }

  void resetPeakStats(c10::DeviceIndex index) override {
    of_gpu<Statistics>(index).reset(&c10::CachingAllocator::Stat::reset_peak);
  }

  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex index) override {
    const OnGpu on(index);
    size_t total = 0;
    check(hipDeviceTotalMem(&total, current_ordinal()));
    return {available(), total};
  }
};

class PinnedMemory final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t size) override { return Block::lend(new_host_storage(size), {.is_pinned = true}); }
  void copy_data(void* to, const void* from, size_t size) const override { default_copy_data(to, from, size); }
};

// Makes device memory of a result that the CPU has computed, without copying it.
inline c10::Storage adopt(const c10::Storage& host, Contents contents) {
  return {c10::Storage::use_byte_size_t(), host.nbytes(), Block::lend(host, contents), &immortal<DeviceMemory>(),
          /*resizable=*/true};
}

}  // namespace wavetank
