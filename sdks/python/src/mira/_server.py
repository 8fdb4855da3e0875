"""A JSON-RPC server that runs each request on its own thread, and can cancel it."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _job, wire
from ._catalog import InvalidRequestError, ResolvedCase
from ._channel import Channel
from ._codec import ShapeError, decode
from ._context import RunCx
from ._job import Job
from ._thread_pool import ThreadPool

METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
_INTERNAL_ERROR = -32603
_CANCELLED = -32800
_SHUTDOWN_TIMEOUT_SECONDS = 2


def build_context(resolved: ResolvedCase, params: wire.RunParams | wire.ScoreParams, job: Job, **fields: Any) -> RunCx:
    return RunCx(
        target=resolved.target.label,
        provider=resolved.target.provider,
        model=resolved.target.model,
        params=dict(params.params),
        trial=params.trial,
        trials=max(params.trials, 1),
        seed=params.seed,
        max_turns=resolved.eval.max_turns,
        _job=job,
        **fields,
    )


class JobServer:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._jobs: dict[int, Job] = {}
        self._state_changed = threading.Condition()
        self._new_jobs: list[Callable[[], None]] = []
        self._thread_count = 0

    def serve(self) -> None:
        ThreadPool().run_all(self._read_jobs())
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
        with self._state_changed:
            self._state_changed.wait_for(lambda: not self._jobs, _SHUTDOWN_TIMEOUT_SECONDS)
            idle = self._state_changed.wait_for(lambda: not self._thread_count, min(0.1, deadline - time.monotonic()))
        if not idle:
            # An abandoned subject may own threads that the interpreter would join at exit.
            sys.stderr.flush()
            os._exit(0)

    def _read_jobs(self) -> Iterator[Callable[[], None]]:
        """Handles each incoming message, and yields the job that it starts, if any."""
        for line in self._channel:
            try:
                request = json.loads(line)
                id, method, params = request.get("id"), request.get("method"), request.get("params") or {}
            except (ValueError, AttributeError):
                print("mira: a line of stdin is not a request; run a study with `cargo mira --study`", file=sys.stderr)
                continue
            if isinstance(id, int) and method is not None:
                self._handle_request(id, method, params)
            elif isinstance(id, int):
                self._handle_response(id, request)
            if self._new_jobs:
                yield self._new_jobs.pop()

    def _dispatch_request(self, id: int, method: str, params: Any) -> None:
        raise NotImplementedError

    def _handle_response(self, id: int, response: Mapping[str, Any]) -> None:
        """Handles a response to this server's own request `id`. By default it sends none."""

    def _handle_request(self, id: int, method: str, params: Any) -> None:
        try:
            if method == "cancel":
                self._handle_cancel(id, decode(wire.CancelParams, params, "params").id)
            else:
                self._dispatch_request(id, method, params)
        except (ShapeError, InvalidRequestError) as error:
            self._send_error(id, INVALID_PARAMS, str(error))

    def _start_job(self, id: int, job: Job, compute_result: Callable[[], object]) -> None:
        with self._state_changed:
            self._jobs[id] = job
            self._thread_count += 1
        self._new_jobs.append(lambda: self._run_job(id, job, compute_result))

    def _run_job(self, id: int, job: Job, compute_result: Callable[[], object]) -> None:
        _job.current_job.set(job)
        try:
            self._finish_job(id, {"result": compute_result()}, unless_cancelled=job)
        except Exception as error:
            self._finish_job(
                id, {"error": wire.RpcError(_job.format_error(error), code=_INTERNAL_ERROR)}, unless_cancelled=job
            )
        finally:
            with self._state_changed:
                self._thread_count -= 1
                self._state_changed.notify()

    def _finish_job(self, id: int, response: dict[str, Any], unless_cancelled: Job | None = None) -> None:
        """Sends a job's response at most once. Sends nothing if the job `unless_cancelled` was cancelled."""
        with self._state_changed:
            if id in self._jobs and not (unless_cancelled and unless_cancelled.cancelled):
                self._channel.send({"id": id, **response})
                del self._jobs[id]
                self._state_changed.notify()

    def _handle_cancel(self, id: int, job_id: int) -> None:
        # Read before cancelling, because the job continues after its `await` is interrupted.
        data = self._jobs.get(job_id, Job()).build_cancel_data()

        def acknowledge() -> None:
            with self._state_changed:
                self._finish_job(job_id, {"error": wire.RpcError("cancelled", code=_CANCELLED, data=data)})
                self._channel.send({"id": id, "result": wire.CancelResult(job is not None)})

        with self._state_changed:
            job = self._jobs.get(job_id)
            if job:
                job.cancel(acknowledge)
            else:
                acknowledge()

    def _send_error(self, id: int, code: int, message: str) -> None:
        self._channel.send({"id": id, "error": wire.RpcError(message, code=code)})

    def _send_notification(self, method: str, **params: Any) -> None:
        self._channel.send({"method": method, "params": params})
