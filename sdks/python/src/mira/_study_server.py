"""Serves the study protocol to a host, without a sidecar."""

import inspect
from collections.abc import Sequence
from typing import Any

from . import _trial, wire
from ._catalog import Catalog
from ._channel import Channel
from ._codec import decode
from ._eval import Eval
from ._job import Job
from ._server import INVALID_PARAMS, METHOD_NOT_FOUND, JobServer, build_context
from ._transcript import normalize_transcript

_CAPABILITIES = [
    "axes",
    "events",
    "usage",
    "execute",
    "score",
    "trials",
    "cancel",
    "paginate",
    "trajectory",
    "full_run",
]


def list_capabilities(evals: Sequence[Eval]) -> list[str]:
    """Async subjects share one event loop, so a study that has one is not `concurrent`, and reports each start."""
    return _CAPABILITIES + ([] if any(inspect.iscoroutinefunction(eval.subject) for eval in evals) else ["concurrent"])


class StudyServer(JobServer):
    def __init__(self, channel: Channel, initialize_result: wire.InitializeResult, catalog: Catalog) -> None:
        super().__init__(channel)
        self._initialize_result = initialize_result
        self._catalog = catalog
        self._sends_events = True

    def _dispatch_request(self, id: int, method: str, params: Any) -> None:
        match method:
            case "initialize":
                self._handle_initialize(id, decode(wire.InitializeParams, params, "params"))
            case "list":
                self._channel.send({"id": id, "result": wire.ListResult(self._catalog.list_evals())})
            case "list_samples":
                request = decode(wire.ListSamplesParams, params, "params")
                self._channel.send({"id": id, "result": self._catalog.list_samples(request.eval, request.cursor)})
            case "run" | "execute":
                self._start_trial(id, method, decode(wire.RunParams, params, "params"))
            case "score":
                self._start_trial(id, method, decode(wire.ScoreParams, params, "params"))
            case _:
                self._send_error(id, METHOD_NOT_FOUND, f"the study has no method {method!r}")

    def _handle_initialize(self, id: int, params: wire.InitializeParams) -> None:
        if params.protocol_version.split(".")[0] in ("", wire.VERSION.split(".")[0]):
            self._sends_events = not (params.quiet and "concurrent" in self._initialize_result.capabilities)
            self._channel.send({"id": id, "result": self._initialize_result})
        else:
            versions = f"the host speaks version {params.protocol_version} and the study {wire.VERSION}"
            self._send_error(id, INVALID_PARAMS, f"{versions}; update the older one")

    def _start_trial(self, id: int, method: str, params: wire.RunParams | wire.ScoreParams) -> None:
        resolved = self._catalog.resolve_case(params)
        case = {"eval": params.eval, "sample": params.sample, "target": params.target, "params": params.params}
        job = (
            Job(lambda: self._send_notification("event", request_id=id, kind="started", **case))
            if self._sends_events
            else Job()
        )
        cx = build_context(
            resolved,
            params,
            job,
            log=lambda message: self._send_notification("log", request_id=id, message=str(message)),
        )

        def compute_result() -> object:
            if isinstance(params, wire.ScoreParams):
                return _trial.score_trial(resolved, params, normalize_transcript(params.transcript), job, full=False)
            return (_trial.run_trial if method == "run" else _trial.execute_trial)(resolved, params, cx)

        self._start_job(id, job, compute_result)
