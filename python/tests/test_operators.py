"""Operators in which a GPU differs from the CPU. The expected values are the CPU's, in a wider type."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

TARGETS = torch.arange(64) * 401
TOKENS = torch.zeros(4000, dtype=torch.int64)


def randn(*shape, seed=1):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda logits: F.cross_entropy(logits, TARGETS.to(logits.device), reduction="none"), [(64, 32000)]),
        (lambda x: F.nll_loss(x, TOKENS.to(x.device)), [(4000, 2)]),
        (lambda x: x.softmax(0), [(4000, 8)]),
        (lambda x, weight, bias: F.layer_norm(x, (8,), weight, bias), [(4000, 8), (8,), (8,)]),
        (lambda x, weight, bias: F.group_norm(x, 2, weight, bias), [(1000, 4, 8), (4,), (4,)]),
        (lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, training=True), [(4000, 4), (4,), (4,)]),
        (lambda table: F.embedding(TOKENS.to(table.device), table), [(2, 8)]),
        (F.conv1d, [(1000, 2, 6), (3, 2, 3)]),
        (lambda x: F.adaptive_avg_pool2d(x, 2), [(1, 2, 90, 90)]),
        (lambda x: F.interpolate(x, scale_factor=60), [(1, 1, 2, 2)]),
        (torch.mm, [(3, 4000), (4000, 3)]),
        (torch.mv, [(3, 4000), (4000,)]),
        (torch.bmm, [(2, 2, 4000), (2, 4000, 2)]),
    ],
)
def test_narrow_floats_are_summed_in_32_bits(function, shapes, dtype):
    def results(convert):
        inputs = [convert((randn(*shape, seed=seed) + 0.5).to(dtype)) for seed, shape in enumerate(shapes)]
        result = function(*(tensor.requires_grad_() for tensor in inputs))
        upstream = convert((randn(*result.shape) + 1).to(dtype))
        return result, *torch.autograd.grad(result, inputs, upstream)

    for ours, exact in zip(results(torch.Tensor.cuda), results(torch.Tensor.double), strict=True):
        assert ours.dtype == dtype
        # Only the rounding of the results, and of one that is saved for the gradient, may show.
        error = (ours.cpu().double() - exact).norm() / exact.norm()
        assert error < 2 * torch.finfo(dtype).eps


def test_softmax_can_widen():
    host = randn(4, 4).half().requires_grad_()
    device = host.detach().cuda().requires_grad_()
    results = [tensor.log_softmax(0, dtype=torch.float32) for tensor in (device, host)]
    assert_close(*results, check_device=False)
    for result in results:
        result[0].sum().backward()
    assert_close(device.grad, host.grad, check_device=False)


def test_a_histogram_of_integers():
    counts = torch.histc(torch.tensor([0, 1, 1, 7], dtype=torch.int32, device="cuda"), bins=4)
    assert (counts.dtype, counts.tolist()) == (torch.int32, [3, 0, 0, 1])


def test_products_with_a_wider_result():
    left = torch.tensor([[256.0, 1.0]], dtype=torch.bfloat16, device="cuda")
    right = torch.ones(2, 1, dtype=torch.bfloat16, device="cuda")
    wide = {"out_dtype": torch.float32}
    assert torch.mm(left, right, **wide).item() == torch.bmm(left[None], right[None], **wide).item() == 257
    assert torch.addmm(right[:1], left, right, beta=2, **wide).item() == 259
    with pytest.raises(RuntimeError, match="out_dtype"):
        torch.mm(left.float(), right.float(), out_dtype=torch.float16)


@pytest.mark.parametrize("make", [lambda: nn.LSTM(4, 4), lambda: nn.GRU(4, 4), lambda: nn.RMSNorm(4)])
def test_modules_that_a_gpu_fuses(make):
    host = make()
    device = copy.deepcopy(host).cuda()
    batch = randn(3, 2, 4)
    for module, data in (host, batch), (device, batch.cuda()):
        module(data)[0].sin().sum().backward()
    assert_close([it.grad for it in device.parameters()], [it.grad for it in host.parameters()], check_device=False)
    with torch.inference_mode():
        assert_close(device(batch.cuda()), host(batch), check_device=False)
