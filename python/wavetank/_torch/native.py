"""The calls into the C++ library."""

import ctypes
import functools

from wavetank import _library
from wavetank._torch import build


@functools.cache
def _loaded() -> ctypes.CDLL:
    # The C++ library then finds it by name.
    _library.load()
    library = ctypes.CDLL(str(build.library()))
    library.wavetank_current_stream.restype = ctypes.c_int64
    return library


def call(name: str, *numbers: int) -> None:
    """For the functions that take addresses and ids, and return why they failed."""
    function = getattr(_loaded(), name)
    function.restype = ctypes.c_char_p
    if (failure := function(*map(ctypes.c_uint64, numbers))) is not None:
        raise RuntimeError(failure.decode(errors="replace"))


def current_device() -> int:
    return int(_library.load().wavetankDevice())


def checked_device(index: int) -> int:
    """As in torch, a negative index stands for the current GPU."""
    current = current_device()
    if index < 0 or index == current:
        return current
    # torch's indices have eight bits.
    call("wavetank_check_ordinal", min(index, 127))
    return index


def exchange_device(index: int) -> int:
    """Returns the GPU that was current. As in torch, a negative index does nothing, and gives -1."""
    before = current_device()
    if checked_device(index) != before:
        _library.call("hipSetDevice", index)
    return before if index >= 0 else -1


def current_stream(index: int = -1) -> int:
    return int(_loaded().wavetank_current_stream(checked_device(index)))


def set_current_stream(index: int, stream: int) -> None:
    """This makes its GPU the current one too."""
    exchange_device(index)
    _loaded().wavetank_set_current_stream(index, ctypes.c_int64(stream))
