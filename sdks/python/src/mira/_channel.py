"""The study's protocol transport, isolated from the subjects' standard streams."""

import os
import sys
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

from ._codec import encode
from ._json import dumps
from ._secrets import get_masker

_MAX_LINE_MIB = 128


def reserve_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Returns the real stdin and stdout. For all other code, including child processes and C extensions, stdin is
    then empty and stdout is redirected to stderr."""
    host_input, host_output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as null_device:
        os.dup2(null_device.fileno(), 0)
    os.dup2(2, 1)
    # Flush after the redirection, so that previously buffered output also goes to stderr.
    sys.stdout.flush()
    sys.stdout = sys.stderr
    # Terminate any partial line that was already flushed to stdout.
    host_output.write(b"\n")
    return host_input, host_output


class Channel:
    """Exchanges one JSON message per line."""

    def __init__(self, input: BinaryIO, output: BinaryIO, *, masks_secrets: bool = True) -> None:
        self._input, self._output = input, output
        self._masks_secrets = masks_secrets
        self._write_lock = threading.Lock()

    def __iter__(self) -> Iterator[bytes]:
        return (line for line in self._input if line.strip())

    def send(self, message: dict[str, Any]) -> None:
        line = (get_masker().to_json if self._masks_secrets else dumps)(encode(message)) + "\n"
        try:
            data = line.encode()
        except UnicodeEncodeError:
            # Replace lone surrogates with U+FFFD.
            data = line.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
        if len(data) >= _MAX_LINE_MIB << 20:
            # An oversized line would make the host abort the whole study; fail only this request.
            raise ValueError(f"the answer has {len(data) >> 20} MiB, and the limit is {_MAX_LINE_MIB} MiB")
        with self._write_lock:
            try:
                self._output.write(data)
                self._output.flush()
            except ConnectionError:
                os._exit(0)
