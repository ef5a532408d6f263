"""A `cuda` device for any build of torch that is not ROCm's.

`torch.cuda` is Python over some functions of `torch._C`, which a CPU build lacks and a CUDA build passes to NVIDIA's
runtime. `prepare` replaces those just before `torch.cuda` is imported, so torch's own classes work as in a GPU build.
The C++ library in `native/` does the same for the dispatcher.
"""

import functools
import warnings
from types import ModuleType

import torch

from wavetank import _library

TESTED_RELEASES = ("2.13", "2.16")

# That of the HIP library.
_HIP_VERSION = "7.2.0"


@functools.cache
def _is_rocm_build() -> bool:
    """It has kernels of its own, and runs them through the HIP library."""
    from torch import version

    return version.hip is not None


@functools.cache
def prepare() -> None:
    if _is_rocm_build():
        return
    from wavetank._torch import bindings, native

    if ".".join(torch.version.__version__.split(".")[:2]) not in TESTED_RELEASES:
        tested = " and ".join(TESTED_RELEASES)
        message = f"wavetank is tested with torch {tested}, and not with {torch.version.__version__}"
        warnings.warn(message, stacklevel=1)
        _library.remark(message)
    native.call("wavetank_install")
    # Triton and Inductor pick their back ends by these.
    torch.version.hip = _HIP_VERSION
    torch.version.rocm = _HIP_VERSION
    torch.version.cuda = None
    bindings.replace()


def adapt(_torch: ModuleType) -> None:
    """The rest, once torch has been imported."""
    if _is_rocm_build():
        return
    from wavetank._torch import bindings, distributed, memory, operators, sharing

    operators.register()
    bindings.complete()
    memory.adapt_storages()
    sharing.adapt_storages()
    distributed.adapt()


def adapt_inductor(benchmarking: ModuleType) -> None:
    if not _is_rocm_build():
        from wavetank._torch import inductor

        inductor.adapt_benchmarking(benchmarking)


def configure_inductor(config: ModuleType) -> None:
    if not _is_rocm_build():
        from wavetank._torch import inductor

        inductor.configure(config)


def adapt_extensions(cpp_extension: ModuleType) -> None:
    if not _is_rocm_build():
        from wavetank._torch import extensions

        extensions.adapt(cpp_extension)
