"""Keeps the adapter working inside a backward pass."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction, Function

from wavetank._mode import Mode
from wavetank._storage import is_on_device, place

_SIDES = "_wavetank_outputs_on_device"


def _with_mode(run_backward: Callable[..., Any]) -> Callable[..., Any]:
    """`backward` is itself a call that the mode handles, so it would be off for hooks and custom functions."""

    @functools.wraps(run_backward)
    def run(*args: Any, **kwargs: Any) -> Any:
        with Mode():
            return run_backward(*args, **kwargs)

    return run


def _noting_sides(apply: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(apply)
    def forward(cls: type, *args: Any, **kwargs: Any) -> Any:
        result = apply(cls, *args, **kwargs)
        outputs = result if isinstance(result, tuple) else (result,)
        with torch._C.DisableTorchFunction():
            for output in outputs:
                if isinstance(output, Tensor) and getattr(output.grad_fn, "_forward_cls", None) is cls:
                    setattr(output.grad_fn, _SIDES, [isinstance(it, Tensor) and is_on_device(it) for it in outputs])
                    break
        return result

    return forward


def _placing_gradients(apply: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(apply)
    def backward(context: BackwardCFunction, *args: Any) -> Any:
        gradients = args[0] if args and isinstance(args[0], list) else args
        with torch._C.DisableTorchFunction():
            for gradient, on_device in zip(gradients, getattr(context, _SIDES, ()), strict=False):
                if on_device and gradient is not None:
                    place(gradient)
        return apply(context, *args)

    return backward


def adapt_autograd() -> None:
    autograd: Any = torch.autograd
    autograd._engine_run_backward = _with_mode(autograd._engine_run_backward)
    Function.apply = classmethod(_noting_sides(vars(Function)["apply"].__func__))  # type: ignore[assignment,method-assign]
    for name in {"apply", "apply_boxed"} & vars(BackwardCFunction).keys():
        setattr(BackwardCFunction, name, _placing_gradients(getattr(BackwardCFunction, name)))
