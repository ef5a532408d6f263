"""Times Triton kernels on one device, and prints a JSON object. `triton_speed.py` starts this for each engine."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
import triton
import triton.language as tl

from matmul import matmul
from measure import best, seconds

WIDTH = 1024


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, width: tl.tensor, block: tl.constexpr) -> None:
    column = tl.arange(0, block)
    at, inside = tl.program_id(0) * width + column, column < width
    tl.store(out + at, tl.load(x + at, inside) + tl.load(y + at, inside), inside)


@triton.jit
def softmax(x: tl.tensor, y: tl.tensor, out: tl.tensor, width: tl.tensor, block: tl.constexpr) -> None:
    column = tl.arange(0, block)
    at, inside = tl.program_id(0) * width + column, column < width
    row = tl.load(x + at, inside, -float("inf"))
    shares = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, shares / tl.sum(shares, 0), inside)


@triton.jit
def layernorm(x: tl.tensor, y: tl.tensor, out: tl.tensor, width: tl.tensor, block: tl.constexpr) -> None:
    column = tl.arange(0, block)
    at, inside = tl.program_id(0) * width + column, column < width
    row = tl.load(x + at, inside, 0.0)
    centred = tl.where(inside, row - tl.sum(row, 0) / width, 0.0)
    scale = 1.0 / tl.sqrt(tl.sum(centred * centred, 0) / width + 1e-5)
    tl.store(out + at, centred * scale * tl.load(y + column, inside), inside)


@triton.jit
def silu_mul(x: tl.tensor, y: tl.tensor, out: tl.tensor, width: tl.tensor, block: tl.constexpr) -> None:
    column = tl.arange(0, block)
    at, inside = tl.program_id(0) * width + column, column < width
    gate = tl.load(x + at, inside)
    tl.store(out + at, gate * tl.sigmoid(gate) * tl.load(y + at, inside), inside)


@triton.jit
def cumsum(x: tl.tensor, y: tl.tensor, out: tl.tensor, width: tl.tensor, block: tl.constexpr) -> None:
    column = tl.arange(0, block)
    at, inside = tl.program_id(0) * width + column, column < width
    tl.store(out + at, tl.cumsum(tl.load(x + at, inside, 0.0), 0), inside)


def workloads(device: str, rows: int) -> Iterator[tuple[str, Callable[[], object], torch.Tensor, torch.Tensor]]:
    """Each is a name, a launch, its output and the right answer."""
    torch.manual_seed(1)
    x, y, square = torch.randn(rows, WIDTH), torch.randn(rows, WIDTH), torch.randn(WIDTH, WIDTH).half()
    inputs, out = (x.to(device), y.to(device)), torch.zeros(rows, WIDTH, device=device)
    functions = torch.nn.functional
    for kernel, expected in [
        (add, x + y),
        (softmax, x.softmax(1)),
        (layernorm, functions.layer_norm(x, [WIDTH], y[0])),
        (silu_mul, functions.silu(x) * y),
        (cumsum, x.cumsum(1)),
    ]:
        yield kernel.__name__, partial(kernel[(rows,)], *inputs, out, WIDTH, WIDTH), out, expected
    factors = (x.half().to(device), square.to(device))
    product = partial(matmul[rows // 64, WIDTH // 64], *factors, out, rows, WIDTH, WIDTH, 64, 64)
    yield "mma_f16", product, out, x.half().float() @ square.float()


def peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def measure(device: str, rows: int) -> dict[str, float]:
    # The first launch of a kernel compiles it.
    for _, launch, _, _ in workloads(device, 64):
        launch()
    results = {"growth": 0.0}
    for name, launch, out, expected in workloads(device, rows):
        # Linux then measures the peak afresh.
        Path("/proc/self/clear_refs").write_text("5")
        before, first = peak_bytes(), seconds(launch)
        results[name] = best(launch, first)
        results["growth"] = max(results["growth"], peak_bytes() - before)
        torch.testing.assert_close(out.cpu(), expected, rtol=1e-3, atol=1e-3)
    return results


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
