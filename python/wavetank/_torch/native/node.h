// An operator in a CUDA graph.
//
// A capture must return tensors of the right shapes, and change no value. So the operator runs once on whatever its
// arguments hold, and what it wrote is put back. If those values make it fail, torch's meta kernel gives the shapes.
// Each replay computes it again, and copies the results into those first ones, whose addresses the graph's kernels
// hold.
#pragma once

#include <ATen/ops/empty_strided.h>
#include <c10/core/InferenceMode.h>

#include "plan.h"

namespace wavetank {

class Node final : public c10::intrusive_ptr_target {
 public:
  // `arguments` are host tensors. The emulator keeps the memory behind them for as long as the graph.
  Node(const Plan& plan, Stack arguments, at::Generator generator, Capture& capture)
      : plan_(plan), arguments_(std::move(arguments)), generator_(std::move(generator)), capture_(capture) {
    std::vector<Saved> saved;
    for (size_t index = 0; index < arguments_.size(); index++) {
      if (!plan_.uses[index].is_written) continue;
      for (const Tensor& written : tensors_in(arguments_[index])) saved.push_back({written, written.clone()});
    }
    try {
      results_ = compute(/*advances_generator=*/false);
    } catch (const std::exception&) {
      if (!plan_.op.hasComputedKernelForDispatchKey(c10::DispatchKey::Meta)) throw;
      results_ = shapes_alone();
    }
    for (const auto& [written, values] : saved) {
      if (written.sizes() == values.sizes()) written.copy_(values);
    }
  }

  const Stack& results() const { return results_; }

  static void replay(void* self) noexcept {
    const Node& node = *static_cast<Node*>(self);
    try {
      const c10::InferenceMode plain;
      const std::vector<Tensor> fresh = tensors_in(node.compute(/*advances_generator=*/true));
      const std::vector<Tensor> kept = tensors_in(node.results_);
      for (size_t index = 0; index < kept.size(); index++) kept[index].copy_(fresh.at(index));
    } catch (const c10::Error& error) {
      node.capture_.fail(c10::str("aten::", node.plan_.name, ": ", error.what_without_backtrace()));
    } catch (const std::exception& error) {
      node.capture_.fail(c10::str("aten::", node.plan_.name, ": ", error.what()));
    }
  }

 private:
  struct Saved {
    Tensor written;
    Tensor values;
  };

  Stack compute(bool advances_generator) const {
    Stack stack = arguments_;
    if (plan_.generator) stack[*plan_.generator] = generator_.get<Random>()->draw(advances_generator);
    plan_.compute(stack);
    return stack;
  }

  Stack shapes_alone() const {
    const auto like = [](const Tensor& model, c10::DeviceType type) {
      return at::empty_strided(model.sizes(), model.strides(), model.options().device(type));
    };
    Stack stack = arguments_;
    if (plan_.generator) stack[*plan_.generator] = c10::IValue();
    for (c10::IValue& value : stack) change_tensors(value, [&](const Tensor& host) { return like(host, c10::kMeta); });
    const std::vector<Tensor> given = tensors_in(arguments_);
    const std::vector<Tensor> shapes = tensors_in(stack);
    plan_.op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::Meta), &stack);
    const auto result_for = [&](const Tensor& shape) -> Tensor {
      for (size_t index = 0; index < shapes.size(); index++) {
        if (shapes[index].is_same(shape)) return given[index].resize_(shape.sizes());
      }
      return like(shape, c10::kCPU).zero_();
    };
    for (c10::IValue& value : stack) change_tensors(value, result_for);
    return stack;
  }

  const Plan& plan_;
  Stack arguments_;
  Stack results_;
  at::Generator generator_;
  Capture& capture_;
};

}  // namespace wavetank
