"""A decoder's operations as Triton kernels. Tensors are bf16 and contiguous; sums are kept in f32."""

import torch
import triton
import triton.language as tl


@triton.jit
def linear_kernel(
    x: tl.tensor, weight: tl.tensor, bias: tl.tensor, residual: tl.tensor, out: tl.tensor, tokens: tl.tensor,
    OUTPUTS: tl.constexpr, INPUTS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for start in range(0, INPUTS, STEP):
        across, down = start + tl.arange(0, STEP)[None, :], start + tl.arange(0, STEP)[:, None]
        left = tl.load(x + rows * INPUTS + across, (rows < tokens) & (across < INPUTS), 0.0)
        right = tl.load(weight + columns * INPUTS + down, (columns < OUTPUTS) & (down < INPUTS), 0.0)
        total = tl.dot(left, right, total)
    at, inside = rows * OUTPUTS + columns, (rows < tokens) & (columns < OUTPUTS)
    if bias is not None:
        total += tl.load(bias + columns, columns < OUTPUTS)
    if residual is not None:
        total += tl.load(residual + at, inside)
    tl.store(out + at, total, inside)


def linear(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None, residual: torch.Tensor | None = None
) -> torch.Tensor:
    """x times the transposed weight, plus the bias and the residual."""
    tokens, (outputs, inputs) = len(x), weight.shape
    out = x.new_empty(tokens, outputs)
    grid = (triton.cdiv(tokens, 16), triton.cdiv(outputs, 64))
    linear_kernel[grid](x, weight, bias, residual, out, tokens, outputs, inputs, 16, 64, 64, num_warps=1, num_stages=1)
    return out


@triton.jit
def norm_kernel(
    x: tl.tensor, weight: tl.tensor, out: tl.tensor, epsilon: tl.tensor, WIDTH: tl.constexpr, PADDED: tl.constexpr
) -> None:
    index = tl.arange(0, PADDED)
    at, inside = tl.program_id(0) * WIDTH + index, index < WIDTH
    row = tl.load(x + at, inside, 0.0).to(tl.float32)
    tl.store(out + at, row * tl.rsqrt(tl.sum(row * row) / WIDTH + epsilon) * tl.load(weight + index, inside), inside)


def norm(x: torch.Tensor, weight: torch.Tensor, epsilon: float) -> torch.Tensor:
    """The RMS norm of each run of x that is as long as the weight."""
    out, width = torch.empty_like(x), len(weight)
    norm_kernel[(x.numel() // width,)](x, weight, out, epsilon, width, triton.next_power_of_2(width), num_warps=1)
    return out


@triton.jit(do_not_specialize=["start"])
def rope_kernel(
    x: tl.tensor, frequencies: tl.tensor, start: tl.tensor, HALF: tl.constexpr, PADDED: tl.constexpr
) -> None:
    token, index = tl.program_id(0), tl.arange(0, PADDED)
    first, inside = x + (token * tl.num_programs(1) + tl.program_id(1)) * 2 * HALF + index, index < HALF
    angle = (start + token) * tl.load(frequencies + index, inside, 0.0)
    low, high, cosine, sine = tl.load(first, inside), tl.load(first + HALF, inside), tl.cos(angle), tl.sin(angle)
    tl.store(first, low * cosine - high * sine, inside)
    tl.store(first + HALF, high * cosine + low * sine, inside)


def rope(x: torch.Tensor, frequencies: torch.Tensor, start: int) -> torch.Tensor:
    """Rotates each head of x in place. Its first row is the token at position `start`."""
    half = len(frequencies)
    grid = (len(x), x.shape[1] // (2 * half))
    rope_kernel[grid](x, frequencies, start, half, triton.next_power_of_2(half), num_warps=1)
    return x


@triton.jit(do_not_specialize=["tokens", "length"])
def attention_kernel(
    queries: tl.tensor, keys: tl.tensor, values: tl.tensor, out: tl.tensor, tokens: tl.tensor, length: tl.tensor,
    HEADS: tl.constexpr, KEY_HEADS: tl.constexpr, WIDTH: tl.constexpr, PADDED: tl.constexpr, TILE: tl.constexpr,
) -> None:  # fmt: skip
    rows, head = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None], tl.program_id(1)
    index = tl.arange(0, PADDED)[None, :]
    at, inside = (rows * HEADS + head) * WIDTH + index, (rows < tokens) & (index < WIDTH)
    query = tl.load(queries + at, inside, 0.0)
    peak, weight = tl.full([TILE, 1], -float("inf"), tl.float32), tl.zeros([TILE, 1], tl.float32)
    total = tl.zeros([TILE, PADDED], tl.float32)
    for start in range(0, length, TILE):
        seen = start + tl.arange(0, TILE)
        where = (seen[:, None] * KEY_HEADS + head // (HEADS // KEY_HEADS)) * WIDTH + index
        present = (seen[:, None] < length) & (index < WIDTH)
        scores = tl.dot(query, tl.trans(tl.load(keys + where, present, 0.0))) * WIDTH**-0.5
        scores = tl.where(seen[None, :] <= length - tokens + rows, scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1, keep_dims=True))
        shares, faded = tl.exp(scores - new_peak), tl.exp(peak - new_peak)
        total = tl.dot(shares.to(tl.bfloat16), tl.load(values + where, present, 0.0), total * faded)
        peak, weight = new_peak, weight * faded + tl.sum(shares, 1, keep_dims=True)
    tl.store(out + at, total / weight, inside)


def attention(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, width: int) -> torch.Tensor:
    """Causal attention of the last tokens over all of them, with heads `width` wide."""
    out, heads, key_heads = torch.empty_like(queries), queries.shape[1] // width, keys.shape[1] // width
    sizes = (len(queries), len(keys), heads, key_heads, width, max(16, triton.next_power_of_2(width)), 16)
    attention_kernel[triton.cdiv(len(queries), 16), heads](queries, keys, values, out, *sizes, num_warps=1)
    return out


@triton.jit
def gate_kernel(gate: tl.tensor, up: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(gate + at, at < count).to(tl.float32)
    tl.store(gate + at, value * tl.sigmoid(value) * tl.load(up + at, at < count), at < count)


def gated_silu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    """silu(gate) times up, written over the gate."""
    gate_kernel[(triton.cdiv(gate.numel(), 512),)](gate, up, gate.numel(), 512, num_warps=1)
    return gate
