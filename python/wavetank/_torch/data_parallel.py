"""The copies between GPUs that `torch.nn.DataParallel` asks of `torch._C`."""

from typing import Any

import torch


def scatter(tensor: Any, devices: list[int], sizes: list[int] | None, dim: int, _streams: object) -> list[Any]:
    parts = tensor.split(list(sizes), dim) if sizes else tensor.chunk(len(devices), dim)
    return [part.cuda(index) for part, index in zip(parts, devices, strict=False)]


def gather(tensors: list[Any], dim: int, index: int | None) -> Any:
    device = torch.device("cpu") if index == -1 else torch.device("cuda", index)
    return torch.cat([tensor.to(device) for tensor in tensors], dim)


def broadcast(tensor: Any, devices: list[int]) -> list[Any]:
    return [tensor.cuda(index) for index in devices]


def broadcast_coalesced(tensors: list[Any], devices: list[int], _buffer_size: int) -> list[list[Any]]:
    return [[tensor.cuda(index) for tensor in tensors] for index in devices]
