"""An order service that returns fresh UUIDs and times, and a scripted stand-in for a model. Takes a port."""

import json
import re
import sys
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def build_tool_call(name: str, **arguments: Any) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}]}


def choose_reply(messages: list[Any]) -> dict[str, Any]:
    question = json.dumps(next(message["content"] for message in messages if message["role"] == "user"))
    if messages[-1]["role"] != "tool":
        return build_tool_call("get_order", number=int(re.findall(r"\d+", question)[0]))
    result = json.loads(messages[-1]["content"])
    if result["status"] == "delivered" and "refund" in question:
        return build_tool_call("refund", order_id=result["id"])
    return {"content": f"Your order is {result['status']}."}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_record("in transit" if int(self.path.rsplit("/")[-1]) % 2 else "delivered")

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/refunds":
            self.send_record("refunded")
            return
        message = {"role": "assistant", "content": None, **choose_reply(request["messages"])}
        choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        self.send_json({"id": uuid.uuid4().hex, "model": request["model"], "choices": [choice], "usage": usage})

    def send_record(self, status: str) -> None:
        self.send_json({"id": str(uuid.uuid4()), "status": status, "time": datetime.now(UTC).isoformat()})

    def send_json(self, body: Any) -> None:
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
