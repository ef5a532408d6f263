"""The benchmark's matrix kernel, and its compilation for a GPU that need not be present."""

from __future__ import annotations

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    tile: tl.constexpr,
    step: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    cols = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    total = tl.zeros([tile, tile], tl.float32)
    for index in range(tl.cdiv(k, step)):
        depth = index * step + tl.arange(0, step)
        ka, kb = depth[None, :], depth[:, None]
        left = tl.load(a + (rows * k + ka), mask=(rows < m) & (ka < k), other=0.0)
        right = tl.load(b + (kb * n + cols), mask=(cols < n) & (kb < k), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + (rows * n + cols), total, mask=(rows < m) & (cols < n))


def build(gpu: str, lanes: int, source: str, result: str, tile: int, step: int, waves: int) -> tuple[bytes, int]:
    """Returns the code object and the LDS that it needs."""
    signature = {"a": f"*{source}", "b": f"*{source}", "c": f"*{result}", "m": "i32", "n": "i32", "k": "i32"}
    aligned, near = ["tt.divisibility", 16], ["tt.pointer_range", 32]
    facts = {(index,): [aligned, near] if index < 3 else [aligned] for index in range(6)}
    built = triton.compile(
        triton.compiler.ASTSource(matmul, signature, {"tile": tile, "step": step}, facts),
        target=GPUTarget("hip", gpu, lanes),
        options={"num_warps": waves, "matrix_instr_nonkdim": 32 if lanes == 64 else 0},
    )
    return built.asm["hsaco"], built.metadata.shared
