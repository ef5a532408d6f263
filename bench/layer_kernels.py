"""The Triton kernels of a transformer's layers."""

from __future__ import annotations

import triton
import triton.language as tl


@triton.jit
def attention(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, n: tl.tensor,
    D: tl.constexpr, M: tl.constexpr, N: tl.constexpr,
) -> None:  # fmt: skip
    head = tl.program_id(1) * n * D
    rows = tl.program_id(0) * M + tl.arange(0, M)
    dims = tl.arange(0, D)
    query = tl.load(q + head + rows[:, None] * D + dims[None, :])
    most, total, sums = tl.full([M], -1e30, tl.float32), tl.zeros([M], tl.float32), tl.zeros([M, D], tl.float32)
    for start in range(0, n, N):
        at = head + (start + tl.arange(0, N))[:, None] * D + dims[None, :]
        scores = tl.dot(query, tl.trans(tl.load(k + at))) * (1.442695 / D**0.5)
        higher = tl.maximum(most, tl.max(scores, 1))
        weights, shrink = tl.exp2(scores - higher[:, None]), tl.exp2(most - higher)
        total = total * shrink + tl.sum(weights, 1)
        sums = tl.dot(weights.to(tl.bfloat16), tl.load(v + at), sums * shrink[:, None])
        most = higher
    tl.store(out + head + rows[:, None] * D + dims[None, :], sums / total[:, None])


@triton.jit
def linear(x: tl.tensor, w: tl.tensor, out: tl.tensor, n: tl.tensor, T: tl.constexpr) -> None:
    rows, cols = tl.program_id(0) * T + tl.arange(0, T), tl.program_id(1) * T + tl.arange(0, T)
    sums = tl.zeros([T, T], tl.float32)
    for start in range(0, n, T):
        at = start + tl.arange(0, T)
        left, right = tl.load(x + rows[:, None] * n + at[None, :]), tl.load(w + cols[None, :] * n + at[:, None])
        sums = tl.dot(left, right, sums)
    tl.store(out + rows[:, None] * n + cols[None, :], sums)


@triton.jit
def linear_mxfp4(
    x: tl.tensor, x_scales: tl.tensor, w: tl.tensor, w_scales: tl.tensor, out: tl.tensor, n: tl.tensor, T: tl.constexpr
) -> None:
    rows, cols = tl.program_id(0) * T + tl.arange(0, T), tl.program_id(1) * T + tl.arange(0, T)
    sums = tl.zeros([T, T], tl.float32)
    for start in range(0, n, T):
        pairs, blocks = start // 2 + tl.arange(0, T // 2), start // 32 + tl.arange(0, T // 32)
        left = tl.load(x + rows[:, None] * (n // 2) + pairs[None, :])
        right = tl.load(w + cols[None, :] * (n // 2) + pairs[:, None])
        left_scales = tl.load(x_scales + rows[:, None] * (n // 32) + blocks[None, :])
        right_scales = tl.load(w_scales + cols[:, None] * (n // 32) + blocks[None, :])
        sums = tl.dot_scaled(left, left_scales, "e2m1", right, right_scales, "e2m1", sums)
    tl.store(out + rows[:, None] * n + cols[None, :], sums)


@triton.jit
def decode(x: tl.tensor, w: tl.tensor, out: tl.tensor, n: tl.tensor, R: tl.constexpr, T: tl.constexpr) -> None:
    rows = tl.program_id(0) * R + tl.arange(0, R)
    sums = tl.zeros([R, T], tl.float32)
    for start in range(0, n, T):
        at = start + tl.arange(0, T)
        sums += tl.load(w + rows[:, None] * n + at[None, :]).to(tl.float32) * tl.load(x + at).to(tl.float32)[None, :]
    tl.store(out + rows, tl.sum(sums, 1))


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, N: tl.constexpr) -> None:
    at = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(x + at)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, powers / tl.sum(powers, 0))


@triton.jit
def quantise(x: tl.tensor, out: tl.tensor, N: tl.constexpr) -> None:
    at = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(x + at)
    tl.store(out + at, (row * (224.0 / tl.max(tl.abs(row), 0))).to(out.dtype.element_ty))


@triton.jit
def scatter_add(x: tl.tensor, tokens: tl.tensor, out: tl.tensor, N: tl.constexpr) -> None:
    at = tl.arange(0, N)
    row = tl.load(x + tl.program_id(0) * N + at)
    tl.atomic_add(out + tl.load(tokens + tl.program_id(0)) * N + at, row, sem="relaxed")


@triton.jit
def sort_rows(x: tl.tensor, out: tl.tensor, N: tl.constexpr) -> None:
    at = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + at, tl.sort(tl.load(x + at)))
