"""Compiles Triton kernels with seeded random types, tiles and options, for each GPU in turn.

Usage: triton_variants.py FOLDER SEED COUNT
"""

import random
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

GPUS = [("gfx950", 64), ("gfx942", 64), ("gfx90a", 64), ("gfx1100", 32), ("gfx1201", 32)]


@triton.jit
def product(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, rows: tl.constexpr, depth: tl.constexpr) -> None:
    i, k = tl.arange(0, rows), tl.arange(0, depth)
    total = tl.zeros((rows, rows), tl.float32)
    for start in range(0, n, depth):
        a = tl.load(x + i[:, None] * n + start + k[None, :], mask=k[None, :] < n - start, other=0)
        b = tl.load(y + (start + k[:, None]) * n + i[None, :])
        total += tl.dot(a, b).to(tl.float32)
    tl.store(out + i[:, None] * n + i[None, :], total)


@triton.jit
def attend(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, rows: tl.constexpr, depth: tl.constexpr) -> None:
    tile = tl.arange(0, rows)[:, None] * depth + tl.arange(0, depth)[None, :]
    query, total = tl.load(x + tile), tl.zeros((rows, depth), tl.float32)
    for start in range(0, n, rows):
        key = tl.load(y + start * depth + tile)
        scores = tl.dot(query, tl.trans(key)).to(tl.float32)
        weights = tl.exp2(scores - tl.max(scores, 1)[:, None])
        total = total / tl.sum(weights, 1)[:, None] + tl.dot(weights.to(key.dtype), key).to(tl.float32)
    tl.store(out + tile, total)


@triton.jit
def mix(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, rows: tl.constexpr, depth: tl.constexpr) -> None:
    i = tl.program_id(0) * rows * 8 + tl.arange(0, rows * 8)
    a, b = tl.load(x + i * depth, mask=i < n, other=1), tl.load(y + i, mask=i < n)
    wide = tl.cumsum((a * b).to(tl.float32), 0) + tl.rand(n, i)
    tl.store(x + i, tl.where(wide > 0, tl.sqrt(wide), tl.sin(wide)).to(a.dtype), mask=i < n)
    tl.atomic_add(out + tl.argmax(wide, 0), tl.sum(tl.sort(wide), 0))


def main(folder: Path, seed: int, count: int) -> None:
    rng = random.Random(seed)
    for index in range(count):
        gpu, lanes = GPUS[index % len(GPUS)]
        kernel, element = rng.choice([product, attend, mix]), rng.choice(["fp16", "bf16", "fp32", "i8"])
        tiles = {"rows": rng.choice([32, 64]), "depth": rng.choice([32, 64])}
        types = {"x": f"*{element}", "y": f"*{element}", "out": "*fp32", "n": "i32"} | dict.fromkeys(tiles, "constexpr")
        # Aligned arguments bring wide loads, buffer instructions and loads into LDS.
        hints = [["tt.divisibility", 16], ["tt.pointer_range", 32]]
        attributes = {(place,): hints for place in range(3)} | {(3,): hints[:1]} if rng.random() < 0.7 else {}
        options = {"num_warps": rng.choice([2, 4, 8]), "num_stages": rng.choice([1, 2, 3])}
        source = ASTSource(kernel, types, tiles, attributes)
        compiled = triton.compile(source, target=GPUTarget("hip", gpu, lanes), options=options)
        (folder / f"{index}-{compiled.name}-{element}-{gpu}.hsaco").write_bytes(compiled.asm["hsaco"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
