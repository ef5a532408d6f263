"""Several GPUs: torch's devices, Triton on a peer's tensors, and `torch.distributed`.

The host computes what is expected.
"""

import json
import sys

from processes import TESTS, run, run_script

DEVICES = """
import os
os.environ["HIP_VISIBLE_DEVICES"] = "2,0"
import pytest
from sample_kernels import add_kernel

assert torch.cuda.device_count() == 2
assert [torch.cuda.get_device_properties(index).pci_bus_id for index in range(2)] == [3, 1]
host = torch.arange(64.0)
first, second = host.cuda(0), host.to("cuda:1")
assert (second * 2).device == torch.device("cuda:1") and torch.cuda.current_device() == 0
assert torch.equal(second.to("cuda:0").cpu(), host)
with pytest.raises(RuntimeError, match="two devices, cuda:0 and cuda:1"):
    first + second
with pytest.raises(RuntimeError, match="invalid device ordinal"):
    host.cuda(2)

before = torch.cuda.memory_allocated(0)
with torch.cuda.device(1):
    kept = torch.empty(1024, device="cuda")
    assert kept.device.index == torch.cuda.Stream().device.index == 1
assert torch.cuda.memory_allocated(0) == before and torch.cuda.memory_allocated(1) >= 4096

torch.manual_seed(5)
assert torch.equal(torch.rand(4, device="cuda:0").cpu(), torch.rand(4, device="cuda:1").cpu())

# A kernel on GPU 0 reads and writes tensors of GPU 1.
result = torch.empty_like(second)
torch.cuda.synchronize(1)
add_kernel[(1,)](first, second, result, 64, BLOCK=64)
torch.cuda.synchronize(0)
assert torch.equal(result.cpu(), 2 * host)

model = torch.nn.Linear(8, 2)
inputs = torch.randn(6, 8)
model(inputs).square().sum().backward()
expected, model.weight.grad, model.bias.grad = model.weight.grad, None, None
torch.nn.DataParallel(model.cuda())(inputs.cuda()).square().sum().backward()
torch.testing.assert_close(model.weight.grad.cpu(), expected)
"""


def test_torch_has_a_device_for_each_visible_gpu(tmp_path):
    result = run_script(DEVICES, tmp_path, "--gpus=3", "--check", "--trace=trace")
    assert result.returncode == 0 and "3 x gfx950" in result.stdout, result.stdout
    tasks = json.loads((tmp_path / "trace/deps.json").read_text())["tasks"]
    assert {task["device"] for task in tasks} == {0, 1}
    assert "GPU 1: null stream" in (tmp_path / "trace/timeline.json").read_text()


def test_the_all_reduce_example_is_clean_and_its_twin_is_reported(tmp_path):
    command = [
        "wavetank",
        "run",
        "--gpus=2",
        "--check",
        "--",
        sys.executable,
        TESTS / "../../examples/peers/all_reduce.py",
    ]
    right, twin = run(command, tmp_path), run([*command, "gpu"], tmp_path)
    assert right.returncode == 0 and "0 wrong sums" in right.stdout and "0 findings, 0 notes" in right.stdout, (
        right.stdout
    )
    assert twin.returncode == 1 and "0 wrong sums" in twin.stdout and "[narrow-scope]" in twin.stdout, twin.stdout


def test_two_ranks_compute_what_one_process_does(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--nnodes=1"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = run(["wavetank", "run", "--gpus=2", "--check", "--", *torchrun, *rendezvous, TESTS / "ranks.py"], tmp_path)
    assert result.returncode == 0 and result.stdout.count("all is as expected") == 2, result.stdout
    assert "torch's collectives ran on the CPU" in result.stdout and "sees neither their races" in result.stdout
