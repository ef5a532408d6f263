"""Times `--trace` on the model example, and `wavetank replay` on long captures: `cargo xtask bench trace`."""

from __future__ import annotations

import ctypes
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runtimes import Hip

ROOT = Path(__file__).resolve().parents[1]
PAIRS = 7


def guest(tasks: int) -> None:
    """Eight streams add slices of their own buffers. Every eighth launch waits for another stream and reads its sum."""
    hip, rng = Hip(), random.Random(1)

    def make(call: str, *arguments: object) -> ctypes.c_void_p:
        made = ctypes.c_void_p()
        hip.call(call, ctypes.byref(made), *arguments)
        return made

    add = make("hipModuleGetFunction", make("hipModuleLoad", bytes(ROOT / "fixtures/kernels.hipfb")), b"add")
    streams, event = [make("hipStreamCreateWithFlags", 1) for _ in range(8)], make("hipEventCreate")
    buffers = [make("hipMalloc", ctypes.c_size_t(1 << 16)).value or 0 for _ in streams]
    values = (ctypes.c_uint64 * 3)()
    pointers = (ctypes.c_void_p * 3)(*(ctypes.addressof(values) + 8 * index for index in range(3)))

    def chain(earlier: int, later: int) -> None:
        hip.call("hipEventRecord", event, streams[earlier])
        hip.call("hipStreamWaitEvent", streams[later], event, 0)

    for task in range(tasks):
        own = rng.randrange(8)
        other = rng.randrange(8) if task % 8 == 0 else own
        values[:] = [buffers[stream] + 256 * rng.randrange(256) for stream in (own, own, other)]
        if other != own:
            chain(other, own)
        hip.call("hipModuleLaunchKernel", add, 1, 1, 1, 64, 1, 1, 0, streams[own], pointers, None)
        if other != own:
            chain(own, other)
    hip.call("hipDeviceSynchronize")


def replay(wavetank: str, folder: str, tasks: int) -> None:
    subprocess.run(
        [wavetank, "run", "--quiet", "--trace", folder, "--", sys.executable, "-B", __file__, str(tasks)], check=True
    )
    began = time.perf_counter()
    _, status, usage = os.wait4(os.spawnl(os.P_NOWAIT, wavetank, wavetank, "replay", "--quiet", folder), 0)
    elapsed, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    assert status == 0
    rate = f"{tasks / elapsed:,.0f} a second"
    print(f"Replay of {tasks:,} tasks: {elapsed:.2f} s ({cpu:.2f} s of CPU), {rate}, {usage.ru_maxrss >> 10} MiB")


def model(wavetank: str, python: str, *flags: str) -> tuple[float, float]:
    """The CPU time of the whole run, its replay included, and the time of a token."""
    command = [
        wavetank,
        "run",
        "--threads=1",
        *flags,
        "--",
        python,
        "-B",
        str(ROOT / "examples/llm/generate.py"),
        "--tokens=32",
    ]
    before = sum(os.times()[2:4])
    text = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    return sum(os.times()[2:4]) - before, 1 / float(re.findall(r"([\d.]+) tokens per second", text)[0])


def main(wavetank: str, python: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for tasks in (250_000, 1_000_000):
            replay(wavetank, folder, tasks)
        # The first run fills Triton's cache.
        model(wavetank, python)
        pairs = [(model(wavetank, python, "--trace", folder), model(wavetank, python)) for _ in range(PAIRS)]
    whole, token = (statistics.median(traced[part] / plain[part] for traced, plain in pairs) - 1 for part in (0, 1))
    print(f"Tracing adds {whole:.1%} to the model example's CPU time, and {token:.1%} to the time of a token")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        guest(int(sys.argv[1]))
    else:
        main(*sys.argv[1:])
