"""Compares aiter's hand-written FP4 GEMM and attention with numpy: `aiter_gfx1250.py FOLDER_OF_GFX1250`."""

from __future__ import annotations

import ctypes
import re
import struct
import sys
from pathlib import Path

import numpy as np
from aiter_launches import RANDOM, Array, bf16, call, widened

FP4_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
CLUSTER_ATTRIBUTE = 4
HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
Size = tuple[int, int, int]


def upload(array: Array) -> ctypes.c_void_p:
    pointer, size = ctypes.c_void_p(), ctypes.c_size_t(array.nbytes)
    call("hipMalloc", ctypes.byref(pointer), size)
    call("hipMemcpy", pointer, array.tobytes(), size, HOST_TO_DEVICE)
    return pointer


def launch(file: Path, grid: Size, cluster: Size, buffers: list[Array], scalars: bytes) -> Array:
    """The arguments are packed, with the buffers first. Returns what the launch leaves in the first."""
    code, module, function = file.read_bytes(), ctypes.c_void_p(), ctypes.c_void_p()
    call("hipModuleLoadData", ctypes.byref(module), code)
    call("hipModuleGetFunction", ctypes.byref(function), module, re.findall(rb"(_ZN5aiter\w+)\.kd", code)[0])
    pointers = [upload(buffer) for buffer in buffers]
    packed = b"".join(map(bytes, pointers)) + scalars
    arguments, length = ctypes.create_string_buffer(packed), ctypes.c_size_t(len(packed))
    extra = (ctypes.c_void_p * 5)(1, ctypes.addressof(arguments), 2, ctypes.addressof(length), 3)
    attribute = ctypes.create_string_buffer(struct.pack("<Q3I", CLUSTER_ATTRIBUTE, *cluster), 72)
    config = struct.pack("<7I4xQQI4x", *grid, 128, 1, 1, 0, 0, ctypes.addressof(attribute), cluster != (1, 1, 1))
    call("hipDrvLaunchKernelEx", config, function, None, extra)
    call("hipDeviceSynchronize")
    result = np.empty_like(buffers[0])
    call("hipMemcpy", ctypes.c_void_p(result.ctypes.data), pointers[0], ctypes.c_size_t(result.nbytes), DEVICE_TO_HOST)
    return result


def tiled(matrix: Array, rows: int, columns: int) -> Array:
    return matrix.reshape(-1, rows, matrix.shape[1] // columns, columns).transpose(0, 2, 1, 3)


def mxfp4(rows: int, depth: int) -> tuple[Array, Array, Array]:
    """Elements and scales in the kernel's tiles, and the values."""
    codes = RANDOM.integers(0, 16, (rows, depth), np.uint8)
    scales = RANDOM.integers(125, 129, (rows, depth // 32), np.uint8)
    values = FP4_VALUES[codes] * np.repeat(np.exp2(scales - np.float32(127)), 32, axis=1)
    return tiled(codes[:, 0::2] | codes[:, 1::2] << 4, 16, 16), tiled(scales, 32, 4), values


def gemm(folder: Path) -> None:
    """A persistent grid of 4 by 4 clusters, each of 4 by 4 workgroups, which share their loads."""
    m, n, k = 1024, 2048, 1024
    (a, a_scales, a_values), (b, b_scales, b_values) = mxfp4(m, k), mxfp4(n, k)
    scalars = struct.pack("<10I", 2 * n, k // 2, k // 2, k // 32, k // 32, m, n, k, 2, 2)
    file = folder / "f4gemm/f4gemm_bf16_mxfp4_ABpreShuffle_256x256_4x4_ps.co"
    got = launch(file, (16, 16, 1), (4, 4, 1), [np.zeros((m, n), np.uint16), a, b, a_scales, b_scales], scalars)
    np.testing.assert_allclose(widened(got), a_values @ b_values.T, rtol=2**-8)


def attention(folder: Path) -> None:
    heads, length, width = 2, 512, 128
    q, k, v = (bf16(heads, length, width) for _ in range(3))
    row = 2 * width
    strides = [row, row * length, row * length * heads]
    options = 7
    words = [
        length,
        row,
        128 * row,
        *strides[1:],
        1,
        *strides,
        options,
        0,
        length,
        heads,
        *strides,
        *strides,
        4 * length,
    ]
    scalars = struct.pack("<f20IQ", width**-0.5, *words, upload(np.zeros(heads, np.float32)).value)
    buffers = [np.zeros_like(q), q, k, v, np.zeros((heads, length), np.float32)]
    for suffix, mask in [("", np.ones((length, length))), ("_mask", np.tri(length))]:
        file = folder / f"fmha_fwd_bf16/fmha_bf16_pertokenBf16_hd128_128x256{suffix}.co"
        got = launch(file, (heads, length // 256, 1), (1, 1, 1), buffers, scalars)
        weights = np.exp(widened(q) @ widened(k).transpose(0, 2, 1) * width**-0.5) * mask
        expected = weights / weights.sum(2, keepdims=True) @ widened(v)
        np.testing.assert_allclose(widened(got), expected, atol=1e-2, rtol=1e-2)


if __name__ == "__main__":
    for kernel in (gemm, attention):
        kernel(Path(sys.argv[1]))
    print("an FP4 GEMM, and attention with and without a mask, match numpy")
