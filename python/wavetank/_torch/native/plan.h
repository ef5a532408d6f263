// What is known of an operator before it is called, and how the CPU computes it.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <string_view>

#include "precision.h"
#include "random.h"

namespace wavetank {

class Plan {
  using Names = std::initializer_list<std::string_view>;

 public:
  explicit Plan(const c10::OperatorHandle& handle)
      : op(handle), name(std::string_view(op.operator_name().name).substr(std::string_view("aten::").size())) {
    const bool overwrites = is_one_of({"copy_", "fill_", "zero_", "normal_", "uniform_", "random_", "bernoulli_"});
    for (const c10::Argument& parameter : op.schema().arguments()) {
      const bool is_written = parameter.alias_info() && parameter.alias_info()->isWrite();
      if (parameter.name() == "generator") generator = uses.size();
      uses.push_back({.is_read = !(is_written && (overwrites || parameter.is_out())), .is_written = is_written});
    }
  }

  // Runs the CPU's kernel on the arguments at the top of `stack`, which are host tensors.
  void compute(Stack& stack) const {
    // The device's tensors have already been through these layers.
    const c10::impl::ExcludeDispatchKeyGuard plain(c10::autocast_dispatch_keyset |
                                                   c10::autograd_dispatch_keyset_with_ADInplaceOrView);
    const size_t first = stack.size() - uses.size();
    widening_ != nullptr ? WidenedCall(op, *widening_).run(stack) : call_cpu(op, &stack);
    if (!is_convolution_) return;
    // Without cuDNN or MIOpen, torch.compile expects these strides.
    for (size_t index = first; index < stack.size(); index++) {
      change_tensors(stack[index], [](const Tensor& result) { return result.contiguous(); });
    }
  }

  // Whether the host would wait for the stream on a GPU, because it needs a value or a shape that depends on the data.
  bool makes_host_wait(c10::ArrayRef<c10::IValue> arguments) const {
    if (is_copy) {
      const bool crosses = arguments[0].toTensor().is_cuda() != arguments[1].toTensor().is_cuda();
      return crosses && !arguments[2].toBool();
    }
    if (!depends_on_data_) return false;
    if (name == "index") {
      const auto is_mask = [](const Tensor& index) { return index.is_cuda() && index.element_size() == 1; };
      return std::ranges::any_of(tensors_in(arguments[1]), is_mask);
    }
    const auto given_size = op.schema().argumentIndexWithName("output_size");
    return !given_size || arguments[*given_size].isNone();
  }

  c10::OperatorHandle op;
  // Without the namespace or the overload.
  std::string_view name;
  // For each parameter.
  std::vector<Use> uses;
  std::optional<size_t> generator;
  // Its tensors may be on either side.
  bool is_copy = name == "copy_";
  // It allocates or changes a shape, which is no work for a stream.
  bool only_arranges = is_one_of({"empty", "empty_strided", "resize_", "set_", "is_set_to", "_efficientzerotensor"});
  // It may touch only a part of its tensors. Many gradients take a tensor only for its shape.
  bool is_conservative = mentions({"index", "gather", "scatter", "embedding", "take", "put", "masked", "backward"});

 private:
  bool is_one_of(Names names) const { return std::ranges::find(names, name) != names.end(); }

  bool mentions(Names words) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return name.find(word) != name.npos; });
  }

  const Widening* widening_ = widening_for(name);
  bool is_convolution_ = is_one_of({"convolution", "_convolution", "convolution_backward"});
  bool depends_on_data_ = op.hasTag(at::Tag::data_dependent_output) || op.hasTag(at::Tag::dynamic_output_shape);
};

// An operator's tensors, as the emulator takes them. It borrows from `aliases`.
class Description {
 public:
  Description(const Plan& plan, const Aliases& aliases) {
    for (const auto& [given, host, use] : aliases.operands()) {
      if (!given.has_storage() || given.storage().data() == nullptr) continue;
      const auto* start = static_cast<const char*>(given.storage().data());
      operands_.push_back({.address = start + given.storage_offset() * given.element_size(),
                           .element_size = static_cast<uint64_t>(given.element_size()),
                           .lengths = given.sizes().data(),
                           .strides = given.strides().data(),
                           .rank = static_cast<uint32_t>(given.dim()),
                           .is_read = use.is_read,
                           .is_written = use.is_written});
    }
    operator_ = {.name = plan.op.operator_name().name.c_str(),
                 .operands = operands_.data(),
                 .operand_count = static_cast<uint32_t>(operands_.size()),
                 .is_conservative = plan.is_conservative};
  }

  const GivenOperator* get() const { return &operator_; }

 private:
  std::vector<GivenOperand> operands_;
  GivenOperator operator_{};
};

}  // namespace wavetank
