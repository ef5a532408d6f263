"""What each of two ranks runs under torchrun."""

import copy
import ctypes
import os

import torch
import torch.distributed as dist
from sample_kernels import add_kernel
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

RANK = int(os.environ["LOCAL_RANK"])
OTHER = 1 - RANK


def own(rank, dtype=torch.float32):
    return (torch.arange(4) + 10 * rank).to(dtype)


def same(tensor, expected):
    assert tensor.device.index == RANK and torch.equal(tensor.cpu(), expected), (tensor, expected)


def collectives():
    for dtype in (torch.float32, torch.bfloat16, torch.int64):
        for operation, expected in [("SUM", [10, 12, 14, 16]), ("AVG", [5, 6, 7, 8]), ("MAX", [10, 11, 12, 13])]:
            tensor = own(RANK, dtype).cuda()
            dist.all_reduce(tensor, getattr(dist.ReduceOp, operation))
            same(tensor, torch.tensor(expected, dtype=dtype))
    tensor, half, double = own(RANK).cuda(), torch.empty(2, device="cuda"), torch.empty(8, device="cuda")
    dist.all_gather_into_tensor(double, tensor, async_op=True).wait()
    same(double, torch.cat([own(0), own(1)]))
    dist.reduce_scatter_tensor(half, tensor)
    same(half, (own(0) + own(1)).chunk(2)[RANK])
    dist.scatter(half, list(tensor.chunk(2)) if RANK == 1 else None, src=1)
    same(half, own(1).chunk(2)[RANK])
    uneven = torch.empty([2, 6][RANK], device="cuda")
    dist.all_to_all_single(uneven, tensor, [[1, 1], [3, 3]][RANK], [1, 3])
    same(uneven, torch.tensor([[0.0, 10], [1.0, 2, 3, 11, 12, 13]][RANK]))

    received = torch.empty_like(tensor)
    for work in dist.batch_isend_irecv(
        [dist.P2POp(dist.isend, tensor, OTHER), dist.P2POp(dist.irecv, received, OTHER)]
    ):
        work.wait()
    same(received, own(OTHER))
    dist.broadcast(tensor, src=1, group=dist.new_group([0, 1]))
    same(tensor, own(1))
    dist.barrier()


def gradients():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 3))
    batch = torch.randn(6, 8)
    replicated = DistributedDataParallel(copy.deepcopy(model).cuda(), device_ids=[RANK])
    sharded = copy.deepcopy(model).cuda()
    fully_shard(sharded[0])
    fully_shard(sharded)
    # DDP arranges its buckets anew after the first step.
    for _ in range(2):
        model(batch).square().mean().backward()
        for parallel in (replicated, sharded):
            parallel(batch.chunk(2)[RANK].cuda()).square().mean().backward()
    for plain, whole, shard in zip(model.parameters(), replicated.parameters(), sharded.parameters(), strict=True):
        assert_close(whole.grad.cpu(), plain.grad)
        assert_close(shard.grad.full_tensor().cpu(), plain.grad)


class Handle(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 64),)


class Opened:
    """The other rank's tensor, as Triton takes a pointer."""

    dtype = torch.float32

    def __init__(self, address):
        self.data_ptr = lambda: address


def kernels_on_shared_tensors():
    hip = ctypes.CDLL("libamdhip64.so")
    tensor, handle, address = own(RANK).cuda(), Handle(), ctypes.c_void_p()
    assert hip.hipIpcGetMemHandle(ctypes.byref(handle), ctypes.c_void_p(tensor.data_ptr())) == 0
    handles = [None, None]
    dist.all_gather_object(handles, bytes(handle))
    assert hip.hipIpcOpenMemHandle(ctypes.byref(address), Handle.from_buffer_copy(handles[OTHER]), 1) == 0
    theirs = Opened(address.value)
    add_kernel[(1,)](theirs, torch.ones(4, device="cuda"), theirs, 4, BLOCK=64)
    dist.barrier()
    same(tensor, own(RANK) + 1)
    assert hip.hipIpcCloseMemHandle(address) == 0


torch.cuda.set_device(RANK)
dist.init_process_group("nccl", device_id=torch.device("cuda", RANK))
assert dist.get_backend() == "nccl"
collectives()
gradients()
kernels_on_shared_tensors()
dist.destroy_process_group()
print("all is as expected")
