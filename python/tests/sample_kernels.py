"""Kernels that several tests use."""

import triton
import triton.language as tl


@triton.jit
def add_kernel(left, right, out, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < count
    tl.store(out + offsets, tl.load(left + offsets, mask) + tl.load(right + offsets, mask), mask)


def add(left, right):
    out = left.new_empty(left.shape)
    add_kernel[(triton.cdiv(out.numel(), 256),)](left.contiguous(), right.contiguous(), out, out.numel(), BLOCK=256)
    return out


@triton.jit
def peek_kernel(BLOCK: tl.constexpr, out, index, source):
    tl.store(out, tl.load(source + index))  # the unchecked load


def peek(source, index):
    out = source.new_empty(1)
    peek_kernel[(1,)](1, out, index, source)
    return out.item()


@triton.jit
def follow_kernel(table, out):
    tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.float32))))


@triton.jit
def wait_kernel(flags):
    """Sets the first flag, and waits for the second."""
    tl.atomic_xchg(flags, 1)
    while tl.atomic_add(flags + 1, 0) == 0:
        pass
