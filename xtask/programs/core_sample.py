"""A pytest plugin that runs a seeded sample of a large suite, and writes each result as it comes.

The sample has one case that does not skip from every test function that has one. Cases drawn evenly from the whole
suite fill it to `--sample-size`. With a smaller size, it has one case from each of that many functions.
"""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--sample-size", type=int, required=True, help="how many cases must not skip")
    parser.addoption("--sample-seed", type=int, default=1)
    parser.addoption("--sample-results", type=Path, required=True, help="the cases in this file are not run again")
    parser.addoption("--do-nothing", action="store_true", help="compile and load each kernel, but launch none")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Sample(config))
    if config.getoption("do_nothing"):
        from triton.backends.amd.driver import HIPLauncher

        HIPLauncher.__call__ = lambda *_: None


class Sample:
    """The results are lines of `outcome<tab>case<tab>reason`."""

    def __init__(self, config: pytest.Config) -> None:
        self.size: int = config.getoption("sample_size")
        self.random = random.Random(config.getoption("sample_seed"))
        self.path: Path = config.getoption("sample_results")
        self.path.touch()
        self.earlier = {line.split("\t")[1]: line.split("\t")[0] for line in self.path.read_text().splitlines()}
        self.outcomes: dict[str, str] = {}
        self.latest = ("", "")

    def candidates(self, items: list[pytest.Item]) -> Iterator[pytest.Item]:
        cases = sorted(items, key=lambda item: item.name)
        self.random.shuffle(cases)
        functions: dict[str, list[pytest.Item]] = {}
        for case in cases:
            functions.setdefault(case.name.partition("[")[0], []).append(case)
        for name in self.random.sample(sorted(functions), len(functions)):
            for case in functions[name]:
                yield case
                if self.outcomes[case.name] != "skipped":
                    break
        yield from (case for case in cases if case.name not in self.outcomes)

    def run(self, case: pytest.Item) -> str:
        self.latest = ("passed", "")
        # Naming the case as its own successor would keep its fixtures, and naming none would drop the session's.
        successor = next((other for other in case.session.items if other is not case), None)
        case.config.hook.pytest_runtest_protocol(item=case, nextitem=successor)
        outcome, reason = self.latest
        with self.path.open("a") as file:
            print(outcome, case.name, " ".join(reason.split())[:300], sep="\t", file=file)
        return outcome

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        details: Any = report.longrepr
        if report.failed:
            self.latest = ("failed", details.reprcrash.message if hasattr(details, "reprcrash") else str(details))
        elif report.skipped:
            self.latest = ("skipped", details[2] if isinstance(details, tuple) else "expected to fail")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        left = self.size
        for case in self.candidates(session.items):
            self.outcomes[case.name] = self.earlier.get(case.name) or self.run(case)
            left -= self.outcomes[case.name] != "skipped"
            if not left:
                break
        return True
