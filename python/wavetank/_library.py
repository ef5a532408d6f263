"""The calls into wavetank's HIP library."""

import ctypes
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from ctypes import byref, c_char_p, c_uint64
from dataclasses import dataclass
from typing import Any
from uuid import UUID


def is_under_run() -> bool:
    return "WAVETANK_INTERNAL_RUN_LOG" in os.environ


def thread_count() -> int:
    """How many threads this process should keep busy."""
    return int(os.environ.get("WAVETANK_THREADS") or len(os.sched_getaffinity(0)))


def machine_size() -> int:
    """How many GPUs the run has, whether or not this process sees them."""
    return int(os.environ.get("WAVETANK_GPUS") or 1)


def device_count() -> int:
    """How many it sees. Asking does not settle that."""
    return int(load().wavetankDeviceCount())


def path() -> str:
    # The package is unpacked beside the library, unless pip installed it.
    beside = os.path.normpath(os.path.join(__file__, "../../../lib/libamdhip64.so"))
    return beside if os.path.exists(beside) else "libamdhip64.so"


@functools.cache
def load() -> ctypes.CDLL:
    library = ctypes.CDLL(path())
    for name in ("hipGetErrorString", "wavetankLastCause", "wavetankLaunchReport", "wavetankNextReport"):
        getattr(library, name).restype = c_char_p
    return library


def call(name: str, *arguments: object) -> None:
    if code := getattr(load(), name)(*arguments):
        parts = [b"HIP error", load().hipGetErrorString(code), load().wavetankLastCause()]
        raise RuntimeError(b": ".join(filter(None, parts)).decode())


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
    clock_rate: int
    memory_clock_rate: int
    memory_bus_width: int
    pci_bus_id: int
    uuid: UUID
    pci_device_id: int = 0
    pci_domain_id: int = 0
    is_integrated: int = 0
    is_multi_gpu_board: int = 0


# The `hipDeviceAttribute_t` of each.
_ATTRIBUTES = {
    "major": 23,
    "minor": 61,
    "multi_processor_count": 63,
    "warp_size": 87,
    "max_threads_per_block": 56,
    "max_threads_per_multi_processor": 57,
    "regs_per_multiprocessor": 72,
    "shared_memory_per_block": 74,
    "shared_memory_per_block_optin": 75,
    "shared_memory_per_multiprocessor": 76,
    "L2_cache_size": 19,
    "clock_rate": 5,
    "memory_clock_rate": 60,
    "memory_bus_width": 59,
    "pci_bus_id": 67,
}


class _DeviceProperties(ctypes.Structure):
    """`hipDeviceProp_t`, with only the fields that are no attribute."""

    _fields_ = (
        ("name", ctypes.c_char * 256),
        ("uuid", ctypes.c_ubyte * 16),
        ("luid", ctypes.c_ubyte * 16),
        ("totalGlobalMem", ctypes.c_size_t),
        ("attributes", ctypes.c_ubyte * 864),
        ("gcnArchName", ctypes.c_char * 256),
        ("more_attributes", ctypes.c_ubyte * 56),
    )


def _attribute(number: int, ordinal: int) -> int:
    value = ctypes.c_int()
    call("hipDeviceGetAttribute", byref(value), number, ordinal)
    return value.value


@functools.cache
def properties(ordinal: int) -> Properties:
    raw = _DeviceProperties()
    call("hipGetDevicePropertiesR0600", byref(raw), ordinal)
    return Properties(
        name=raw.name.decode(),
        gcnArchName=raw.gcnArchName.decode(),
        total_memory=raw.totalGlobalMem,
        uuid=UUID(bytes=bytes(raw.uuid)),
        **{name: _attribute(number, ordinal) for name, number in _ATTRIBUTES.items()},
    )


def has_recent_matrix_unit() -> bool:
    answer = ctypes.c_int()
    call("wavetankHasRecentMatrixUnit", byref(answer))
    return bool(answer.value)


def launch_count() -> int:
    """How many kernels this process has launched."""
    count = c_uint64()
    call("wavetankLaunchCount", byref(count))
    return count.value


def estimated_ns(launch: Callable[[], object]) -> float:
    """What the timing model makes of the kernels that `launch` runs. It is zero on a GPU with no calibration."""
    nanoseconds = ctypes.c_double()
    call("wavetankEstimate", 1, byref(nanoseconds))
    try:
        launch()
        call("hipDeviceSynchronize")
    finally:
        call("wavetankEstimate", 0, byref(nanoseconds))
    return nanoseconds.value


def compiled_for(seconds: float) -> None:
    """Adds to the summary's time in Triton's compiler. A forked child cannot, and that is no error."""
    load().wavetankCompiledFor(c_uint64(round(seconds * 1e6)))


def name_arguments(function: int, arguments: Iterable[tuple[str, str]]) -> None:
    """Gives each argument of a kernel its name and its type."""
    call("wavetankNameArguments", c_uint64(function), "\n".join(map("\t".join, arguments)).encode())


class _Operand(ctypes.Structure):
    """`GivenOperand`."""

    _fields_ = (
        ("address", c_uint64),
        ("element_size", c_uint64),
        ("lengths", ctypes.POINTER(c_uint64)),
        ("strides", ctypes.POINTER(c_uint64)),
        ("rank", ctypes.c_uint32),
        ("is_read", ctypes.c_bool),
        ("is_written", ctypes.c_bool),
    )


@functools.cache
def is_traced() -> bool:
    """Whether the run is checked or traced."""
    answer = ctypes.c_bool()
    call("wavetankIsTraced", byref(answer))
    return answer.value


def set_views(tensors: Sequence[Any]) -> None:
    """Says which tensors this thread's launches are given, from now on."""

    def describe(tensor: Any) -> _Operand:
        array = c_uint64 * tensor.dim()
        lengths, strides = array(*tensor.shape), array(*tensor.stride())
        return _Operand(tensor.data_ptr(), tensor.element_size(), lengths, strides, tensor.dim())

    call("wavetankSetViews", (_Operand * len(tensors))(*map(describe, tensors)), len(tensors))


def launch_report() -> str:
    """The report on the fault that this thread's last launch returned, or an empty string."""
    return str(load().wavetankLaunchReport().decode())


def take_reports() -> list[str]:
    """Waits for the device, and returns the reports on this process's faults since the last call."""
    load().wavetankSettle()
    return [report.decode() for report in iter(load().wavetankNextReport, b"")]


def excuse(faults: int) -> None:
    call("wavetankExcuse", c_uint64(faults))


@functools.cache
def remark(text: str) -> None:
    """Adds a line to the run's summary."""
    load().wavetankRemark(text.encode())
