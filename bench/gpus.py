"""What idle GPUs cost: a program that visits each of them, with one and with eight."""

from __future__ import annotations

import os
import statistics
import sys
import time
from ctypes import byref, c_int

from runtimes import Hip

REPEATS = 15


def guest() -> None:
    hip = Hip()
    count = c_int()
    hip.call("hipGetDeviceCount", byref(count))
    for device in range(count.value):
        hip.call("hipSetDevice", device)
        hip.upload(bytes(4))
        hip.call("hipDeviceSynchronize")


def cost(wavetank: str, gpus: int) -> tuple[float, float]:
    """In milliseconds, and in MiB at the peak."""
    command = [wavetank, "run", "--quiet", f"--gpus={gpus}", "--", sys.executable, "-B", __file__]
    began = time.perf_counter()
    _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, wavetank, command), 0)
    assert status == 0
    return 1000 * (time.perf_counter() - began), usage.ru_maxrss / 1024


def main(wavetank: str) -> None:
    pairs = [(cost(wavetank, 1), cost(wavetank, 8)) for _ in range(REPEATS)]
    for index, unit in enumerate(["ms", "MiB"]):
        alone = statistics.median(one[index] for one, _ in pairs)
        added = statistics.median(eight[index] - one[index] for one, eight in pairs)
        print(f"Eight GPUs add {added:.1f} {unit} to the {alone:.0f} {unit} of one")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        guest()
    else:
        main(sys.argv[1])
