"""Touches each of torch's internals that the C++ library leans on. It runs once for each build of the library."""

import torch


def _expect(holds: object, what: str) -> None:
    if not holds:
        raise RuntimeError(f"it is not so that {what}")


def run() -> None:
    _expect(torch.accelerator.current_accelerator() == torch.device("cuda"), "torch takes wavetank's hooks")

    host = torch.arange(6.0).view(2, 3)
    device = host.cuda().requires_grad_()
    _expect(device.is_cuda and device.data_ptr() != host.data_ptr(), "a tensor moves to the device")
    _expect(torch.cuda.memory_allocated() > 0, "its memory is counted")
    _expect(host.pin_memory().is_pinned(), "memory can be pinned")

    (device.t() @ device).sum().backward()
    expected = 2 * host.sum(1, keepdim=True).expand(2, 3)
    _expect(device.grad is not None and torch.equal(device.grad.cpu(), expected), "gradients are the CPU's")

    resized = torch.add(device.detach(), 1, out=torch.empty(0, device="cuda"))
    _expect(torch.equal(resized.cpu(), host + 1), "an operator can resize its result")

    attended = torch.nn.functional.scaled_dot_product_attention(*[torch.ones(1, 1, 2, 8, device="cuda")] * 3)
    _expect(torch.allclose(attended.cpu(), torch.ones(1)), "attention has a kernel")

    draws = [torch.rand(4, device="cuda", generator=torch.Generator("cuda").manual_seed(1)) for _ in range(2)]
    _expect(torch.equal(*draws), "generators repeat")
