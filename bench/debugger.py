"""Times `wavetank debug`: launches in which nothing can stop, and steps in a long one. `cargo xtask bench debug`."""

from __future__ import annotations

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from run import MATRIX, VECTOR, measure

ROOT = Path(__file__).resolve().parents[1]
SIZE = 4096
TILE = 32
PLACES = 11


class Debugger:
    def __init__(self, wavetank: str, program: list[str]) -> None:
        command = [wavetank, "debug", "--quiet", "--", *program]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def time(self, command: str) -> tuple[float, str]:
        """How long a command takes, and what it prints. The help that follows it marks the end."""
        assert self.process.stdin and self.process.stdout
        start = time.perf_counter()
        print(command, "help quit", sep="\n", file=self.process.stdin, flush=True)
        text = ""
        while not (line := self.process.stdout.readline()).startswith("quit"):
            assert line, text
            text += line
        return time.perf_counter() - start, text


def peak_mebibytes(folder: Path) -> int:
    """That of the process which runs the launch."""
    peaks = [0]
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if str(folder).encode() in (process / "cmdline").read_bytes():
                peaks += map(int, re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text()))
        except OSError:
            continue
    return max(peaks) >> 10


def print_cost_of_no_hit(wavetank: str) -> None:
    plain = measure("hip", wavetank, "run", "--quiet", "--threads=1", "--")
    # The program's answer has to be alone on standard output.
    quietly = ["sh", "-c", 'exec 3>&1; exec "$@" > /dev/null', "sh"]
    debugger = [wavetank, "debug", "--quiet", "--threads=1", "--batch", "-ex", "break elsewhere.hip:1", "-ex", "run"]
    debugged = measure("hip", *quietly, *debugger, "--", "sh", "-c", 'exec "$@" >&3', "sh")
    ratio = statistics.geometric_mean(debugged[name] / plain[name] for name in VECTOR + MATRIX)
    print(f"| Six kernels with a breakpoint that is in none of them, over a plain run | {ratio:.2f} |", flush=True)


def print_cost_of_steps(wavetank: str, folder: Path) -> None:
    factor = {"random_bytes": 2 * SIZE * SIZE}
    arguments = [factor, factor, {"zeros": 4 * SIZE * SIZE}, {"u32": SIZE}, {"u32": SIZE}]
    launch = {"version": 1, "kernel": "matmul_bf16", "grid": [SIZE // TILE] * 2, "block": [256], "args": arguments}
    (folder / "launch.json").write_text(json.dumps({**launch, "timeout_seconds": 3600}))
    program = [wavetank, "compile", str(ROOT / "examples/asm/matmul_bf16.s"), "--gpu=gfx950", "-o", f"{folder}/out"]
    debugger = Debugger(wavetank, [*program, f"--launch={folder}/launch.json", "--debug-after=insert-waits"])
    debugger.time("start")
    recording, text = debugger.time("finish")
    counted = re.search(r"after (\d+) instructions", text)
    assert counted, text
    instructions = int(counted[1])
    print(f"| Recording {instructions / 1e6:.0f} million instructions | {recording:.1f} s |", flush=True)
    slowest = dict.fromkeys(["goto", "reverse-stepi", "reverse-step", "step"], 0.0)
    for place in range(PLACES - 1, 0, -1):
        for name in slowest:
            seconds, text = debugger.time(f"goto {instructions * place // PLACES + 50}" if name == "goto" else name)
            assert text.strip(), f"{name} has not stopped anywhere"
            slowest[name] = max(slowest[name], seconds)
    for name, seconds in slowest.items():
        print(f"| The slowest of {PLACES - 1} `{name}` in them | {seconds * 1e3:.0f} ms |")
    print(f"| Peak memory, with {8 * SIZE * SIZE >> 20} MiB of buffers | {peak_mebibytes(folder)} MiB |")
    debugger.process.communicate("quit\n")


if __name__ == "__main__":
    print("| | Measured |\n|---|---|")
    print_cost_of_no_hit(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        print_cost_of_steps(sys.argv[1], Path(scratch))
