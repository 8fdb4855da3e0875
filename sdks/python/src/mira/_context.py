"""The context that a subject receives: the trial's parameters, its endpoint and its recorded tools."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ._job import Job
from ._json import to_json_data
from ._sample import Target

# The key under which a recording stores the message of a tool's exception.
_ERROR_KEY = "mira.error"


@dataclass(frozen=True)
class Endpoint:
    """A loopback URL and a stand-in key, valid for one trial. Calls made with them are metered and recorded."""

    url: str
    key: str
    provider_url: str | None = field(default=None, repr=False)
    """The base URL that the endpoint forwards to."""


class ToolError(RuntimeError):
    """A recorded tool has no recording for its arguments, or raised an exception when it was recorded."""


class TrialLink(Protocol):
    """A trial's connection to the sidecar."""

    endpoint: Endpoint
    services: Mapping[str, str]

    def open_endpoint(self, target: Target | str) -> Endpoint: ...

    def send_request(self, method: str, **params: Any) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class RunCx:
    """The context of one trial."""

    target: str
    """The target's label."""
    provider: str = ""
    model: str = ""
    params: Mapping[str, str] = field(default_factory=dict)
    """The case's value on each axis."""
    trial: int = 0
    """The zero-based trial index."""
    trials: int = 1
    seed: int | None = None
    """The eval's seed plus `trial`, when there is a seed."""
    max_turns: int = 12
    conversation: Sequence[Mapping[str, Any]] = ()
    """With a simulated user: the messages so far, ending in the user's latest."""
    log: Callable[[str], None] = field(default=lambda _: None, repr=False)
    """Sends a log message to the host, which prints it under `cargo mira -v`."""
    _job: Job = field(default_factory=Job, repr=False)
    _link: TrialLink | None = field(default=None, repr=False)
    _unlinked_tool_calls: list[str] = field(default_factory=list, repr=False)
    """The names passed to `record_tool` without a sidecar, which would otherwise add them to the transcript."""

    @property
    def cancelled(self) -> bool:
        """Whether the host cancelled the request. Synchronous subjects cannot be interrupted, so they can poll this."""
        return self._job.cancelled

    @property
    def endpoint(self) -> Endpoint:
        """The trial's endpoint for its target's provider."""
        return self._get_link().endpoint

    def endpoint_for(self, target: Target | str) -> Endpoint:
        """Returns the trial's endpoint for a second provider or model."""
        return self._get_link().open_endpoint(target)

    def service_url(self, name: str) -> str:
        """Returns the URL through which the trial calls the eval's service `name`, so that the calls are recorded."""
        services = self._link.services if self._link else {}
        if name not in services:
            raise LookupError(f"the eval has no service {name!r}; add it to `services`")
        return services[name]

    def record_tool(self, name: str, arguments: Any, run: Callable[[], Any]) -> Any:
        """Returns the result of `run()` as JSON data, and records it. In a replay, `run` is not called.

        If `run` is an `async` function, await the result.
        """
        call = _ToolCall(self._link, name, arguments)
        if self._link is None:
            self._unlinked_tool_calls.append(name)

        async def run_async() -> Any:
            if call.start():
                with call.record_exception():
                    call.finish(await run())
            return call.result

        if inspect.iscoroutinefunction(run):
            return run_async()
        if call.start():
            with call.record_exception():
                call.finish(run())
        return call.result

    def _get_link(self) -> TrialLink:
        if self._link is None:
            raise RuntimeError("the endpoint needs a target other than `sim`, and a study run by `mira` or pytest")
        return self._link


class _ToolCall:
    def __init__(self, link: TrialLink | None, name: str, arguments: Any) -> None:
        self._link, self._name, self._arguments = link, name, arguments
        self._id: int | None = None
        self.result: Any = None

    def start(self) -> bool:
        """Returns whether the tool has to run. Otherwise `result` is the recorded one."""
        if self._link is None:
            return True
        response = self._link.send_request("start_tool", name=self._name, arguments=to_json_data(self._arguments))
        self._id, self.result = response.get("tool_call_id"), response.get("result")
        if isinstance(self.result, dict) and _ERROR_KEY in self.result:
            raise ToolError(self.result[_ERROR_KEY])
        return self._id is not None

    def finish(self, result: Any) -> None:
        if inspect.isawaitable(result):
            raise TypeError(
                f"the tool {self._name!r} returned an awaitable; pass `record_tool` an `async def` function"
            )
        self.result = to_json_data(result)
        if self._link is not None:
            self.result = self._link.send_request("finish_tool", tool_call_id=self._id, result=self.result)["result"]

    @contextlib.contextmanager
    def record_exception(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.finish({_ERROR_KEY: str(error)})
            raise
