"""Inputs, launch shapes and expected outputs for triton_kernels.py."""

from functools import partial

import numpy as np
import triton.language as tl

import reference
import triton_kernels as kernels
from casegen import ALL, CDNA5, RDNA4, Recipe, cast, inp, near, out, triton_case, val, wide
from reference import ROUNDING, any_bits, normal


def vector_add(rng):
    x, y = normal(rng, "f32", 1003), normal(rng, "f32", 1003)
    args = [inp("x", x), inp("y", y), out("z", cast(wide(x) + wide(y), "f32")), val("n", "i32", 1003)]
    about = "f32 add with a masked tail, through global loads and stores"
    return triton_case(about, kernels.vector_add, [4], args, {"BLOCK": 256}, buffer_ops=False)


def softmax(rng):
    x = normal(rng, "f32", 6, 781, scale=3)
    y = reference.softmax(wide(x))
    args = [inp("x", x), near("y", "f32", y, 1e-5, 1e-12), val("width", "i32", 781)]
    return triton_case("f32 row softmax over four waves", kernels.softmax, [6], args, {"BLOCK": 1024})


def layernorm(rng):
    x = cast(rng.standard_normal((5, 768)) * 2 + 1, "f16")
    gain, bias = normal(rng, "f16", 768), normal(rng, "f16", 768)
    mean = wide(x).mean(1, keepdims=True)
    scale = 1 / np.sqrt(wide(x).var(1, keepdims=True) + 1e-5)
    y = (wide(x) - mean) * scale * wide(gain) + wide(bias)
    args = [inp("x", x), inp("gain", gain), inp("bias", bias)]
    args += [near("y", "f16", y, ROUNDING["f16"], 1e-5)]
    args += [near("stats", "f32", np.hstack([mean, scale]), 1e-5, 0)]
    args += [val("width", "i32", 768), val("eps", "f32", 1e-5)]
    return triton_case("f16 layer norm with f32 statistics", kernels.layernorm, [5], args, {"BLOCK": 1024})


def rmsnorm(rng):
    x, gain = normal(rng, "bf16", 4, 896), normal(rng, "bf16", 896)
    y = wide(x) / np.sqrt((wide(x) ** 2).mean(1, keepdims=True) + 1e-6) * wide(gain)
    args = [inp("x", x), inp("gain", gain), near("y", "bf16", y, ROUNDING["bf16"], 1e-9)]
    args += [val("width", "i32", 896), val("eps", "f32", 1e-6)]
    return triton_case("bf16 RMS norm in two loops", kernels.rmsnorm, [4], args, {"BLOCK": 512}, num_warps=2)


def rope(rng):
    q = normal(rng, "bf16", 6, 4, 64)
    position = np.array([0, 1, 2, 37, 511, 4095], np.int32)
    frequency = cast(10000.0 ** (-np.arange(32) / 32), "f32")
    angle = wide(cast(position[:, None] * wide(frequency), "f32"))[:, None, :]
    low, high, cos, sin = wide(q[..., :32]), wide(q[..., 32:]), np.cos(angle), np.sin(angle)
    y = np.concatenate([low * cos - high * sin, high * cos + low * sin], -1)
    args = [near("q", "bf16", y, ROUNDING["bf16"], 1e-5, initial=q)]
    args += [inp("position", position), inp("frequency", frequency)]
    about = "bf16 rotary embedding in place, with library sin and cos"
    return triton_case(about, kernels.rope, [6], args, {"HEADS": 4, "HALF": 32}, num_warps=1)


def silu_mul(rng):
    x = normal(rng, "bf16", 3, 2, 1200, scale=2)
    gate, up = wide(x[:, 0]), wide(x[:, 1])
    y = gate / (1 + np.exp(-gate)) * up
    args = [inp("x", x), near("y", "bf16", y, ROUNDING["bf16"], 1e-9), val("width", "i32", 1200)]
    return triton_case("bf16 SiLU gate on a 2-D grid", kernels.silu_mul, [2, 3], args, {"BLOCK": 1024})


def matmul(type_, result, shape, tile, rng, b_is_nk=False, targets=ALL, **options):
    (m, n, k), (bm, bn, bk) = shape, tile
    if type_ == "i8":
        a, b = any_bits(rng, "i8", m, k), any_bits(rng, "i8", k, n)
        c = out("c", cast(cast(a, "i64") @ cast(b, "i64"), "i32"))
    else:
        a, b = normal(rng, type_, m, k), normal(rng, type_, k, n)
        # Matrix units do not round like IEEE adders; the 8-bit ones keep the fewest bits.
        atol = 2e-2 if a.itemsize == 1 else 1e-4 if type_ == "f32" else 1e-3
        c = near("c", result, wide(a) @ wide(b), ROUNDING[result], atol)
    args = [inp("a", a), inp("b", b.T if b_is_nk else b), c]
    args += [val("m", "i32", m), val("n", "i32", n), val("k", "i32", k)]
    constants = {"BM": bm, "BN": bn, "BK": bk, "B_IS_NK": b_is_nk}
    constants["ACC"] = tl.int32 if type_ == "i8" else tl.float32
    about = f"{type_} matmul {m}x{n}x{k} to {result}, tile {bm}x{bn}x{bk}"
    about += "".join(f", {key}={value}" for key, value in options.items())
    grid = [-(-m // bm), -(-n // bn)]
    return triton_case(about, kernels.matmul, grid, args, constants, targets, **options)


def mx_dot(format_, size, rng):
    a, a_scale, left = reference.mx_operand(rng, format_, 64, 256)
    b, b_scale, right = reference.mx_operand(rng, format_, 64, 256)
    args = [inp("a", a), inp("a_scale", a_scale), inp("b", b), inp("b_scale", b_scale)]
    args += [near("c", "f32", left @ right.T, ROUNDING["f32"], 1e-2)]
    constants = {"M": 64, "N": 64, "K": 256, "FORMAT": format_, "PER_BYTE": 256 // a.shape[1]}
    about = f"microscaled {format_} dot on the scaled WMMA, or the {size}x{size} scaled MFMA"
    return triton_case(about, kernels.mx_dot, [1], args, constants, ["gfx950", *CDNA5], matrix_instr_nonkdim=size)


def causal_attention(rng):
    q, k, v = (normal(rng, "bf16", 2, 100, 64) for _ in range(3))
    scores = wide(q) @ wide(k).transpose(0, 2, 1) * 0.125
    o = reference.softmax(np.where(np.tri(100, dtype=bool), scores, -np.inf)) @ wide(v)
    # atol covers the kernel's rounding of the probabilities to bf16.
    args = [inp("q", q), inp("k", k), inp("v", v), near("o", "bf16", o, ROUNDING["bf16"], 6e-3)]
    args += [val("length", "i32", 100), val("scale", "f32", 0.125)]
    about = "causal bf16 flash attention, two heads of 100 tokens"
    return triton_case(about, kernels.causal_attention, [2, 2], args, {"D": 64, "BM": 64, "BN": 32})


def to_bf16(rng):
    uppers = [0x0000, 0x0001, 0x007F, 0x0080, 0x3F80, 0x3F81, 0x3FFF, 0x7F7E, 0x7F7F, 0x7F80, 0x7FC0, 0x7FFF]
    lowers = [0x0000, 0x0001, 0x7FFF, 0x8000, 0x8001, 0xFFFF]
    edges = [sign | upper << 16 | lower for sign in (0, 1 << 31) for upper in uppers for lower in lowers]
    bits = any_bits(rng, "u32", 2048)
    bits[: len(edges)] = edges
    bits[512:1024] = bits[512:1024] & 0xFFFF0000 | 0x8000
    x = bits.view(np.float32)
    about = "f32 to bf16, nearest even, on NaN, Inf, denormals, signed zeros, ties and overflow"
    return triton_case(about, kernels.to_bf16, [2], [inp("x", x), out("y", cast(x, "bf16"))], {"BLOCK": 1024})


def cumsum(rng):
    x = rng.integers(-100000, 100000, (3, 1000), dtype=np.int32)
    args = [inp("x", x), out("y", cast(x.cumsum(1), "i32")), val("width", "i32", 1000)]
    return triton_case("i32 prefix sum over four waves", kernels.cumsum, [3], args, {"BLOCK": 1024})


def argmax(rng):
    x = cast(rng.integers(-200, 100, (8, 500)) / 8, "f32")
    args = [inp("x", x), out("peak", x.max(1)), out("index", cast(x.argmax(1), "i32"))]
    args += [val("width", "i32", 500)]
    return triton_case("f32 argmax; the first of equal values wins", kernels.argmax, [8], args, {"BLOCK": 512})


def sort_rows(rng):
    x = any_bits(rng, "i32", 3, 256)
    args = [inp("x", x), out("y", np.sort(x, 1))]
    return triton_case("i32 bitonic sort over two waves", kernels.sort_rows, [3], args, {"BLOCK": 256}, num_warps=2)


def histogram(rng):
    x = cast(rng.binomial(63, 0.4, (3, 512)) ^ rng.integers(0, 2, (3, 512)) * 32, "i32")
    counts = cast([np.bincount(row, minlength=64) for row in x], "i32")
    args = [inp("x", x), out("counts", counts)]
    return triton_case("64-bin histogram", kernels.histogram, [3], args, {"BLOCK": 512, "BINS": 64})


def scatter_atomics(rng):
    slot = rng.integers(0, 24, 900, dtype=np.int32)
    x = rng.integers(-5000, 5000, 900, dtype=np.int32)
    start = rng.integers(-100, 100, 24, dtype=np.int32)
    sums, float_sums, peaks, parity = start.copy(), wide(start), start.copy(), start.copy()
    np.add.at(sums, slot, x)
    np.add.at(float_sums, slot, x / 4)
    np.maximum.at(peaks, slot, abs(x))
    np.bitwise_xor.at(parity, slot, x)
    args = [inp("slot", slot), inp("x", x), out("sums", sums, start)]
    args += [out("float_sums", cast(float_sums, "f32"), cast(start, "f32"))]
    args += [out("peaks", peaks, start), out("parity", parity, start), val("n", "i32", 900)]
    about = "colliding global atomics: add, f32 add (exact in any order), max, xor"
    return triton_case(about, kernels.scatter_atomics, [4], args, {"BLOCK": 256})


def philox(rng):
    seed = 0x1234_5678_9ABC_DEF1
    bits = cast([reference.philox4x32(seed, (i, 0, 0, 0)) for i in range(512)], "u32")
    args = [out("bits", bits), val("seed", "i64", seed)]
    return triton_case("Philox4x32-10 random bits", kernels.philox, [2], args, {"BLOCK": 256})


MFMA16, MFMA32 = {"matrix_instr_nonkdim": 16}, {"matrix_instr_nonkdim": 32}
RECIPES: dict[str, Recipe] = {
    "triton_vector_add": vector_add,
    "triton_softmax": softmax,
    "triton_layernorm": layernorm,
    "triton_rmsnorm": rmsnorm,
    "triton_rope": rope,
    "triton_silu_mul": silu_mul,
    "triton_matmul_f16_16x16": partial(matmul, "f16", "f16", (80, 96, 112), (64, 64, 32), **MFMA16),
    "triton_matmul_f16_32x32": partial(matmul, "f16", "f32", (64, 128, 192), (64, 64, 64), **MFMA32),
    "triton_matmul_bf16_16x16": partial(
        matmul, "bf16", "bf16", (50, 70, 90), (32, 32, 32), b_is_nk=True, num_warps=2, buffer_ops=False, **MFMA16
    ),
    "triton_matmul_bf16_agpr": partial(matmul, "bf16", "bf16", (128, 128, 64), (128, 128, 32), num_warps=1, **MFMA32),
    "triton_matmul_f32": partial(matmul, "f32", "f32", (48, 64, 80), (32, 32, 16), **MFMA16),
    "triton_matmul_i8": partial(matmul, "i8", "i32", (64, 80, 192), (64, 64, 64), **MFMA16),
    "triton_matmul_fp8": partial(
        matmul, "e4m3", "f32", (64, 64, 256), (64, 64, 128), b_is_nk=True, targets=["gfx950", *RDNA4, *CDNA5], **MFMA16
    ),
    "triton_matmul_fp8_fnuz": partial(
        matmul, "e4m3fnuz", "f32", (64, 64, 128), (64, 64, 64), targets=["gfx942"], **MFMA32
    ),
    "triton_matmul_big_lds": partial(
        matmul,
        "f16",
        "f16",
        (128, 128, 384),
        (128, 128, 128),
        targets=["gfx950", *CDNA5],
        num_warps=8,
        num_stages=2,
        **MFMA16,
    ),
    "triton_mx_dot_fp8": partial(mx_dot, "e4m3", 16),
    "triton_mx_dot_fp4": partial(mx_dot, "e2m1", 32),
    "triton_causal_attention": causal_attention,
    "triton_to_bf16": to_bf16,
    "triton_cumsum": cumsum,
    "triton_argmax": argmax,
    "triton_sort": sort_rows,
    "triton_histogram": histogram,
    "triton_atomics": scatter_atomics,
    "triton_philox": philox,
}
