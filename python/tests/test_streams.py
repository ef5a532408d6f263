"""Streams, events and CUDA graphs, against what torch documents for a GPU."""

import copy
import threading

import pytest
import torch
from sample_kernels import add, peek_kernel, wait_kernel

from wavetank import KernelFault


def test_events_and_streams():
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    stream = torch.cuda.Stream(priority=-1)
    with torch.cuda.stream(stream):
        assert torch.cuda.current_stream() == stream != torch.cuda.default_stream()
        assert torch._C._cuda_getCurrentRawStream(0) == stream.cuda_stream != 0
        start.record()
        add(torch.ones(1, device="cuda"), torch.ones(1, device="cuda")).record_stream(torch.cuda.default_stream())
        end.record()
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    assert stream.priority == -1 and stream.query() and end.query()
    assert torch.cuda.ExternalStream(stream.cuda_stream) == stream
    assert start.elapsed_time(end) > 0
    with pytest.raises(ValueError, match="enable_timing"):
        start.elapsed_time(stream.record_event())


def test_the_device_neutral_classes_are_the_same_streams():
    stream = torch.Stream("cuda")
    start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
    with stream:
        assert torch.cuda.current_stream().stream_id == stream.stream_id
        start.record()
        end.record()
    torch.accelerator.synchronize()
    assert start.elapsed_time(end) >= 0 and torch.get_device_module() is torch.cuda


def test_an_operator_in_another_stream_can_release_a_kernel():
    flags = torch.zeros(2, dtype=torch.int32, device="cuda")

    def release():
        with torch.cuda.stream(torch.cuda.Stream()):
            while flags[0].item() == 0:
                pass
            flags[1] = 1

    thread = threading.Thread(target=release)
    thread.start()
    wait_kernel[(1,)](flags)
    thread.join()
    assert flags.tolist() == [1, 1]


def captured(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        assert torch.cuda.is_current_stream_capturing()
        result = work()
    return graph, result


def test_a_graph_mixes_operators_and_kernels():
    source = torch.ones(300, device="cuda")
    add(source, source)
    graph, (values, places) = captured(lambda: (add(source.add_(1) * 3, source) - source).topk(2))
    assert source.tolist() == [1] * 300
    source[7], source[9] = 5, 9
    graph.replay()
    graph.replay()
    assert (values.tolist(), places.tolist()) == ([33, 21], [9, 7])


def test_a_capture_does_not_depend_on_what_its_tensors_hold():
    table = torch.arange(8.0, device="cuda")
    indices = torch.full((2,), 1000, device="cuda")
    graph, result = captured(lambda: table[indices // add(indices, -indices + 1)])
    indices.copy_(torch.tensor([3, 5]))
    graph.replay()
    assert result.tolist() == [3, 5]
    indices.fill_(1000)
    with pytest.raises(RuntimeError, match="aten::index.* out of bounds"):
        graph.replay()


def test_a_graph_keeps_a_host_scalar_and_rereads_pinned_memory():
    scale = torch.tensor(2.0)
    pinned = torch.ones(2).pin_memory()
    graph, result = captured(lambda: pinned.cuda(non_blocking=True) * scale)
    scale.fill_(100)
    pinned.fill_(3)
    graph.replay()
    assert result.tolist() == [6, 6]


def test_each_replay_draws_the_numbers_that_the_operators_would():
    def draw():
        return torch.nn.functional.dropout(torch.rand(64, device="cuda"))

    torch.cuda.manual_seed(3)
    expected = [draw().tolist() for _ in range(2)]
    torch.cuda.manual_seed(3)
    graph, result = captured(draw)
    for values in expected:
        graph.replay()
        assert result.tolist() == values


@pytest.mark.parametrize("wait", [torch.Tensor.item, torch.Tensor.cpu, torch.nonzero, lambda it: it[it > 0]])
def test_a_capture_cannot_wait_for_a_value(wait):
    tensor = torch.ones(1, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        with pytest.raises(RuntimeError, match="not permitted when stream is capturing"):
            wait(tensor)
        with pytest.raises(RuntimeError, match="previous error during capture"):
            graph.capture_end()
        assert (tensor + 1).item() == 2


def test_a_graph_owns_its_memory_until_it_is_reset():
    before = torch.cuda.memory_reserved()
    graph, _ = captured(lambda: torch.ones(1024, device="cuda").shape)
    assert torch.cuda.memory_reserved() == before + 4096
    graph.reset()
    assert torch.cuda.memory_reserved() == before


@pytest.mark.wavetank_allow_faults
def test_a_replay_raises_its_kernels_fault():
    source, out = torch.ones(4, device="cuda"), torch.ones(1, device="cuda")
    graph, _ = captured(lambda: peek_kernel[(1,)](1, out, 4, source))
    with pytest.raises(KernelFault, match="0 bytes past the end"):
        graph.replay()


@pytest.mark.filterwarnings("ignore:The AccumulateGrad")
def test_a_graphed_module_trains():
    host = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.GELU(), torch.nn.Linear(4, 2))
    device = torch.cuda.make_graphed_callables(copy.deepcopy(host).cuda(), (torch.zeros(3, 4, device="cuda"),))
    batch = torch.randn(3, 4)
    host(batch).square().sum().backward()
    device(batch.cuda()).square().sum().backward()
    torch.testing.assert_close(device[0].weight.grad.cpu(), host[0].weight.grad)
