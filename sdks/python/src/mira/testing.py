"""The pytest plugin: shows each case of a study as a test, under the rules of `cargo test`.

The `mira` program selects, runs and judges the cases. This module maps its libtest output to pytest's items, and never
imports the study.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from ._harness import Harness, HarnessError

__all__ = ["StudyTests"]

_STDERR_SECTIONS = pytest.StashKey[list[tuple[str, str]]]()


@dataclass(frozen=True)
class StudyTests:
    """In a variable of a test module, collects the cases of the study at `path`, which is relative to the module."""

    path: str | os.PathLike[str]


def pytest_pycollect_makeitem(collector: pytest.Collector, name: str, obj: object) -> pytest.Collector | None:
    if not isinstance(obj, StudyTests):
        return None
    return Study.from_parent(collector, name=name, study_path=collector.path.parent / obj.path)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    for title, text in config.stash.get(_STDERR_SECTIONS, []):
        terminalreporter.section(title)
        terminalreporter.line(text)


class Study(pytest.Collector):
    """The tests of one study. Those that pytest selects run concurrently, in one process."""

    def __init__(self, *, study_path: Path, **options: Any) -> None:
        super().__init__(**options)
        self._study_path = study_path
        self._harness: Harness | None = None
        """The process that listed the tests, until the first run takes it."""
        self._pending_names: set[str] = set()
        self._results: dict[str, dict[str, Any]] = {}
        self._events: Iterator[dict[str, Any]] = iter(())

    def collect(self) -> Iterable[pytest.Item]:
        self._harness = self._start_harness()
        for test_name in self._harness.test_names:
            # pytest splits node ids at `::`.
            yield Case.from_parent(self, name=test_name.replace("::", "/"), study=self, test_name=test_name)

    def wait_for_result(self, test_name: str) -> dict[str, Any]:
        """Returns the libtest event that ends `test_name`. The first call starts all selected tests."""
        if test_name not in self._pending_names:
            self._start_run(test_name)
        self._pending_names.remove(test_name)
        # The last test also waits for the exit code, since a run can fail after all its tests passed.
        while not (self._pending_names and test_name in self._results) and (event := next(self._events, None)):
            self._results[event["name"]] = event
        result = self._results.pop(test_name, None)
        return result or {"event": "failed", "stdout": f"the run has no result for {test_name}; use stable sample ids"}

    def _start_run(self, test_name: str) -> None:
        # Other tests are left out when one is repeated, or when pytest-xdist may give them to other workers.
        is_isolated = hasattr(self.config, "workerinput") or self._harness is None
        selected = (item.test_name for item in self.session.items if isinstance(item, Case) and item.study is self)
        self._results.update((event["name"], event) for event in self._events)
        names = [test_name] if is_isolated else list(selected)
        self._pending_names.update(names)
        self._events = self._run_tests(names)

    def _run_tests(self, test_names: Sequence[str]) -> Iterator[dict[str, Any]]:
        # The first run reuses the process that listed the tests, so that the study is imported once.
        harness, self._harness = self._harness or self._start_harness(), None
        has_failed_test = False
        for event in harness.run_tests(test_names):
            has_failed_test |= event["event"] == "failed"
            yield event
        exit_code, errors = harness.wait_for_exit()
        if exit_code != 0 and not has_failed_test:
            pytest.fail(errors or f"`mira` exited with {exit_code}", pytrace=False)
        if errors:
            self.config.stash.setdefault(_STDERR_SECTIONS, []).append((f"output of {self._study_path.name}", errors))

    def _start_harness(self) -> Harness:
        arguments = ["--fail-fast"] if self.config.getoption("maxfail") == 1 else []
        arguments += ["--show-output"] if self.config.getoption("capture") == "no" else []
        try:
            harness = Harness(self._study_path, arguments, self.config.rootpath)
        except HarnessError as error:
            raise self.CollectError(str(error)) from None
        self.config.add_cleanup(harness.close)
        return harness


class Case(pytest.Item):
    """A case, a gated eval on one target, or an eval that cannot run."""

    def __init__(self, *, study: Study, test_name: str, **options: Any) -> None:
        super().__init__(**options)
        self.study, self.test_name = study, test_name

    def runtest(self) -> None:
        result = self.study.wait_for_result(self.test_name)
        if result["event"] == "ignored":
            raise pytest.skip.Exception(result["message"], _use_item_location=True)
        if result["event"] != "ok":
            pytest.fail(result["stdout"].rstrip(), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
