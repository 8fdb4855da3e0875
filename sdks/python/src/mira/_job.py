"""An in-flight request. Each runs on its own thread, so a blocking function does not delay other requests."""

import contextvars
import inspect
import os
import time
import traceback
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from ._json import ABSENT

if TYPE_CHECKING:
    from ._event_loop import LoopSession


class Job:
    def __init__(self, on_start: Callable[[], None] = lambda: None) -> None:
        self.cancelled = False
        self.started_at: float | None = None
        self.loop_session: LoopSession | None = None
        self.build_cancel_data: Callable[[], object] = lambda: ABSENT
        """Returns the error data to send if the job is cancelled now."""
        self._on_start = on_start

    def start(self) -> None:
        """Sends the `started` event to the host on the first call."""
        if self.started_at is None:
            self._on_start()
            self.started_at = time.monotonic()

    def wait(self, awaitable: Awaitable[Any]) -> Any:
        if self.loop_session is None:
            # Imported lazily: asyncio takes longer to import than the rest of startup, and most studies do not use it.
            from ._event_loop import LoopSession

            self.loop_session = LoopSession(self)
        return self.loop_session.wait(awaitable)

    def cancel(self, acknowledge: Callable[[], None]) -> None:
        """Cancels the job at its next `await`, or abandons its thread if it is synchronous. Calls `acknowledge`."""
        self.cancelled = True
        if self.loop_session:
            self.loop_session.cancel(acknowledge)
        else:
            acknowledge()


current_job: contextvars.ContextVar[Job] = contextvars.ContextVar("mira_job")


def call_user_function(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a synchronous or async user function and returns its result."""
    job = current_job.get(None) or Job()
    if job.started_at is None and not inspect.iscoroutinefunction(function):
        job.start()
    result = function(*arguments)
    return job.wait(result) if inspect.isawaitable(result) else result


def format_error(error: BaseException) -> str:
    """Formats the message and source location of `error`, then its traceback without this package's frames."""
    package_directory = os.path.dirname(__file__) + os.sep
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(package_directory)]
    summary = "".join(report.format_exception_only()).strip()
    if not report.stack:
        return summary
    last_frame = report.stack[-1]
    return f"{summary} at {last_frame.filename}:{last_frame.lineno}\n{''.join(report.format()).rstrip()}"
