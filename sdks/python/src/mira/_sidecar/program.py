"""Finds the `mira` program, and starts it as the study's sidecar."""

import os
import secrets
import shutil
import socket
import subprocess
import sysconfig
from typing import BinaryIO

from .._channel import Channel
from .._json import loads

PROGRAM_VARIABLE = "MIRA_PROGRAM"
_PROTOCOL_VERSION = 1
_POLL_INTERVAL_SECONDS = 0.2


class SidecarError(RuntimeError):
    """The `mira` program is missing, or did not start."""


def find_program() -> str:
    """Returns the program that the host names, or else the one installed with this package."""
    program = os.environ.get(PROGRAM_VARIABLE) or shutil.which("mira", path=sysconfig.get_path("scripts"))
    if not program:
        raise SidecarError(
            f"this study needs the `mira` program; run it with `mira --study`, or set {PROGRAM_VARIABLE} to its path"
        )
    return program


def start_sidecar(host_input: BinaryIO, host_output: BinaryIO) -> tuple["subprocess.Popen[bytes]", Channel]:
    """Starts the sidecar on the host's streams. Returns it with the private channel to it."""
    program, token = find_program(), secrets.token_hex(16)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(_POLL_INTERVAL_SECONDS)
        environment = {**os.environ, "MIRA_SIDECAR": f"{listener.getsockname()[1]} {token}"}
        process = subprocess.Popen([program, "sidecar"], stdin=host_input, stdout=host_output, env=environment)
        while process.poll() is None:
            try:
                connection, _ = listener.accept()
                connection.settimeout(_POLL_INTERVAL_SECONDS * 10)
                reader = connection.makefile("rb")
                greeting = loads(reader.readline(1024).decode())
            except (OSError, ValueError):
                continue
            if not isinstance(greeting, dict) or greeting.get("token") != token:
                continue
            if greeting.get("version") != _PROTOCOL_VERSION:
                raise SidecarError(f"{program} and this SDK are from different releases; install both from one")
            connection.settimeout(None)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            # The sidecar's scorers need the real text. It masks secrets before they reach the host.
            return process, Channel(reader, connection.makefile("wb"), masks_secrets=False)
    raise SidecarError(f"`{program} sidecar` exited with {process.returncode}; install a current `mira` program")
