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
    return None if options is None else _matrix.run_each(config.invocation_params, options)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_MARKER}: a kernel's fault does not by itself fail this test")
    wanted = getattr(config, "workerinput", {}).get("wavetank_gpu")
    if wanted not in (None, _gpu()):
        raise pytest.UsageError(f"this xdist worker's Python must be started with `wavetank run --gpu {wanted} --`")
    if config.getoption("wavetank_gpu") and not _library.is_under_run() and not config.getoption("help"):
        raise pytest.UsageError("--wavetank-gpu came too late to take effect; load the plugin with -p, not a conftest")
    if _library.is_under_run():
        config.pluginmanager.register(_OnEmulator(), "wavetank-emulator")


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
        cores = int(os.environ.get("WAVETANK_THREADS") or len(os.sched_getaffinity(0)))
        share = str(max(1, cores // max(1, sum(bool(spec.popen) for spec in specs))))
        os.environ["WAVETANK_THREADS"] = share
        os.environ.setdefault("OMP_NUM_THREADS", share)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["wavetank_gpu"] = _gpu()
