"""Reports, printing, autotuning and matrix products, through Triton."""

import inspect
from pathlib import Path

import pytest
import sample_kernels
import torch
import triton
import triton.language as tl
from sample_kernels import follow_kernel, peek

from wavetank import KernelFault


@pytest.mark.wavetank_allow_faults
def test_an_overrun_names_the_line_the_argument_and_the_distance():
    lines = Path(inspect.getfile(sample_kernels)).read_text().splitlines()
    line = 1 + next(index for index, text in enumerate(lines) if "the unchecked load" in text)
    source = torch.arange(100.0, device="cuda")
    with pytest.raises(KernelFault) as fault:
        peek(source, 103)
    assert f"kernels.py:{line}" in str(fault.value)
    fault.match("12 bytes past the end of the 400-byte tensor storage at 0x[0-9a-f]+, passed as argument `source`")
    assert peek(source, 99) == 99


@pytest.mark.wavetank_allow_faults
def test_an_overrun_does_not_reach_the_next_tensor():
    tensors = [torch.ones(16, device="cuda") for _ in range(8)]
    assert all(tensor.data_ptr() % 256 == 0 for tensor in tensors)
    for index in range(16, 400, 16):
        with pytest.raises(KernelFault):
            peek(tensors[0], index)


@pytest.mark.wavetank_allow_faults
@pytest.mark.parametrize(
    "end",
    [
        list.clear,
        lambda held: held[0].resize_(1 << 20),
        lambda held: held[0].untyped_storage().resize_(0),
        lambda held: torch.ones(1 << 20, out=held[0].resize_(0), device="cuda"),
    ],
)
def test_a_storage_is_forgotten_when_it_dies_or_moves(end):
    held, out = [torch.full((4,), 7.0, device="cuda")], torch.zeros(1, device="cuda")
    table = torch.tensor([held[0].data_ptr()], device="cuda")
    follow_kernel[(1,)](table, out)
    assert out.item() == 7
    end(held)
    with pytest.raises(KernelFault, match="has been freed"):
        follow_kernel[(1,)](table, out)


def test_a_resized_tensor_has_its_new_bounds():
    tensor = torch.ones(4, device="cuda")
    assert peek(tensor, 3) == 1
    assert peek(tensor.resize_(5000).fill_(2), 4999) == 2


def test_device_print(capfd):
    @triton.jit
    def show(source):
        tl.device_print("value", tl.load(source + tl.arange(0, 64)))

    show[(1,)](torch.arange(100, 164, dtype=torch.int32, device="cuda"), num_warps=1)
    lines = capfd.readouterr().out.splitlines()
    assert sorted(lines) == [f"pid (0, 0, 0) idx ({index:2}) value: {100 + index}" for index in range(64)]


@pytest.mark.wavetank_allow_faults
def test_device_assert(capfd):
    @triton.jit(debug=True)
    def check(source):
        tl.device_assert(tl.load(source + tl.arange(0, 64)) < 64, "too large")

    check[(1,)](torch.arange(64, device="cuda"))
    with pytest.raises(KernelFault, match=r"failed assertion in kernel `check` at .*test_triton\.py"):
        check[(1,)](torch.arange(1, 65, device="cuda"))
    assert "too large" in capfd.readouterr().err


@pytest.mark.parametrize(("policy", "runs"), [("", [2, 1, 1]), ("first", [2, 0, 0])])
def test_autotuning_runs_each_configuration_once(policy, runs, monkeypatch):
    @triton.autotune([triton.Config({"SLOT": slot}) for slot in range(3)], key=[])
    @triton.jit
    def count(counts, SLOT: tl.constexpr):
        tl.atomic_add(counts + SLOT, 1)

    monkeypatch.setenv("WAVETANK_AUTOTUNE", policy)
    counts = torch.zeros(3, dtype=torch.int32, device="cuda")
    count[(1,)](counts)
    assert counts.tolist() == runs


def test_the_model_prefers_the_configuration_that_coalesces(monkeypatch):
    @triton.autotune([triton.Config({"ROWS": rows}) for rows in (512, 1, 256)], key=[])
    @triton.jit
    def gather(out, source, COUNT: tl.constexpr, ROWS: tl.constexpr):
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(out + at, tl.load(source + at % ROWS * (COUNT // ROWS) + at // ROWS))

    monkeypatch.setenv("WAVETANK_AUTOTUNE", "model")
    source = torch.rand(1 << 19, device="cuda")
    gather[(512,)](torch.empty_like(source), source, 1 << 19)
    is_calibrated = torch.cuda.get_device_properties(0).gcnArchName.startswith(("gfx942", "gfx950"))
    assert gather.best_config.kwargs["ROWS"] == (1 if is_calibrated else 512)


@pytest.mark.parametrize("policy", ["once", "first"])
def test_autotuning_passes_over_what_does_not_compile(policy, monkeypatch):
    @triton.autotune([triton.Config({"VALUE": value}) for value in (0, 7, 7)], key=[])
    @triton.jit
    def put(out, VALUE: tl.constexpr):
        tl.static_assert(VALUE > 0)
        tl.store(out, VALUE)

    monkeypatch.setenv("WAVETANK_AUTOTUNE", policy)
    out = torch.zeros(1, dtype=torch.int32, device="cuda")
    put[(1,)](out)
    assert out.item() == 7


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_a_matrix_product(dtype):
    @triton.jit
    def product(a, b, c, N: tl.constexpr):
        square = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
        tl.store(c + square, tl.dot(tl.load(a + square), tl.load(b + square), input_precision="ieee"))

    a, b = torch.randint(-8, 8, (2, 64, 64), generator=torch.Generator().manual_seed(1))
    c = torch.empty(64, 64, device="cuda")
    product[(1,)](a.to("cuda", dtype), b.to("cuda", dtype), c, 64)
    assert torch.equal(c.cpu(), (a @ b).float())
