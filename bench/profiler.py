"""What `--profile` costs: the kernels of `run.py`, with it and without."""

from __future__ import annotations

import sys
import tempfile

from run import MATRIX, VECTOR, measure


def main(wavetank: str) -> None:
    run = [wavetank, "run", "--quiet", "--threads=1"]
    plain = measure("hip", *run, "--")
    with tempfile.TemporaryDirectory() as folder:
        profiled = measure("hip", *run, "--profile", folder, "--")
    print("| Kernel | Plain, in ms | Profiled, over that |")
    for name in VECTOR + MATRIX:
        print(f"| {name} | {1e3 * plain[name]:.2f} | {profiled[name] / plain[name]:.2f} |")


if __name__ == "__main__":
    main(sys.argv[1])
