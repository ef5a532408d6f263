"""Inputs, launch shapes and expected outputs for the OpenCL C and HIP kernels."""

from itertools import product
from pathlib import Path

import numpy as np

from casegen import CDNA, CDNA5, RDNA, Recipe, cast, clang_case, inp, near, out, val, wide, wrapped
from reference import any_bits, normal

HERE = Path(__file__).parent
M32 = 0xFFFFFFFF
LANE = np.arange(64)
RECIPES: dict[str, Recipe] = {}


def recipe(function: Recipe) -> Recipe:
    RECIPES[f"clang_{function.__name__}"] = function
    return function


def signed(value: int, bits: int) -> int:
    return value - (value >> (bits - 1) << bits)


def c_divmod(a: int, b: int) -> tuple[int, int]:
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return quotient, a - quotient * b


def operand_pairs(rng, bits: int, count: int) -> tuple[list[int], list[int]]:
    """Dividends and divisors of every magnitude, without those whose quotient is undefined."""
    top = 1 << bits
    edges = [0, 1, 3, (1 << bits // 2) - 1, 1 << bits // 2, top // 2 - 1, top // 2, top - 1]
    pairs = [(a, b) for a, b in product(edges, edges) if b and (a, b) != (top // 2, top - 1)]
    while len(pairs) < count:
        a, b = (int(v) >> int(rng.integers(bits - 2)) | 1 for v in any_bits(rng, f"u{bits}", 2))
        pairs.append((a if rng.random() < 0.5 else top - a, b if rng.random() < 0.7 else top - b))
    pairs = [pairs[i] for i in rng.permutation(count)]
    return [a for a, _ in pairs], [b for _, b in pairs]


def float_pairs(rng, type_: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of special values, then ordinary values, then arbitrary bit patterns."""
    info = np.finfo(cast(0, type_).dtype)
    edges = [0.0, -0.0, 1.0, -2.5, 3.5, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    x, y = any_bits(rng, type_, 2, count)
    x[:256], y[:256] = normal(rng, type_, 2, 256, scale=100)
    x[: len(edges) ** 2], y[: len(edges) ** 2] = cast(list(product(edges, edges)), type_).T
    return x, y


@recipe
def int64_arith(rng):
    x, y = operand_pairs(rng, 64, 256)
    rows = []
    for i, (a, b) in enumerate(zip(x, y, strict=True)):
        rows += [*divmod(a, b), *c_divmod(signed(a, 64), signed(b, 64)), a * b, a * b >> 64]
        rows += [signed(a, 64) >> (b & 63), (a << (b & 63)) - b, x[i // 64] // y[i // 64]]
    args = [inp("x", wrapped(x, "u64")), inp("y", wrapped(y, "u64"))]
    args += [out("result", wrapped(rows, "u64").reshape(256, 9))]
    return clang_case("64-bit divide, multiply and shift", HERE / "int64_arith.hip", [4], [64], args)


@recipe
def int32_bits(rng):
    x, y = operand_pairs(rng, 32, 256)
    rows = []
    for i, (a, b) in enumerate(zip(x, y, strict=True)):
        p, q, text = signed(a, 32), signed(b, 32), f"{a:032b}"
        rows += [a // b, c_divmod(p, q)[1], 32 - a.bit_length(), 32 - len(text.rstrip("0")), text.count("1")]
        rows += [int(text[::-1], 2), int.from_bytes(a.to_bytes(4, "little"), "big")]
        rows += [a << b % 32 | a >> (32 - b % 32), min(a + b, M32), max(-(2**31), min(p - q, 2**31 - 1))]
        rows += [(a & 0xFFFFFF) * (b & 0xFFFFFF) + i, (a & b) ^ (~a | i)]
    args = [inp("x", wrapped(x, "u32")), inp("y", wrapped(y, "u32"))]
    args += [out("result", wrapped(rows, "u32").reshape(256, 12))]
    return clang_case("32-bit divide, bit counts, saturation", HERE / "int32_bits.cl", [2], [128], args)


@recipe
def f64_div_sqrt(rng):
    x, y = float_pairs(rng, "f64", 512)
    with np.errstate(all="ignore"):
        args = [inp("x", x), inp("y", y), out("quotient", x / y), out("root", np.sqrt(x))]
    args += [out("narrow", cast(x, "f32"))]
    about = "correctly rounded f64 divide and square root, with special values and denormals"
    return clang_case(about, HERE / "f64_div_sqrt.hip", [4], [128], args)


@recipe
def f32_ieee(rng):
    x, y = float_pairs(rng, "f32", 512)
    with np.errstate(all="ignore"):
        a, b = wide(x), wide(y)  # f64 is wide enough that rounding twice is harmless here
        scaled = a * 2.0 ** (np.arange(512) % 64 - 32)
        columns = [a / b, np.sqrt(a), a * b, a - b, np.floor(a), np.rint(a), scaled, np.where(a < b, a, -b)]
    args = [inp("x", x), inp("y", y), out("result", cast(np.stack(columns, 1), "f32"))]
    about = "correctly rounded f32 arithmetic, with special values and denormals"
    return clang_case(about, HERE / "f32_ieee.hip", [2], [256], args)


@recipe
def divergent_loops(rng):
    start = rng.integers(1, 400, 150, dtype=np.uint32)
    rows = []
    for i, v in enumerate(start.tolist()):
        steps = halvings = 0
        while v != 1 and (steps := steps + 1) != 20 + i % 16:
            if v & 1:
                v = 3 * v + 1
                continue
            while not v & 1:
                v, halvings = v >> 1, halvings + steps
        rows.append([v, steps, halvings])
    args = [inp("start", start), out("result", cast(rows, "u32")), val("n", "u32", 150)]
    about = "nested divergent loops with break, continue and early return"
    return clang_case(about, HERE / "divergent_loops.cl", [2], [128], args)


@recipe
def switch_table(rng):
    ops, start = rng.integers(0, 10, 134, dtype=np.uint32), any_bits(rng, "u32", 128)
    ops[:6] = [1, 2, 7, 0, 6, 4]
    weight = [1009, 77, 40503, 5, 65537, 912, 31, 271828, 2, 314159, 2]

    def apply(op, v):
        return [v + 17, v * 29, (v ^ 0xA5A5A5A5) >> 3, v >> 3, ~v, v // 7, v << 5 | 1, v, v % 1000, v][op] & M32

    values = start.tolist()
    for i, round_ in product(range(128), range(6)):
        v = apply(ops[round_], values[i])
        values[i] = (apply(ops[i + round_], v) + weight[v % 11]) & M32
    args = [inp("ops", ops), out("values", wrapped(values, "u32"), start)]
    about = "uniform and divergent switches, and a PC-relative lookup table"
    return clang_case(about, HERE / "switch_table.cl", [1], [128], args)


@recipe
def call_stack(rng):
    seed = any_bits(rng, "u32", 256)
    result = []
    for i, key in enumerate(seed.tolist()):
        window = [(key * (2 * j + 1) + j) & M32 for j in range(24)]
        copy = window.copy()
        for hop in range(i % 7):
            copy[hop] = (copy[hop] + key) & M32
            key = copy[key % 24] ^ key >> 3
        result.append(key + (window[key % 24] ^ key >> 3))
    args = [inp("seed", seed), out("result", wrapped(result, "u32"))]
    about = "nested non-inlined calls, with a struct passed on the stack"
    return clang_case(about, HERE / "call_stack.hip", [2], [128], args)


@recipe
def private_array(rng):
    data = any_bits(rng, "u8", 256, 40)
    result = []
    for i, row in enumerate(data.tolist()):
        bins, recent = list(range(100)), list(range(i, i + 16))
        for j, byte in enumerate(row):
            bins[byte % 100] += recent[j * 5 & 15]
            recent[j & 15] = byte
        result.append(sum(v * 31**power for power, v in enumerate(reversed(bins))))
    args = [inp("data", data), out("result", wrapped(result, "u32")), val("count", "u32", 40)]
    return clang_case("dynamically indexed private arrays", HERE / "private_array.cl", [2], [128], args)


@recipe
def function_pointers(rng):
    x, y = any_bits(rng, "u32", 2, 128)
    operations = [lambda a, b: a + b, lambda a, b: a * (b | 1), max, lambda a, b: a >> 7 ^ b]
    result = [operations[b >> 30](operations[1](a, b) & M32, a) for a, b in zip(x.tolist(), y.tolist(), strict=True)]
    args = [inp("x", x), inp("y", y), out("result", wrapped(result, "u32")), val("choice", "u32", 1)]
    about = "uniform and divergent calls through a relocated table"
    return clang_case(about, HERE / "function_pointers.hip", [1], [128], args)


@recipe
def lds_96k(rng):
    probe = rng.integers(0, 24576, (512, 8), dtype=np.uint32)
    result = []
    for i, row in enumerate(probe.tolist()):
        total = 0
        for j in [24575 - i % 256, *row]:
            total = total * 3 + (j + i // 256) * 2654435761
        result.append(total)
    args = [inp("probe", probe), out("result", wrapped(result, "u32"))]
    return clang_case("96 KiB of static LDS", HERE / "lds_96k.hip", [2], [256], args, ["gfx950", *CDNA5])


@recipe
def dpp_rows(rng):
    v, old = x = any_bits(rng, "u32", 2, 64)
    column, enabled = LANE % 16, np.isin(LANE // 16, [0, 3]) & np.isin(LANE % 16 // 4, [1, 2])
    rows = [
        v[LANE ^ 3],
        np.where(column < 13, np.roll(v, -3), old),
        np.where(column >= 5, np.roll(v, 5), 0),
        np.roll(v.reshape(4, 16), 7, 1).ravel(),
        v[LANE ^ 15],
        v[LANE ^ 7],
        np.where(enabled, np.roll(v, 1), old),
        old + np.where(column >= 2, np.roll(v, 2), 0),
    ]
    args = [inp("x", x), out("result", cast(rows, "u32"))]
    about = "DPP within rows, with masks and bound control; wave64 on RDNA too"
    return clang_case(about, HERE / "dpp_rows.hip", [1], [64], args, CDNA + RDNA, wave64=True)


@recipe
def dpp_wave(rng):
    v, old = x = any_bits(rng, "u32", 2, 64)
    left, right = np.roll(v, -1), np.roll(v, 1)
    rows = [np.where(LANE < 63, left, old), left, np.where(LANE > 0, right, old), right, v.cumsum(dtype=np.uint32)]
    args = [inp("x", x), out("result", cast(rows, "u32"))]
    return clang_case("DPP across the whole wave", HERE / "dpp_wave.hip", [1], [64], args, CDNA)


@recipe
def lane_permute(rng):
    v, order = any_bits(rng, "u32", 64), cast(rng.permutation(64), "u32")
    odd = cast(v & 1, "i64")
    rows = [v[order], v[np.argsort(order)], np.full(64, v[53]), odd.cumsum() - odd, np.full(64, odd.sum())]
    rows += [np.where(LANE > 40, v[41], 0)]
    args = [inp("x", v), inp("order", order), out("result", cast(rows, "u32")), val("chosen", "u32", 53)]
    about = "ds_bpermute, ds_permute, readlane, ballot and mbcnt over 64 lanes"
    return clang_case(about, HERE / "lane_permute.hip", [1], [64], args, CDNA)


@recipe
def permlane_swap(rng):
    x, y = any_bits(rng, "u32", 2, 64)
    rows = []
    for span in (16, 32):  # odd blocks of the first operand trade places with even blocks of the second
        odd = LANE & span != 0
        rows += [np.where(odd, y[LANE ^ span], x), np.where(odd, y, x[LANE ^ span])]
    args = [inp("x", x), inp("y", y), out("result", cast(rows, "u32"))]
    about = "v_permlane16_swap and v_permlane32_swap over 64 lanes"
    return clang_case(about, HERE / "permlane_swap.hip", [1], [64], args, ["gfx950"])


@recipe
def dot2_bf16(rng):
    x, y = cast(rng.integers(-127, 128, (2, 128, 8)) / 16, "bf16")
    start = cast(rng.integers(-1000, 1000, 128) / 4, "f32")
    sums = wide(start) + (wide(x) * wide(y)) @ [1, 1, 1, 1, 1, 1, -1, -1]
    args = [inp("x", x), inp("y", y), near("sums", "f32", sums, 0, 2e-4, initial=start)]
    about = "v_dot2 and v_dot2c on bf16; every partial sum is exact in f32"
    return clang_case(about, HERE / "dot2_bf16.hip", [2], [64], args, ["gfx950", *RDNA])


@recipe
def lshl_add_u64(rng):
    table, x, index = any_bits(rng, "u64", 200), any_bits(rng, "u64", 128), rng.integers(-100, 100, 128)
    x[:4] = [M32, 2**64 - 1, 2**63, 2**29 - 1]
    rows = []
    for at, a in zip(index.tolist(), x.tolist(), strict=True):
        b = int(table[100 + at])
        rows += [int(table.view("u2")[400 + at]) + int(table.view("u4")[200 + at])]
        rows += [a + b, (a << 1) + b, (b << 4) + a, (a << 3) + 100]
    args = [inp("table", table), inp("index", index), inp("x", x)]
    args += [out("result", wrapped(rows, "u64").reshape(128, 5)), val("middle", "i64", 100)]
    about = "v_lshl_add_u64 for addresses and for data, with carries between the halves"
    return clang_case(about, HERE / "lshl_add_u64.hip", [2], [64], args)


@recipe
def packed_f16(rng):
    x, y = normal(rng, "f16", 2, 128, 2, scale=8)
    a, b = wide(x), wide(y)
    mixed = np.stack([a[:, 0] - b[:, 1], abs(a[:, 1])], 1)
    columns = [a + b, a[:, ::-1] * -b, a * b[:, :1] + a[:, 1:], np.maximum(a, b), mixed]
    integers = np.minimum(x.view("i2"), y.view("i2")[:, ::-1]) >> np.array([3, 5], "i2")
    args = [inp("x", x), inp("y", y), out("result", cast(np.stack(columns, 1), "f16")), out("integers", integers)]
    return clang_case("packed f16 and i16 with swizzles and negation", HERE / "packed_f16.cl", [2], [64], args)


@recipe
def subdword(rng):
    bytes_, shorts, i = any_bits(rng, "i8", 129), any_bits(rng, "u16", 129), np.arange(128)
    old_bytes, old_shorts = any_bits(rng, "u8", 384), any_bits(rng, "i16", 256)
    new_bytes, new_shorts = old_bytes.copy(), old_shorts.copy()
    new_bytes[1::3] = bytes_.view("u1")[128 - i] + bytes_.view("u1")[i]
    new_shorts[1::2] = shorts.view("i2")[(i ^ 65) + 1] >> 2
    widened = cast(bytes_[i], "i64") * shorts[i] + bytes_[(i ^ 3) + 1] + shorts.view("i2")[127 - i]
    args = [inp("bytes", bytes_), inp("shorts", shorts), out("sparse_bytes", new_bytes, old_bytes)]
    args += [out("sparse_shorts", new_shorts, old_shorts), out("widened", cast(widened, "i32"))]
    return clang_case("8- and 16-bit loads and stores, global and LDS", HERE / "subdword.hip", [1], [128], args)


@recipe
def lds_atomics(rng):
    x = any_bits(rng, "i32", 2, 256)
    rows, float_sums, wide_sums = [], [], []
    for group, bin_ in product(x.tolist(), range(16)):
        own = [v for v in group if v & 15 == bin_]
        rows += [[len(own), sum(t * t for t in range(len(own))), min(own), sum({1 << (v >> 4 & 15) for v in own})]]
        float_sums.append(sum(v >> 20 for v in own))
        wide_sums.append(sum(v & M32 for v in own))
    args = [inp("x", x), out("result", cast(rows, "i32")), out("float_sums", cast(float_sums, "f32"))]
    args += [out("wide_sums", wrapped(wide_sums, "u64"))]
    return clang_case("colliding LDS atomics, i32, u64 and f32", HERE / "lds_atomics.hip", [2], [256], args)


@recipe
def spin_wait(rng):
    x = any_bits(rng, "u32", 4, 128)
    chain, carried = x.copy(), np.ones(128, np.uint32)
    for group in reversed(range(4)):
        chain[group] += carried * 5
        carried = chain[group, ::-1]
    args = [inp("x", x), out("ready", np.ones(4, np.uint32), np.zeros(4, np.uint32))]
    args += [out("chain", chain), val("groups", "u32", 4)]
    return clang_case("each workgroup spins until the next has finished", HERE / "spin_wait.hip", [4], [128], args)


@recipe
def grid_3d(rng):
    z, y, x = np.indices((4 * 7, 2 * 3, 3 * 5))
    items, groups = x % 5 | y % 3 << 8 | z % 7 << 16, x // 5 | y // 3 << 8 | z // 7 << 16
    result = np.stack([items, groups, np.full_like(x, 3 | 2 << 8 | 4 << 16 | 28 << 24)], -1)
    about = "a 3-D grid of 5x3x7 blocks, whose last wave is partial"
    return clang_case(about, HERE / "grid_3d.hip", [3, 2, 4], [5, 3, 7], [out("result", cast(result, "u32"))])


@recipe
def unoptimised(rng):
    x = rng.integers(-1000, 1000, 96, dtype=np.int32)
    shared = x[::-1] + 1

    def total(items):
        return sum(-v if v < 0 else 2 * v for v in items)

    result = [
        total([x[t], t, -7]) + 3 * total(shared[t // 2 :][: t % 4]) + 5 * total(x[t // 3 :][:2]) for t in range(96)
    ]
    args = [inp("x", x), out("result", cast(result, "i32"))]
    about = "-O0 code: spills, calls, and flat pointers to scratch, LDS and global memory"
    return clang_case(about, HERE / "unoptimised.hip", [1], [96], args, flags=["-O0"])


@recipe
def globals(rng):
    x, t = rng.integers(0, 1000, 128, dtype=np.uint32), np.arange(128)
    result = x[::-1] + np.array([2, 3, 5, 7, 11, 13, 17, 19])[x & 7] * 1000 + (t % 2 * 3 + t % 3) ** 2
    args = [inp("x", x), out("result", cast(result, "u32"))]
    about = "__constant__, __device__ and zero-filled globals, and pointers between them"
    return clang_case(about, HERE / "globals.hip", [1], [128], args)


@recipe
def value_args(rng):
    a, b, c, d, e, f, g = -77, 0x0123_4567_89AB_CDEF, 54321, -1234.5, 201, 0.75, -30000
    dynamic = [b + int(d * t) + e * g + int(f * t) for t in range(70)]
    result = [a * (69 - t) + c + dynamic[(t + 1) % 70] for t in range(70)]
    args = [val("a", "i8", a), val("b", "u64", b), val("c", "u16", c), val("d", "f64", d), val("e", "u8", e)]
    args += [val("f", "f32", f), out("result", wrapped(result, "i64")), val("g", "i16", g)]
    about = "by-value arguments of every size; dynamic LDS placed after static LDS"
    return clang_case(about, HERE / "value_args.hip", [1], [70], args, dynamic_lds=70 * 8)
