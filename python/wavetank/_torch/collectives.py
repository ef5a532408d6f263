"""torch's collectives on device tensors, computed on the host.

Each is one exchange, in which every rank gets what all have sent, and then takes its part. So every type and reduction
works alike, and sums are in the order of the ranks. A function has its operator's arguments, with Gloo's back end
for the group.
"""

import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C._distributed_c10d import _create_work_from_future

from wavetank._errors import unsupported

Tensors = Sequence[Any]

# By the values of `ReduceOp`. An average is a sum at first.
_AVERAGE = 1
_REDUCTIONS = (
    torch.add,
    torch.add,
    torch.mul,
    torch.minimum,
    torch.maximum,
    torch.bitwise_and,
    torch.bitwise_or,
    torch.bitwise_xor,
)


def _bytes_of(tensor: Any) -> Any:
    return tensor.detach().cpu().resolve_conj().contiguous().reshape(-1).view(torch.uint8)


def _from_bytes(data: Any, like: Any) -> Any:
    if data.numel() != like.nbytes:
        raise RuntimeError(
            f"the ranks of a collective disagree: {data.numel()} bytes came for a tensor of {like.nbytes}"
        )
    return data.clone().view(like.dtype).reshape(like.shape)


def _gather_equal(group: Any, own: Any) -> list[Any]:
    received = [torch.empty_like(own) for _ in range(group.size())]
    if own.numel():
        group.allgather([received], [own]).wait()
    return received


def _exchange(group: Any, tensors: Tensors) -> list[Any]:
    """For each rank, the bytes of each tensor that it has sent."""
    parts = [_bytes_of(tensor) for tensor in tensors]
    sizes = torch.tensor([len(parts), *map(len, parts)], dtype=torch.int64, device="cpu")
    message = torch.cat([sizes.view(torch.uint8), *parts])
    longest = max(map(int, _gather_equal(group, torch.tensor([len(message)], device="cpu"))))

    def unpack(padded: Any) -> Any:
        count = int(padded[:8].view(torch.int64))
        start = 8 * (1 + count)
        lengths = padded[8:start].view(torch.int64).tolist()
        return padded[start : start + sum(lengths)].split(lengths) if count else ()

    return [
        unpack(padded) for padded in _gather_equal(group, torch.nn.functional.pad(message, (0, longest - len(message))))
    ]


def _fill(tensors: Tensors, parts: Tensors) -> None:
    for tensor, data in zip(tensors, parts, strict=True):
        tensor.copy_(_from_bytes(data, tensor))


def _fill_reduced(tensors: Tensors, by_rank: Sequence[Tensors], reduction: Any) -> None:
    if reduction.op() >= len(_REDUCTIONS):
        raise unsupported("ReduceOp.PREMUL_SUM")
    for tensor, parts in zip(tensors, zip(*by_rank, strict=True), strict=True):
        values = [_from_bytes(data, tensor) for data in parts]
        if tensor.is_floating_point() and tensor.element_size() < 4:
            values = [value.float() for value in values]
        result = functools.reduce(_REDUCTIONS[reduction.op()], values)
        if reduction.op() == _AVERAGE:
            is_whole = not (result.is_floating_point() or result.is_complex())
            result = result.div(len(values), rounding_mode="trunc" if is_whole else None)
        tensor.copy_(result)


def _work(future: Any) -> Any:
    return _create_work_from_future(future).boxed()


def _done(results: Tensors) -> Any:
    future = torch.futures.Future()
    future.set_result(list(results))
    return _work(future)


def all_reduce(tensors: Tensors, group: Any, reduction: Any, *_rest: object) -> Any:
    _fill_reduced(tensors, _exchange(group, tensors), reduction)
    return _done(tensors)


def reduce(tensors: Tensors, group: Any, reduction: Any, root: int, *_rest: object) -> Any:
    by_rank = _exchange(group, tensors)
    if group.rank() == root:
        _fill_reduced(tensors, by_rank, reduction)
    return _done(tensors)


def broadcast(tensors: Tensors, group: Any, root: int, *_rest: object) -> Any:
    by_rank = _exchange(group, tensors if group.rank() == root else [])
    if group.rank() != root:
        _fill(tensors, by_rank[root])
    return _done(tensors)


def all_gather(outputs: Sequence[Tensors], inputs: Tensors, group: Any, *_rest: object) -> Any:
    for of_ranks, parts in zip(outputs, zip(*_exchange(group, inputs), strict=True), strict=True):
        _fill(of_ranks, parts)
    return _done(list(itertools.chain(*outputs)))


def all_gather_by_rank(outputs: Sequence[Tensors], inputs: Tensors, group: Any, *_rest: object) -> Any:
    return all_gather(list(zip(*outputs, strict=True)), inputs, group)


def all_gather_joined(outputs: Tensors, inputs: Tensors, group: Any, *_rest: object) -> Any:
    _fill(outputs, [torch.cat(parts) for parts in zip(*_exchange(group, inputs), strict=True)])
    return _done(outputs)


def gather(outputs: Sequence[Tensors], inputs: Tensors, group: Any, root: int, *_rest: object) -> Any:
    by_rank = _exchange(group, inputs)
    if group.rank() == root:
        _fill(outputs[0], [parts[0] for parts in by_rank])
    return _done(inputs)


def scatter(outputs: Tensors, inputs: Sequence[Tensors], group: Any, root: int, *_rest: object) -> Any:
    _fill(outputs, [_exchange(group, inputs[0] if group.rank() == root else [])[root][group.rank()]])
    return _done(outputs)


def reduce_scatter(outputs: Tensors, inputs: Sequence[Tensors], group: Any, reduction: Any, *_rest: object) -> Any:
    by_rank = _exchange(group, list(itertools.chain(*inputs)))
    _fill_reduced(outputs, [parts[group.rank() :: group.size()] for parts in by_rank], reduction)
    return _done(outputs)


def reduce_scatter_joined(outputs: Tensors, inputs: Tensors, group: Any, reduction: Any, *_rest: object) -> Any:
    return reduce_scatter(outputs, [whole.reshape(-1).tensor_split(group.size()) for whole in inputs], group, reduction)


def all_to_all(outputs: Tensors, inputs: Tensors, group: Any, *_rest: object) -> Any:
    _fill(outputs, [parts[group.rank()] for parts in _exchange(group, inputs)])
    return _done(outputs)


def all_to_all_joined(output: Any, whole: Any, group: Any, received: list[int], sent: list[int], *_rest: object) -> Any:
    def split(tensor: Any, rows: list[int]) -> Tensors:
        return tensor.split(rows) if rows else tensor.tensor_split(group.size())

    all_to_all(split(output, received), split(whole, sent), group)
    return _done([output])


def barrier(_tensor: Any, group: Any, *_rest: object) -> Any:
    torch.cuda.current_stream().synchronize()
    _exchange(group, [])
    return _done([])


def _when_done(transfer: Any, finish: Callable[[], Tensors]) -> Any:
    """A send ends only once it is received, and a rank may start both before it waits for either."""
    future = torch.futures.Future()
    stream = torch.cuda.current_stream()

    def wait() -> None:
        try:
            transfer.wait()
            with torch.no_grad(), torch.cuda.stream(stream):
                future.set_result(list(finish()))
        except RuntimeError as error:
            future.set_exception(error)

    threading.Thread(target=wait, daemon=True).start()
    return _work(future)


def send(tensors: Tensors, group: Any, destination: int, tag: int) -> Any:
    return _when_done(group.send([_bytes_of(tensors[0])], destination, tag), lambda: tensors)


def receive(tensors: Tensors, group: Any, source: int, tag: int) -> Any:
    data = torch.empty(tensors[0].nbytes, dtype=torch.uint8, device="cpu")

    def finish() -> Tensors:
        _fill(tensors, [data])
        return tensors

    return _when_done(group.recv([data], source, tag), finish)


def receive_from_any(*_args: object) -> Any:
    raise RuntimeError("ProcessGroupNCCL does not support recvAnysource")


def _with_outputs(collective: Callable[..., Any]) -> Callable[..., Any]:
    """For the operators that return their first argument beside the work."""
    return lambda outputs, *rest: (outputs, collective(outputs, *rest))


def _of_one(collective: Callable[..., Any]) -> Callable[..., Any]:
    """The same, where the first two are single tensors."""
    return lambda output, single, *rest: (output, collective([output], [single], *rest))


BY_OPERATOR: dict[str, Callable[..., Any]] = {
    "allreduce_": _with_outputs(all_reduce),
    "allreduce_coalesced_": all_reduce,
    "reduce_": reduce,
    "broadcast_": _with_outputs(broadcast),
    "allgather_": _with_outputs(all_gather),
    "allgather_coalesced_": all_gather_by_rank,
    "_allgather_base_": _of_one(all_gather_joined),
    "allgather_into_tensor_coalesced_": all_gather_joined,
    "gather_": gather,
    "scatter_": _with_outputs(scatter),
    "reduce_scatter_": _with_outputs(reduce_scatter),
    "_reduce_scatter_base_": _of_one(reduce_scatter_joined),
    "reduce_scatter_tensor_coalesced_": reduce_scatter_joined,
    "alltoall_": _with_outputs(all_to_all),
    "alltoall_base_": all_to_all_joined,
    "barrier": barrier,
    "send": send,
    "recv_": receive,
    "recv_any_source_": receive_from_any,
}
