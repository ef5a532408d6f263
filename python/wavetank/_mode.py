"""The torch function mode that gives CPU tensors a GPU's manners. It sees every call into torch, and is off inside."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._device import DeviceContext, _device_constructors

from wavetank import _autocast, _library
from wavetank._errors import unsupported
from wavetank._storage import DEVICE, address_of, holds_device_memory, is_on_device, place, placement, storage_of

Function = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Handler = Callable[[Function, Args, Kwargs], Any]

_HOST = torch.device("cpu")
_HANDLERS: dict[object, Handler] = {}


def _members(names: str) -> list[Any]:
    """Tensor's methods, and the getters of its properties, as a mode sees them."""
    members = (getattr(Tensor, name) for name in names.split())
    return [member if callable(member) else member.__get__ for member in members]


# These neither make a tensor nor care where one is.
_INDIFFERENT = frozenset(
    [
        *_members("dtype shape size stride dim ndim numel element_size is_contiguous requires_grad grad_fn __len__"),
        *_members("is_same_size is_set_to backward"),
        Tensor.data.__set__,  # type: ignore[attr-defined]
        torch._has_compatible_shallow_copy_type,
        torch.autograd.backward,
        torch.is_same_size,
        torch.result_type,
        torch._C._nn._parse_to,
    ]
)
# The result is where the first argument is, and the others may be anywhere.
_FIRST_DECIDES = frozenset(
    [
        *_members("copy_ view_as expand_as reshape_as resize_as_ new_tensor tensor_split"),
        torch.tensor_split,
        torch._foreach_copy_,
        torch.nn.functional.ctc_loss,
    ]
)
# A device tensor takes indices and assigned values from the host.
_INDEXING = frozenset([*_members("__getitem__ __setitem__ index_put index_put_"), torch.index_put, torch.index_put_])
# These share memory with data that is not a tensor if they can.
_BORROWING = frozenset([torch.as_tensor, torch.asarray])


def tensors_in(values: Iterable[object]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found


def names_the_device(device: object) -> bool:
    """Whether an argument such as "cuda:0" means the GPU. It raises for any GPU but the first."""
    if isinstance(device, int):
        device = torch.device("cuda", device)
    elif isinstance(device, str):
        device = torch.device(device)
    if not isinstance(device, torch.device) or device.type != "cuda":
        return False
    if device.index:
        raise RuntimeError(f"invalid device ordinal: there is no {device}, since wavetank emulates one GPU")
    return True


def _name(function: Function) -> str:
    return str(getattr(function, "__name__", function))


def _fresh_gradient(gradients: Sequence[Tensor | None], _outputs: object) -> tuple[Tensor | None, ...]:
    with torch._C.DisableTorchFunction():
        return tuple(None if gradient is None else gradient.clone() for gradient in gradients)


def _deliver(result: Tensor, sources: Sequence[Tensor], *, to_device: bool) -> Tensor:
    """Puts a result on one side. It shares no memory with the other side, and nor will its gradient."""
    across = [source for source in sources if is_on_device(source) != to_device]
    storage = storage_of(result)
    if storage is not None and any(storage_of(source) is storage for source in across):
        result = result.clone()
    if across and result.grad_fn is not None:
        result.grad_fn.register_hook(_fresh_gradient)
    return _place_result(result) if to_device else result


def _place_result(result: Tensor) -> Tensor:
    if result.layout is not torch.strided:
        raise unsupported(f"{result.layout} tensors on the device")
    _library.remark("torch's own operators ran on the CPU; only the launches counted here ran on the emulated GPU")
    return place(result)


def _default_device() -> torch.device | None:
    modes = torch.overrides._get_current_function_mode_stack()  # type: ignore[no-untyped-call]
    return next((mode.device for mode in modes if isinstance(mode, DeviceContext)), None)


def _call_with_device(function: Function, args: Args, kwargs: Kwargs) -> Any:
    to_device = names_the_device(kwargs["device"])
    result = function(*args, **({**kwargs, "device": _HOST} if to_device else kwargs))
    if not isinstance(result, Tensor):
        return result
    if to_device and function in _BORROWING and not (args and isinstance(args[0], Tensor)):
        result = result.detach().clone().requires_grad_(result.requires_grad)
    return _deliver(result, tensors_in(args), to_device=to_device)


def _call(function: Function, args: Args, kwargs: Kwargs) -> Any:
    """Calls an operator whose result is where its operands are."""
    operands = tensors_in(args[:1] if function in _FIRST_DECIDES else (*args, *kwargs.values()))
    storages = [storage_of(operand) for operand in operands]
    if not any(map(holds_device_memory, storages)):
        result = function(*args, **kwargs)
        for storage in storages:
            if storage is not None and (pinned := placement(storage)):
                pinned.forget_if_moved(storage)
        return result

    on_host = [
        operand
        for operand, storage in zip(operands, storages, strict=True)
        if storage is not None and not holds_device_memory(storage)
    ]
    if on_host:
        _check_mixing(function, args, kwargs, on_host)
    result = _autocast.call_on_device(function, args, kwargs) if _autocast.is_on() else function(*args, **kwargs)
    for tensor in tensors_in((result,)):
        if not any(storage_of(tensor) is storage_of(operand) for operand in on_host):
            _place_result(tensor)
    return result


def _check_mixing(function: Function, args: Args, kwargs: Kwargs, on_host: list[Tensor]) -> None:
    name = _name(function)
    if function in _INDEXING:
        # Assigning to a slice is a copy, which may cross.
        allowed = is_on_device(args[0]) or not any(map(is_on_device, tensors_in(args[1:2])))
    else:
        in_place = (name.endswith("_") and not name.endswith("__")) or name in ("__iadd__", "__isub__", "__imul__")
        written = tensors_in((args[:1] if in_place else (), kwargs.get("out")))
        allowed = all(operand.dim() == 0 for operand in on_host) and all(map(is_on_device, written))
    if not allowed:
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but found at least two devices, {DEVICE} and cpu! "
            f"(in {name})"
        )


def _call_custom_operator(function: Function, types: Any, args: Args, kwargs: Kwargs) -> Any:
    """An operator that is written in Python may launch kernels, so the mode stays on inside it."""
    if not hasattr(torch.overrides, "redispatch_function"):
        raise unsupported(f"the custom operator {function} before torch 2.13")
    with Mode():
        return torch.overrides.redispatch_function(function, types, args, kwargs)  # type: ignore[no-untyped-call]


def _is_custom_operator(function: Function) -> bool:
    if isinstance(function, torch._ops.OpOverloadPacket):
        return not function._qualified_op_name.startswith(("aten::", "prims::", "profiler::"))
    return isinstance(function, torch._ops.OpOverload) and function.namespace not in ("aten", "prims", "profiler")


class Mode(TorchFunctionMode):
    def __torch_function__(self, func: Function, types: Any, args: Args = (), kwargs: Kwargs | None = None) -> Any:
        kwargs = kwargs or {}
        if func in _INDIFFERENT:
            return func(*args, **kwargs)
        if handler := _HANDLERS.get(func):
            return handler(func, args, kwargs)
        if kwargs.get("pin_memory"):
            return place(func(*args, **{**kwargs, "pin_memory": False}), on_device=False)
        if kwargs.get("device") is None and func in _device_constructors() and (default := _default_device()):
            kwargs = {**kwargs, "device": default}
        if _is_custom_operator(func) and any(map(is_on_device, tensors_in((*args, *kwargs.values())))):
            return _call_custom_operator(func, types, args, kwargs)
        return (_call if kwargs.get("device") is None else _call_with_device)(func, args, kwargs)


def as_operator(function: Function) -> Function:
    """Treats a call that runs wholly out of the mode's sight, such as TorchScript, as one operator."""

    # A pybind11 method cannot be hashed.
    def script(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return _call(script, args, kwargs)

    return call


def _handles(*functions: object) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def _answer(name: str, on_device: Callable[[Tensor], object]) -> None:
    """Changes what a member says about device tensors."""

    @_handles(*_members(name))
    def _(function: Function, args: Args, kwargs: Kwargs) -> Any:
        return on_device(args[0]) if is_on_device(args[0]) else function(*args, **kwargs)


def _refuse_numpy(_tensor: Tensor) -> None:
    raise TypeError(
        f"can't convert {DEVICE} device type tensor to numpy. Use Tensor.cpu() to copy the tensor to host memory first."
    )


def _refuse_dlpack(_tensor: Tensor) -> None:
    raise unsupported("DLPack for device tensors")


_answer("device", lambda _: DEVICE)
_answer("is_cuda", lambda _: True)
_answer("is_cpu", lambda _: False)
_answer("get_device", lambda _: 0)
_answer("is_shared", lambda _: True)
_answer("share_memory_", lambda tensor: tensor)
_answer("record_stream", lambda _: None)
_answer("__array__", _refuse_numpy)
_answer("__dlpack__", _refuse_dlpack)


@_handles(Tensor.data_ptr)
def _data_ptr(_function: Function, args: Args, _kwargs: Kwargs) -> int:
    return address_of(args[0])


@_handles(Tensor.numpy)
def _numpy(function: Function, args: Args, kwargs: Kwargs) -> Any:
    if not is_on_device(args[0]):
        return function(*args, **kwargs)
    return function(args[0].clone(), **kwargs) if kwargs.get("force") else _refuse_numpy(args[0])


@_handles(Tensor.__repr__)
def _repr(function: Function, args: Args, kwargs: Kwargs) -> Any:
    if not is_on_device(args[0]):
        return function(*args, **kwargs)
    with Mode():
        return torch._tensor_str._str(*args, **kwargs)  # type: ignore[no-untyped-call]


@_handles(Tensor.__format__)
def _format(function: Function, args: Args, kwargs: Kwargs) -> Any:
    tensor, specification = args
    return _repr(Tensor.__repr__, (tensor,), {}) if tensor.dim() and not specification else function(*args, **kwargs)


@_handles(torch.layer_norm, torch.nn.functional.layer_norm)
def _layer_norm(function: Function, args: Args, kwargs: Kwargs) -> Any:
    """The CPU sums the gradients of 16-bit weights in 16 bits, which is too rough a reference. A GPU uses 32."""
    tensor = args[0] if args else kwargs["input"]
    if not is_on_device(tensor) or torch.is_autocast_enabled("cuda"):
        return _call(function, args, kwargs)

    def widened(*args: Any, **kwargs: Any) -> Any:
        return _autocast.call_widened(function, args, kwargs).to(tensor.dtype)

    return _call(functools.wraps(function)(widened), args, kwargs)


@_handles(torch.device)
def _device(function: Function, args: Args, kwargs: Kwargs) -> Any:
    return function("cuda", *args) if len(args) == 1 and isinstance(args[0], int) else function(*args, **kwargs)


@_handles(Tensor.to)
def _to(function: Function, args: Args, kwargs: Kwargs) -> Any:
    tensor, *rest = args
    target = rest[0] if rest else kwargs.get("device", kwargs.get("other", kwargs.get("tensor")))
    if isinstance(target, Tensor):
        to_device = is_on_device(target)
    elif target is None or isinstance(target, torch.dtype):
        to_device = is_on_device(tensor)
    elif to_device := names_the_device(target):
        rest, kwargs = ([_HOST, *rest[1:]], kwargs) if rest else (rest, {**kwargs, "device": _HOST})
    return _deliver(function(tensor, *rest, **kwargs), [tensor], to_device=to_device)


@_handles(Tensor.type_as)
def _type_as(_function: Function, args: Args, kwargs: Kwargs) -> Any:
    return _to(Tensor.to, (*args, *kwargs.values()), {})


@_handles(Tensor.type)
def _type(function: Function, args: Args, kwargs: Kwargs) -> Any:
    tensor, wanted = args[0], args[1] if len(args) > 1 else kwargs.get("dtype")
    if wanted is None:
        return function(tensor).replace("torch.", "torch.cuda.") if is_on_device(tensor) else function(tensor)
    if isinstance(wanted, torch.dtype):
        return _call(function, args, kwargs)
    name = wanted if isinstance(wanted, str) else f"{wanted.__module__}.{wanted.__name__}"
    return _deliver(function(tensor, name.replace(".cuda.", ".")), [tensor], to_device=".cuda." in name)


@_handles(Tensor.cuda)
def _cuda(_function: Function, args: Args, kwargs: Kwargs) -> Any:
    device = args[1] if len(args) > 1 else kwargs.get("device")
    if device is not None and not names_the_device(device):
        raise RuntimeError(f"Invalid device, must be cuda device: {device}")
    layout = kwargs.get("memory_format", torch.preserve_format)
    return _deliver(args[0].to(_HOST, memory_format=layout), args[:1], to_device=True)


@_handles(Tensor.cpu)
def _cpu(function: Function, args: Args, kwargs: Kwargs) -> Any:
    return _deliver(function(*args, **kwargs), args[:1], to_device=False)


@_handles(Tensor.is_pinned)
def _is_pinned(_function: Function, args: Args, _kwargs: Kwargs) -> bool:
    found = placement(storage_of(args[0]))
    return found is not None and not found.on_device


@_handles(Tensor.pin_memory)
def _pin_memory(_function: Function, args: Args, _kwargs: Kwargs) -> Any:
    if is_on_device(args[0]):
        raise RuntimeError("cannot pin a device tensor: only dense CPU tensors can be pinned")
    return args[0] if placement(storage_of(args[0])) else place(args[0].clone(), on_device=False)


# Autograd makes gradients out of the mode's sight, so each is placed as it comes into view.


def place_like(gradient: object, tensor: object) -> None:
    if isinstance(gradient, Tensor) and isinstance(tensor, Tensor) and is_on_device(tensor):
        place(gradient)


@_handles(*_members("grad _grad"))
def _grad(function: Function, args: Args, _kwargs: Kwargs) -> Any:
    gradient = function(*args)
    place_like(gradient, args[0])
    return gradient


@_handles(torch.autograd.grad)
def _gradients(function: Function, args: Args, kwargs: Kwargs) -> Any:
    gradients = function(*args, **kwargs)
    for gradient, tensor in zip(gradients, args[1], strict=False):
        place_like(gradient, tensor)
    return gradients


@_handles(Tensor.register_hook)
def _register_hook(function: Function, args: Args, kwargs: Kwargs) -> Any:
    tensor, hook = (*args, *kwargs.values())
    if not is_on_device(tensor):
        return function(tensor, hook)

    def placing(gradient: Tensor | None) -> Any:
        with torch._C.DisableTorchFunction():
            if gradient is not None:
                place(gradient)
        return hook(gradient)

    return function(tensor, placing)
