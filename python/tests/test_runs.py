"""What shows only in a whole run with torch: building the device, the summary, limits, races, traces and signals."""

import json
import os
import signal

from processes import finish, run_script, start_script

RACES = """
from sample_kernels import add
first, second = torch.cuda.Stream(), torch.cuda.Stream()

def after_waiting(produce, consume, waits):
    tensor = torch.zeros(4, 64, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(first):
        produce(tensor)
        if waits == "item":
            tensor[0, 0].item()
    if waits == "event":
        second.wait_stream(first)
    with torch.cuda.stream(second):
        consume(tensor)
    torch.cuda.synchronize()

after_waiting(torch.Tensor.cos_, lambda tensor: add(tensor, tensor), None)
after_waiting(lambda tensor: add(tensor, tensor), torch.Tensor.tanh_, None)
after_waiting(torch.Tensor.sin_, torch.exp, "event")
after_waiting(torch.Tensor.sin_, torch.exp, "item")
after_waiting(lambda tensor: tensor[:, :32].sin_(), lambda tensor: tensor[:, 32:].exp_(), None)

counter = torch.zeros(4, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    first.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(first):
        counter.neg_()
    counter.sqrt()
    torch.cuda.current_stream().wait_stream(first)
graph.replay()
"""


def test_a_missing_wait_between_streams_is_a_race(tmp_path):
    done = run_script(RACES, tmp_path, "--check", "--trace", "trace", "--report", "report.json")
    assert done.returncode == 1, done.stdout
    findings = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert sorted(finding["message"].removesuffix(", and nothing orders them") for finding in findings) == [
        "kernel `add_kernel` reads what operator `aten::cos_` writes",
        "operator `aten::sqrt` reads what operator `aten::neg_` writes",
        "operator `aten::tanh_` overwrites what kernel `add_kernel` reads",
    ]
    tasks = json.loads((tmp_path / "trace/deps.json").read_text())["tasks"]
    (half,) = [task for task in tasks if task["name"] == "aten::exp_"]
    assert half["kind"] == "operator"
    assert [(each["offset"], each["span"], each["bytes"]) for each in half["writes"]] == [(128, 896, 512)]


OVERRUNS = """
from sample_kernels import add_kernel
from wavetank import _library
ones = torch.ones(256, device="cuda")

def overrun(name, out):
    add_kernel[(1,)](ones, ones, out, 256, BLOCK=256)
    print(name, len(_library.take_reports()))

def with_views_of_the_padded_one():
    padded = torch.zeros(2, 256, device="cuda")[:, :100]
    first, second = padded[0], padded[1:, 5:]
    overrun("views", padded)

def with_a_neighbour():
    left, right = torch.zeros(256, device="cuda").chunk(2)
    overrun("neighbour", left)

overrun("padding", torch.zeros(256, device="cuda")[:100])
with_views_of_the_padded_one()
with_a_neighbour()
"""


def test_a_store_beyond_a_view_is_reported_unless_nothing_shows_it(tmp_path):
    done = run_script(OVERRUNS, tmp_path, "--check")
    assert {"padding 0", "views 0", "neighbour 1"} <= set(done.stdout.splitlines()), done.stdout


LIMITED = """
import subprocess
from sample_kernels import add
held = torch.ones(1 << 20, device="cuda")
free, total = torch.cuda.mem_get_info()
print(total, total - free)
try:
    held.repeat(3)
except torch.OutOfMemoryError:
    print("full")
print(add(held, held).sum().item())
"""


def test_tensors_count_against_the_memory_limit_and_the_summary_says_what_ran_where(tmp_path):
    done = run_script(LIMITED, tmp_path, "--memory", "10M")
    assert done.returncode == 0, done.stdout
    assert f"{10 << 20} {4 << 20}\n" in done.stdout and f"full\n{2 << 20}.0\n" in done.stdout
    assert "torch's own operators ran on the CPU" in done.stdout and "s in Triton's compiler" in done.stdout


ENDLESS = """
import threading
from sample_kernels import wait_kernel
flags = torch.zeros(2, dtype=torch.int32).pin_memory()

def announce():
    while flags.numpy()[0] == 0:
        pass
    print("running", flush=True)

threading.Thread(target=announce).start()
try:
    wait_kernel[(1,)](flags)
except KeyboardInterrupt:
    print("interrupted")
"""


def test_other_threads_run_during_a_launch_and_ctrl_c_ends_it(tmp_path):
    process = start_script(ENDLESS, tmp_path, "--timeout", "60")
    assert process.stdout.readline() == "running\n"
    os.killpg(process.pid, signal.SIGINT)
    assert "\ninterrupted\n" in finish(process).stdout


def test_a_device_that_cannot_be_built_says_why(tmp_path):
    def error_with(compiler):
        done = run_script("", tmp_path, CXX=compiler, XDG_CACHE_HOME=str(tmp_path))
        assert done.returncode == 1 and not list(tmp_path.glob("wavetank/torch/*.so"))
        return done.stdout[done.stdout.rindex("wavetank.Unsupported") :]

    assert "CXX names absent, which cannot be run" in error_with("absent")
    (tmp_path / "failing.h").write_text('#include "no such header"')
    assert "no such header" in error_with("c++ -include failing.h")
    # This compiler builds a library that crashes as it is loaded.
    (tmp_path / "crash.c").write_text("__attribute__((constructor)) void crash(void) { *(volatile int*)0 = 0; }")
    (tmp_path / "compile.sh").write_text('while [ "$1" != -o ]; do shift; done; exec cc -shared -fPIC crash.c -o "$2"')
    assert "self-test crashes (Segmentation fault)" in error_with("sh compile.sh")
