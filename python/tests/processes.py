"""Starts programs outside the run that the tests are in."""

import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent


def start(command, folder, **variables):
    """Only the plugin stays on the path, as if pip had installed it."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("WAVETANK", "PYTEST"))}
    environment.pop("LD_LIBRARY_PATH")
    environment["PATH"] = f"{Path(os.environ['WAVETANK_INTERNAL_COMMAND']).parent}:{environment['PATH']}"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # Triton 3.9 warns if this is not set, between the lines that the tests read.
    environment["TRITON_DEFAULT_FP_FUSION"] = "1"
    environment.update(variables)
    return subprocess.Popen(command, cwd=folder, env=environment, text=True, start_new_session=True, **streams)


def finish(process):
    output, _ = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, output)


def run(command, folder, **variables):
    return finish(start(command, folder, **variables))


def start_script(text, folder, *flags, **variables):
    """A program under a `wavetank run` of its own. It can import the tests' kernels."""
    (folder / "program.py").write_text(f"import sys\nsys.path.insert(0, {str(TESTS)!r})\nimport torch\n{text}")
    return start(["wavetank", "run", *flags, "--", sys.executable, "program.py"], folder, **variables)


def run_script(text, folder, *flags, **variables):
    return finish(start_script(text, folder, *flags, **variables))
