"""Times Triton kernels on wavetank and on Triton's own interpreter, at two sizes: `cargo xtask bench triton`."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from run import HANDICAPS, ONE_THREAD

ROWS = 1024


def measure(device: str, rows: int, *prefix: str, **settings: str) -> dict[str, float]:
    inherited = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
    environment = {**inherited, **ONE_THREAD, "OMP_NUM_THREADS": "1", **settings}
    command = [*prefix, sys.executable, "-B", str(Path(__file__).with_name("triton_kernels.py")), device, str(rows)]
    measured: dict[str, float] = json.loads(subprocess.check_output(command, env=environment))
    return measured


def main(wavetank: str) -> None:
    def emulated(rows: int, *options: str) -> dict[str, float]:
        return measure("cuda", rows, wavetank, "run", "--quiet", "--gpu", "gfx950", "--threads", "1", *options, "--")

    small, large = emulated(ROWS), emulated(10 * ROWS)
    names = [name for name in small if name != "growth"]
    print(f"| | {' | '.join(names)} |\n|{'---|' * (len(names) + 1)}")
    for label, above, below in [
        ("wavetank, 1 thread, ms", small, dict.fromkeys(names, 1e-3)),
        ("Triton's interpreter over wavetank", measure("cpu", ROWS, TRITON_INTERPRET="1"), small),
        ("ten times the rows, over that", large, small),
        ("`--engine interpreter` there, over wavetank", emulated(10 * ROWS, "--engine", "interpreter"), large),
    ]:
        print(f"| {label} | {' | '.join(f'{above[name] / below[name]:.1f}' for name in names)} |")
    growths = " and ".join(f"{times['growth'] / 1024:.0f} KiB" for times in (small, large))
    print(f"\nThe most that launches added to peak memory, at each size: {growths}")


if __name__ == "__main__":
    main(*sys.argv[1:])
