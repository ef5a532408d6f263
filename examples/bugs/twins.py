"""Ordinary bugs in Triton kernels, each beside its corrected twin. docs/internals/bugs.md says what catches each.

`wavetank run --check -- python twins.py [NAME...]` runs both of each, and prints a line of `NAME bug|twin [REPORT]`.
"""

import contextlib
import sys
from collections.abc import Callable

import torch
import triton
import triton.language as tl

import wavetank
from wavetank import _library

CASES: dict[str, Callable[[bool], None]] = {}


def case(function: Callable[[bool], None]) -> Callable[[bool], None]:
    CASES[function.__name__] = function
    return function


def ones(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.ones(shape, dtype=dtype, device="cuda")


@triton.jit(do_not_specialize=["readable", "writable"])
def plus_one(x: tl.tensor, y: tl.tensor, readable: tl.tensor, writable: tl.tensor) -> None:
    at = tl.arange(0, 1024)
    tl.store(y + at, tl.load(x + at, at < readable, other=0) + 1, at < writable)


@triton.jit
def plus_one_unmasked(x: tl.tensor, y: tl.tensor) -> None:
    at = tl.arange(0, 1024)
    tl.store(y + at, tl.load(x + at) + 1)


@case
def load_without_mask(is_bug: bool) -> None:
    plus_one[(1,)](ones(1000), ones(1000), 1024 if is_bug else 1000, 1000)


@case
def mask_off_by_one(is_bug: bool) -> None:
    plus_one[(1,)](ones(1000), ones(1000), 1000, 1001 if is_bug else 1000)


@case
def tail_of_bytes(is_bug: bool) -> None:
    plus_one_unmasked[(1,)](ones(1021 if is_bug else 1024, dtype=torch.int8), ones(1024, dtype=torch.int8))


@triton.jit
def shift(x: tl.tensor, y: tl.tensor, first: tl.tensor) -> None:
    at = tl.arange(0, 256)
    tl.store(y + at, tl.load(x + (at - 1), at >= first, other=0))


@case
def index_minus_one(is_bug: bool) -> None:
    shift[(1,)](ones(256), ones(256), 0 if is_bug else 2)


@triton.jit
def scatter(x: tl.tensor, y: tl.tensor, slots: tl.tensor, lowest: tl.tensor) -> None:
    at = tl.arange(0, 256)
    slot = tl.load(slots + at)
    tl.store(y + slot, tl.load(x + at), slot >= lowest)


@case
def padding_slot(is_bug: bool) -> None:
    slots = torch.arange(-1, 255, dtype=torch.int32, device="cuda")
    scatter[(1,)](ones(256), ones(256), slots, -16 if is_bug else 0)


@triton.jit
def mark_row(table: tl.tensor, row: tl.tensor, pitch: tl.tensor, TYPE: tl.constexpr) -> None:
    tl.store(table + row.to(TYPE) * pitch, 1)


@case
def row_offset_overflows(is_bug: bool) -> None:
    tables = [torch.empty(3 << 30, dtype=torch.int8, device="cuda") for _ in range(3)]
    mark_row[(1,)](tables[1], 3_000_000, 1024, tl.int32 if is_bug else tl.int64)


@case
def beyond_a_row(is_bug: bool) -> None:
    rows = ones(2, 1000)
    plus_one[(1,)](ones(1024), rows[0], 1024, 1024 if is_bug else 1000)


@triton.jit
def clear_rows(x: tl.tensor, pitch: tl.tensor, COLUMNS: tl.constexpr) -> None:
    tl.store(x + tl.program_id(0) * pitch + tl.arange(0, COLUMNS), 0)


@case
def slice_taken_for_contiguous(is_bug: bool) -> None:
    matrix = ones(8, 128)
    left = matrix[:, :64]
    clear_rows[(8,)](left, left.shape[1] if is_bug else left.stride(0), 64)


@triton.jit
def total(x: tl.tensor, out: tl.tensor, IS_ATOMIC: tl.constexpr) -> None:
    part = tl.sum(tl.load(x + tl.program_id(0) * 256 + tl.arange(0, 256)))
    if IS_ATOMIC:
        tl.atomic_add(out, part)
    else:
        tl.store(out, tl.load(out) + part)


@case
def sum_into_empty(is_bug: bool) -> None:
    total[(4,)](ones(1024), (torch.empty if is_bug else torch.zeros)(1, device="cuda"), True)


@case
def sum_without_atomic(is_bug: bool) -> None:
    total[(4,)](ones(1024), ones(1), not is_bug)


@triton.jit
def attend(out: tl.tensor, weights: tl.tensor, values: tl.tensor, used: tl.tensor, readable: tl.tensor) -> None:
    at = tl.arange(0, 64)
    tl.store(out, tl.sum(tl.load(weights + at, at < used, other=0) * tl.load(values + at, at < readable, other=0)))


@case
def zero_times_empty(is_bug: bool) -> None:
    cache = torch.empty(64, device="cuda")
    cache[:40] = 1
    attend[(1,)](ones(1), ones(64), cache, 40, 64 if is_bug else 40)


@triton.jit
def scatter_add(x: tl.tensor, slots: tl.tensor, y: tl.tensor, IS_ATOMIC: tl.constexpr) -> None:
    at = tl.arange(0, 32)
    places = y + tl.load(slots + at)
    if IS_ATOMIC:
        tl.atomic_add(places, tl.load(x + at))
    else:
        tl.store(places, tl.load(places) + tl.load(x + at))


@case
def repeated_slots(is_bug: bool) -> None:
    scatter_add[(1,)](ones(32), torch.arange(32, device="cuda") % 4, ones(4), not is_bug, num_warps=1)


@triton.jit
def double(x: tl.tensor, SIZE: tl.constexpr, IS_REVERSED: tl.constexpr) -> None:
    at = tl.arange(0, SIZE)
    tl.store(x + (SIZE - 1 - at if IS_REVERSED else at), tl.load(x + at) * 2)


@case
def reversed_in_place(is_bug: bool) -> None:
    # The twin's tile is smaller than its workgroup, so spare waves repeat the load.
    double[(1,)](ones(128), 128 if is_bug else 32, is_bug)


@case
def no_wait_for_stream(is_bug: bool) -> None:
    first, second, third = ones(1024), ones(1024), ones(1024)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        plus_one_unmasked[(1,)](first, second)
    if not is_bug:
        torch.cuda.current_stream().wait_stream(side)
    plus_one_unmasked[(1,)](second, third)


@case
def staging_reused(is_bug: bool) -> None:
    staging, batches = torch.zeros(4).pin_memory(), ones(2, 4)
    for number, batch in enumerate(batches):
        staging.fill_(number)
        batch.copy_(staging, non_blocking=True)
        if not is_bug:
            torch.cuda.synchronize()


@triton.jit
def maximum(x: tl.tensor, out: tl.tensor, count: tl.tensor, other: tl.tensor) -> None:
    at = tl.arange(0, 64)
    tl.store(out, tl.max(tl.load(x + at, at < count, other=other)))


@case
def wrong_other(is_bug: bool) -> None:
    maximum[(1,)](-ones(40), ones(1), 40, 0.0 if is_bug else float("-inf"))


def main() -> None:
    for name in sys.argv[1:] or CASES:
        for is_bug in (True, False):
            with contextlib.suppress(wavetank.KernelFault):
                CASES[name](is_bug)
            headlines = [report.splitlines()[0] for report in _library.take_reports()]
            print(name, "bug" if is_bug else "twin", *headlines)


if __name__ == "__main__":
    main()
