"""Runs a pytest session once for each GPU. A suite decides what to skip as it is imported, so each needs a process."""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

_SESSION_VARIABLE = "WAVETANK_INTERNAL_PYTEST_SESSION"


def is_session() -> bool:
    """Whether this module started this process or its xdist controller. A pytest that a test starts is a new one."""
    return _SESSION_VARIABLE in os.environ and "PYTEST_CURRENT_TEST" not in os.environ


def _command() -> str:
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    command = os.environ.get("WAVETANK_INTERNAL_COMMAND") or shutil.which("wavetank", path=folders)
    if command is None:
        raise pytest.UsageError("--wavetank-gpu needs the `wavetank` command, which is not on the PATH")
    return command


def _interpreter() -> list[str]:
    """How pytest was started, since `python -m pytest` puts the current folder on the path and `pytest` does not."""
    script = sys.argv[0]
    is_script = Path(script).name in ("pytest", "py.test") and Path(script).is_file()
    return [sys.executable, os.path.abspath(script)] if is_script else [sys.executable, "-m", "pytest"]


def _run(command: list[str], folder: Path) -> int:
    environment = {**os.environ, _SESSION_VARIABLE: "1"}
    environment.pop("PYTEST_CURRENT_TEST", None)
    with subprocess.Popen(command, cwd=folder, env=environment) as session:
        try:
            return session.wait()
        except KeyboardInterrupt:
            # The terminal has interrupted it too, and it has a report to finish.
            session.wait()
            return pytest.ExitCode.INTERRUPTED


def run_each(invocation: pytest.Config.InvocationParams, options: argparse.Namespace) -> int:
    """Returns the first status that is not success."""
    run, gpus = [_command(), "run"], list(dict.fromkeys(gpu.strip() for gpu in options.wavetank_gpu.split(",")))
    # A misspelt name should not have to wait for the sessions before it.
    for gpu in gpus:
        trial = subprocess.run(
            [*run, "--quiet", "--gpu", gpu, "--", "true"], capture_output=True, text=True, check=False
        )
        if trial.returncode:
            raise pytest.UsageError(trial.stderr.strip())

    statuses: dict[str, int] = {}
    for gpu in gpus:
        arguments = list(map(str, invocation.args))
        if (xml := getattr(options, "xmlpath", None)) and len(gpus) > 1:
            arguments.insert(
                arguments.index("--") if "--" in arguments else len(arguments),
                f"--junitxml={Path(xml).with_stem(f'{Path(xml).stem}-{gpu}')}",
            )
        status = _run([*run, "--gpu", gpu, "--", *_interpreter(), *arguments], invocation.dir)
        statuses[gpu] = status if status >= 0 else 128 - status
        if status == pytest.ExitCode.INTERRUPTED or (status and options.maxfail):
            break

    if len(gpus) > 1:
        verdicts = {gpu: f"failed (status {status})" if status else "passed" for gpu, status in statuses.items()}
        print("wavetank:", ", ".join(f"{gpu} {verdicts.get(gpu, 'not run')}" for gpu in gpus))
    return next(filter(None, statuses.values()), 0)
