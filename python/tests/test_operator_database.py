"""torch's own database of operators and their sample inputs: the device must give the CPU's values and gradients.

A seeded part of it runs, unless WAVETANK_TEST_FULL is set.
"""

import os
import random

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import wavetank

SAMPLES_EACH = 5
OPERATORS_SAMPLED = 100


def chosen():
    usable = [op for op in op_db if torch.float32 in op.supported_dtypes("cpu") and "empty" not in op.name]
    if os.environ.get("WAVETANK_TEST_FULL"):
        return usable
    return random.Random(os.environ.get("WAVETANK_TEST_SEED", "1")).sample(usable, OPERATORS_SAMPLED)


def values_and_gradients(op, sample, device):
    def move(value):
        if isinstance(value, torch.Tensor):
            return value.detach().to(device, copy=True).requires_grad_(value.requires_grad)
        return device if isinstance(value, str | torch.device) and str(value) == "cpu" else value

    first, args, kwargs = tree_map(move, (sample.input, sample.args, sample.kwargs))
    if op.name == "tensor_split":
        # Its indices must be on the host.
        args = sample.args
    results = tree_leaves(op(first, *args, **kwargs))
    outputs = [result for result in results if getattr(result, "requires_grad", False)]
    inputs = [value for value in tree_leaves((first, args, kwargs)) if getattr(value, "requires_grad", False)]
    if outputs and inputs:
        results += torch.autograd.grad(sum(output.abs().sum() for output in outputs), inputs, allow_unused=True)
    return results


@pytest.mark.parametrize("op", chosen(), ids=lambda op: op.full_name)
@pytest.mark.filterwarnings("ignore")
def test_the_device_agrees_with_the_cpu(op):
    compared = 0
    samples = op.sample_inputs("cpu", torch.float32, requires_grad=op.supports_autograd)
    for sample, _ in zip(samples, range(SAMPLES_EACH), strict=False):
        try:
            expected = values_and_gradients(op, sample, "cpu")
        except (RuntimeError, TypeError):
            continue
        try:
            ours = values_and_gradients(op, sample, "cuda")
        except wavetank.Unsupported as error:
            assert "sparse" in str(error)
            pytest.skip("the device has no sparse tensors")
        torch.testing.assert_close(ours, expected, check_device=False, equal_nan=True, atol=1e-4, rtol=1e-3)
        compared += 1
    if compared == 0:
        pytest.skip("the CPU cannot run its samples in this way")
