"""What `torch.compile` needs. Its kernels are Triton's, and are left as they are."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from wavetank import _library, _triton

_TURNED_OFF = (
    # It calls NVIDIA's driver.
    "use_static_cuda_launcher",
    # Which configuration won here says nothing about a GPU.
    "autotune_local_cache",
    "autotune_remote_cache",
)


def configure(config: Any) -> None:
    # Assigning to a setting would change it only for this thread, and gradients are compiled on another.
    for name in _TURNED_OFF:
        config._config[name].default = False


def adapt_benchmarking(module: ModuleType) -> None:
    """As with Triton's autotuner, each candidate runs once and the first wins, unless the user wants them timed."""
    if _triton.autotuning_policy() == "timed":
        return

    def run_once(_self: object, call: Callable[[], object], *_args: object, **options: Any) -> float | list[float]:
        call()
        _library.remark(_triton.NOTHING_MEASURED)
        return [1.0] if options.get("return_mode") == "all" else 1.0

    type(module.benchmarker).benchmark_gpu = run_once
