"""A `mira libtest` process, which lists the tests of a study and then runs those that it is given."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, cast


class HarnessError(RuntimeError):
    """The `mira` program is missing, or cannot list the study's tests."""


class Harness:
    def __init__(self, study_path: Path, libtest_arguments: Sequence[str], working_directory: Path) -> None:
        """Starts the study and reads its `test_names`."""
        installed = shutil.which("mira", path=sysconfig.get_path("scripts")) or shutil.which("cargo-mira")
        program = os.environ.get("MIRA_PROGRAM") or installed
        if not program:
            raise HarnessError("the `mira` program is not installed; install Mira's wheel, or set MIRA_PROGRAM")
        # The study runs in this interpreter's environment, even if that is not activated.
        search_path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
        arguments = ["--names-from-stdin", "--list-first", "--", "--format", "json", *libtest_arguments]
        self._stderr = tempfile.TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115
        self._process = subprocess.Popen(
            [program, "libtest", study_path, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            cwd=working_directory,
            env={**os.environ, "PATH": search_path},
            encoding="utf-8",
        )
        self._stdin, self._stdout = cast(IO[str], self._process.stdin), cast(IO[str], self._process.stdout)
        self.test_names: list[str] = []
        for line in self._stdout:
            if line == "\n":
                return
            self.test_names.append(line.removesuffix(": test\n"))
        _, errors = self.wait_for_exit()
        self.close()
        raise HarnessError(errors)

    def run_tests(self, test_names: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Yields the libtest event that ends each test."""
        with contextlib.suppress(BrokenPipeError), self._stdin:
            self._stdin.write("".join(f"{name}\n" for name in test_names))
        for event in map(json.loads, self._stdout):
            if event["type"] == "test" and event["event"] != "started":
                yield event

    def wait_for_exit(self) -> tuple[int, str]:
        """Returns the exit code and the text of stderr."""
        exit_code = self._process.wait()
        self._stderr.seek(0)
        return exit_code, self._stderr.read().rstrip()

    def close(self) -> None:
        """Ends the process, and interrupts any tests that it is running."""
        with self._stderr, self._process:
            self._process.terminate()
