"""The six kernels, each with its inputs, its right answer and native code that does the same work."""

from __future__ import annotations

import ctypes
import os
import subprocess
from collections.abc import Callable, Iterator
from ctypes import c_float, c_uint, c_void_p
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

KERNELS = Path(__file__).resolve().parent / "kernels"
GPU = os.environ.get("WAVETANK_GPU", "gfx950")
LANES = 64 if GPU.startswith("gfx9") else 32


@dataclass
class Workload:
    name: str
    symbol: str
    image: bytes
    opencl: str | None
    """The source, for a kernel that an OpenCL runtime can run."""
    grid: tuple[int, int]
    block: int
    lds: int
    args: list[Any]
    """Arrays become buffers."""
    output: int
    expected: NDArray[Any]
    tolerance: float
    native: Callable[[], object]

    def check(self, content: bytes) -> None:
        got = np.frombuffer(content, self.args[self.output].dtype).reshape(self.expected.shape)
        if not np.allclose(widen(got), self.expected, self.tolerance, self.tolerance):
            raise SystemExit(f"{self.name}: wrong result")


def widen(values: NDArray[Any]) -> NDArray[np.float32]:
    """bf16 is stored as uint16."""
    return (values.astype(np.uint32) << 16).view(np.float32) if values.dtype == np.uint16 else values.astype(np.float32)


def compile_opencl(source: Path, scratch: Path) -> bytes:
    code = scratch / f"{source.stem}.hsaco"
    flags = ["-w", "-O3", "-target", "amdgcn-amd-amdhsa", f"-mcpu={GPU}", "-nogpulib"]
    subprocess.run(["clang-22", *flags, source, "-o", code], check=True)
    return code.read_bytes()


def vector(scratch: Path) -> Iterator[Workload]:
    library = scratch / "native.so"
    subprocess.run(
        ["clang-22", "-O3", "-march=native", "-shared", "-fPIC", KERNELS / "native.c", "-o", library], check=True
    )
    native = ctypes.CDLL(str(library))
    random = partial(np.random.default_rng(1).random, dtype=np.float32)
    count, pixels, cells = 1 << 20, 512 * 512, 256 * 256
    cases: list[tuple[str, int, list[Any], list[Any]]] = [
        ("saxpy", count, [random(count), random(count), c_float(0.5), c_uint(count)], []),
        ("mandel", pixels, [np.zeros(pixels, np.uint32), c_float(2.5 / 512), c_uint(9), c_uint(256)], []),
        ("sgemm", cells, [np.zeros(cells, np.float32), random(cells), random(cells), c_uint(8)], []),
        ("reduce", count, [np.zeros(count // 256, np.float32), random(count)], [c_uint(count // 256)]),
    ]
    for name, items, args, native_only in cases:
        copies = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
        pointers = [arg.ctypes.data_as(c_void_p) if isinstance(arg, np.ndarray) else arg for arg in copies]
        run = partial(getattr(native, name), *pointers, *native_only)
        run()
        source = KERNELS / f"{name}.cl"
        text = source.read_text().replace('#include "common.h"', (KERNELS / "common.h").read_text())
        image = compile_opencl(source, scratch)
        yield Workload(name, name, image, text, (items // 256, 1), 256, 0, args, 0, copies[0].copy(), 1e-4, run)


def matrix() -> Iterator[Workload]:
    from matmul import build

    size, rng = 1024, np.random.default_rng(2)
    for name, source, result, tile, step, waves in [
        ("mma_f16", "fp16", "fp32", 64, 64, 4),
        ("mma_bf16", "bf16", "bf16", 128, 32, 1),
    ]:
        pair = rng.standard_normal((2, size, size), np.float32)
        stored = pair.astype(np.float16) if source == "fp16" else (pair.view(np.uint32) >> 16).astype(np.uint16)
        a, b = widen(stored)
        c = np.zeros((size, size), np.float32 if result == "fp32" else np.uint16)
        args = [*stored, c, c_uint(size), c_uint(size), c_uint(size), c_void_p(), c_void_p()]
        image, lds = build(GPU, LANES, source, result, tile, step, waves)
        native = partial(np.matmul, a, b, out=np.empty_like(a))
        yield Workload(
            name, "matmul", image, None, (size // tile,) * 2, LANES * waves, lds, args, 2, a @ b, 1e-2, native
        )
