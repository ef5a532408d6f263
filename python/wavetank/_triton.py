"""Better reports and cheaper autotuning for Triton. Its compiler, and what it launches, are left as they are."""

import functools
import os
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from wavetank import _library
from wavetank._errors import KernelFault


def _flatten(name: str, kind: object) -> Iterator[str]:
    """The name of each of the kernel's arguments that a parameter becomes."""
    if isinstance(kind, tuple):
        for index, member in enumerate(kind):
            yield from _flatten(f"{name}[{index}]", member)
    elif isinstance(kind, str) and kind.startswith("tensordesc"):
        from triton.backends.driver import expand_signature

        yield from (name for _ in expand_signature([kind], None, "tensordesc"))
    elif kind != "constexpr":
        yield name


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
            _library.name_arguments(function, (name for parameter in named for name in _flatten(*parameter)))
        try:
            return launch(self, x, y, z, stream, function, *args)
        except (RuntimeError, SystemError):
            if report := _library.launch_report():
                raise KernelFault(report) from None
            raise

    launcher.__init__, launcher.__call__ = construct_with_signature, launch_and_report


def _policy() -> str:
    policy = os.environ.get("WAVETANK_AUTOTUNE") or "once"
    if policy not in ("once", "first", "timed"):
        raise ValueError(f"WAVETANK_AUTOTUNE={policy}: expected once, first or timed")
    return policy


def adapt_autotuner(module: ModuleType) -> None:
    autotuner = module.Autotuner
    timed, bench, prune = autotuner.do_bench.func, autotuner._bench, autotuner.prune_configs

    def run_once(call: Callable[[], object], quantiles: tuple[float, ...]) -> list[float]:
        call()
        _library.remark("autotuning measured nothing: each kernel kept its first configuration that fits the GPU")
        # Triton takes the first of equal times, so every run makes the same choice.
        return [1.0] * len(quantiles)

    def begin_tuning(self: Any, *args: Any, **kwargs: Any) -> Any:
        self._wavetank_has_winner = False
        return prune(self, *args, **kwargs)

    def try_configuration(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _policy() == "first" and self._wavetank_has_winner:
            return [float("inf")] * 3
        times = bench(self, *args, **kwargs)
        self._wavetank_has_winner = times != [float("inf")] * 3
        return times

    def skip_disk_cache(_self: Any, _key: object, _configurations: object, tune: Callable[[], None]) -> bool:
        """A real GPU of the same name would take our choice for a measured one."""
        tune()
        return False

    autotuner.do_bench = functools.cached_property(lambda self: timed(self) if _policy() == "timed" else run_once)
    autotuner.do_bench.__set_name__(autotuner, "do_bench")
    autotuner._wavetank_has_winner = False
    autotuner.prune_configs, autotuner._bench = begin_tuning, try_configuration
    autotuner.check_disk_cache = skip_disk_cache
