"""The base of `torch.cuda.CUDAGraph`: a HIP graph, in which torch's operators are nodes between the kernels."""

import contextlib
import itertools
from ctypes import byref, c_uint, c_uint64, c_void_p
from typing import Any, NoReturn

from wavetank import _library
from wavetank._errors import KernelFault, unsupported
from wavetank._torch import native

_CAPTURE_MODES = {"global": 0, "thread_local": 1, "relaxed": 2}
_pool_numbers = itertools.count(1)


def new_pool() -> tuple[int, int]:
    """Only a name. Each graph keeps the memory that was allocated in its capture, and shares none."""
    return 0, next(_pool_numbers)


class GraphBase:
    _owned: "_Owned"
    _stream = 0
    _pool: tuple[int, int] | None = None

    def __new__(cls, *_options: object) -> Any:
        graph = super().__new__(cls)
        # The subclass has a destructor of its own, which does not call ours.
        graph._owned = _Owned()
        return graph

    def capture_begin(self, pool: tuple[int, int] | None = None, capture_error_mode: str = "global") -> None:
        if self._owned.capture:
            raise RuntimeError("This CUDAGraph instance already owns a captured graph. Reset it, or make a new one.")
        if capture_error_mode not in _CAPTURE_MODES:
            raise ValueError(f"capture_error_mode is {capture_error_mode!r}; expected one of {list(_CAPTURE_MODES)}")
        self._stream = native.current_stream()
        if not self._stream:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        _library.call("hipStreamBeginCapture", c_void_p(self._stream), _CAPTURE_MODES[capture_error_mode])
        capture = c_uint64()
        _library.call("hipStreamGetCaptureInfo", c_void_p(self._stream), byref(c_uint()), byref(capture))
        native.call("wavetank_add_capture", capture.value)
        self._owned.capture = capture.value
        self._pool = pool or new_pool()

    def capture_end(self) -> None:
        if native.current_stream() != self._stream:
            raise RuntimeError("Capture must end on the same stream it began on.")
        try:
            _library.call("hipStreamEndCapture", c_void_p(self._stream), byref(self._owned.graph))
        except RuntimeError:
            self._revive_stream()
            raise

    # Newer releases end a capture in two steps.
    capture_end_pre = capture_end

    def capture_end_post(self) -> None:
        """The first step has done it all."""

    def _revive_stream(self) -> None:
        """On HIP, a stream whose capture has failed takes no work until it has been through another."""
        with contextlib.suppress(RuntimeError):
            empty = c_void_p()
            _library.call("hipStreamBeginCapture", c_void_p(self._stream), _CAPTURE_MODES["relaxed"])
            _library.call("hipStreamEndCapture", c_void_p(self._stream), byref(empty))
            _library.call("hipGraphDestroy", empty)

    def instantiate(self) -> None:
        if not self._owned.graph:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        self._owned.drop_executable()
        _library.call("hipGraphInstantiateWithFlags", byref(self._owned.executable), self._owned.graph, c_uint64(0))

    @property
    def _has_graph_exec(self) -> bool:
        return bool(self._owned.executable)

    def replay(self) -> None:
        __tracebackhide__ = True
        executable = c_void_p(self.raw_cuda_graph_exec())
        try:
            _library.call("hipGraphLaunch", executable, c_void_p(native.current_stream()))
        except RuntimeError:
            if report := _library.launch_report():
                raise KernelFault(report) from None
            raise
        finally:
            native.call("wavetank_check_replay", self._owned.capture)

    def reset(self) -> None:
        self._owned = _Owned()

    def pool(self) -> tuple[int, int]:
        if self._pool is None:
            raise RuntimeError("Called CUDAGraph::pool() without a preceding successful capture.")
        return self._pool

    def raw_cuda_graph(self) -> int:
        return self._owned.graph.value or 0

    def raw_cuda_graph_exec(self) -> int:
        if not self._owned.executable:
            self.instantiate()
        return self._owned.executable.value or 0

    def pools(self) -> list[tuple[int, int]]:
        return [self.pool()]

    def register_generator_state(self, generator: object) -> None:
        """Each replay draws from an operator's own generator anyway."""

    def _get_rng_state_buffers(self) -> list[Any]:
        return []

    def enable_debug_mode(self) -> None:
        """The graph is always kept."""

    def debug_dump(self, debug_path: str) -> NoReturn:
        raise unsupported("CUDAGraph.debug_dump; `wavetank run --trace` draws a graph's nodes")

    def set_raw_cuda_graph_exec(self, executable: int) -> NoReturn:
        raise unsupported("CUDAGraph.set_raw_cuda_graph_exec")

    @staticmethod
    def get_currently_capturing_graph() -> NoReturn:
        """torch asks for it in order to add a conditional node."""
        raise unsupported("conditional nodes in a CUDA graph")


class _Owned:
    """What one capture has made. The operators' memory goes last, since HIP's nodes point into it."""

    def __init__(self) -> None:
        self.capture = 0
        self.graph = c_void_p()
        self.executable = c_void_p()

    def drop_executable(self) -> None:
        if self.executable:
            _library.call("hipGraphExecDestroy", self.executable)
            self.executable = c_void_p()

    def __del__(self) -> None:
        # The interpreter may be ending, or this may be a forked child. Either way there is nothing to free.
        try:
            self.drop_executable()
            if self.graph:
                _library.call("hipGraphDestroy", self.graph)
            native.call("wavetank_remove_capture", self.capture)
        except (RuntimeError, AttributeError, TypeError):
            return
