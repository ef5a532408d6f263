"""Lets `torch.utils.cpp_extension` build HIP kernels for a torch that has no libraries for ROCm."""

import functools
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

_ROCM_LIBRARIES = ("c10_hip", "torch_hip")
# What the compiler says of a header that only ROCm's build of torch has, such as that of the current stream.
_MISSING_HEADER = re.compile(r"((?:ATen|c10)/hip/[\w/]+\.h)\W+(?:file not found|No such file)")


def adapt(cpp_extension: ModuleType) -> None:
    flags_for: Callable[..., list[str]] = cpp_extension._prepare_ldflags
    describe: Callable[..., Any] = cpp_extension.CUDAExtension
    build: Callable[..., None] = cpp_extension._run_ninja_build

    @functools.wraps(flags_for)
    def flags_without_rocm(*arguments: Any, **keywords: Any) -> list[str]:
        return [flag for flag in flags_for(*arguments, **keywords) if flag.removeprefix("-l") not in _ROCM_LIBRARIES]

    @functools.wraps(describe)
    def describe_without_rocm(*arguments: Any, **keywords: Any) -> Any:
        extension = describe(*arguments, **keywords)
        extension.libraries = [name for name in extension.libraries if name not in _ROCM_LIBRARIES]
        return extension

    @functools.wraps(build)
    def build_or_refuse(*arguments: Any, **keywords: Any) -> None:
        try:
            build(*arguments, **keywords)
        except RuntimeError as error:
            missing = _MISSING_HEADER.search(str(error))
            if missing is None:
                raise
            raise NotImplementedError(
                f"wavetank: an extension that includes {missing[1]} is not supported, as only ROCm's build of torch "
                "has that; launch in the null stream, or pass the stream in"
            ) from error

    vars(cpp_extension).update(
        _prepare_ldflags=flags_without_rocm, CUDAExtension=describe_without_rocm, _run_ninja_build=build_or_refuse
    )
