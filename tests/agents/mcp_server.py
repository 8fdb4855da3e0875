"""An order server on the official MCP SDK. It logs each tool call to effects.txt.

With the argument `http` it listens on a free port and prints it. Otherwise it uses stdio.
"""

import json
import socket
import sys
import uuid
from datetime import UTC, datetime

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("orders", log_level="ERROR")


def log_call(name: str) -> None:
    with open("effects.txt", "a") as effects:
        print(name, file=effects)


@server.tool()
def get_order(number: int) -> str:
    """Look up an order."""
    log_call("get_order")
    return json.dumps({"number": number, "order": str(uuid.uuid4()), "time": datetime.now(UTC).isoformat()})


@server.tool()
def refund(order: str, date: str) -> str:
    """Refund an order."""
    log_call("refund")
    return json.dumps({"receipt": str(uuid.uuid4()), "order": order, "date": date})


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    server.run()
