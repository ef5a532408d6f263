"""Device tensors that `torch.multiprocessing` sends to another process. Their bytes move into shared host memory."""

from dataclasses import dataclass
from multiprocessing.reduction import DupFd
from typing import Any

import torch

from wavetank._torch import native

# On a device storage that is shared: a `_Mapping`.
_ATTRIBUTE = "_wavetank_mapping"


@dataclass
class _Mapping:
    # A host storage that keeps the file open.
    file: Any
    # Where the device storage was then. One that has been resized since is no longer shared.
    address: int


def _map(storage: Any, descriptor: int, size: int) -> None:
    """Puts a device storage on the file of shared memory."""
    file, moved = (torch.UntypedStorage._new_shared_fd_cpu(descriptor, size) for _ in range(2))
    native.call("wavetank_move_bytes", storage._cdata, moved._cdata)
    setattr(storage, _ATTRIBUTE, _Mapping(file, storage.data_ptr()))


def _send(storage: Any) -> tuple[Any, ...]:
    """What torch passes to `_receive`. The end of the tuple is for a GPU's counters and events."""
    size = storage.nbytes()
    handle = None
    if size:
        mapping = getattr(storage, _ATTRIBUTE, None)
        if mapping is None or mapping.address != storage.data_ptr():
            copy = torch.UntypedStorage._new_using_fd_cpu(size).copy_(storage)
            _map(storage, copy._get_shared_fd(), size)
        handle = DupFd(getattr(storage, _ATTRIBUTE).file._get_shared_fd())
    return storage.device.index, handle, size, 0, None, 0, None, False


def _receive(index: int, handle: Any, size: int, *_unused: object) -> Any:
    storage = torch.UntypedStorage(device=torch.device("cuda", index))
    with open(handle.detach(), "rb") as file:
        _map(storage, file.fileno(), size)
    return storage


def adapt_storages() -> None:
    torch.UntypedStorage._share_cuda_ = _send
    torch.UntypedStorage._new_shared_cuda = staticmethod(_receive)
