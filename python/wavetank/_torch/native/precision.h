// Operators that run in a wider type than they are given.
//
// A GPU sums f16 and bf16 in f32. These CPU kernels sum in the narrow type, which is too rough to test a kernel
// against, or lack that type. They get f32 copies, and their results are rounded once.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <map>
#include <string_view>
#include <vector>

#include "aliases.h"

namespace wavetank {

using Stack = torch::jit::Stack;

struct Widening {
  // For each result, the argument whose type it has, or STAYS_WIDE. By default it is the first that was widened.
  std::vector<std::string_view> result_types;
  // Whether it is integers that the CPU lacks. They become f64.
  bool is_of_integers = false;
};

constexpr std::string_view STAYS_WIDE = "f32";

// Null for most operators. All overloads share an entry.
inline const Widening* widening_for(std::string_view name) {
  static const Widening USUAL;
  static const std::map<std::string_view, Widening> SPECIAL = {
      {"native_layer_norm", {{"input", STAYS_WIDE, STAYS_WIDE}}},
      {"native_layer_norm_backward", {{"input", "weight", "bias"}}},
      {"native_batch_norm", {{"input", STAYS_WIDE, STAYS_WIDE}}},
      {"_native_batch_norm_legit", {{"input", STAYS_WIDE, STAYS_WIDE}}},
      {"native_batch_norm_backward", {{"input", "weight", "weight"}}},
      {"native_group_norm_backward", {{"input", "weight", "weight"}}},
      {"histc", {.is_of_integers = true}},
  };
  static const std::vector<std::string_view> PREFIXES = {
      "_softmax",      "_log_softmax",      "nll_loss",         "embedding_dense_backward",
      "convolution",   "_convolution",      "avg_pool",         "adaptive_avg_pool",
      "_adaptive_avg", "upsample_",         "_upsample_",       "grid_sampler_",
      "_weight_norm",  "multi_margin_loss", "col2im",           "multilabel_margin_loss",
      "trace",         "unfold_backward",   "rrelu_with_noise",
  };
  if (const auto found = SPECIAL.find(name); found != SPECIAL.end()) return &found->second;
  const bool is_listed =
      std::ranges::any_of(PREFIXES, [&](std::string_view prefix) { return name.starts_with(prefix); });
  return is_listed ? &USUAL : nullptr;
}

inline void call_cpu(const c10::OperatorHandle& op, Stack* stack) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

// One call of an operator that has a `Widening`.
class WidenedCall {
 public:
  WidenedCall(const c10::OperatorHandle& op, const Widening& widening) : op_(op), widening_(widening) {}

  void run(Stack& stack) {
    const size_t first = stack.size() - parameters().size();
    const Stack given(stack.begin() + static_cast<ptrdiff_t>(first), stack.end());
    for (size_t index = 0; index < given.size(); index++) widen(parameters()[index], stack[first + index]);
    call_cpu(op_, &stack);
    if (!narrow_type_) return;
    for (const auto& [narrow, wide] : written_) {
      if (narrow.sizes() != wide.sizes()) narrow.resize_(wide.sizes());
      narrow.copy_(wide);
    }
    for (size_t index = 0; first + index < stack.size(); index++) {
      change_tensors(stack[first + index],
                     [&](const Tensor& wide) { return narrowed(wide, result_type(index, given)); });
    }
  }

 private:
  struct Written {
    Tensor narrow;
    Tensor wide;
  };

  const std::vector<c10::Argument>& parameters() const { return op_.schema().arguments(); }
  c10::ScalarType wide_type() const { return widening_.is_of_integers ? c10::kDouble : c10::kFloat; }

  bool is_narrow(c10::ScalarType type) const {
    return widening_.is_of_integers ? c10::isIntegralType(type, /*includeBool=*/false)
                                    : type == c10::kHalf || type == c10::kBFloat16;
  }

  // Softmax has two parameters with which only a GPU's kernel changes the type.
  void widen(const c10::Argument& parameter, c10::IValue& value) {
    if (parameter.name() == "half_to_float" && value.toBool()) {
      narrow_type_ = c10::kFloat;
      value = false;
    } else if (parameter.name() == "input_dtype" && is_narrow(value.toScalarType())) {
      narrow_type_ = value.toScalarType();
      value = c10::kFloat;
    } else if (value.isTensor() && value.toTensor().defined() && is_narrow(value.toTensor().scalar_type())) {
      const Tensor narrow = value.toTensor();
      if (!narrow_type_) narrow_type_ = narrow.scalar_type();
      value = narrow.to(wide_type());
      if (parameter.alias_info() && parameter.alias_info()->isWrite()) written_.push_back({narrow, value.toTensor()});
    }
  }

  c10::ScalarType result_type(size_t result, const Stack& given) const {
    const c10::ScalarType usual = narrow_type_.value_or(wide_type());
    if (result >= widening_.result_types.size()) return usual;
    const std::string_view source = widening_.result_types[result];
    if (source == STAYS_WIDE) return wide_type();
    const auto index = op_.schema().argumentIndexWithName(source);
    const bool is_given = index && given[*index].isTensor() && given[*index].toTensor().defined();
    return is_given ? given[*index].toTensor().scalar_type() : usual;
  }

  Tensor narrowed(const Tensor& result, c10::ScalarType type) const {
    for (const auto& [narrow, wide] : written_) {
      if (wide.is_same(result)) return narrow;
    }
    return result.scalar_type() == wide_type() ? result.to(type) : result;
  }

  const c10::OperatorHandle& op_;
  const Widening& widening_;
  std::optional<c10::ScalarType> narrow_type_;
  std::vector<Written> written_;
};

}  // namespace wavetank
