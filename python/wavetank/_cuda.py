"""`torch.cuda` for one emulated GPU. Launches and operators end before their calls return, so nothing here waits."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, NoReturn

import torch

from wavetank import _library
from wavetank._errors import unsupported
from wavetank._mode import names_the_device
from wavetank._storage import DEVICE


def _check(device: object = None) -> None:
    """As in torch, a negative number means no device in particular."""
    if device is not None and not (isinstance(device, int) and device < 0) and not names_the_device(device):
        raise ValueError(f"Expected a cuda device, but got: {device}")


class Event:
    device = DEVICE

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        if interprocess:
            raise unsupported("interprocess events")
        self._is_timed = enable_timing
        self._time: int | None = None

    def record(self, stream: object = None) -> None:
        self._time = time.perf_counter_ns()

    def elapsed_time(self, end_event: "Event") -> float:
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._time is None or end_event._time is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        _library.remark("event times are the emulator's, not hardware times")
        # Benchmarks divide by it.
        return (end_event._time - self._time or 1) / 1e6

    def query(self) -> bool:
        return True

    def wait(self, stream: object = None) -> None:
        pass

    def synchronize(self) -> None:
        pass


class _Current(threading.local):
    def __init__(self) -> None:
        self.streams: list[Stream] = []


_current = _Current()


class Stream:
    """Every stream is HIP's null stream."""

    device, device_index, cuda_stream = DEVICE, 0, 0

    def __init__(self, device: object = None, priority: int = 0) -> None:
        _check(device)
        self.priority = priority

    def __enter__(self) -> "Stream":  # noqa: PYI034
        _current.streams.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.streams.pop()

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def wait_event(self, event: Event) -> None:
        pass

    def wait_stream(self, stream: "Stream") -> None:
        pass

    def synchronize(self) -> None:
        pass


_DEFAULT_STREAM = Stream()


def _set_stream(stream: Stream) -> None:
    _current.streams[-1:] = [stream]


class _DeviceContext(contextlib.nullcontext[None]):
    def __init__(self, device: object) -> None:
        super().__init__()
        _check(device)


class _AnyGenerator(type(torch._C.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class Generator(torch._C.Generator, metaclass=_AnyGenerator):
    """The CPU's generator, whichever side it is for."""

    _on_device: bool

    def __new__(cls, device: Any = "cpu") -> "Generator":  # noqa: PYI034
        on_device = names_the_device(device)
        generator: Generator = super().__new__(cls, "cpu" if on_device else device)  # type: ignore[call-arg]
        generator._on_device = on_device
        return generator

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return DEVICE if self._on_device else super().device


def _properties(device: object = None) -> _library.Properties:
    _check(device)
    return _library.properties()


def _refusal(name: str) -> type:
    """A class, so that it can stand for a class in annotations as well as for a function."""

    def refuse(*_args: object, **_kwargs: object) -> NoReturn:
        raise unsupported(f"torch.cuda.{name}")

    return type(name, (), {"__new__": refuse})


def _lazy_init() -> NoReturn:
    """torch calls this before anything that needs a real GPU."""
    caller = sys._getframe(1)
    where = f"{caller.f_globals.get('__name__')}.{caller.f_code.co_name}"
    raise unsupported(f"the use of the GPU in {where} ({caller.f_code.co_filename}:{caller.f_lineno})")


def _replacements() -> Iterator[tuple[str, object]]:
    """Each is an object of its own, since torch's compiler keeps tables of them."""
    for name in ("is_available", "is_initialized", "is_bf16_supported"):
        yield name, lambda *_args, **_kwargs: True
    for name in ("init", "empty_cache", "ipc_collect"):
        yield name, lambda: None
    for name in ("set_device", "synchronize"):
        yield name, lambda device=None: _check(device)
    for name in ("manual_seed", "manual_seed_all"):
        yield name, lambda seed: torch.default_generator.manual_seed(int(seed)) and None
    for name in ("CUDAGraph", "graph", "make_graphed_callables", "ExternalStream", "MemPool"):
        yield name, _refusal(name)
    for name in ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved", "memory_stats"):
        yield name, _refusal(name)
    yield from {
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "device": _DeviceContext,
        "device_of": lambda _tensor: _DeviceContext(None),
        "get_device_properties": _properties,
        "get_device_name": lambda device=None: _properties(device).name,
        "get_device_capability": lambda device=None: (_properties(device).major, _properties(device).minor),
        "get_arch_list": lambda: [_properties().gcnArchName.partition(":")[0]],
        "mem_get_info": lambda device=None: (_properties(device).total_memory,) * 2,
        "reset_peak_memory_stats": lambda device=None: _check(device),
        "Event": Event,
        "Stream": Stream,
        "stream": lambda stream: stream or contextlib.nullcontext(),
        "set_stream": _set_stream,
        "current_stream": lambda device=None: (_current.streams or [_DEFAULT_STREAM])[-1],
        "default_stream": lambda device=None: _DEFAULT_STREAM,
        "is_current_stream_capturing": lambda: False,
        "initial_seed": lambda: torch.default_generator.initial_seed(),
        "get_rng_state": lambda device="cuda": torch.default_generator.get_state(),
        "get_rng_state_all": lambda: [torch.default_generator.get_state()],
        "set_rng_state": lambda new_state, device="cuda": torch.default_generator.set_state(new_state) and None,
        "set_rng_state_all": lambda new_states: torch.cuda.set_rng_state(*new_states),
        "_lazy_init": _lazy_init,
    }.items()


def adapt_cuda() -> None:
    for name, replacement in _replacements():
        setattr(torch.cuda, name, replacement)
    for name, replacement in {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_accelerator": lambda check_available=False: torch.device("cuda"),
        "current_device_index": lambda: 0,
        "set_device_index": lambda device: _check(device),
        "device_index": lambda device: _DeviceContext(device),
        "current_stream": lambda device=None: torch.cuda.current_stream(),
        "set_stream": lambda stream: _set_stream(stream),
        "synchronize": lambda device=None: _check(device),
        "empty_cache": lambda: None,
    }.items():
        setattr(torch.accelerator, name, replacement)
    torch.Generator = Generator  # type: ignore[misc]
