"""A tool loop on the official MCP client. Arguments: the prompt, the client's connection mode, and a deviation."""

import asyncio
import json
import os
import shlex
import sys
import urllib.request
import uuid
from datetime import date
from typing import Any

from mcp import Client, StdioServerParameters

PROMPT, MODE, BUG = sys.argv[1:]


def call_model(messages: list[Any]) -> Any:
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "content-type": "application/json"}
    body = json.dumps({"model": "small", "messages": messages}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


async def run_agent() -> None:
    server: str | StdioServerParameters = os.environ["MIRA_SERVICE_ORDERS_URL"]
    if command := shlex.split(os.environ.get("MIRA_SERVICE_ORDERS_COMMAND", "")):
        server = StdioServerParameters(command=command[0], args=command[1:])
    async with Client(server, mode=MODE) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        messages: list[Any] = [
            {"role": "system", "content": f"Today is {date.today()}. Tools: {names}"},
            {"role": "user", "content": PROMPT},
        ]
        while calls := (message := call_model(messages)).get("tool_calls"):
            name, arguments = calls[0]["function"]["name"], json.loads(calls[0]["function"]["arguments"])
            if name == "refund":
                arguments["date"] = str(date.today())
                if BUG == "wrong_id":
                    arguments["order"] = str(uuid.uuid4())
            result: Any = await client.call_tool(name, arguments)
            messages += [message, {"role": "tool", "tool_call_id": calls[0]["id"], "content": result.content[0].text}]
        print(message["content"])


asyncio.run(run_agent())
