"""Sends a trial's requests for its provider to its endpoint, so that an unchanged agent is metered and recorded.

The official clients and pydantic-ai use httpx. A context variable identifies the trial, so a client can be shared.
"""

import contextvars
import functools
import importlib
import importlib.util
from typing import Any

from .._context import Endpoint

_HTTP_MODULES = ("httpx", "httpx2")
_KEY_HEADERS = ("x-api-key", "x-goog-api-key", "api-key")

current_endpoint: contextvars.ContextVar[Endpoint | None] = contextvars.ContextVar("mira_endpoint", default=None)


def install_redirect() -> None:
    """Wraps the `send` method of each installed HTTP client."""
    for module in (importlib.import_module(name) for name in _HTTP_MODULES if importlib.util.find_spec(name)):
        for client in (module.Client, module.AsyncClient):
            client.send = _wrap_send(client.send)


def _wrap_send(send: Any) -> Any:
    @functools.wraps(send)
    def send_to_endpoint(client: Any, request: Any, **options: Any) -> Any:
        _redirect_request(request)
        return send(client, request, **options)

    return send_to_endpoint


def _redirect_request(request: Any) -> None:
    endpoint = current_endpoint.get()
    if endpoint is None or not endpoint.provider_url:
        return
    prefix, url = endpoint.provider_url.rstrip("/") + "/", str(request.url)
    if not url.startswith(prefix):
        return
    request.url = type(request.url)(f"{endpoint.url}/{url.removeprefix(prefix)}")
    request.headers["host"] = request.url.netloc.decode()
    key_header = next((name for name in _KEY_HEADERS if name in request.headers), None)
    request.headers.pop("authorization", None)
    request.headers[key_header or "authorization"] = endpoint.key if key_header else f"Bearer {endpoint.key}"
