"""The bases of `torch.cuda.Stream` and `torch.cuda.Event`. torch's device-neutral classes do most of the work."""

from ctypes import byref, c_float, c_int, c_uint, c_void_p
from typing import Any, NoReturn

import torch

from wavetank import _library
from wavetank._errors import unsupported
from wavetank._torch import native

# `c10::DeviceType::CUDA`.
_DEVICE_TYPE = 1
_DEFAULT_STREAM = 0


def identity(stream: int, index: int) -> tuple[int, int, int]:
    """A stream's id, which is HIP's handle, and its device's index and type."""
    return stream, native.checked_device(index), _DEVICE_TYPE


def is_capturing() -> bool:
    stream = native.current_stream()
    if stream == _DEFAULT_STREAM:
        return False
    status = c_uint()
    _library.call("hipStreamIsCapturing", c_void_p(stream), byref(status))
    return status.value != 0


class StreamBase(torch.Stream):
    def __new__(
        cls,
        priority: int = 0,
        stream_id: int = 0,
        device_index: int = 0,
        device_type: int = 0,
        stream_ptr: int | None = None,
    ) -> Any:
        if stream_ptr is None and not device_type:
            return super().__new__(cls, "cuda", priority=priority)
        if stream_ptr is not None:
            stream_id, device_index = stream_ptr, native.current_device()
        return super().__new__(cls, stream_id=stream_id, device_index=device_index, device_type=_DEVICE_TYPE)

    @property
    def cuda_stream(self) -> int:
        return int(self.stream_id)

    @property
    def priority(self) -> int:
        priority = c_int()
        _library.call("hipStreamGetPriority", c_void_p(self.stream_id), byref(priority))
        return priority.value

    @staticmethod
    def priority_range() -> tuple[int, int]:
        """The least urgent, and the most."""
        return 0, -1


class EventBase(torch.Event):
    _is_timed: bool
    _is_external: bool

    def __new__(
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False, external: bool = False
    ) -> Any:
        if interprocess:
            raise unsupported("interprocess events")
        event = super().__new__(cls, "cuda", enable_timing=enable_timing, blocking=blocking)
        event._is_timed = enable_timing
        event._is_external = external
        return event

    @property
    def cuda_event(self) -> int:
        """HIP's handle, or 0 until it has been recorded."""
        return int(self.event_id)

    def _check_use_in(self, stream: Any) -> None:
        if self._is_external and stream.is_capturing():
            raise unsupported("external events in a CUDA graph")

    def record(self, stream: Any = None) -> None:
        self._check_use_in(stream)
        super().record(stream)

    def wait(self, stream: Any = None) -> None:
        self._check_use_in(stream)
        super().wait(stream)

    def elapsed_time(self, other: Any) -> float:
        """torch's own takes no subclass."""
        if not (self._is_timed and other._is_timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if not (self.cuda_event and other.cuda_event):
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        milliseconds = c_float()
        _library.call("hipEventElapsedTime", byref(milliseconds), c_void_p(self.cuda_event), c_void_p(other.cuda_event))
        return milliseconds.value

    def ipc_handle(self) -> NoReturn:
        raise unsupported("interprocess events")

    @classmethod
    def from_ipc_handle(cls, device: object, handle: object) -> NoReturn:
        raise unsupported("interprocess events")
