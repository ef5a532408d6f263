"""Launches a GEMM, an attention and a mixture-of-experts kernel of amd-aiter: `aiter_launches.py FOLDER_OF_GFX950`.

Each takes its arguments 16 bytes apart. The first two are also compared with numpy.
"""

from __future__ import annotations

import ctypes
import re
import struct
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

HIP = ctypes.CDLL("libamdhip64.so")
RANDOM = np.random.default_rng(1)
Array = NDArray[Any]


def call(name: str, *arguments: object) -> None:
    if status := getattr(HIP, name)(*arguments):
        sys.exit(f"{name} returned {status}")


def launch(file: Path, grid: tuple[int, int, int], block: int, arguments: list[Array | float | int]) -> Array:
    """Returns what the launch leaves in the first argument."""
    code, module, function = file.read_bytes(), ctypes.c_void_p(), ctypes.c_void_p()
    call("hipModuleLoadData", ctypes.byref(module), code)
    call("hipModuleGetFunction", ctypes.byref(function), module, re.findall(rb"(_ZN5aiter\w+)\.kd", code)[0])
    slots = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            pointer, size = ctypes.c_void_p(), ctypes.c_size_t(argument.nbytes)
            call("hipMalloc", ctypes.byref(pointer), size)
            call("hipMemcpy", pointer, argument.tobytes(), size, 1)
            slots.append(bytes(pointer))
        else:
            slots.append(struct.pack("<f" if isinstance(argument, float) else "<Q", argument))
    packed = ctypes.create_string_buffer(b"".join(slot.ljust(16, b"\0") for slot in slots), 1024)
    length = ctypes.c_size_t(len(packed))
    extra = (ctypes.c_void_p * 5)(1, ctypes.addressof(packed), 2, ctypes.addressof(length), 3)
    call("hipModuleLaunchKernel", function, *grid, block, 1, 1, 0, None, None, extra)
    call("hipDeviceSynchronize")
    result = np.array(arguments[0])
    call("hipMemcpy", ctypes.c_void_p(result.ctypes.data), ctypes.c_void_p.from_buffer_copy(slots[0]), result.nbytes, 2)
    return result


def bf16(*shape: int) -> Array:
    return (RANDOM.standard_normal(shape, np.float32).view(np.uint32) >> 16).astype(np.uint16)


def widened(bits: Array) -> Array:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def gemm(folder: Path) -> None:
    m, n, k = 64, 128, 512
    a, b = bf16(m, k), bf16(n, k)
    strides: list[Array | float | int] = [0, 0, 4 * n, 0, 2 * k, 0, 2 * k, 0]
    arguments = [np.zeros((m, n), np.float32), 0, a, b, 1.0, 0.0, *strides, m, n, k, 1]
    got = launch(folder / "bf16gemm/bf16gemm_outf32_tn_32x64_pf3.co", (n // 64, m // 32, 1), 256, arguments)
    np.testing.assert_allclose(got, widened(a) @ widened(b).T, atol=1e-3)


def attention(folder: Path) -> None:
    length, width = 256, 128
    q, k, v = (bf16(length, width) for _ in range(3))
    row, whole = 2 * width, 2 * width * length
    arguments: list[Array | float | int] = [np.zeros_like(q), q, k, v, 0, width**-0.5, length, row, 256 * row]
    arguments += [whole, whole, 1, row, whole, whole, 5, 0, length, width, width, 1, *[row, whole, whole] * 2]
    got = launch(folder / "fmha_v3_fwd/fwd_hd128_bf16.co", (1, 1, 1), 512, arguments)
    weights = np.exp(widened(q) @ widened(k).T * width**-0.5)
    np.testing.assert_allclose(widened(got), weights / weights.sum(1, keepdims=True) @ widened(v), atol=1e-2)


def experts(folder: Path) -> None:
    tokens, width, inner, count = 32, 1024, 256, 2

    def fp8(*shape: int) -> Array:
        return (RANDOM.integers(0, 0x48, shape) | RANDOM.integers(0, 2, shape) << 7).astype(np.uint8)

    def scales(*shape: int) -> Array:
        return RANDOM.uniform(0.1, 0.3, shape).astype(np.float32)

    # Every token goes to both experts. The kernel prefetches past what it uses.
    order = (np.tile(np.arange(tokens), count) | np.repeat(np.arange(count), tokens) << 24).astype(np.int32)
    arguments: list[Array | float | int] = [np.zeros((tokens, width), np.uint16), fp8(tokens, width)]
    arguments += [fp8(count + 1, 2 * inner, width), np.array([count * tokens, tokens], np.int32)]
    arguments += [fp8(count + 1, width, inner), scales(tokens), scales(count + 1, 2 * inner), scales(count + 1, width)]
    arguments += [0, order, scales(count * tokens), np.arange(count, dtype=np.int32), width, inner, tokens, count]
    arguments += [width, width, inner, 2 * width, 2 * inner * width, inner * width, 8 * inner, 4 * width, 4 * inner]
    arguments += [count, 0, 1]
    got = launch(folder / "fmoe/silu/fmoe_bf16_pertokenFp8_g1u1_vs_silu_1tg_32x256.co", (1, count, 1), 256, arguments)
    assert np.isfinite(widened(got)).all() and np.count_nonzero(got) > 0.99 * got.size


if __name__ == "__main__":
    for kernel in (gemm, attention, experts):
        kernel(Path(sys.argv[1]))
    print("a GEMM, an attention and a mixture of experts")
