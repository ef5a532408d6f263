"""The calls into wavetank's HIP library."""

import ctypes
import functools
import os
import struct
from collections.abc import Iterable
from ctypes import byref, c_char_p, c_uint64
from dataclasses import dataclass


def is_under_run() -> bool:
    return "WAVETANK_INTERNAL_RUN_LOG" in os.environ


def _path() -> str:
    # The package is unpacked beside the library, unless pip installed it.
    beside = os.path.normpath(os.path.join(__file__, "../../../lib/libamdhip64.so"))
    return beside if os.path.exists(beside) else "libamdhip64.so"


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(_path())
    for returns_text in (library.hipGetErrorString, library.wavetankLaunchReport, library.wavetankNextReport):
        returns_text.restype = c_char_p
    return library


def _call(name: str, *arguments: object) -> None:
    if code := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name}: {_library().hipGetErrorString(code).decode()}")


@dataclass(frozen=True)
class Properties:
    """What `torch.cuda.get_device_properties` returns, under its names."""

    name: str
    gcnArchName: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    warp_size: int
    max_threads_per_block: int
    max_threads_per_multi_processor: int
    regs_per_multiprocessor: int
    shared_memory_per_block: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    L2_cache_size: int
    is_integrated: int = 0
    is_multi_gpu_board: int = 0


@functools.cache
def properties() -> Properties:
    raw = ctypes.create_string_buffer(1472)
    _call("hipGetDevicePropertiesR0600", raw, 0)

    def number(offset: int, layout: str = "i") -> int:
        return int(struct.unpack_from(layout, raw, offset)[0])

    def text(offset: int) -> str:
        return raw.raw[offset:].partition(b"\0")[0].decode()

    return Properties(
        name=text(0),
        gcnArchName=text(1160),
        major=number(360),
        minor=number(364),
        total_memory=number(288, "Q"),
        multi_processor_count=number(388),
        warp_size=number(308),
        max_threads_per_block=number(320),
        max_threads_per_multi_processor=number(624),
        regs_per_multiprocessor=number(648),
        shared_memory_per_block=number(296, "Q"),
        shared_memory_per_block_optin=number(696, "Q"),
        shared_memory_per_multiprocessor=number(640, "Q"),
        L2_cache_size=number(616),
    )


def has_recent_matrix_unit() -> bool:
    answer = ctypes.c_int()
    _call("wavetankHasRecentMatrixUnit", byref(answer))
    return bool(answer.value)


def lend(host: int, size: int) -> int:
    """Shows host memory to kernels as device memory, and returns the address that they see it at."""
    address = c_uint64()
    _call("wavetankLend", byref(address), c_uint64(host), c_uint64(size))
    return address.value


def take_back(address: int) -> None:
    _call("wavetankTakeBack", c_uint64(address))


def pin(host: int, size: int) -> int:
    _call("hipHostRegister", c_uint64(host), c_uint64(size), 0)
    return host


def unpin(address: int) -> None:
    _call("hipHostUnregister", c_uint64(address))


def block_launches() -> None:
    _call("wavetankBlockLaunches")


def name_arguments(function: int, names: Iterable[str]) -> None:
    _call("wavetankNameArguments", c_uint64(function), "\n".join(names).encode())


def launch_report() -> str:
    """The report on the fault that this thread's last launch returned, or an empty string."""
    return str(_library().wavetankLaunchReport().decode())


def take_reports() -> list[str]:
    """Waits for the device, and returns the reports on this process's faults since the last call."""
    _library().wavetankSettle()
    return [report.decode() for report in iter(_library().wavetankNextReport, b"")]


def excuse(faults: int) -> None:
    _call("wavetankExcuse", c_uint64(faults))


@functools.cache
def remark(text: str) -> None:
    """Adds a line to the run's summary."""
    _library().wavetankRemark(text.encode())
