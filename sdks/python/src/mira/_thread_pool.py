"""A pool that has a thread for every running function, and reuses idle threads."""

import contextlib
import contextvars
import queue
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

# Passing a function to another thread costs about a tenth of this.
_MAX_INLINE_SECONDS = 0.001
_TAKEOVER_INTERVAL_SECONDS = 0.005


class ThreadPool:
    """Unlike `ThreadPoolExecutor`'s, its threads are daemons, so that an abandoned subject does not prevent exit."""

    def __init__(self) -> None:
        self._idle_queues: list[queue.SimpleQueue[Callable[[], None]]] = []
        self._was_last_call_short = False
        self._iterator_lock = threading.Lock()
        self._iteration_outcome: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def run_all(self, functions: Iterator[Callable[[], None]]) -> None:
        """Starts each of `functions` as it arrives, with empty context variables. Returns when the iterator ends.

        While calls are short, the thread that iterates also makes them. If one blocks, another thread takes over.
        """
        while True:
            if self._iterator_lock.acquire(blocking=False):
                self._submit(partial(self._iterate, functions))
            with contextlib.suppress(queue.Empty):
                if error := self._iteration_outcome.get(timeout=_TAKEOVER_INTERVAL_SECONDS):
                    raise error
                return

    def _iterate(self, functions: Iterator[Callable[[], None]]) -> None:
        """Advances `functions` for as long as this thread holds the iterator lock."""
        try:
            for function in functions:
                if not self._was_last_call_short:
                    self._submit(partial(self._call_timed, function))
                    continue
                self._iterator_lock.release()
                self._call_timed(function)
                if not self._iterator_lock.acquire(blocking=False):
                    return
            self._iteration_outcome.put(None)
        except BaseException as error:
            self._iteration_outcome.put(error)

    def _call_timed(self, function: Callable[[], None]) -> None:
        started, self._was_last_call_short = time.monotonic(), False
        contextvars.Context().run(function)
        self._was_last_call_short = time.monotonic() - started < _MAX_INLINE_SECONDS

    def _submit(self, function: Callable[[], None]) -> None:
        try:
            functions = self._idle_queues.pop()
        except IndexError:
            functions = queue.SimpleQueue()
            threading.Thread(target=self._run_functions, args=(functions,), daemon=True).start()
        functions.put(function)

    def _run_functions(self, functions: queue.SimpleQueue[Callable[[], None]]) -> None:
        while True:
            functions.get()()
            self._idle_queues.append(functions)
