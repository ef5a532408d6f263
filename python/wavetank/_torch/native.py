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


def current_stream() -> int:
    return int(_loaded().wavetank_current_stream())


def set_current_stream(stream: int) -> None:
    _loaded().wavetank_set_current_stream(ctypes.c_int64(stream))
