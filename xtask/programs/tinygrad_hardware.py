"""A pytest plugin that lets tinygrad's hardware-comparison cases take wavetank for their GPU.

They ask for tinygrad's `AMD` device, which drives the kernel's driver itself. They get its `HIP` device instead,
with the two attributes of the other that they use.
"""

import os
import shutil
from pathlib import Path

from tinygrad import Device
from tinygrad.runtime.autogen import hip


def version(gpu: str) -> tuple[int, int, int]:
    digits = gpu.removeprefix("gfx")
    return int(digits[:-2]), int(digits[-2], 16), int(digits[-1], 16)


def pytest_configure() -> None:
    # tinygrad's emulator builds with plain `clang`, and without it silently keeps denormals.
    llvm = Path(shutil.which("clang-22") or "clang-22").resolve().parent
    os.environ["PATH"] = os.pathsep.join([str(llvm), os.environ["PATH"]])
    device = Device["HIP"]
    device.target = version(device.arch)
    hip.hipDeviceptr_t.va_addr = property(lambda pointer: pointer.value)
    device_named = type(Device).__getitem__
    type(Device).__getitem__ = lambda devices, name: device if name == "AMD" else device_named(devices, name)
