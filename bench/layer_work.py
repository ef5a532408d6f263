"""Times each of a transformer's kernels beside torch on the CPU, and prints a JSON object. `layers.py` starts this."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
import triton

import layer_kernels as kernels
from measure import best

SIZE = 1024


@dataclass
class Work:
    name: str
    launch: Callable[[], object]
    out: torch.Tensor
    native: Callable[[], torch.Tensor]
    tolerance: float = 2e-2


def zeros(*shape: int) -> torch.Tensor:
    return torch.zeros(shape, device="cuda")


def from_mxfp4(pairs: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    codes = torch.stack([pairs & 15, pairs >> 4], -1).flatten(1).long()
    factors = (2.0 ** (scales.float() - 127)).repeat_interleave(32, 1)
    values: torch.Tensor = torch.cat([sizes, -sizes])[codes] * factors
    return values


def attention() -> Work:
    inputs = torch.randn(3, 4, SIZE, 64).bfloat16()
    out = zeros(4, SIZE, 64)
    launch = partial(kernels.attention[8, 4], *inputs.cuda(), out, SIZE, 64, 128, 64)
    attend = partial(torch.nn.functional.scaled_dot_product_attention, *inputs.float()[:, None])
    return Work("attention", launch, out, lambda: attend()[0])


def linear(name: str, dtype: torch.dtype) -> Work:
    pair = torch.randn(2, SIZE, SIZE).to(dtype)
    out = zeros(SIZE, SIZE)
    x, weights = pair.float()
    return Work(name, partial(kernels.linear[16, 16], *pair.cuda(), out, SIZE, 64), out, lambda: x @ weights.T)


def linear_mxfp4() -> Work:
    pairs = torch.randint(256, (2, SIZE, SIZE // 2), dtype=torch.uint8)
    scales = torch.randint(125, 129, (2, SIZE, SIZE // 32), dtype=torch.uint8)
    out = zeros(SIZE, SIZE)
    operands = [tensor[side].cuda() for side in range(2) for tensor in (pairs, scales)]
    x, weights = map(from_mxfp4, pairs, scales)
    return Work("mxfp4", partial(kernels.linear_mxfp4[8, 8], *operands, out, SIZE, 128), out, lambda: x @ weights.T)


def decode() -> Work:
    weights = torch.randn(2 * SIZE, 2 * SIZE).bfloat16()
    vector = torch.randn(2 * SIZE).bfloat16()
    out = zeros(2 * SIZE)
    launch = partial(kernels.decode[(256,)], vector.cuda(), weights.cuda(), out, 2 * SIZE, 8, 256)
    return Work("decode", launch, out, partial(torch.mv, weights.float(), vector.float()))


def by_rows(fp8: torch.dtype) -> Iterator[Work]:
    rows = torch.randn(SIZE, SIZE)
    tokens = torch.randint(SIZE, (SIZE,))
    x = rows.cuda()
    out = zeros(SIZE, SIZE)
    add = partial(torch.zeros(SIZE, SIZE).index_add_, 0, tokens, rows)
    yield Work("scatter_add", partial(kernels.scatter_add[(SIZE,)], x, tokens.cuda(), out, SIZE), out, add)
    yield Work("softmax", partial(kernels.softmax[(SIZE,)], x, out, SIZE), out, lambda: rows.softmax(1), 1e-5)
    yield Work("sort", partial(kernels.sort_rows[(SIZE,)], x, out, SIZE), out, lambda: rows.sort(1).values, 0)

    def quantise() -> torch.Tensor:
        scaled: torch.Tensor = rows * (224 / rows.abs().amax(1, keepdim=True))
        return scaled.to(fp8)

    small = out.to(fp8)
    yield Work("quantise", partial(kernels.quantise[(SIZE,)], x, small, SIZE), small, quantise, 0.13)


def works(gpu: str) -> Iterator[Work]:
    fp8 = torch.float8_e4m3fnuz if gpu == "gfx942" else torch.float8_e4m3fn
    yield from [attention(), linear("bf16", torch.bfloat16), linear("fp8", fp8)]
    if gpu == "gfx950":
        yield linear_mxfp4()
    yield decode()
    yield from by_rows(fp8)


def measure(work: Work) -> dict[str, float]:
    work.launch()
    expected = work.native().float()
    torch.testing.assert_close(work.out.cpu().float(), expected, rtol=work.tolerance, atol=work.tolerance)
    return {"device": best(work.launch), "native": best(work.native)}


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    target = triton.runtime.driver.active.get_current_target()
    print(json.dumps({work.name: measure(work) for work in works(target.arch)}))
