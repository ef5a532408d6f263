"""Times `wavetank translate`, and counts what its code executes beside LLVM's own: `cargo xtask bench translate`."""

from __future__ import annotations

import json
import re
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HOSTS = ("gfx942", "gfx1201", "gfx1100")


def output(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stdout


def cpu_seconds(*command: object) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    output(*command)
    return used() - before


def speed(wavetank: str, what: str, files: list[Path], host: str) -> None:
    """Whole processes, less what one takes that does nothing."""

    def count(file: Path) -> int:
        return len(re.findall(r"^\t(?!s_nop 0 |s_code_end)\w", output(wavetank, "disasm", file), re.MULTILINE))

    idle = min(cpu_seconds(wavetank, "--version") for _ in range(20))
    read, written, time = 0, 0, 0.0
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "out.co"
        for file in files:
            time += min(cpu_seconds(wavetank, "translate", "--to", host, file, "-o", out) for _ in range(3)) - idle
            read, written = read + count(file), written + count(out)
    rates = f"{read / time / 1e6:.2f} million read and {written / time / 1e6:.2f} million written a CPU second"
    print(f"{what} to {host}: {read:,} instructions become {written:,}; {rates}")


def executed(wavetank: str, runner: Path, case: Path, *flags: str) -> int:
    with tempfile.NamedTemporaryFile(suffix=".json") as report:
        run = [wavetank, "run", "--quiet", "--stats", "--threads=1", "--report", report.name, *flags, "--"]
        output(*run, sys.executable, runner, case)
        kernels = json.loads(Path(report.name).read_text())["stats"]
    return sum(int(kernel["instructions"]) for kernel in kernels)


def main(wavetank: str, runner: Path, corpus: Path, aiter: Path) -> None:
    objects = sorted(corpus.glob("*/gfx950.hsaco"))
    for host in HOSTS:
        speed(wavetank, "the corpus", objects, host)
    speed(wavetank, "every 60th aiter object", sorted(aiter.rglob("*.co"))[::60], HOSTS[0])
    for host in HOSTS:
        cases = [file.parent for file in objects if (file.parent / f"{host}.hsaco").exists()]
        ratios = {
            case.name: executed(wavetank, runner, case, "--gpu=gfx950", f"--host={host}")
            / executed(wavetank, runner, case, f"--gpu={host}")
            for case in cases
        }
        worst = max(ratios, key=ratios.__getitem__)
        median, mean = statistics.median(ratios.values()), statistics.geometric_mean(ratios.values())
        figures = f"median {median:.2f}, geometric mean {mean:.2f}, at most {ratios[worst]:.1f} ({worst})"
        print(f"executed on {host}, as a multiple of LLVM's build, in {len(ratios)} cases: {figures}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4]))
