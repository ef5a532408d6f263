"""`torch.autocast("cuda")`, by way of the CPU's autocast."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# A GPU's autocast runs these in float32, and the CPU's does not.
_WIDENED = frozenset(
    """acos asin cosh cosine_similarity cumprod cumsum dist erfinv exp expm1 group_norm layer_norm log log10 log1p log2
    log_softmax logsumexp norm normalize pdist pow __pow__ __rpow__ __rdiv__ __rtruediv__ reciprocal renorm rsqrt sinh
    softmax softmin softplus sum tan""".split()  # noqa: SIM905
)


def is_on() -> bool:
    return torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu")


def _widen(value: object) -> object:
    return value.float() if isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16) else value


def call_widened(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*map(_widen, args), **{name: _widen(value) for name, value in kwargs.items()})


def call_on_device(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls an operator under the device's settings in place of the host's."""
    host_enabled, host_type = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    enabled = torch.is_autocast_enabled("cuda")
    widens = enabled and getattr(function, "__name__", "") in _WIDENED and kwargs.get("out") is None
    torch.set_autocast_enabled("cpu", enabled)
    torch.set_autocast_dtype("cpu", torch.get_autocast_dtype("cuda"))
    try:
        return call_widened(function, args, kwargs) if widens else function(*args, **kwargs)
    finally:
        torch.set_autocast_enabled("cpu", host_enabled)
        torch.set_autocast_dtype("cpu", host_type)
