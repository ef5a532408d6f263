"""What torch's own small operators cost on the device, beside the same on the CPU. It runs under `wavetank run`."""

from __future__ import annotations

import timeit
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F

CALLS = 2000
REPEATS = 60

OPERATORS: dict[str, Callable[[torch.Tensor], object]] = {
    "view": lambda x: x.view(16),
    "add": lambda x: x + x,
    "add_": lambda x: x.add_(0),
    "sum": torch.sum,
    "mm": lambda x: x @ x,
    "cat": lambda x: torch.cat([x, x]),
    "softmax": lambda x: x.softmax(0),
    "layer_norm": lambda x: F.layer_norm(x, (4,)),
    "half": lambda x: x.half(),
    "randn_like": torch.randn_like,
    "item": lambda x: x[0, 0].item(),
}


def microseconds(operator: Callable[[torch.Tensor], object]) -> tuple[float, float]:
    """The best times on the CPU and on the device. They take turns, since a shared machine's speed drifts."""
    calls = [partial(operator, torch.ones(4, 4, device=device)) for device in ("cpu", "cuda")]
    rounds = [[timeit.timeit(call, number=CALLS) / CALLS * 1e6 for call in calls] for _ in range(REPEATS)]
    host, device = map(min, zip(*rounds, strict=True))
    return host, device


def main() -> None:
    torch.set_num_threads(1)
    print(f"{'microseconds':<14}{'CPU':>6}{'device':>8}{'more':>7}{'ratio':>7}")
    for name, operator in OPERATORS.items():
        host, device = microseconds(operator)
        print(f"{name:<14}{host:6.2f}{device:8.2f}{device - host:7.2f}{device / host:7.2f}")


if __name__ == "__main__":
    main()
