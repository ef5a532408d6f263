"""A one-shot all-reduce in Triton. Each GPU publishes its values, waits until all have, and sums theirs.

wavetank run --gpus 4 --check -- python all_reduce.py        right, and clean
wavetank run --gpus 4 --check -- python all_reduce.py gpu    the same sums, but its flags have the device's scope
"""

import sys

import torch
import triton
import triton.language as tl

BLOCK = 256
BLOCKS = 4


@triton.jit
def all_reduce(own, published, arrivals, RANK: tl.constexpr, SCOPE: tl.constexpr, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    block = tl.program_id(0)
    at = block * BLOCK + tl.arange(0, BLOCK)
    tl.store(published[RANK] + at, tl.load(own + at))
    tl.debug_barrier()
    for peer in tl.static_range(len(arrivals)):
        tl.atomic_add(arrivals[peer] + block, 1, sem="release", scope=SCOPE)
    while tl.atomic_add(arrivals[RANK] + block, 0, sem="acquire", scope=SCOPE) < len(arrivals):
        pass
    total = tl.zeros([BLOCK], tl.float32)
    for peer in tl.static_range(len(published)):
        total += tl.load(published[peer] + at)
    tl.store(own + at, total)


scope = sys.argv[1] if len(sys.argv) > 1 else "sys"
ranks = range(torch.cuda.device_count())
inputs = torch.randint(100, (len(ranks), BLOCKS * BLOCK)).float()
values = [inputs[rank].cuda(rank) for rank in ranks]
published = tuple(torch.empty_like(own) for own in values)
arrivals = tuple(torch.zeros(BLOCKS, dtype=torch.int32, device=rank) for rank in ranks)
for rank in ranks:
    torch.cuda.synchronize(rank)
for rank in ranks:
    with torch.cuda.device(rank):
        all_reduce[(BLOCKS,)](values[rank], published, arrivals, rank, scope, BLOCK)
wrong = sum(int((own.cpu() != inputs.sum(0)).sum()) for own in values)
print(f"{wrong} wrong sums on {len(ranks)} GPUs")
sys.exit(wrong != 0)
