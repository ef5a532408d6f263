"""Times wavetank beside native code, PoCL and Oclgrind, one after another on this machine: `cargo xtask bench`."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from measure import seconds

VECTOR = ["saxpy", "mandel", "sgemm", "reduce"]
MATRIX = ["mma_f16", "mma_bf16"]
OCLGRIND = "/usr/lib/oclgrind/liboclgrind-rt.so"
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "POCL_MAX_PTHREAD_COUNT": "1", "OCLGRIND_NUM_THREADS": "1"}
# These would hold OpenBLAS below its best kernel.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def measure(engine: str, *prefix: str, **settings: str) -> dict[str, Any]:
    inherited = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
    environment = {**inherited, **ONE_THREAD, "OCL_ICD_VENDORS": "pocl.icd", "TRITON_DEFAULT_FP_FUSION": "1"}
    environment.update({"WAVETANK_GPU": "gfx950", **settings})
    command = [*prefix, sys.executable, "-B", str(Path(__file__).with_name("measure.py")), engine]
    measured: dict[str, Any] = json.loads(
        subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    )
    return measured


def print_row(label: str, values: dict[str, float], digits: int) -> None:
    cells = [f"{values[name]:.{digits}f}" if name in values else "" for name in VECTOR + MATRIX]
    mean = statistics.geometric_mean(values[name] for name in VECTOR)
    print(f"| {label} | {' | '.join(cells)} | {mean:.{digits}f} |", flush=True)


def shadow_per_byte(wavetank: str) -> dict[str, float]:
    """Fails if the checks find anything."""
    with tempfile.NamedTemporaryFile() as report:
        measure("hip", wavetank, "run", "--quiet", "--check", "--stats", "--report", report.name, "--")
        kernels = json.loads(Path(report.name).read_text())["stats"]
    ratios = {kernel["kernel"]: kernel["shadow_bytes"] / kernel["touched_bytes"] for kernel in kernels}
    # The matrix kernels share a name, so this is the larger of the two.
    return {**ratios, **dict.fromkeys(MATRIX, ratios["matmul"])}


def main(wavetank: str, matmul: str) -> None:
    def emulated(*options: str) -> list[str]:
        return [wavetank, "run", "--quiet", *options, "--"]

    def over(above: dict[str, Any], below: dict[str, Any]) -> dict[str, float]:
        return {name: above[name] / below[name] for name in VECTOR + MATRIX if name in above and name in below}

    native, one = measure("native"), measure("hip", *emulated("--threads", "1"))
    print(f"| | {' | '.join(VECTOR + MATRIX)} | vector geomean |\n|{'---|' * 8}")
    print_row("wavetank, 1 thread, ms", {name: time * 1e3 for name, time in one.items()}, 2)
    print_row("wavetank's time over native", over(one, native), 1)
    print_row("speed-up with 2 threads", over(one, measure("hip", *emulated("--threads", "2"))), 2)
    interpreted = measure("hip", *emulated("--threads", "1", "--engine", "interpreter"))
    print_row("the interpreter's time over native", over(interpreted, native), 1)
    rdna = measure("hip", *emulated("--threads", "1"), WAVETANK_GPU="gfx1201")
    print_row("gfx1201's time over native", over(rdna, native), 1)
    peers = {"PoCL": measure("libOpenCL.so.1"), "Oclgrind": measure(OCLGRIND)}
    for name, times in peers.items():
        print_row(f"{name}'s time over wavetank", over(times, one), 1)

    checked = measure("hip", *emulated("--threads", "1", "--check"))
    print_row("time with `--check` over native", over(checked, native), 1)
    print_row("its speed-up with 2 threads", over(checked, measure("hip", *emulated("--threads", "2", "--check"))), 2)
    print_row("shadow bytes for each byte touched", shadow_per_byte(wavetank), 1)
    races = measure(OCLGRIND, OCLGRIND_DATA_RACES="1")
    print_row("`oclgrind --data-races`, over `--check`", over(races, checked), 0)

    overheads = measure("overheads", *emulated())
    start = statistics.median(
        seconds(lambda: subprocess.run([*emulated(), matmul], check=True, stdout=subprocess.DEVNULL)) for _ in range(21)
    )
    print(f"\nThe whole matmul example, start-up included: {start * 1e3:.0f} ms")
    print(f"An empty launch and its wait, called from Python: {overheads['launch'] * 1e6:.1f} microseconds")
    print(f"Growth of peak memory over a million workgroups: {overheads['growth']} KiB")
    print(*(times["version"] for times in peers.values()), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
