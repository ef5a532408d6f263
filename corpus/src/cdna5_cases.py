"""Inputs and expected outputs for the kernels that use what only gfx1250 has."""

from collections.abc import Sequence
from pathlib import Path

import ml_dtypes
import numpy as np

from casegen import CDNA5, Arg, Case, Recipe, cast, clang_case, inp, out, val, wide
from reference import any_bits, normal

KERNELS = Path(__file__).parent / "cdna5"
RECIPES: dict[str, Recipe] = {}


def recipe(function: Recipe) -> Recipe:
    RECIPES[f"cdna5_{function.__name__}"] = function
    return function


def case(about: str, name: str, items: int, args: list[Arg], shows: Sequence[str], grid: int = 1, **options) -> Case:
    return clang_case(about, KERNELS / f"{name}.hip", [grid], [items], args, CDNA5, shows=shows, **options)


@recipe
def high_registers(rng):
    start = any_bits(rng, "u32", 600, 32)
    held = start.copy()
    for i in list(range(600)) * 3:
        held[i] = (held[i] ^ held[(i + 257) % 600]) + held[(i + 1) % 600]
    args = [out("state", held, initial=start), val("rounds", "i32", 3)]
    return case("600 live values in each lane", "high_registers", 32, args, ["s_set_vgpr_msb", "/*v599*/"])


@recipe
def wide_literals(rng):
    x, y = any_bits(rng, "u64", 64), normal(rng, "f64", 64)
    seed = 0x1122334455667788
    integers = [x + np.uint64(0x123456789ABCDEF1), x * np.uint64(0xFEDCBA9876543211) + (seed ^ 0x0F1E2D3C4B5A6978)]
    args = [inp("x", x), inp("y", y), out("integers", cast(integers, "u64"))]
    args += [out("floats", np.array([y * 0.1, y + np.pi])), val("seed", "u64", seed)]
    flags = ["-O3", "-mllvm", "-amdgpu-kernarg-preload-count=5"]
    shows = ["0x123456789abcdef1", "0x3fb999999999999a", "kernarg_preload_length 10"]
    return case("64-bit literals, and preloaded arguments", "wide_literals", 64, args, shows, flags=flags)


@recipe
def dual_issue(rng):
    x, y = cast(rng.integers(-3, 4, (6, 64)), "f32"), any_bits(rng, "u32", 6, 64)
    sums, integers = np.zeros((3, 64), np.float32), y[:3].copy()
    for _ in range(5):
        sums = x[3:] - sums * x[:3]
        for k in range(3):
            integers[k] = (integers[k] >> 3 ^ y[k + 3]) - integers[(k + 1) % 3]
    args = [inp("x", x), inp("y", y), out("floats", sums), out("integers", integers), val("rounds", "i32", 5)]
    return case("pairs with three sources; every sum is exact", "dual_issue", 64, args, ["v_dual_fma_f32"])


def in_lanes(matrix: np.ndarray, run: int) -> np.ndarray:
    """A's rows or B's columns, by lane. Along K, runs of `run` elements go to the lanes 0-15 and 16-31 in turn."""
    runs = matrix.reshape(16, -1, 2, run)
    return runs.transpose(2, 0, 1, 3).reshape(32, -1)


def sums_in_lanes(matrix: np.ndarray) -> np.ndarray:
    """C or D: a lane has eight rows of one column."""
    return cast(in_lanes(matrix.T, 8), "f32")


def operands(*fragments: np.ndarray) -> Arg:
    """Each operand in 64 bytes for each lane."""
    room = np.zeros((len(fragments), 32, 64), np.uint8)
    for place, fragment in zip(room, fragments, strict=True):
        raw = np.ascontiguousarray(fragment).view(np.uint8)
        place[:, : raw.shape[1]] = raw
    return inp("operands", room)


def product_case(about: str, name: str, inputs: Arg, start: np.ndarray, sums: list[np.ndarray], shows: list[str]):
    result = np.array([sums_in_lanes(start + product) for product in sums])
    return case(about, name, 32, [inputs, inp("start", sums_in_lanes(start)), out("result", result)], shows)


@recipe
def wmma_shapes(rng):
    shapes = [("f32", "f32", 4, 2), ("bf16", "bf16", 32, 8), ("f16", "f16", 32, 8)]
    shapes += [("e4m3", "e5m2", 64, 8), ("e5m2", "e4m3", 128, 8), ("i8", "u8", 64, 8)]
    fragments, sums = [], []
    for a_type, b_type, depth, run in shapes:
        a, b = cast(rng.integers(-4, 5, (16, depth)), a_type), cast(rng.integers(-4, 5, (16, depth)), b_type)
        fragments += [in_lanes(a, run), in_lanes(b, run)]
        sums.append(wide(a) @ wide(b).T)
    start = rng.integers(-99, 100, (16, 16))
    return product_case(
        "six shapes and types; every sum is exact", "wmma_shapes", operands(*fragments), start, sums, []
    )


@recipe
def wmma_sparse(rng):
    kept, b = cast(rng.integers(-9, 10, (16, 32)), "f16"), cast(rng.integers(-9, 10, (16, 64)), "f16")
    places = np.sort(rng.random((16, 16, 4)).argsort()[..., :2])
    a = np.zeros((16, 16, 4))
    np.put_along_axis(a, places, kept.reshape(16, 16, 2), axis=2)
    indices = (in_lanes(places.reshape(16, 32), 8) << 2 * np.arange(16)).sum(1, keepdims=True)
    inputs = operands(in_lanes(kept, 8), in_lanes(b, 16), cast(indices, "u32"))
    sums = [a.reshape(16, 64) @ wide(b).T]
    return product_case("two of every four", "wmma_sparse", inputs, rng.integers(-99, 100, (16, 16)), sums, [])


def scaled_fp4(rng, rows: int, scales: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Elements and scales by lane, and the values. A lane has the scales of the row with its number."""
    codes = rng.integers(0, 16, (rows, 128), dtype=np.uint8)
    values = wide(codes.view(ml_dtypes.float4_e2m1fn)) * np.repeat(factors, 128 // scales.shape[1], axis=1)
    packed = codes[:, 0::2] | codes[:, 1::2] << 4
    elements = np.hstack([in_lanes(tile, 16) for tile in packed.reshape(-1, 16, 64)])
    return elements, np.vstack([scales, np.zeros_like(scales)])[:32], values


@recipe
def wmma_scaled(rng):
    def with_e4m3(rows):
        scales = cast(rng.integers(1, 8, (rows, 8)) / 2, "e4m3")
        return scaled_fp4(rng, rows, scales.view(np.uint8), wide(scales))

    def with_e8m0(rows):
        scales = rng.integers(126, 129, (rows, 4), dtype=np.uint8)
        return scaled_fp4(rng, rows, scales, 2.0 ** (wide(scales) - 127))

    fragments, sums = [], []
    for a, b in [(with_e4m3(16), with_e4m3(16)), (with_e8m0(32), with_e8m0(16))]:
        fragments += [a[0], b[0], a[1], b[1]]
        sums += list((a[2] @ b[2].T).reshape(-1, 16, 16))
    about = "FP4 with E4M3 scales for 16 elements, and 32 rows with E8M0 scales; every sum is exact"
    return product_case(about, "wmma_scaled", operands(*fragments), rng.integers(-99, 100, (16, 16)), sums, [])


@recipe
def transposing_loads(rng):
    rows = any_bits(rng, "i16", 32, 8)
    result = [source.reshape(4, 8, 8).transpose(0, 2, 1) for source in (rows, rows[::-1])]
    args = [inp("rows", rows), out("result", np.array(result))]
    return case("blocks of 8 by 8, from global memory and from LDS", "transposing_loads", 32, args, [])


@recipe
def async_copies(rng):
    rows = any_bits(rng, "i32", 128, 4)
    args = [inp("rows", rows), out("reversed", rows[::-1])]
    return case("copies to and from LDS, past 300 KiB", "async_copies", 128, args, [], dynamic_lds=320 * 1024)


@recipe
def tensor_copies(rng):
    tensor, before = any_bits(rng, "u32", 6, 20), any_bits(rng, "u32", 4, 8)
    padded = np.zeros((8, 16), np.uint32)
    padded[:6, :12] = tensor[:, :12]
    gathered = padded[[5, 0, 7, 2], :8]
    stored = before.copy()
    stored[:3, :5] = gathered[:3, :5]
    args = [inp("tensor", tensor), out("padded", padded), out("gathered", gathered), out("stored", stored, before)]
    return case("padding, a gather and a store, each beyond its tensor", "tensor_copies", 32, args, [])


@recipe
def lds_barrier(rng):
    x = any_bits(rng, "u32", 64)
    args = [inp("x", x), out("reversed", x[::-1])]
    return case("a tensor copy that arrives at a barrier in LDS", "lds_barrier", 64, args, [])


@recipe
def named_barriers(rng):
    start = any_bits(rng, "u32", 2, 2, 32)
    values = start.copy()
    for pair, rounds in enumerate([2, 5]):
        for _ in range(rounds):
            values[pair] = 3 * values[pair] + values[pair, ::-1]
    args = [out("values", values, initial=start)]
    return case("two pairs of waves, each with a barrier", "named_barriers", 128, args, ["s_barrier_join"])


@recipe
def clusters(rng):
    rows = cast(rng.integers(-1000, 1000, (3, 1, 32)), "i32")
    scaled = cast(rows[..., ::-1] * np.arange(1, 5)[:, None], "i32")
    args = [inp("rows", rows), out("scaled", scaled), out("passed_on", np.roll(scaled, -1, axis=1))]
    return case("a multicast and a barrier in clusters of four", "clusters", 32, args, ["s_barrier_signal -3"], grid=12)
