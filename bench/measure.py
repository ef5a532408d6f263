"""Times the workloads on one engine, and prints a JSON object. `run.py` starts this once for each engine."""

from __future__ import annotations

import json
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import workloads
from runtimes import Hip, OpenCl

BUDGET = 0.7
"""Seconds spent on each measurement."""


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def best(action: Callable[[], object], first: float = float("inf")) -> float:
    """An action that alone took longer than the budget the `first` time is not repeated."""
    times, deadline = [first], time.perf_counter() + (0 if BUDGET * 3 < first < float("inf") else BUDGET)
    while time.perf_counter() < deadline:
        times.append(seconds(action))
    return min(times)


def on_runtime(runtime: Hip | OpenCl, works: Iterable[workloads.Workload]) -> dict[str, float]:
    times = {}
    for work in works:
        launch, result = runtime.prepare(work)
        first = seconds(launch)
        work.check(result())
        times[work.name] = best(launch, first)
    return times


def overheads(scratch: Path) -> dict[str, float]:
    hip, image = Hip(), workloads.compile_opencl(workloads.KERNELS / "empty.cl", scratch)
    launch = hip.launcher(image, "empty", [1, 1, 1, 256, 1, 1, 0], [])
    median = statistics.median(seconds(launch) for _ in range(20_000))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    hip.launcher(image, "empty", [1_000_000, 1, 1, 256, 1, 1, 0], [])()
    return {"launch": median, "growth": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before}


def measure(engine: str, scratch: Path) -> dict[str, float] | dict[str, object]:
    if engine == "overheads":
        return overheads(scratch)
    if engine in ("native", "hip"):
        works = [*workloads.vector(scratch), *workloads.matrix()]
        return on_runtime(Hip(), works) if engine == "hip" else {work.name: best(work.native) for work in works}
    runtime = OpenCl(engine)
    return {"version": runtime.version(), **on_runtime(runtime, workloads.vector(scratch))}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(sys.argv[1], Path(folder))))
