"""The event loop shared by all async functions, so that they can share clients and locks.

A blocking coroutine delays the others, and that delay must not count toward their timeouts, so the
loop measures its stall time. If a case is cancelled after sharing a stalled loop, the cancellation
is not acknowledged. The host then restarts the study and reruns the affected cases in isolation.
"""

import asyncio
import contextlib
import queue
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from ._job import Job

_HEARTBEAT_INTERVAL_SECONDS = 0.05
_MAX_STALL_FRACTION = 0.1


class _SharedEventLoop:
    def __init__(self) -> None:
        self.asyncio = asyncio.new_event_loop()
        self._sessions: set[LoopSession] = set()
        self._sessions_lock = threading.Lock()
        self._stalled_seconds = 0.0
        self._last_heartbeat = time.monotonic()
        self.asyncio.call_soon(self._record_heartbeat)
        threading.Thread(target=self._run, name="mira-loop", daemon=True).start()

    @contextlib.contextmanager
    def track_session(self, session: "LoopSession") -> Iterator[None]:
        with self._sessions_lock:
            if self._sessions:
                # If several jobs are active, all are already marked as shared.
                session.shared = next(iter(self._sessions)).shared = True
            self._sessions.add(session)
        yield
        with self._sessions_lock:
            self._sessions.remove(session)

    def get_stalled_seconds(self) -> float:
        return self._stalled_seconds + max(
            0.0, time.monotonic() - self._last_heartbeat - 2 * _HEARTBEAT_INTERVAL_SECONDS
        )

    def _record_heartbeat(self) -> None:
        self._stalled_seconds, self._last_heartbeat = self.get_stalled_seconds(), time.monotonic()
        self.asyncio.call_later(_HEARTBEAT_INTERVAL_SECONDS, self._record_heartbeat)

    def _run(self) -> None:
        while True:
            # asyncio propagates these out of `run_forever`, although the task's waiter also receives them.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.asyncio.run_forever()


_event_loop = _SharedEventLoop()


class LoopSession:
    """Runs one job's awaitables on the shared event loop, and tracks the stall time that it observes."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._task: asyncio.Task[None] | None = None
        self._started_at = time.monotonic()
        self._stalled_before = _event_loop.get_stalled_seconds()
        self.shared = False

    def wait(self, awaitable: Awaitable[Any]) -> Any:
        if threading.current_thread().name == "mira-loop":
            raise RuntimeError("an async scorer cannot be run from an async function; await its function instead")
        outcome: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()

        # Publish the outcome from within the task, because a callback would be queued behind other tasks.
        async def run_awaitable() -> None:
            self._task = asyncio.current_task()
            self._job.start()
            try:
                if self._job.cancelled:
                    # A task that is cancelled before its first step runs none of its code.
                    asyncio.ensure_future(awaitable).cancel()
                    raise asyncio.CancelledError
                outcome.put((await awaitable, None))
            except BaseException as error:
                outcome.put((None, error))

        with _event_loop.track_session(self):
            asyncio.run_coroutine_threadsafe(run_awaitable(), _event_loop.asyncio)
            result, error = outcome.get()
        if error:
            raise error
        return result

    def cancel(self, acknowledge: Callable[[], None]) -> None:
        """Calls `acknowledge` from the loop, so that the host restarts the study if the loop is blocked forever."""

        def cancel_task() -> None:
            if self._task:
                self._task.cancel()
            stalled = _event_loop.get_stalled_seconds() - self._stalled_before
            if not self.shared or stalled <= _MAX_STALL_FRACTION * (time.monotonic() - self._started_at):
                acknowledge()

        _event_loop.asyncio.call_soon_threadsafe(cancel_task)
