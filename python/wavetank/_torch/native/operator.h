// The device's kernel for torch's own operators: it runs the CPU's on the same memory, as a task in the current stream.
#pragma once

#include <chrono>

#include "node.h"
#include "unset.h"

namespace wavetank {

// One call. The arguments at the top of the stack become host tensors, and the results become device tensors.
class Call {
 public:
  Call(const Plan& plan, Stack& stack) : plan_(plan), stack_(stack), first_(stack.size() - plan.uses.size()) {}

  void run() {
    const OnGpu on(chosen_gpu());
    // As on a GPU, a copy between two of them is in the source's stream, and in order with the destination's.
    const c10::DeviceIndex peer = plan_.is_copy ? top()[0].toTensor().device().index() : c10::DeviceIndex{-1};
    const bool reaches_peer = peer >= 0 && peer != current_ordinal();
    if (reaches_peer) order_gpus(peer, current_ordinal());
    run_here();
    if (reaches_peer) order_gpus(current_ordinal(), peer);
  }

 private:
  // The one that an argument names, or else that of a copy's source or of the first device tensor.
  c10::DeviceIndex chosen_gpu() const {
    if (plan_.is_copy && top()[1].toTensor().is_cuda()) return top()[1].toTensor().device().index();
    for (const c10::IValue& value : top()) {
      if (value.isDevice() && value.toDevice().is_cuda()) return value.toDevice().index();
    }
    for (const c10::IValue& value : top()) {
      if (value.isTensor() && value.toTensor().is_cuda()) return value.toTensor().device().index();
      if (!value.isTensorList()) continue;
      for (const Tensor& tensor : tensors_in(value)) {
        if (tensor.is_cuda()) return tensor.device().index();
      }
    }
    return -1;
  }

  void run_here() {
    const bool host_waits = plan_.makes_host_wait(top());
    Capture* capture = immortal<Captures>().current();
    // In a capture this fails, with HIP's own error.
    if (host_waits && capture != nullptr) check(hipStreamSynchronize(current_stream()));
    for (size_t index = 0; index < plan_.uses.size(); index++) bring_to_host(index, capture != nullptr);
    if (plan_.only_arranges) {
      arrange(capture != nullptr);
    } else if (capture != nullptr) {
      add_to(*capture);
    } else {
      compute();
    }
    if (host_waits) check(hipStreamSynchronize(current_stream()));
  }

  c10::ArrayRef<c10::IValue> top() const { return c10::ArrayRef(stack_).slice(first_); }

  // As on a GPU, a host tensor can be a scalar or an index.
  void check_side(const Tensor& tensor, size_t parameter) const {
    const bool is_scalar = tensor.dim() == 0 && !plan_.uses[parameter].is_written;
    const bool is_index = stack_[first_ + parameter].isOptionalTensorList();
    TORCH_CHECK(plan_.is_copy || (tensor.is_cuda() ? tensor.device() == gpu() : is_scalar || is_index),
                "Expected all tensors to be on the same device, but found at least two devices, ", gpu(), " and ",
                tensor.device(), "! (when checking argument ", plan_.op.schema().arguments()[parameter].name(),
                " of aten::", plan_.name, ")");
  }

  void bring_to_host(size_t parameter, bool is_captured) {
    c10::IValue& value = stack_[first_ + parameter];
    const Use use = plan_.uses[parameter];
    if (value.isDevice()) {
      value = c10::Device(c10::kCPU);
    } else if (value.isStorage()) {
      TORCH_CHECK(value.toStorage().device() == gpu(), "Attempted to set the storage of a tensor on device \"", gpu(),
                  "\" to a storage on different device \"", value.toStorage().device(), "\"");
      value = aliases_.to_host(value.toStorage());
    } else if (parameter == plan_.generator) {
      generator_ = value.isNone() ? of_gpu<DefaultGenerator>().generator : value.toGenerator();
      TORCH_CHECK(generator_.device().is_cuda(), "Expected a 'cuda' device type for generator but found '",
                  generator_.device().type(), "'");
    }
    change_tensors(value, [&](const Tensor& tensor) {
      check_side(tensor, parameter);
      // A graph holds a host scalar's value, not its address.
      const bool is_frozen = is_captured && tensor.is_cpu() && !plan_.is_copy;
      return aliases_.to_host(is_frozen ? tensor.clone() : tensor, use);
    });
  }

  void bring_to_device(bool is_unset = false) {
    aliases_.write_back();
    for (size_t index = first_; index < stack_.size(); index++) {
      change_tensors(stack_[index], [&](const Tensor& host) { return aliases_.to_device(host, is_unset); });
    }
  }

  void arrange(bool is_captured) {
    plan_.compute(stack_);
    // The forms with `out` only resize.
    const bool is_unset = plan_.name.starts_with("empty") && aliases_.operands().empty();
    if (is_unset && stack_.back().toTensor().has_storage()) {
      const c10::Storage& fresh = stack_.back().toTensor().storage();
      if (!is_captured) immortal<Pattern>().cover(fresh);
      // Captured operators run once on what a kernel has yet to write, and must not follow wild indices.
      if (is_captured && fresh.nbytes() > 0) std::memset(fresh.mutable_data(), 0, fresh.nbytes());
    }
    bring_to_device(is_unset);
  }

  void add_to(Capture& capture) {
    const auto node = c10::make_intrusive<Node>(plan_, top().vec(), generator_, capture);
    capture.keep(node);
    stack_.resize(first_);
    stack_.insert(stack_.end(), node->results().begin(), node->results().end());
    bring_to_device();
    // The node holds the host's addresses of its tensors.
    for (const auto& operand : aliases_.operands()) {
      if (operand.given.is_cuda() && operand.given.has_storage()) check(wavetankFix(operand.given.storage().data()));
    }
    check(wavetankCaptureOperator(current_stream(), Description(plan_, aliases_).get(), Node::replay, node.get()));
  }

  void compute() {
    using Clock = std::chrono::steady_clock;
    static const bool is_traced = [] {
      bool answer = false;
      check(wavetankIsTraced(&answer));
      return answer;
    }();
    check(wavetankAwaitTurn(current_stream()));
    if (plan_.generator) stack_[first_ + *plan_.generator] = generator_.get<Random>()->draw(/*advances=*/true);
    const Clock::time_point began = is_traced ? Clock::now() : Clock::time_point();
    plan_.compute(stack_);
    bring_to_device();
    if (!is_traced) return;
    const std::chrono::nanoseconds time = Clock::now() - began;
    check(wavetankRecordOperator(current_stream(), Description(plan_, aliases_).get(), time.count()));
  }

  const Plan& plan_;
  Stack& stack_;
  size_t first_;
  Aliases aliases_;
  at::Generator generator_;
};

class OnHost final : public c10::OperatorKernel {
 public:
  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, Stack* stack) {
    // Most operators are never called, so this waits.
    std::call_once(is_planned_, [&] { plan_ = std::make_unique<Plan>(op); });
    try {
      Call(*plan_, *stack).run();
    } catch (const c10::Error& error) {
      // The host's memory is the device's.
      if (error.msg().find("DefaultCPUAllocator") != std::string::npos) run_out_of_memory(error.msg());
      throw;
    }
  }

 private:
  std::once_flag is_planned_;
  std::unique_ptr<Plan> plan_;
};

}  // namespace wavetank
