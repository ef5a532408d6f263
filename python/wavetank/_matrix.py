"""Runs a pytest session once for each GPU. A suite decides what to skip as it is imported, so each needs a process."""

import argparse
import json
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


def _cache_folder(config: pytest.Config, gpu: str) -> Path | None:
    """Each GPU has a cache of its own, since a test that passes on one would be struck from the others' failures."""
    if not config.pluginmanager.has_plugin("cacheprovider"):
        return None
    shared = os.path.expandvars(os.path.expanduser(config.getini("cache_dir")))
    return config.rootpath / shared / gpu


def _has_failed_before(config: pytest.Config, gpu: str) -> bool:
    folder = _cache_folder(config, gpu)
    try:
        return folder is not None and bool(json.loads((folder / "v/cache/lastfailed").read_text()))
    except (OSError, ValueError):
        return False


def _session_arguments(config: pytest.Config, options: argparse.Namespace, gpu: str, is_alone: bool) -> list[str]:
    added = []
    if (xml := getattr(options, "xmlpath", None)) and not is_alone:
        added.append(f"--junitxml={Path(xml).with_stem(f'{Path(xml).stem}-{gpu}')}")
    if folder := _cache_folder(config, gpu):
        added += ["-o", f"cache_dir={folder}"]
    given = list(map(str, config.invocation_params.args))
    end_of_options = given.index("--") if "--" in given else len(given)
    return [*given[:end_of_options], *added, *given[end_of_options:]]


def run_each(config: pytest.Config, options: argparse.Namespace) -> int:
    """Returns the first status that is not success."""
    run = [_command(), "run"]
    gpus = list(dict.fromkeys(gpu.strip() for gpu in options.wavetank_gpu.split(",")))
    # A misspelt name should not have to wait for the sessions before it.
    for gpu in gpus:
        trial = subprocess.run(
            [*run, "--quiet", "--gpu", gpu, "--", "true"], capture_output=True, text=True, check=False
        )
        if trial.returncode:
            raise pytest.UsageError(trial.stderr.strip())

    # `--lf` repeats only the failures, if there are any.
    failed_before = [gpu for gpu in gpus if getattr(options, "lf", False) and _has_failed_before(config, gpu)]
    statuses: dict[str, int] = {}
    for gpu in failed_before or gpus:
        arguments = _session_arguments(config, options, gpu, is_alone=len(gpus) == 1)
        status = _run([*run, "--gpu", gpu, "--", *_interpreter(), *arguments], config.invocation_params.dir)
        statuses[gpu] = status if status >= 0 else 128 - status
        if status == pytest.ExitCode.INTERRUPTED or (status and options.maxfail):
            break

    if len(gpus) > 1:
        verdicts = {gpu: f"failed (status {status})" if status else "passed" for gpu, status in statuses.items()}
        print("wavetank:", ", ".join(f"{gpu} {verdicts.get(gpu, 'not run')}" for gpu in gpus))
    return next(filter(None, statuses.values()), 0)
