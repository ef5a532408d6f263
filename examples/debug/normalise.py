"""Divides each row by its sum. The lanes past a row's end are masked, and load a wrong value in its place."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def normalise(source, target, columns, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + column
    mask = column < columns
    values = tl.load(source + at, mask, other=1.0)
    total = tl.sum(values)
    tl.store(target + at, values / total, mask)


rows = torch.arange(400, dtype=torch.float32, device="cuda").reshape(4, 100)
result = torch.empty_like(rows)
normalise[(4,)](rows, result, 100, BLOCK=128, num_warps=2)
print("the first row sums to", result[0].sum().item())
sys.exit(not torch.allclose(result.sum(1), torch.ones(4, device="cuda")))
