"""What `torch.cuda.memory` and `torch.UntypedStorage` would ask of NVIDIA's allocator."""

from typing import Any

import torch

from wavetank._torch import native

# By address: what `caching_allocator_alloc` has handed out.
_raw_allocations: dict[int, Any] = {}


def statistics(device: int) -> dict[str, Any]:
    return dict(torch._C._accelerator_getDeviceStats(device))


def allocate_raw(size: int, _stream: int) -> int:
    storage = torch.UntypedStorage(size, device="cuda")
    _raw_allocations[storage.data_ptr()] = storage
    return int(storage.data_ptr())


def free_raw(address: int) -> None:
    if _raw_allocations.pop(address, None) is None:
        raise RuntimeError(f"invalid device pointer: {address:#x}")


def adapt_storages() -> None:
    resize_on_host = torch.UntypedStorage.resize_

    def new(cls: type, *args: Any, device: Any = None, **kwargs: Any) -> Any:
        if device is None:
            return torch._C.StorageBase.__new__(cls, *args, **kwargs)
        if torch.device(device).type != "cuda":
            return torch._C.StorageBase.__new__(cls, *args, device=device, **kwargs)
        # The one argument is a size, or else the bytes. No mode of the caller's should see these operators.
        (content,) = args or kwargs.values() or (0,)
        make = torch.empty if isinstance(content, int) else torch.tensor
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            return make(content, dtype=torch.uint8, device=device).untyped_storage()

    def resize_(self: Any, size: int) -> Any:
        if self.device.type != "cuda":
            return resize_on_host(self, size)
        if not self.resizable():
            raise RuntimeError("Trying to resize storage that is not resizable")
        replacement = torch.UntypedStorage(size, device=self.device)
        if kept := min(size, self.nbytes()):
            replacement[:kept].copy_(self[:kept])
        native.call("wavetank_swap_storages", self._cdata, replacement._cdata)
        return self

    torch.UntypedStorage.__new__ = new
    torch.UntypedStorage.resize_ = resize_
