"""pytest on emulated GPUs. Without `--wavetank-gpu` or `wavetank run`, it changes nothing."""

import argparse
import os
from collections.abc import Generator, Sequence
from typing import Any

import pytest

from wavetank import _library, _matrix

_MARKER = "wavetank_allow_faults"
_MATRIX_OPTIONS = pytest.StashKey[argparse.Namespace]()


def _gpu() -> str | None:
    if not _library.is_under_run():
        return None
    return os.environ.get("WAVETANK_GPU") or os.environ["WAVETANK_INTERNAL_GPU"]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("wavetank", "emulated AMD GPUs")
    group.addoption("--wavetank-gpu", metavar="G,G", help="run the suite on each of these emulated GPUs")
    group.addoption("--wavetank-list-idle", action="store_true", help="list the passed tests that launched no kernel")


# The wrappers are of the older kind, because pluggy 1.0 has no other.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> Generator[None, object, None]:
    options = early_config.known_args_namespace
    if options.wavetank_gpu is not None and not options.help and not _matrix.is_session():
        # This process only starts the sessions. A conftest may need a GPU, and the arguments may need a conftest.
        early_config.stash[_MATRIX_OPTIONS] = options
        options.noconftest, options.capture = True, "no"
        args.clear()
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    options = config.stash.get(_MATRIX_OPTIONS, None)
    return None if options is None else _matrix.run_each(config, options)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_MARKER}: a kernel's fault does not by itself fail this test")
    wanted = getattr(config, "workerinput", {}).get("wavetank_gpu")
    if wanted not in (None, _gpu()):
        raise pytest.UsageError(f"this xdist worker's Python must be started with `wavetank run --gpu {wanted} --`")
    if config.getoption("wavetank_gpu") and not _library.is_under_run() and not config.getoption("help"):
        raise pytest.UsageError("--wavetank-gpu came too late to take effect; load the plugin with -p, not a conftest")
    if _library.is_under_run():
        config.pluginmanager.register(_OnEmulator(), "wavetank-emulator")
        config.pluginmanager.register(_IdleTests(), "wavetank-idle-tests")


@pytest.fixture(scope="session")
def wavetank_gpu() -> str | None:
    """The emulated GPU, such as "gfx950", or None if the session is not on wavetank."""
    return _gpu()


class _OnEmulator:
    def pytest_report_header(self) -> str:
        return f"wavetank: emulating {_gpu()}"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo is not None:
            return
        report: pytest.TestReport = outcome.get_result()
        if faults := _library.take_reports():
            text = "\n\n".join(faults)
            if item.get_closest_marker(_MARKER) or (report.skipped and hasattr(report, "wasxfail")):
                _library.excuse(len(faults))
            elif not report.failed:
                vars(report).pop("wasxfail", None)
                report.outcome, report.longrepr = "failed", text
            elif not all(fault.partition("\n")[0] in report.longreprtext for fault in faults):
                report.sections.append(("wavetank", text))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        """The workers on this machine inherit these variables."""
        workers = max(1, sum(bool(spec.popen) for spec in specs))
        share = str(max(1, _library.thread_count() // workers))
        os.environ["WAVETANK_THREADS"] = share
        os.environ.setdefault("OMP_NUM_THREADS", share)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["wavetank_gpu"] = _gpu()


class _IdleTests:
    """Finds the passed tests that launched nothing. They show only that torch's operators work on the CPU."""

    def __init__(self) -> None:
        self._launches_before = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self._launches_before = _library.launch_count()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo is None:
            # xdist carries a report's attributes to its controller.
            outcome.get_result().wavetank_launches = _library.launch_count() - self._launches_before

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        passed = [report for report in terminalreporter.stats.get("passed", []) if report.when == "call"]
        idle = [report.nodeid for report in passed if getattr(report, "wavetank_launches", None) == 0]
        if not idle:
            return
        count = f"wavetank: {len(idle)} of {len(passed)} passed tests launched no kernel"
        if config.getoption("wavetank_list_idle"):
            terminalreporter.write_line("\n  ".join([f"{count}:", *idle]))
        else:
            terminalreporter.write_line(f"{count}; --wavetank-list-idle names them")
