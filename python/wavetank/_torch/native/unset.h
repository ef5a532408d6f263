// The memory of `torch.empty`. Every bit is set, which is a NaN in all the usual float types, so that a kernel which
// counts on zeros gives a wrong answer here as it would on a GPU.
#pragma once

#include <c10/core/Storage.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <mutex>

#include "emulator.h"

namespace wavetank {

// A file of that pattern. A large tensor is private mappings of it, one after another, so that a page takes memory only
// once it is written.
class Pattern {
 public:
  // Gives `storage` the pattern, in its own bytes or in new ones.
  void cover(const c10::Storage& storage) {
    const size_t size = storage.nbytes();
    void* start = size > LARGEST_FILLED ? map(size) : nullptr;
    if (start != nullptr) {
      const auto unmap = [](void* context) {
        const std::unique_ptr<Mapping> mapping(static_cast<Mapping*>(context));
        munmap(mapping->start, mapping->size);
      };
      storage.set_data_ptr_noswap({start, new Mapping{start, size}, unmap, c10::kCPU});
    } else if (size > 0) {
      std::memset(storage.mutable_data(), BYTE, size);
    }
  }

 private:
  struct Mapping {
    void* start;
    size_t size;
  };

  static constexpr int BYTE = 0xff;
  static constexpr size_t LARGEST_FILLED = size_t{4} << 20;
  // Linux allows a process some 65,000 mappings, which at this size hold 2 TiB.
  static constexpr size_t LONGEST_FILE = size_t{32} << 20;

  // Makes the file at least this long, and says whether it could.
  bool grow(size_t length) {
    const std::lock_guard lock(mutex_);
    if (file_ < 0) file_ = memfd_create("wavetank-unset", MFD_CLOEXEC);
    const std::vector<unsigned char> block(length_ < length ? 1 << 20 : 0, BYTE);
    for (; length_ < length; length_ += block.size()) {
      const ssize_t written = pwrite(file_, block.data(), block.size(), static_cast<off_t>(length_));
      if (written != static_cast<ssize_t>(block.size())) return false;
    }
    return true;
  }

  // Null if Linux refuses.
  void* map(size_t size) {
    if (!grow(std::min(size, LONGEST_FILE))) return nullptr;
    void* start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    for (size_t offset = 0; offset < size; offset += LONGEST_FILE) {
      void* place = static_cast<char*>(start) + offset;
      const size_t length = std::min(size - offset, LONGEST_FILE);
      if (mmap(place, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file_, 0) != place) {
        munmap(start, size);
        return nullptr;
      }
    }
    return start;
  }

  std::mutex mutex_;
  int file_ = -1;
  size_t length_ = 0;
};

}  // namespace wavetank
