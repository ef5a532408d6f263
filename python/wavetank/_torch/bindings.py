"""The part of `torch._C` that a GPU build has. A name of it that is not given here raises `Unsupported`."""

import functools
import itertools
import threading
from collections.abc import Callable
from ctypes import c_size_t, c_void_p
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from wavetank import _library
from wavetank._errors import unsupported
from wavetank._torch import data_parallel, graphs, memory, native, streams

_GPU_PREFIXES = ("_cuda_", "_gds_", "_nccl_")
_GPU_CLASSES = ("_MemPool", "_HostMemPool", "_CUDAGreenContext")
# Names of `torch.cuda` that would fail in other ways.
_ONLY_NVIDIAS = {"GreenContext", "LocalizedAllocator", "_compile_kernel", "get_gencode_flags"}


@functools.cache
def _refusal(name: str) -> type:
    """A class, so that it can stand for a class as well as for a function."""

    def refuse(*_args: object, **_kwargs: object) -> NoReturn:
        raise unsupported(name)

    return type(name.rpartition(".")[2], (), {"__new__": refuse, "create": staticmethod(refuse)})


def _missing(name: str) -> type:
    if name.startswith(_GPU_PREFIXES) or name in _GPU_CLASSES:
        return _refusal(f"torch._C.{name}")
    raise AttributeError(f"module 'torch._C' has no attribute '{name}'")


def _constant(value: object = None) -> Callable[..., Any]:
    """Each is a function of its own, since torch's compiler keeps tables of them."""
    return lambda *_args, **_kwargs: value


def _set_device(index: int) -> None:
    native.exchange_device(index)


def _can_access_peer(index: int, peer: int) -> bool:
    return native.checked_device(index) != native.checked_device(peer)


def _set_sync_debug_mode(mode: int) -> None:
    if mode != 0:
        raise unsupported("torch.cuda.set_sync_debug_mode")


def _functions() -> dict[str, Callable[..., Any]]:
    """Without their prefix, `_cuda_`."""
    return {
        "init": _constant(),
        "isInBadFork": _constant(False),
        "getDeviceCount": lambda: _library.device_count(),
        "getDevice": lambda: native.current_device(),
        "setDevice": _set_device,
        "exchangeDevice": lambda index: native.exchange_device(index),
        "maybeExchangeDevice": lambda index: native.exchange_device(index),
        "canDeviceAccessPeer": _can_access_peer,
        "hasPrimaryContext": _constant(True),
        "getArchFlags": lambda: _library.properties(0).gcnArchName.partition(":")[0],
        "synchronize": lambda: _library.call("hipDeviceSynchronize"),
        "sleep": _constant(),
        "get_sync_debug_mode": _constant(0),
        "set_sync_debug_mode": _set_sync_debug_mode,
        # Streams.
        "getCurrentRawStream": lambda index: native.current_stream(index),
        "getCurrentStream": lambda index: streams.identity(native.current_stream(index), index),
        "getDefaultStream": lambda index: streams.identity(0, index),
        "getStreamFromExternal": lambda handle, index: streams.identity(handle, index),
        "setStream": lambda stream_id=0, device_index=0, device_type=0: native.set_current_stream(
            device_index, stream_id
        ),
        "isCurrentStreamCapturing": streams.is_capturing,
        # Memory. There is no cache, and Inductor does without its graphs when it hears that.
        "cudaCachingAllocator_is_enabled": _constant(False),
        "cudaCachingAllocator_enable": _constant(),
        "cudaCachingAllocator_raw_alloc": memory.allocate_raw,
        "cudaCachingAllocator_raw_delete": memory.free_raw,
        "getAllocatorBackend": _constant("native"),
        "getMemoryFraction": _constant(1.0),
        "isHistoryEnabled": _constant(False),
        "emptyCache": _constant(),
        "ipc_collect": _constant(),
        "memoryStats": memory.statistics,
        "resetPeakMemoryStats": lambda index: torch._C._accelerator_resetPeakStats(index),
        "resetAccumulatedMemoryStats": lambda index: torch._C._accelerator_resetAccumulatedStats(index),
        # The libraries that torch's own operators would use.
        "clearCublasWorkspaces": _constant(),
        "tunableop_is_enabled": _constant(False),
        "get_cudnn_benchmark_limit": _constant(0),
        "set_cudnn_benchmark_limit": _constant(),
        "get_conv_benchmark_empty_cache": _constant(False),
    }


class _Ranges(threading.local):
    """NVTX's ranges. No tool listens to them, so only their depth is kept."""

    depth = 0

    def rangePushA(self, _message: str) -> int:
        self.depth += 1
        return self.depth - 1

    def rangePop(self) -> int:
        if self.depth == 0:
            return -1
        self.depth -= 1
        return self.depth


def _nvtx() -> SimpleNamespace:
    ranges = _Ranges()
    numbers = itertools.count(1)
    starts = dict.fromkeys(("rangeStartA", "deviceRangeStart"), lambda *_args: next(numbers))
    others = dict.fromkeys(("rangeEnd", "deviceRangeEnd", "markA"), _constant())
    return SimpleNamespace(rangePushA=ranges.rangePushA, rangePop=ranges.rangePop, **starts, **others)


class _Status(int):
    success = 0


def _cudart() -> SimpleNamespace:
    hip = _library.load()
    return SimpleNamespace(
        cudaError=_Status,
        cudaGetErrorString=lambda code: hip.hipGetErrorString(code).decode(),
        cudaMemGetInfo=lambda index: torch._C._accelerator_getMemoryInfo(index),
        cudaHostRegister=lambda address, size, flags: hip.hipHostRegister(c_void_p(address), c_size_t(size), flags),
        cudaHostUnregister=lambda address: hip.hipHostUnregister(c_void_p(address)),
        cudaProfilerStart=_constant(_Status.success),
        cudaProfilerStop=_constant(_Status.success),
    )


def replace() -> None:
    """Before `torch.cuda` is imported."""
    names = vars(torch._C)
    for name in [name for name in names if name.startswith(_GPU_PREFIXES) or name in _GPU_CLASSES]:
        del names[name]
    names.update({f"_cuda_{name}": function for name, function in _functions().items()})
    names.update(
        __getattr__=_missing,
        _has_cuda=True,
        _has_cudnn=False,
        _has_cusparselt=False,
        _has_magma=False,
        _CudaDeviceProperties=_library.Properties,
        _CudaStreamBase=streams.StreamBase,
        _CudaEventBase=streams.EventBase,
        _CUDAGraph=graphs.GraphBase,
        _graph_pool_handle=graphs.new_pool,
        _host_emptyCache=_constant(),
        _scatter=data_parallel.scatter,
        _gather=data_parallel.gather,
        _broadcast=data_parallel.broadcast,
        _broadcast_coalesced=data_parallel.broadcast_coalesced,
        _cudart=_cudart(),
        _nvtx=_nvtx(),
    )


def _empty_strided(size: tuple[int, ...], stride: tuple[int, ...], dtype: Any) -> Any:
    return torch.empty_strided(size, stride, dtype=dtype, device="cuda")


def _profile_only_the_cpu() -> None:
    construct = torch.autograd.profiler.profile.__init__

    @functools.wraps(construct)
    def construct_for_the_cpu(self: object, *args: Any, **options: Any) -> None:
        if options.pop("use_cuda", False) or options.get("use_device") == "cuda":
            options.update(use_device=None, use_cpu=True)
            _library.remark("torch's profiler recorded no GPU activity; --trace does")
        construct(self, *args, **options)

    torch.autograd.profiler.profile.__init__ = construct_for_the_cpu


def _count_devices_anew() -> None:
    """torch would keep its first count, although a program can set `HIP_VISIBLE_DEVICES` after the import."""

    @functools.wraps(torch.cuda.device_count)
    def device_count() -> int:
        return _library.device_count()

    torch.cuda.device_count = device_count


def complete() -> None:
    """After torch has been imported: what a GPU build would set as it starts the device."""
    torch.cuda._get_device_properties = lambda index: _library.properties(index)
    _count_devices_anew()
    torch.cuda._get_amdsmi_handler = _refusal("a GPU's sensors, such as its temperature and utilisation")
    for module in (torch.cuda, torch.cuda.memory):
        for name in _ONLY_NVIDIAS & vars(module).keys():
            setattr(module, name, _refusal(f"torch.cuda.{name}"))
    torch.cuda.nccl.is_available = _constant(False)
    torch.backends.cudnn.enabled = False
    torch.backends.cudnn.version = _constant()
    # TorchScript would compile fused operators with NVRTC.
    torch._C._jit_override_can_fuse_on_gpu(False)
    _profile_only_the_cpu()
    torch._C._dynamo.guards._empty_strided_cuda = _empty_strided

    # The program may yet change which GPUs it sees.
    torch.cuda.default_generators = tuple(torch.Generator(f"cuda:{index}") for index in range(_library.machine_size()))
    for generator in torch.cuda.default_generators:
        native.call("wavetank_set_default_generator", generator._cdata)
    # torch would put off seeding the generator until it is first used from Python.
    torch.cuda.init()
