"""Converts chat messages to a trajectory."""

from collections.abc import Sequence
from typing import Any

from ._codec import encode
from ._json import dumps, to_json_data
from ._trajectory import parse_trajectory
from .wire import Agent, Trajectory


def trajectory_from_chat(agent: Agent, messages: Sequence[Any]) -> Trajectory:
    """Converts messages in OpenAI's chat format, as dicts or the client's objects. It needs the `mira` program."""
    # Imported lazily, so that other studies start faster.
    import subprocess

    from ._sidecar.program import find_program

    messages = [each.model_dump(exclude_none=True) if hasattr(each, "model_dump") else each for each in messages]
    request = dumps({"agent": encode(agent), "messages": to_json_data(messages)}).encode(errors="replace")
    result = subprocess.run([find_program(), "sidecar", "--convert-messages"], input=request, capture_output=True)
    if result.returncode:
        raise ValueError(result.stderr.decode().strip().removeprefix("error: "))
    return parse_trajectory(result.stdout.decode())
