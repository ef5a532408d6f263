"""Reference arithmetic shared by the recipes."""

import ml_dtypes
import numpy as np

from casegen import cast, wide

# Relative error allowed for one rounding to the type, with a little room.
ROUNDING = {"f16": 1.05 * 2**-11, "bf16": 1.05 * 2**-8, "f32": 2**-22, "f64": 2**-50}


def normal(rng: np.random.Generator, type_: str, *shape: int, scale: float = 1.0) -> np.ndarray:
    return cast(rng.standard_normal(shape) * scale, type_)


def any_bits(rng: np.random.Generator, type_: str, *shape: int) -> np.ndarray:
    """Uniform over every bit pattern of the type."""
    dtype = cast(0, type_).dtype
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape).copy()


def softmax(scores: np.ndarray) -> np.ndarray:
    e = np.exp(scores - scores.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def philox4x32(key: int, counter: tuple[int, int, int, int], rounds: int = 10) -> list[int]:
    mask = 0xFFFFFFFF
    k0, k1 = key & mask, key >> 32
    c0, c1, c2, c3 = counter
    for _ in range(rounds):
        p0, p1 = 0xD2511F53 * c0, 0xCD9E8D57 * c2
        c0, c1, c2, c3 = (p1 >> 32) ^ c1 ^ k0, p1 & mask, (p0 >> 32) ^ c3 ^ k1, p0 & mask
        k0, k1 = (k0 + 0x9E3779B9) & mask, (k1 + 0xBB67AE85) & mask
    return [c0, c1, c2, c3]


# The published known answer for Philox4x32-10 with a zero key and counter.
assert philox4x32(0, (0, 0, 0, 0)) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def mx_operand(rng: np.random.Generator, format_: str, rows: int, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An OCP microscaling matrix: element bytes, E8M0 scales per 32 elements, and its values.

    Elements have few significant bits, so that every product and partial sum is exact in f32.
    """
    codes = rng.integers(0, 16, (rows, k), dtype=np.uint8)
    values = wide(codes.view(ml_dtypes.float4_e2m1fn))
    data = codes[:, 0::2] | codes[:, 1::2] << 4 if format_ == "e2m1" else cast(values, format_).view(np.uint8)
    scales = rng.integers(126, 129, (rows, k // 32), dtype=np.uint8)
    return data, scales, values * np.repeat(2.0 ** (wide(scales) - 127), 32, axis=1)
