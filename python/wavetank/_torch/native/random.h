// The device's random generators.
//
// As on a GPU, a generator's state is a seed and an offset, which kernels such as FlagGems' read and advance. The CPU's
// operators need a CPU generator, so each draw seeds a new one from that state, and moves the offset on.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>

#include <cstring>

#include "emulator.h"

namespace wavetank {

class Random final : public c10::GeneratorImpl {
  struct State {
    uint64_t seed = c10::default_rng_seed_val;
    uint64_t offset = 0;
  };

  // A GPU's generator counts groups of four numbers.
  static constexpr uint64_t STEP = 4;

 public:
  explicit Random(c10::DeviceIndex index)
      : GeneratorImpl({c10::kCUDA, index}, c10::DispatchKeySet(c10::DispatchKey::CUDA)) {}

  void set_current_seed(uint64_t seed) override { *state_ = {seed, 0}; }
  uint64_t current_seed() const override { return state_->seed; }
  uint64_t get_offset() const override { return state_->offset; }

  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom());
    return current_seed();
  }

  void set_offset(uint64_t offset) override {
    TORCH_CHECK(offset % STEP == 0, "offset must be a multiple of 4");
    state_->offset = offset;
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase bytes = at::detail::empty_cpu({sizeof(State)}, c10::kByte);
    std::memcpy(bytes.mutable_data_ptr(), state_.get(), sizeof(State));
    return bytes.getIntrusivePtr();
  }

  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof(State), "RNG state is wrong size");
    std::memcpy(state_.get(), bytes.data(), sizeof(State));
  }

  // These share the state rather than copy it.
  c10::intrusive_ptr<GeneratorImpl> graphsafe_get_state() const override {
    auto other = c10::make_intrusive<Random>(device().index());
    other->state_ = state_;
    return other;
  }

  void graphsafe_set_state(const c10::intrusive_ptr<GeneratorImpl>& other) override {
    TORCH_CHECK(other->device().is_cuda(), "Expected a CUDA Generator");
    state_ = static_cast<const Random&>(*other).state_;
  }

  // The CPU generator for one operator. The first after seeding is the CPU's own for that seed.
  at::Generator draw(bool advances) {
    constexpr uint64_t GOLDEN_RATIO = 0x9e3779b97f4a7c15;
    const std::lock_guard lock(mutex_);
    // The CPU's generator uses only the low half of a seed, so the offset's best-mixed bits go there.
    const uint64_t mixed = std::rotl(state_->offset * GOLDEN_RATIO, 32);
    if (advances) state_->offset += STEP;
    return at::detail::createCPUGenerator(state_->seed ^ mixed);
  }

 private:
  GeneratorImpl* clone_impl() const override {
    auto* other = new Random(device().index());
    *other->state_ = *state_;
    return other;
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

// Python makes it, since `torch.cuda.default_generators` must hold it.
struct DefaultGenerator {
  at::Generator generator;
};

}  // namespace wavetank
