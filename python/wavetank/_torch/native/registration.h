// Gives each of torch's operators a kernel for the CUDA key.
//
// One fallback would not do: in a CUDA build, torch's own kernels rank above it. So each operator is registered over. A
// library that registers later, as FlagGems does, ranks above these in its turn.
#pragma once

#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>

#include <set>

#include "operator.h"

namespace wavetank {

using Key = c10::DispatchKey;
using Kernel = c10::KernelFunction;

inline void do_nothing(const c10::OperatorHandle& op, Stack* stack) {
  torch::jit::drop(stack, op.schema().arguments().size());
}

inline void refuse_gpu_only(const c10::OperatorHandle& op, Stack*) {
  refuse(c10::str(op.operator_name(), ", which has no kernel for the CPU"));
}

inline void refuse_layout(const c10::OperatorHandle& op, Stack*) {
  refuse(c10::str("sparse, quantized or strided nested tensors on the device (in ", op.operator_name(), ")"));
}

inline bool has_kernel(const c10::OperatorHandle& op, std::initializer_list<Key> keys) {
  return std::ranges::any_of(keys, [&](Key key) { return op.hasKernelForDispatchKey(key); });
}

// None where torch's own kernel only calls other operators.
inline std::optional<Kernel> kernel_for(const c10::OperatorHandle& op) {
  // These have one kernel for all devices, which goes on to CUDA code without asking the dispatcher.
  static const std::set<std::string> CHOOSE_THEIR_OWN = {"aten::copy_", "aten::convolution", "aten::_convolution",
                                                         "aten::convolution_backward"};
  const auto& [name, overload] = op.operator_name();
  const auto& results = op.schema().returns();
  const bool is_view = !results.empty() && results[0].alias_info() && !results[0].alias_info()->isWrite();
  const bool has_composite = has_kernel(op, {Key::CompositeExplicitAutograd, Key::CompositeImplicitAutograd,
                                             Key::CompositeExplicitAutogradNonFunctional});
  if (name == "aten::record_stream") return Kernel::makeFromBoxedFunction<do_nothing>();
  if (CHOOSE_THEIR_OWN.contains(name) && overload.empty()) {
    return Kernel::makeFromBoxedFunctor(std::make_unique<OnHost>());
  }
  if (has_kernel(op, {Key::CPU})) {
    // A view touches only sizes and strides, so the CPU's kernel takes device tensors as they are.
    // Dropout's only calls other operators, and so draws from the device's generator.
    const bool takes_any_tensor = is_view || name == "aten::native_dropout";
    return takes_any_tensor ? Kernel::makeFromBoxedFunction<call_cpu>()
                            : Kernel::makeFromBoxedFunctor(std::make_unique<OnHost>());
  }
  if (!has_composite) return Kernel::makeFromBoxedFunction<refuse_gpu_only>();
  // Here the CPU's kernel is the composite one, as for `_foreach_add`.
  if (has_kernel(op, {Key::CUDA})) return Kernel::makeFromBoxedFunction<call_cpu>();
  return std::nullopt;
}

inline void register_operators() {
  struct Layout {
    Key host;
    Key device;
  };
  constexpr std::array OTHER_LAYOUTS = {
      Layout{Key::SparseCPU, Key::SparseCUDA}, Layout{Key::SparseCsrCPU, Key::SparseCsrCUDA},
      Layout{Key::QuantizedCPU, Key::QuantizedCUDA}, Layout{Key::NestedTensorCPU, Key::NestedTensorCUDA}};

  struct Quiet final : c10::WarningHandler {
    void process(const c10::Warning&) override {}
  } quiet;
  // torch warns when a kernel is overridden.
  const c10::WarningUtils::WarningHandlerGuard no_warning(&quiet);
  auto& dispatcher = c10::Dispatcher::singleton();
  auto& registrations = immortal<std::vector<c10::RegistrationHandleRAII>>();
  for (const auto& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findSchema(name);
    if (!op || name.getNamespace() != "aten") continue;
    const auto add = [&](Key key, Kernel kernel) {
      registrations.push_back(dispatcher.registerImpl(name, key, std::move(kernel), {}, nullptr, "wavetank"));
    };
    if (auto kernel = kernel_for(*op)) add(Key::CUDA, std::move(*kernel));
    for (const auto& [host, device] : OTHER_LAYOUTS) {
      if (has_kernel(*op, {host, device})) add(device, Kernel::makeFromBoxedFunction<refuse_layout>());
    }
  }
  // Attention is computed from its definition, since the fused kernels are a GPU's.
  at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(
      [](auto...) { return static_cast<int64_t>(at::SDPBackend::math); });
}

}  // namespace wavetank
