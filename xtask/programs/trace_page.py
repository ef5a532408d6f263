"""Drives `report.html` in Chromium, and gives `deps.dot` to Graphviz: trace_page.py WAVETANK FOLDER.

With the argument `guest` and a count, it is the HIP program whose trace that is.
"""

from __future__ import annotations

import ctypes
import json
import subprocess
import sys
import time
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from browser import watched_page

# As long as the name that it replaces in a code object.
MARKUP = b'</script><img src=x onerror="alert(1)">\\N&lt;'
PLACEHOLDER = "k" * len(MARKUP)
SOURCE = f"""
#define KERNEL(name) extern "C" __attribute__((global)) void name(int *out, const int *in) \\
    {{ int at = __builtin_amdgcn_workitem_id_x(); out[at] = in[at] + 1; }}
KERNEL(produce) KERNEL(consume) KERNEL({PLACEHOLDER})
"""


def guest(folder: Path, rounds: int) -> None:
    """Each round is a fork and a join. The last one has a wait too many, and one too few."""
    hip = ctypes.CDLL("libamdhip64.so")

    def make(call: str, *arguments: object) -> c_void_p:
        made = c_void_p()
        assert getattr(hip, call)(byref(made), *arguments) == 0, call
        return made

    module = make("hipModuleLoadData", (folder / "kernels.hsaco").read_bytes().replace(PLACEHOLDER.encode(), MARKUP))
    produce, consume, odd = (make("hipModuleGetFunction", module, name) for name in (b"produce", b"consume", MARKUP))
    a, b, c, d = (make("hipMalloc", c_size_t(4096)) for _ in range(4))
    main, side, third = (make("hipStreamCreateWithFlags", 1) for _ in range(3))
    event = make("hipEventCreate")

    def launch(kernel: c_void_p, stream: c_void_p, *buffers: c_void_p) -> None:
        pointers = (c_void_p * 2)(*map(ctypes.addressof, buffers))
        assert (
            hip.hipModuleLaunchKernel(kernel, 200 if rounds < 10 else 1, 1, 1, 64, 1, 1, 0, stream, pointers, None) == 0
        )

    def chain(earlier: c_void_p, later: c_void_p) -> None:
        assert hip.hipEventRecord(event, earlier) == hip.hipStreamWaitEvent(later, event, 0) == 0

    assert hip.hipMemsetAsync(a, 0, c_size_t(4096), main) == 0
    for _ in range(rounds):
        launch(produce, main, b, a)
        chain(main, side)
        launch(consume, side, c, b)
        chain(side, main)
        launch(consume, main, a, c)
    launch(odd, third, d, a)
    chain(third, side)
    launch(produce, side, b, b)
    assert hip.hipDeviceSynchronize() == 0


def traced(wavetank: str, folder: Path, rounds: int) -> Path:
    trace = folder / f"trace-{rounds}"
    program = [sys.executable, "-B", __file__, "guest", str(folder), str(rounds)]
    run = subprocess.run([wavetank, "run", "--trace", str(trace), "--", *program], capture_output=True, text=True)
    assert run.returncode == 1 and "1 racing edge, 1 wait that no data needs" in run.stderr, run.stderr
    return trace


def settled(page: Any) -> bytes:
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    picture: bytes = page.locator("canvas").screenshot()
    return picture


def use_small(page: Any, trace: Path) -> None:
    page.goto((trace / "report.html").as_uri())
    name, whole = MARKUP.decode(), settled(page)
    assert "count of the emulator's work" in page.inner_text("#summary") and page.locator("img").count() == 0
    assert f"#7 {name}: raw (race), 256 bytes" in page.inner_text("#findings")
    x, y = page.evaluate("[xOf((tasks.get(2).start + tasks.get(2).end) / 2), yOf(tasks.get(2).lane)]")
    page.locator("canvas").click(position={"x": x, "y": y})
    details = page.inner_text("#details")
    assert all(part in details for part in ("#2 consume", "stream 2", "#1 produce: event", "#1 produce: raw")), details
    page.screenshot(path=trace / "page.png")
    selected = settled(page)
    page.mouse.wheel(0, -400)
    page.wait_for_timeout(200)
    assert len({whole, selected, settled(page)}) == 3
    page.locator("#findings button").first.click()
    assert page.inner_text("#details h2") == f"#7 {name}" and "launched at" in page.inner_text("#details")
    # In dependency order the tasks are equally wide. By their work, a fill of 4 KiB is less than a launch.
    widths = "[0, 1].map((id) => tasks.get(id).end - tasks.get(id).start)"
    assert len(set(page.evaluate(widths))) == 1
    page.select_option("#axis", "work")
    assert page.evaluate(widths)[0] == 4096 // 256 < page.evaluate(widths)[1]

    drawing = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg", str(trace / "deps.dot")]))
    assert f"7: {name}" in [element.text for element in drawing.iter()]
    events = json.loads((trace / "timeline.json").read_text())["traceEvents"]
    arrows = [event for event in events if event["ph"] == "f"]
    assert name in [event["name"] for event in events]
    assert len(arrows) == len(json.loads((trace / "deps.json").read_text())["edges"])


def use_large(page: Any, trace: Path) -> str:
    began = time.perf_counter()
    page.goto((trace / "report.html").as_uri())
    settled(page)
    opening = time.perf_counter() - began
    assert page.evaluate("tasks.size") == 99_999 and "Zoom in" in page.inner_text("#status")
    frame = page.evaluate("() => { const start = performance.now(); draw(); return performance.now() - start; }")
    page.screenshot(path=trace / "page.png")
    page.fill("#find", "77777")
    page.press("#find", "Enter")
    settled(page)
    assert page.inner_text("#details h2") == "#77777 consume" and page.inner_text("#status") == ""
    return f"99,999 tasks open in {opening:.1f} s, and a frame of all of them takes {frame:.0f} ms"


def main(wavetank: str, folder: Path) -> None:
    compiler = (
        "clang-22 -x hip --offload-device-only --no-gpu-bundle-output -nogpuinc -nogpulib -O2 --offload-arch=gfx950"
    )
    subprocess.run([*compiler.split(), "-", "-o", str(folder / "kernels.hsaco")], input=SOURCE.encode(), check=True)
    with watched_page(1300, 760, files=2) as page:
        use_small(page, traced(wavetank, folder, 2))
        print(use_large(page, traced(wavetank, folder, 33_332)))


if __name__ == "__main__":
    if sys.argv[1] == "guest":
        guest(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        main(sys.argv[1], Path(sys.argv[2]))
