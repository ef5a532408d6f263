"""Times a transformer's Triton kernels beside torch's CPU operators: `cargo xtask bench layers`."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from run import HANDICAPS

MATRIX = ["attention", "bf16", "fp8", "mxfp4"]
VECTOR = ["decode", "scatter_add", "softmax", "sort", "quantise"]

Times = dict[str, dict[str, float]]


def measure(wavetank: str, gpu: str, threads: int, *options: str) -> Times:
    environment = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
    emulated = [wavetank, "run", "--quiet", "--gpu", gpu, "--threads", str(threads), *options, "--"]
    script = Path(__file__).with_name("layer_work.py")
    times: Times = json.loads(subprocess.check_output([*emulated, sys.executable, "-B", script], env=environment))
    return times


def print_row(label: str, ratios: dict[str, float]) -> None:
    cells = []
    for names in (MATRIX, VECTOR):
        cells += [f"{ratios[name]:.1f}" if name in ratios else "" for name in names]
        cells.append(f"{statistics.geometric_mean(ratios[name] for name in names if name in ratios):.2f}")
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def over_native(times: Times) -> dict[str, float]:
    return {name: pair["device"] / pair["native"] for name, pair in times.items()}


def main(wavetank: str) -> None:
    columns = [*MATRIX, "Mean", *VECTOR, "Mean"]
    print(f"| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for gpu in ("gfx950", "gfx942", "gfx1201"):
        print_row(gpu, over_native(measure(wavetank, gpu, 1)))
    one, two = (measure(wavetank, "gfx950", threads, "--check") for threads in (1, 2))
    print_row("gfx950 with `--check`", over_native(one))
    print_row("Its speed-up with two threads", {name: one[name]["device"] / two[name]["device"] for name in one})


if __name__ == "__main__":
    main(*sys.argv[1:])
