"""A pytest plugin that runs a seeded sample of a large suite, and writes each result as it comes.

The sample has one case that counts from every test function that has one. Cases drawn evenly from the whole suite fill
it to `--sample-size`. With a smaller size, it has one case from each of that many functions. A case does not count if
it skips, or if it is too large for the time or the memory that it is given.
"""

import gc
import os
import random
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import pytest
import torch

UNCOUNTED = ("skipped", "large")
# After so many of a function's cases were too large, the others are taken to be.
MOST_LARGE_CASES = 2
# A compiler's message has the cause at its end.
REASON_ENDS = 1500
TOO_LARGE = ("HIP out of memory", "timeout in kernel", "The case is too slow")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--sample-size", type=int, required=True, help="how many cases must count")
    parser.addoption("--sample-seed", type=int, default=1)
    parser.addoption("--sample-results", type=Path, required=True, help="the cases in this file are not run again")
    parser.addoption("--sample-seconds", type=int, default=0, help="a case that takes longer is too large")
    parser.addoption("--do-nothing", action="store_true", help="compile and load each kernel, but launch none")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Sample(config))
    if config.getoption("do_nothing"):
        from triton.backends.amd.driver import HIPLauncher

        HIPLauncher.__call__ = lambda *_: None


def function_of(case: pytest.Item) -> str:
    return case.nodeid.partition("[")[0]


class Sample:
    """The results are lines of `outcome<tab>case<tab>reason`, of which a case's last holds. `end` is the last of all.

    A pass that launched no kernel is `idle`. The whole text of each failure is in a `.log` file beside them.
    """

    def __init__(self, config: pytest.Config) -> None:
        self.size: int = config.getoption("sample_size")
        self.seconds: int = config.getoption("sample_seconds")
        self.random = random.Random(config.getoption("sample_seed"))
        self.path: Path = config.getoption("sample_results")
        self.path.touch()
        self.earlier = {line.split("\t")[1]: line.split("\t")[0] for line in self.path.read_text().splitlines()}
        self.outcomes: dict[str, str] = {}
        self.large_cases: dict[str, int] = {}
        self.outcome = ""
        self.reason = ""

    def write(self, outcome: str, name: str, reason: str = "") -> None:
        if outcome == "failed" and "\n" in reason:
            with self.path.with_suffix(".log").open("a") as file:
                print(f"==== {name}\n{reason}", file=file)
        line = " ".join(reason.split())
        if len(line) > 2 * REASON_ENDS:
            line = f"{line[:REASON_ENDS]} ... {line[-REASON_ENDS:]}"
        with self.path.open("a") as file:
            print(outcome, name, line, sep="\t", file=file)

    def is_worth_trying(self, case: pytest.Item) -> bool:
        return case.nodeid not in self.outcomes and self.large_cases.get(function_of(case), 0) < MOST_LARGE_CASES

    def candidates(self, items: list[pytest.Item]) -> Iterator[pytest.Item]:
        cases = sorted(items, key=lambda item: item.nodeid)
        self.random.shuffle(cases)
        functions: dict[str, list[pytest.Item]] = {}
        for case in cases:
            functions.setdefault(function_of(case), []).append(case)
        for name in self.random.sample(sorted(functions), len(functions)):
            for case in filter(self.is_worth_trying, functions[name]):
                yield case
                if self.outcomes[case.nodeid] not in UNCOUNTED:
                    break
        yield from filter(self.is_worth_trying, cases)

    def give_up(self, case: pytest.Item) -> NoReturn:
        """For a case that is stuck where Python's signal handlers do not run. The caller starts the sample again."""
        self.write("large", case.nodeid)
        os._exit(1)

    def run(self, case: pytest.Item) -> str:
        self.outcome = "passed"
        self.reason = ""
        self.write("failed", case.nodeid, "the process ended")
        watchdog = threading.Timer(2 * self.seconds, self.give_up, [case])
        if self.seconds:
            watchdog.start()
        default_type = torch.get_default_dtype()
        default_device = torch.get_default_device()
        # With the session as its successor, all fixtures but the session's are torn down.
        case.config.hook.pytest_runtest_protocol(item=case, nextitem=case.session)
        watchdog.cancel()
        # A case that changes these would spoil those that the sample, unlike the suite, puts after it.
        torch.set_default_dtype(default_type)
        if torch.get_default_device() != default_device:
            torch.set_default_device(default_device if default_device.type != "cpu" else None)
        if self.outcome in ("failed", "large"):
            # pytest keeps the exception, and so the case's tensors.
            for name in ("last_exc", "last_value", "last_traceback"):
                vars(sys).pop(name, None)
            gc.collect()
        self.write(self.outcome, case.nodeid, self.reason)
        return self.outcome

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Any:
        signal.signal(signal.SIGALRM, lambda *_: pytest.fail("The case is too slow"))
        signal.alarm(self.seconds)
        try:
            return (yield)
        finally:
            signal.alarm(0)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        details: Any = report.longrepr
        if report.failed and self.outcome != "large":
            is_large = self.seconds and any(sign in report.longreprtext for sign in TOO_LARGE)
            self.outcome = "large" if is_large else "failed"
            self.reason = details.reprcrash.message if hasattr(details, "reprcrash") else str(details)
            # A race can fail the case's own assertion first. The finding is then the cause to go by.
            for _, findings in report.get_sections("wavetank"):
                self.reason = f"{findings}\n{self.reason}"
        elif report.skipped:
            self.outcome = "skipped"
            self.reason = details[2] if isinstance(details, tuple) else "expected to fail"
        elif report.when == "call" and self.outcome == "passed" and getattr(report, "wavetank_launches", None) == 0:
            self.outcome = "idle"

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.write("unloaded", report.nodeid, report.longreprtext.splitlines()[-1])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        left = self.size
        for case in self.candidates(session.items):
            outcome = self.earlier.get(case.nodeid) or self.run(case)
            self.outcomes[case.nodeid] = outcome
            self.large_cases[function_of(case)] = self.large_cases.get(function_of(case), 0) + (outcome == "large")
            left -= outcome not in UNCOUNTED
            if not left:
                break
        self.write("end", "")
        return True
