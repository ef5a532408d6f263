"""Device tensors, against what torch documents for a GPU and against the same sums on the host."""

import copy
import io
import multiprocessing
import threading
import warnings

import numpy as np
import pytest
import torch
from sample_kernels import add
from torch.utils.checkpoint import checkpoint

import wavetank

CUDA = torch.device("cuda", 0)


def test_a_kernel_adds():
    left, right = torch.rand(1000), torch.rand(1000)
    assert torch.equal(add(left.cuda(), right.cuda()).cpu(), left + right)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(3, device="cuda"),
        lambda: torch.ones(3, device=0),
        lambda: torch.ones(3, device=torch.device(0)),
        lambda: torch.tensor([1.0, 1.0, 1.0], device="cuda:0"),
        lambda: torch.ones(3).to("cuda", torch.float32),
        lambda: torch.ones(3).to(device=CUDA),
        lambda: torch.ones(3).type_as(torch.ones(1).cuda()),
        lambda: torch.ones(3).type("torch.cuda.FloatTensor"),
        lambda: torch.ones_like(torch.zeros(3).cuda()),
        lambda: torch.ones(2, 3).cuda().max(0).values,
        lambda: torch.ones(6).cuda().split(3)[1],
        lambda: torch.ones(3, device=torch.accelerator.current_accelerator()),
        lambda: torch.vmap(torch.cos)(torch.zeros(3).cuda()),
        lambda: torch.func.grad(lambda it: (it * torch.ones(3, device=it.device)).sum())(torch.zeros(3).cuda()),
        lambda: torch.jit.CompilationUnit("def f(x):\n  return x + 1\n").f(torch.zeros(3).cuda()),
        lambda: copy.deepcopy(torch.ones(3).cuda()),
        lambda: torch.rand(3, device="cuda", generator=torch.Generator("cuda")) * 0 + 1,
    ],
)
def test_ways_to_the_device(make):
    tensor = make()
    assert (tensor.device, tensor.is_cuda, tensor.is_cpu) == (CUDA, True, False)
    assert add(tensor, tensor).tolist() == [2, 2, 2]


def test_crossing_copies_and_staying_does_not():
    array = np.zeros(4, np.float32)
    host = torch.from_numpy(array)
    on_device = [host.cuda(), host.to("cuda"), torch.as_tensor(array, device=CUDA), torch.as_tensor(host, device=CUDA)]
    for tensor in on_device:
        back = [tensor.cpu(), tensor.to("cpu"), tensor.to(host), tensor.numpy(force=True)]
        tensor += 1
        assert [it.tolist() for it in (host, *back)] == [[0] * 4] * 5
        assert tensor.cuda() is tensor and tensor.to("cuda") is tensor
    assert host.cpu() is host and host.is_cpu
    assert torch.zeros_like(on_device[0], device="cpu").is_cpu


def test_mixing_raises_where_a_gpu_does():
    host, device = torch.ones(3), torch.ones(3, device="cuda")
    for mix in (
        lambda: host + device,
        lambda: torch.cat([device, host]),
        lambda: torch.add(device, device, out=host),
        lambda: host[device.long()],
        lambda: torch.tensor(1.0).add_(device[0]),
        lambda: torch.nn.Linear(3, 3)(device),
    ):
        with pytest.raises(RuntimeError, match="same device"):
            mix()
    for leave in (device.numpy, lambda: np.asarray(device)):
        with pytest.raises(TypeError, match=r"Tensor\.cpu"):
            leave()
    with pytest.raises(ValueError, match="cpu tensor"):
        add(host, host)
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        host.to("cuda:1")


def test_mixing_works_where_a_gpu_allows_it():
    host, device = torch.zeros(3), torch.arange(3.0, device="cuda")
    assert (torch.tensor(2.0) * device).is_cuda and device[torch.tensor([2])].is_cuda
    assert host.copy_(device).is_cpu and host.view_as(device).is_cpu
    host[:2] = device[1:]
    device[:] = host
    assert host.is_cpu and device.tolist() == [1, 2, 2]


def test_kernels_reach_pinned_memory():
    for pinned in (torch.ones(3).pin_memory(), torch.ones(3, pin_memory=True)):
        assert pinned.is_pinned() and pinned.is_cpu
        assert add(torch.ones(3, device="cuda"), pinned).tolist() == [2, 2, 2]


def test_a_loader_forks_and_pins_after_a_launch():
    tensor = torch.ones(2, device="cuda")
    add(tensor, tensor)
    batches = list(torch.utils.data.DataLoader(torch.ones(2, 2), num_workers=1, pin_memory=True))
    assert [add(tensor, batch[0]).tolist() for batch in batches] == [[2, 2]] * 2


def test_default_device():
    with torch.device("cuda"):
        assert torch.ones(1).is_cuda and torch.nn.Linear(2, 2).weight.is_cuda and torch.ones(1, device="cpu").is_cpu
    torch.set_default_device("cuda")
    try:
        assert add(torch.ones(2), torch.tensor([1.0, 2.0])).tolist() == [2, 3]
        assert torch.get_default_device() == CUDA
    finally:
        torch.set_default_device(None)
    assert torch.ones(1).is_cpu
    with torch.device("meta"):
        assert torch.ones(1).is_meta


def test_threads():
    sums = {}

    def work(number):
        tensor = torch.full((500,), float(number), device="cuda")
        sums[number] = add(tensor, tensor).sum().item()

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sums == {number: 1000 * number for number in range(4)}


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor):
        return add(tensor, tensor)

    @staticmethod
    def backward(ctx, gradient):
        return add(gradient, gradient + torch.zeros(gradient.shape, device=gradient.device))


@pytest.mark.parametrize("double", [Double.apply, lambda it: checkpoint(Double.apply, it, use_reentrant=False)])
def test_autograd(double):
    host = torch.arange(3.0, requires_grad=True)
    device, seen = host.cuda(), []
    device.retain_grad()
    device.register_hook(lambda gradient: seen.append(gradient.device))
    double(device).square().sum().cpu().backward()
    assert (host.grad.is_cpu, device.grad.is_cuda, seen) == (True, True, [CUDA])
    assert host.grad.tolist() == device.grad.tolist() == [0, 8, 16]
    (gradient,) = torch.autograd.grad(double(device).sum(), device)
    assert gradient.is_cuda and gradient.tolist() == [2, 2, 2]


def test_training_matches_the_host():
    def train(model, device):
        optimiser = torch.optim.AdamW(model.to(device).parameters())
        for _ in range(3):
            optimiser.zero_grad()
            model(torch.ones(2, 4, device=device)).square().mean().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
        return model[0].weight

    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4), torch.nn.Linear(4, 1))
    on_device = train(copy.deepcopy(model), "cuda")
    assert on_device.is_cuda
    torch.testing.assert_close(on_device.cpu(), train(model, "cpu"))


def test_a_custom_operator_can_launch():
    @torch.library.custom_op("wavetank_test::double", mutates_args=())
    def double(tensor: torch.Tensor) -> torch.Tensor:
        return add(tensor, tensor)

    for call in (double, torch.ops.wavetank_test.double):
        assert call(torch.ones(2, device="cuda")).tolist() == [2, 2]


def test_autocast_applies_to_its_own_side():
    host, device = torch.ones(2, 2), torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda"):
        product = device @ device
        assert (product.dtype, (host @ host).dtype) == (torch.float16, torch.float32)
        assert product.softmax(0).dtype == torch.float32
    with torch.autocast("cuda", torch.bfloat16):
        assert (device @ device).dtype == torch.bfloat16
    with torch.autocast("cpu"):
        assert ((device @ device).dtype, (host @ host).dtype) == (torch.float32, torch.bfloat16)


def test_saving_and_printing():
    file = io.BytesIO()
    torch.save(torch.ones(2, device="cuda"), file)
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cpu").is_cpu
    loaded = torch.load(io.BytesIO(file.getvalue()))
    assert repr(loaded) == f"{loaded}" == "tensor([1., 1.], device='cuda:0')"


def test_a_storage_is_on_the_device():
    tensor = torch.arange(4, dtype=torch.uint8, device="cuda")
    storage = tensor.untyped_storage()
    assert storage.device == CUDA and storage.cpu().tolist() == storage.tolist() == [0, 1, 2, 3]
    assert torch.UntypedStorage([5, 6], device="cuda").tolist() == [5, 6]
    assert storage.resize_(4000).nbytes() == 4000 and tensor.tolist() == [0, 1, 2, 3]
    other = torch.empty(0, dtype=torch.uint8, device="cuda").set_(storage, 1, (2,), (2,))
    assert other.tolist() == [1, 3] and other.data_ptr() == tensor.data_ptr() + 1
    assert other.set_().numel() == 0 and other.untyped_storage().device == CUDA
    with pytest.raises(RuntimeError, match="different device"):
        other.set_(torch.UntypedStorage(4))


def test_dlpack_shares_memory():
    tensor = torch.zeros(4, device="cuda")
    imported = torch.from_dlpack(tensor[2:]).add_(1)
    assert tensor.tolist() == [0, 0, 1, 1] and add(imported, imported).tolist() == [2, 2]


def test_many_tensors_can_be_alive():
    tensors = [torch.empty(1, device="cuda") for _ in range(120_000)]
    assert len({tensor.data_ptr() for tensor in tensors}) == len(tensors)


def test_each_side_has_its_own_kernels():
    host = torch.zeros(1)
    device = host.cuda()
    with torch.library._scoped_library("aten", "IMPL") as aten, torch.library._scoped_library("demo", "DEF") as own:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            aten.impl("sin", lambda tensor: tensor + 7, "CUDA")
            aten.impl("_thnn_fused_gru_cell", lambda *tensors: tensors[:2], "CUDA")
        assert (torch.sin(device).item(), torch.sin(host).item()) == (7, 0)

        own.define("both(Tensor tensor) -> Tensor")
        own.impl("both", lambda tensor: add(tensor, tensor + 1), "CUDA")
        own.impl("both", lambda tensor: tensor + 2, "CPU")
        assert (torch.ops.demo.both(device).item(), torch.ops.demo.both(host).item()) == (1, 2)

        own.define("host_only(Tensor tensor) -> Tensor")
        own.impl("host_only", torch.clone, "CPU")
        with pytest.raises(NotImplementedError, match="'CUDA' backend"):
            torch.ops.demo.host_only(device)
    assert torch.sin(device).item() == 0


def test_another_process_shares_a_tensor():
    tensor = torch.zeros(4, device="cuda")
    with torch.multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(torch.Tensor.add_, (tensor[1:], 1))
        tensor[3] = 5
        assert pool.apply(torch.Tensor.tolist, (tensor,)) == [0, 1, 1, 5]
    assert add(tensor, tensor).tolist() == [0, 2, 2, 10]


def test_a_forked_child_is_told_why_it_has_no_device():
    tensor = torch.ones(2, device="cuda")
    add(tensor, tensor)
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(RuntimeError, match="forked after"):
        pool.apply(torch.ones, (1,), {"device": "cuda"})


@pytest.mark.parametrize(
    ("name", "attempt"),
    [
        ("sparse", lambda: torch.ones(2, device="cuda").to_sparse()),
        ("sparse", lambda: torch.ones(2).to_sparse().cuda()),
        ("sparse", lambda: torch.eye(2, device="cuda").to_sparse_csr()),
        ("quantized", lambda: torch.quantize_per_tensor(torch.ones(2, device="cuda"), 1.0, 0, torch.qint8)),
        ("batch_norm_stats", lambda: torch.batch_norm_stats(torch.ones(2, 2, device="cuda"), 1e-5)),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_what_is_missing_is_named(name, attempt):
    with pytest.raises(wavetank.Unsupported, match=name):
        attempt()
