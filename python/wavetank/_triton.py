"""Better reports and cheaper autotuning for Triton. Its compiler, and what it launches, are left as they are."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

from wavetank import _library
from wavetank._errors import KernelFault
from wavetank._views import views_in

ESTIMATED = "Triton's autotuner chose by the timing model's estimates"
NOT_CALIBRATED = "the timing model has no calibration for this GPU, so Triton's autotuner kept its first configuration"
NOTHING_MEASURED = "autotuning measured nothing: each kernel kept its first configuration that fits the GPU"
# Triton's times for a configuration that it cannot run.
_DOES_NOT_FIT = [float("inf")] * 3


def _flatten(name: str, kind: object) -> Iterator[tuple[str, str]]:
    """The name and the type of each of the kernel's arguments that a parameter becomes."""
    if isinstance(kind, tuple):
        for index, member in enumerate(kind):
            yield from _flatten(f"{name}[{index}]", member)
    elif isinstance(kind, str) and kind.startswith("tensordesc"):
        from triton.backends.driver import expand_signature

        yield from ((name, str(part)) for part in expand_signature([kind], None, "tensordesc"))
    elif kind != "constexpr":
        yield name, str(kind)


def adapt_driver(driver: ModuleType) -> None:
    launcher = driver.HIPLauncher
    construct, launch = launcher.__init__, launcher.__call__

    def construct_with_signature(self: Any, source: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, source, *args, **kwargs)
        self._wavetank_signature = source.signature

    def launch_and_report(self: Any, x: int, y: int, z: int, stream: int, function: int, *args: Any) -> Any:
        __tracebackhide__ = True
        if signature := vars(self).pop("_wavetank_signature", None):
            # A kernel that is compiled from IR has numbers for names.
            named = [(name, kind) for name, kind in signature.items() if isinstance(name, str)]
            _library.name_arguments(function, (each for parameter in named for each in _flatten(*parameter)))
        if views := _library.is_traced() and views_in(args):
            _library.set_views(views)
        try:
            return launch(self, x, y, z, stream, function, *args)
        except (RuntimeError, SystemError):
            if report := _library.launch_report():
                raise KernelFault(report) from None
            raise
        finally:
            if views:
                _library.set_views([])

    launcher.__init__, launcher.__call__ = construct_with_signature, launch_and_report


class _Stopwatch:
    """Tells the run for how long at least one thread was inside it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads = 0
        self._began = 0.0

    def __enter__(self) -> None:
        with self._lock:
            if self._threads == 0:
                self._began = time.monotonic()
            self._threads += 1

    def __exit__(self, *_exception: object) -> None:
        with self._lock:
            self._threads -= 1
            if self._threads == 0:
                _library.compiled_for(time.monotonic() - self._began)


def adapt_compiler(module: Any) -> None:
    compile_kernel = module.compile
    stopwatch = _Stopwatch()

    @functools.wraps(compile_kernel)
    def compile_and_time(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with stopwatch:
            return compile_kernel(*args, **kwargs)

    module.compile = compile_and_time


def _compile_together(autotuner: Any, configurations: list[Any], kwargs: dict[str, Any]) -> None:
    """Compiles on all cores what the autotuner is about to run. Any error comes again when it does."""
    from triton import AsyncCompileMode
    from triton.runtime import Heuristics, JITFunction, _async_compile

    kernel = autotuner.fn
    while isinstance(kernel, Heuristics):
        kernel = kernel.fn
    # A hook can change what is compiled, and should run once for each launch.
    has_hooks = getattr(kernel, "pre_run_hooks", None) or any(config.pre_hook for config in configurations)
    threads = min(len(configurations), _library.thread_count())
    if threads < 2 or has_hooks or not isinstance(kernel, JITFunction) or _async_compile.active_mode.get():
        return
    pool = ThreadPoolExecutor(threads)
    try:
        with AsyncCompileMode(pool, ignore_errors=True):
            for configuration in configurations:
                with contextlib.suppress(Exception):
                    options = {**kwargs, **configuration.all_kwargs(), "warmup": True}
                    autotuner.fn.run(*autotuner.nargs.values(), **options)
    finally:
        pool.shutdown(cancel_futures=True)


def autotuning_policy() -> str:
    policy = os.environ.get("WAVETANK_AUTOTUNE") or "once"
    if policy not in ("once", "first", "model", "timed"):
        raise ValueError(f"WAVETANK_AUTOTUNE={policy}: expected once, first, model or timed")
    return policy


def adapt_autotuner(module: ModuleType) -> None:
    autotuner = module.Autotuner
    timed, bench, prune = autotuner.do_bench.func, autotuner._bench, autotuner.prune_configs

    def run_once(call: Callable[[], object], quantiles: tuple[float, ...]) -> list[float]:
        call()
        _library.remark(NOTHING_MEASURED)
        # Triton takes the first of equal times, so every run makes the same choice.
        return [1.0] * len(quantiles)

    def estimate(call: Callable[[], object], quantiles: tuple[float, ...]) -> list[float]:
        milliseconds = _library.estimated_ns(call) / 1e6
        _library.remark(ESTIMATED if milliseconds else NOT_CALIBRATED)
        return [milliseconds or 1.0] * len(quantiles)

    def choose_clock(self: Any) -> Any:
        policy = autotuning_policy()
        return timed(self) if policy == "timed" else estimate if policy == "model" else run_once

    def begin_tuning(self: Any, kwargs: dict[str, Any]) -> Any:
        self._wavetank_winner = None
        configurations = prune(self, kwargs)
        if autotuning_policy() != "first":
            _compile_together(self, configurations, kwargs)
        return configurations

    def try_configuration(self: Any, *args: Any, config: Any, **kwargs: Any) -> Any:
        if autotuning_policy() == "first" and self._wavetank_winner is not None:
            # A list can hold a configuration twice, and Triton keeps its last time.
            return [1.0] * 3 if config == self._wavetank_winner else _DOES_NOT_FIT
        times = bench(self, *args, config=config, **kwargs)
        if times != _DOES_NOT_FIT:
            self._wavetank_winner = config
        return times

    def skip_disk_cache(_self: Any, _key: object, _configurations: object, tune: Callable[[], None]) -> bool:
        """A real GPU of the same name would take our choice for a measured one."""
        tune()
        return False

    autotuner.do_bench = functools.cached_property(choose_clock)
    autotuner.do_bench.__set_name__(autotuner, "do_bench")
    autotuner._wavetank_winner = None
    autotuner.prune_configs, autotuner._bench = begin_tuning, try_configuration
    autotuner.check_disk_cache = skip_disk_cache
