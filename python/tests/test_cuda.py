"""The rest of `torch.cuda`, and what looks for ROCm."""

import inspect
import os
import re
import subprocess
from pathlib import Path

import pytest
import torch

import wavetank


def test_the_properties_are_those_of_the_gpu(wavetank_gpu):
    properties = torch.cuda.get_device_properties(0)
    assert properties.gcnArchName.partition(":")[0] == wavetank_gpu == torch.cuda.get_arch_list()[0]
    assert "gfx{:x}{:x}".format(*torch.cuda.get_device_capability()) == wavetank_gpu[:-1]
    assert properties.total_memory == torch.cuda.mem_get_info()[1] and len(str(properties.uuid)) == 36


def test_rocms_tools_name_the_gpu(wavetank_gpu):
    for tool in ("rocm_agent_enumerator", "amdgpu-arch"):
        assert subprocess.check_output([tool], text=True) == f"{wavetank_gpu}\n"
    _, host, gpu = re.split(r"Agent \d+", subprocess.check_output(["rocminfo"], text=True))
    assert "gfx" not in host and re.search(r"gfx\w+", gpu)[0] == wavetank_gpu
    units = torch.cuda.get_device_properties().multi_processor_count
    assert re.search(rf"Device Type: +GPU\s+Compute Unit: +{units}\n", gpu)
    assert Path(os.environ["ROCM_HOME"], ".info/version").read_text().strip() == torch.version.hip


def test_memory_is_counted_as_a_gpu_counts_it():
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    small = torch.ones(1, device="cuda")
    assert torch.cuda.memory_allocated() == before + 512
    del small
    torch.empty(1 << 20, device="cuda")
    assert torch.cuda.memory_allocated() == before
    assert torch.cuda.max_memory_allocated() == before + (4 << 20)
    assert torch.cuda.memory_stats()["allocated_bytes.large_pool.peak"] >= 4 << 20
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 45, device="cuda")


def test_generators_have_a_seed_and_an_offset():
    def draw():
        return torch.nn.functional.dropout(torch.randn(64, device="cuda")).tolist()

    torch.manual_seed(5)
    host_state = torch.get_rng_state()
    assert torch.cuda.get_rng_state().view(torch.int64).tolist() == [5, 0]
    first = draw()
    state = torch.cuda.get_rng_state()
    second = draw()
    assert first != second and torch.equal(host_state, torch.get_rng_state())
    torch.cuda.set_rng_state(state)
    assert draw() == second
    torch.cuda.default_generators[0].set_offset(0)
    assert draw() == first
    with pytest.raises(RuntimeError, match="'cuda' device type for generator"):
        torch.rand(1, device="cuda", generator=torch.Generator())


def test_successive_draws_are_independent():
    torch.manual_seed(0)
    draws = torch.stack([torch.randn(2000, device="cuda") for _ in range(50)])
    # Five standard deviations.
    assert (torch.corrcoef(draws) - torch.eye(50, device="cuda")).abs().max() < 5 / 2000**0.5


def test_nvtx_ranges_nest():
    with torch.cuda.nvtx.range("outer"):
        assert torch.cuda.nvtx.range_push("inner") == torch.cuda.nvtx.range_pop() == 1


@pytest.mark.filterwarnings("ignore")
def test_what_would_call_nvidias_libraries_does_without(capfd):
    tensor = torch.zeros(3, device="cuda")
    # TorchScript fuses a function once it has been called a few times.
    function = torch.jit.CompilationUnit("def f(x):\n  return (x * 2).cos() * 3\n").f
    assert [function(tensor).tolist() for _ in range(5)] == [[3, 3, 3]] * 5
    assert torch.nn.DataParallel(torch.nn.Identity().cuda())(torch.ones(1)).is_cuda
    assert torch.backends.cudnn.version() is None
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profile:
        tensor.sin()
    assert "aten::sin" in [event.key for event in profile.key_averages()]
    assert "CUDA" not in capfd.readouterr().err


# For the parameters that have no default.
ARGUMENTS = {
    "device": lambda: 0,
    "peer_device": lambda: 0,
    "debug_mode": lambda: "error",
    "fraction": lambda: 0.5,
    "seed": lambda: 1,
    "size": lambda: 8,
    "res": lambda: 0,
    "data_ptr": lambda: 0,
    "stream_ptr": lambda: 0,
    "range_id": lambda: 1,
    "value": lambda: True,
    "val": lambda: True,
    "msg": lambda: "message",
    "mem_ptr": lambda: torch.cuda.caching_allocator_alloc(8),
    "new_state": torch.cuda.get_rng_state,
    "new_states": torch.cuda.get_rng_state_all,
    "stream": torch.cuda.default_stream,
    "cuda_graph": torch.cuda.CUDAGraph,
    "obj": lambda: torch.ones(1, device="cuda"),
    "callables": lambda: torch.nn.Linear(1, 1).cuda(),
    "sample_args": lambda: (torch.ones(1, device="cuda"),),
    "allocator": lambda: torch.cuda.memory._get_current_allocator(),
    "pool": lambda: torch.cuda.MemPool(),
    "streams": lambda: [torch.cuda.Stream()],
    "fn": lambda: lambda *_: None,
    "inputs": lambda: [1],
    "path": lambda: os.devnull,
    "path_to_so_file": lambda: "libc.so.6",
    "alloc_fn_name": lambda: "malloc",
    "free_fn_name": lambda: "free",
}


def public_functions():
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.cuda.nvtx, torch.cuda.profiler):
        for name in module.__all__:
            value = getattr(module, name)
            is_own = getattr(value, "__module__", "").startswith(("torch.cuda", "wavetank"))
            if callable(value) and is_own and not name.endswith(("Tensor", "Error")):
                yield pytest.param(value, id=f"{module.__name__}.{name}")


@pytest.mark.parametrize("function", list(public_functions()))
@pytest.mark.filterwarnings("ignore")
def test_each_name_works_or_is_refused(function):
    parameters = inspect.signature(function).parameters.values()
    required = [each for each in parameters if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD]
    required += [each for each in parameters if each.name == "inputs"]
    try:
        function(*(ARGUMENTS[parameter.name]() for parameter in required))
    except wavetank.Unsupported as error:
        assert str(error).startswith("wavetank does not support ")
