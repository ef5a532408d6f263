"""Which tensors are on the device.

Every tensor is really a CPU tensor. One is on the device if its storage carries a `Placement`, so views agree with
their base. Call these functions with the adapter's mode off.
"""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from wavetank import _library

DEVICE = torch.device("cuda", 0)

_ATTRIBUTE = "_wavetank_placement"
_host_address: Callable[[UntypedStorage], int] = torch._C.StorageBase.data_ptr  # type: ignore[attr-defined]
_lending = threading.RLock()


class Placement:
    """A storage's allocation in the emulator. It is made when its address is first asked for."""

    __slots__ = ("_address", "_extent", "_process", "on_device")

    def __init__(self, *, on_device: bool) -> None:
        # Otherwise it is pinned.
        self.on_device = on_device
        self._address = self._process = 0
        self._extent = (0, 0)

    def address(self, storage: UntypedStorage) -> int:
        with _lending:
            self.forget_if_moved(storage)
            if not self._address and storage.nbytes():
                _library.block_launches()
                self._extent, self._process = (_host_address(storage), storage.nbytes()), os.getpid()
                self._address = (_library.lend if self.on_device else _library.pin)(*self._extent)
            return self._address

    def forget_if_moved(self, storage: UntypedStorage) -> None:
        if self._address and self._extent != (_host_address(storage), storage.nbytes()):
            self._forget()

    def _forget(self) -> None:
        address, self._address = self._address, 0
        # A forked child cannot use its parent's device.
        if address and self._process == os.getpid():
            (_library.take_back if self.on_device else _library.unpin)(address)

    # The default outlives the modules, for tensors that die as the interpreter ends.
    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            self._forget()


def storage_of(tensor: Tensor) -> UntypedStorage | None:
    """None for tensors that have no memory of their own, such as meta and sparse ones."""
    try:
        return tensor.untyped_storage() if tensor.is_cpu else None
    except (NotImplementedError, RuntimeError):
        # vmap and the other function transforms wrap a tensor that has.
        functorch = torch._C._functorch
        return storage_of(functorch.get_unwrapped(tensor)) if functorch.is_functorch_wrapped_tensor(tensor) else None


def placement(storage: UntypedStorage | None) -> Placement | None:
    return getattr(storage, _ATTRIBUTE, None)


def holds_device_memory(storage: UntypedStorage | None) -> bool:
    found = placement(storage)
    return found is not None and found.on_device


def is_on_device(tensor: Tensor) -> bool:
    return holds_device_memory(storage_of(tensor))


def place_storage(storage: UntypedStorage, *, on_device: bool = True) -> UntypedStorage:
    found = placement(storage)
    if found is None:
        setattr(storage, _ATTRIBUTE, Placement(on_device=on_device))
    else:
        found.forget_if_moved(storage)
    return storage


def place(tensor: Tensor, *, on_device: bool = True) -> Tensor:
    """Declares that a tensor's storage is device memory, or else pinned."""
    storage = storage_of(tensor)
    if storage is not None:
        place_storage(storage, on_device=on_device)
    return tensor


def address_of(tensor: Tensor) -> int:
    host, storage = tensor.data_ptr(), storage_of(tensor)
    found = placement(storage)
    if found is None or storage is None or not host:
        return host
    return found.address(storage) + host - _host_address(storage)


def adapt_storages() -> None:
    """Storages do not pass through torch function modes, so their methods are replaced."""
    resize, share = UntypedStorage.resize_, UntypedStorage.share_memory_

    def data_ptr(self: UntypedStorage) -> int:
        found = placement(self)
        return _host_address(self) if found is None else found.address(self)

    def resize_(self: UntypedStorage, size: int) -> Any:
        resize(self, size)
        if found := placement(self):
            found.forget_if_moved(self)
        return self

    def share_memory_(self: UntypedStorage, *args: Any, **kwargs: Any) -> Any:
        return self if holds_device_memory(self) else share(self, *args, **kwargs)

    def copy(storage: UntypedStorage) -> UntypedStorage:
        return UntypedStorage(storage.nbytes()).copy_(storage)  # type: ignore[no-untyped-call]

    def cpu(self: UntypedStorage) -> UntypedStorage:
        return copy(self) if holds_device_memory(self) else self

    def cuda(self: UntypedStorage, device: object = None, non_blocking: bool = False) -> UntypedStorage:
        return self if holds_device_memory(self) else place_storage(copy(self))

    for method in (data_ptr, resize_, share_memory_, cpu, cuda):
        setattr(UntypedStorage, method.__name__, method)

    def tag(storage: UntypedStorage) -> str | None:
        return str(DEVICE) if holds_device_memory(storage) else None

    def restore(storage: UntypedStorage, location: str) -> UntypedStorage | None:
        return place_storage(storage) if location.startswith("cuda") else None

    # The lowest number is asked first.
    torch.serialization.register_package(1, tag, restore)  # type: ignore[arg-type]
