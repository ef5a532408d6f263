// CPU tensors on the bytes of device tensors, for the length of one operator.
//
// The CPU's kernel may do anything to an alias that it is allowed to write: resize its storage, give it another shape
// or another storage. `write_back` repeats that on the device tensor. Tensors that share a storage get aliases that
// share one, so that the kernel's own checks for overlap still work.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include "memory.h"

namespace wavetank {

using at::Tensor;

// Calls `change` on each tensor in `value`, and puts what it returns in its place.
template <class Change>
void change_tensors(c10::IValue& value, const Change& change) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) value = change(value.toTensor());
  } else if (value.isTensorList() || value.isOptionalTensorList()) {
    auto list = value.toList().copy();
    for (size_t index = 0; index < list.size(); index++) {
      c10::IValue item = list.get(index);
      change_tensors(item, change);
      list.set(index, std::move(item));
    }
    value = list;
  }
}

inline std::vector<Tensor> tensors_in(c10::ArrayRef<c10::IValue> values) {
  std::vector<Tensor> tensors;
  for (c10::IValue value : values) {
    change_tensors(value, [&](const Tensor& tensor) { return tensors.emplace_back(tensor); });
  }
  return tensors;
}

inline void copy_shape(const Tensor& to, const Tensor& from) {
  to.unsafeGetTensorImpl()->set_sizes_and_strides(from.sizes(), from.strides(), from.storage_offset());
}

// A tensor like `model`, on `storage`.
inline Tensor twin(const Tensor& model, c10::Storage storage, c10::DispatchKey backend) {
  using Key = c10::DispatchKey;
  c10::DispatchKeySet keys(backend);
  for (const Key key : {Key::Conjugate, Key::Negative, Key::ZeroTensor}) {
    if (model.key_set().has(key)) keys = keys.add(key);
  }
  Tensor made = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, model.dtype());
  copy_shape(made, model);
  return made;
}

struct Use {
  bool is_read = false;
  bool is_written = false;
};

class Aliases {
 public:
  // A tensor that the program sees, which can be on either side, and the one that the CPU's kernel sees.
  struct Operand {
    Tensor given;
    Tensor host;
    Use use;
  };

  // The arguments, and then the results that have been adopted.
  c10::ArrayRef<Operand> operands() const { return operands_; }

  Tensor to_host(const Tensor& given, Use use) {
    for (Operand& operand : operands_) {
      if (!operand.given.is_same(given)) continue;
      operand.use.is_read |= use.is_read;
      operand.use.is_written |= use.is_written;
      return operand.host;
    }
    Tensor host = given;
    if (given.is_cuda()) {
      if (given.layout() != c10::kStrided) refuse(c10::str(given.layout(), " tensors on the device"));
      host = twin(given, to_host(given.storage()), c10::DispatchKey::CPU);
    }
    operands_.push_back({given, host, use});
    return host;
  }

  // It does not own the bytes, so resizing it leaves them alone until `write_back`.
  c10::Storage to_host(const c10::Storage& device) {
    for (const Shared& shared : storages_) {
      if (shared.device.is_alias_of(device)) return shared.host;
    }
    const Block* block = Block::owned_by(device.data_ptr());
    void* bytes = block != nullptr ? block->bytes() : host_address(device.data(), device.nbytes());
    c10::Storage host(c10::Storage::use_byte_size_t(), device.nbytes(), c10::DataPtr(bytes, c10::kCPU),
                      c10::GetCPUAllocator(), device.resizable());
    storages_.push_back({device, host, bytes});
    return host;
  }

  void write_back() {
    for (Shared& shared : storages_) {
      if (shared.host.data() == shared.bytes) continue;
      shared.bytes = shared.host.data();
      shared.device.set_data_ptr_noswap(Block::lend(shared.host));
      shared.device.set_nbytes(shared.host.nbytes());
    }
    for (const auto& [given, host, use] : operands_) {
      if (!use.is_written || !given.is_cuda()) continue;
      c10::Storage storage = to_device(host.storage());
      if (!storage.is_alias_of(given.storage())) given.unsafeGetTensorImpl()->set_storage_keep_dtype(storage);
      const bool has_same_shape = given.sizes() == host.sizes() && given.strides() == host.strides() &&
                                  given.storage_offset() == host.storage_offset();
      if (!has_same_shape) copy_shape(given, host);
    }
  }

  // For a result, after `write_back`.
  Tensor to_device(const Tensor& host, bool is_unset) {
    for (const Operand& operand : operands_) {
      if (operand.host.is_same(host)) return operand.given;
    }
    if (host.layout() != c10::kStrided) refuse("sparse tensors on the device");
    if (host.is_quantized() || host.is_nested()) refuse("quantized or strided nested tensors on the device");
    const Contents contents{.is_unset = is_unset, .tensor = host.unsafeGetTensorImpl()};
    Tensor given = twin(host, to_device(host.storage(), contents), c10::DispatchKey::CUDA);
    operands_.push_back({given, host, {.is_written = true}});
    return given;
  }

 private:
  struct Shared {
    c10::Storage device;
    c10::Storage host;
    // Where the device storage's bytes are.
    const void* bytes;
  };

  c10::Storage to_device(const c10::Storage& host, Contents contents = {}) {
    for (const Shared& shared : storages_) {
      if (shared.host.is_alias_of(host)) return shared.device;
    }
    storages_.push_back({adopt(host, contents), host, host.data()});
    return storages_.back().device;
  }

  c10::SmallVector<Operand, 4> operands_;
  c10::SmallVector<Shared, 4> storages_;
};

}  // namespace wavetank
