"""Operators that only a GPU has, in terms of others. torch's device-neutral code asks for them when it sees `cuda`."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor

from wavetank._errors import unsupported

# Registrations last as long as their library.
_libraries: list[Any] = []


def _refuse(what: str) -> NoReturn:
    __tracebackhide__ = True
    raise unsupported(what)


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def _lstm_cell(
    from_input: Tensor,
    from_state: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    state_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    gates = _biased(from_input, input_bias) + _biased(from_state, state_bias)
    enter, forget, candidate, leave = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + enter.sigmoid() * candidate.tanh()
    return leave.sigmoid() * cell.tanh(), cell, gates


def _gru_cell(
    from_input: Tensor,
    from_state: Tensor,
    state: Tensor,
    input_bias: Tensor | None = None,
    state_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    input_reset, input_update, input_new = _biased(from_input, input_bias).chunk(3, 1)
    state_reset, state_update, state_new = _biased(from_state, state_bias).chunk(3, 1)
    reset = (input_reset + state_reset).sigmoid()
    update = (input_update + state_update).sigmoid()
    new = (input_new + reset * state_new).tanh()
    return new + update * (state - new), torch.cat([reset, update, new, state, state_new], 1)


def _rms_norm(*args: Any, **kwargs: Any) -> Any:
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    return torch.ops.aten._fused_rms_norm.default._op_dk(composite, *args, **kwargs)


def _with_result_type(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For `torch.mm(a, b, out_dtype=)` and its relatives. The type is the last positional argument."""

    def kernel(*args: Any, out: Tensor | None = None, **scales: Any) -> Tensor:
        *operands, result_type = args
        given_type = operands[-1].dtype
        if operands[-2].dtype != given_type:
            raise RuntimeError("input dtypes must be the same")
        widens = result_type == torch.float32 and given_type in (torch.float16, torch.bfloat16)
        if result_type != given_type and not widens:
            raise RuntimeError("out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs")
        result = product(*(operand.to(result_type) for operand in operands), **scales)
        return result if out is None else out.resize_(result.shape).copy_(result)

    return kernel


def register() -> None:
    own = torch.library.Library("wavetank", "DEF")
    own.define("refuse(str what) -> ()")
    own.impl("refuse", _refuse, "CompositeExplicitAutograd")

    aten = torch.library.Library("aten", "IMPL")
    differentiable = {
        "_thnn_fused_lstm_cell": _lstm_cell,
        "_thnn_fused_gru_cell": _gru_cell,
        "_fused_rms_norm": _rms_norm,
    }
    kernels: dict[str, Callable[..., Any]] = dict(differentiable)
    for name in ("mm", "bmm", "addmm", "baddbmm"):
        kernels[f"{name}.dtype"] = kernels[f"{name}.dtype_out"] = _with_result_type(getattr(torch, name))
    for name in ("_use_cudnn_ctc_loss", "_use_miopen_ctc_loss"):
        kernels[name] = kernels[f"{name}.Tensor"] = lambda *_args: False

    for name, kernel in kernels.items():
        aten.impl(name, kernel, "CUDA", allow_override=True)
    # Autograd then follows their parts, and needs no fused kernel for the gradient.
    for name, kernel in differentiable.items():
        aten.impl(name, kernel, "AutogradCUDA", allow_override=True)
    # torch would refuse a library that overrides the same operators.
    torch.library._impls.difference_update(aten._op_impls)
    _libraries.extend([own, aten])
