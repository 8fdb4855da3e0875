"""Handles the sidecar's requests to run Python subjects, scorers and tools."""

import copy
import itertools
import queue
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from .. import _trial, wire
from .._catalog import Catalog
from .._codec import decode
from .._context import Endpoint, ToolError
from .._job import Job, call_user_function
from .._json import to_json_data
from .._sample import Target, copy_sample
from .._scorer import Unchecked
from .._server import JobServer, build_context
from .._transcript import normalize_transcript
from .definition import DefinitionEncoder, encode_target
from .program import start_sidecar
from .redirect import current_endpoint, install_redirect


class SidecarServer(JobServer):
    def __init__(self, host_input: BinaryIO, host_output: BinaryIO, catalog: Catalog) -> None:
        self._process, channel = start_sidecar(host_input, host_output)
        super().__init__(channel)
        self._catalog = catalog
        self._encoder = DefinitionEncoder()
        self._request_ids = itertools.count(1)
        self._responses: dict[int, queue.SimpleQueue[Mapping[str, Any]]] = {}

    def serve_study(self, name: str, version: str | None, recordings_directory: Path) -> int:
        """Serves the study until the host closes it, and returns the sidecar's exit code."""
        evals = [self._encoder.encode_eval(entry) for entry in self._catalog.list_entries()]
        self._channel.send(
            {"name": name, "version": version, "recordings_directory": str(recordings_directory), "evals": evals}
        )
        if any(eval.get("content", {}).get("subject") == "callback" for eval in evals):
            install_redirect()
        self.serve()
        return self._process.wait()

    def send_request(self, method: str, **params: Any) -> Any:
        """Calls `method` in the sidecar and waits for its result."""
        id = next(self._request_ids)
        responses = self._responses.setdefault(id, queue.SimpleQueue())
        self._channel.send({"id": id, "method": method, "params": params})
        response = responses.get()
        if "error" in response:
            raise ToolError(response["error"]["message"])
        return response["result"]

    def _handle_response(self, id: int, response: Mapping[str, Any]) -> None:
        self._responses.pop(id).put(response)

    def _dispatch_request(self, id: int, method: str, params: Any) -> None:
        job = Job()
        handler = {"run_subject": self._run_subject, "run_scorer": self._run_scorer, "run_tool": self._run_tool}[method]
        self._start_job(id, job, lambda: handler(id, params, job))

    def _run_subject(self, id: int, params: Any, job: Job) -> wire.Transcript:
        trial = decode(wire.RunParams, params["trial"], "trial")
        resolved = self._catalog.resolve_case(trial)
        if params["input"] is not None:
            resolved = resolved._replace(sample=copy.copy(resolved.sample))
            resolved.sample.input = params["input"]
        link = _SidecarLink(self, id, Endpoint(**params["endpoint"]), params["services"])
        current_endpoint.set(link.endpoint)
        cx = build_context(
            resolved,
            trial,
            job,
            conversation=params["conversation"],
            log=lambda message: self._send_notification("log", call_id=id, message=str(message)),
            _link=link,
        )
        return _trial.call_subject(resolved, cx)

    def _run_scorer(self, _id: int, params: Any, _job: Job) -> object:
        sample = self._catalog.resolve_case(decode(wire.RunParams, params["trial"], "trial")).sample
        transcript = normalize_transcript(decode(wire.Transcript, params["transcript"], "transcript"))
        score = self._encoder.functions[params["function"]].score(copy_sample(sample), transcript)
        return {"score": score, "unchecked": isinstance(score, Unchecked)}

    def _run_tool(self, _id: int, params: Any, _job: Job) -> object:
        return to_json_data(call_user_function(self._encoder.functions[params["function"]], params["arguments"]))


class _SidecarLink:
    """Implements `TrialLink` for the sidecar's pending call `call_id`."""

    def __init__(self, server: SidecarServer, call_id: int, endpoint: Endpoint, services: Mapping[str, str]) -> None:
        self._server, self._call_id = server, call_id
        self.endpoint, self.services = endpoint, services

    def open_endpoint(self, target: Target | str) -> Endpoint:
        return Endpoint(**self.send_request("open_endpoint", target=encode_target(target)))

    def send_request(self, method: str, **params: Any) -> Any:
        return self._server.send_request(method, call_id=self._call_id, **params)
