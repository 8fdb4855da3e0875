"""Regenerates the traces in this directory by running real agent frameworks against a mock provider on loopback.

Needs Rust, pydantic-ai-slim[openai], openai-agents, openinference-instrumentation-openai-agents, opentelemetry-sdk and
opentelemetry-exporter-otlp-proto-common. The mock's replies and token counts are asserted in tests/e2e/traces.rs.
"""

import base64
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import agents
import pydantic_ai
from google.protobuf.json_format import MessageToDict
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

INSTRUCTIONS = "Answer briefly."
QUESTION = "Is Oslo colder than Rome?"
ANSWER = "Yes, by 17 degrees."
CALLS = {"call_1": '{"city":"Oslo"}', "call_2": '{"city":"Rome"}'}


def build_reply(path: str, has_results: bool) -> dict[str, Any]:
    """Returns two parallel tool calls (31 tokens in, 9 out), and then the answer (58 in, of which 16 cached, 7 out)."""
    tokens_in, cached, tokens_out = (58, 16, 7) if has_results else (31, 0, 9)
    reply: dict[str, Any] = {"id": f"reply_{tokens_in}", "model": "small"}
    if path.endswith("/responses"):
        text = [{"type": "output_text", "text": ANSWER, "annotations": []}]
        answer = [{"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": text}]
        calls = [
            {"type": "function_call", "call_id": call_id, "name": "temperature", "arguments": arguments}
            for call_id, arguments in CALLS.items()
        ]
        usage = {
            "input_tokens": tokens_in,
            "output_tokens": tokens_out,
            "total_tokens": tokens_in + tokens_out,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        output = answer if has_results else calls
        return reply | {
            "object": "response",
            "created_at": 1,
            "instructions": INSTRUCTIONS,
            "output": output,
            "usage": usage,
        }
    tool_calls = [
        {"type": "function", "id": call_id, "function": {"name": "temperature", "arguments": arguments}}
        for call_id, arguments in CALLS.items()
    ]
    message = {"role": "assistant", **({"content": ANSWER} if has_results else {"tool_calls": tool_calls})}
    choice = {"index": 0, "message": message, "finish_reason": "stop" if has_results else "tool_calls"}
    usage = {
        "prompt_tokens": tokens_in,
        "completion_tokens": tokens_out,
        "total_tokens": tokens_in + tokens_out,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
    return reply | {"object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}


class MockProvider(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("/traces"):
            Path(__file__).with_name("rig.json").write_text(json.dumps(json.loads(request)) + "\n")
        body = json.dumps(build_reply(self.path, b"-3 degrees" in request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def temperature(city: str) -> str:
    """Returns the temperature in a city."""
    return "-3 degrees" if city == "Oslo" else "14 degrees"


def save_spans(exporter: InMemorySpanExporter, name: str) -> None:
    """Writes OTLP JSON, which differs from Protobuf's JSON in its hexadecimal ids and numeric enums."""
    document = MessageToDict(encode_spans(exporter.get_finished_spans()), use_integers_for_enums=True)
    for resource in document["resourceSpans"]:
        for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
            for field in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                span[field] = base64.b64decode(span[field]).hex()
    Path(__file__).with_name(f"{name}.json").write_text(json.dumps(document) + "\n")
    exporter.clear()


def main() -> None:
    server = HTTPServer(("127.0.0.1", 0), MockProvider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    exporter, tracer_provider = InMemorySpanExporter(), TracerProvider()
    tracer_provider.add_span_processor(SimpleSpanProcessor(exporter))

    def create_client() -> AsyncOpenAI:
        return AsyncOpenAI(base_url=url, api_key="made-up")

    for name, include_content in [("pydantic-ai", True), ("pydantic-ai-no-content", False)]:
        model = OpenAIChatModel("small", provider=OpenAIProvider(openai_client=create_client()))
        tracing = Instrumentation(
            InstrumentationSettings(tracer_provider=tracer_provider, include_content=include_content)
        )
        pydantic_ai.Agent(model, instructions=INSTRUCTIONS, tools=[temperature], capabilities=[tracing]).run_sync(
            QUESTION
        )
        save_spans(exporter, name)

    # Remove the default processor, which uploads traces.
    agents.set_trace_processors([])
    OpenAIAgentsInstrumentor().instrument(tracer_provider=tracer_provider)
    for name, create_model in [("responses", agents.OpenAIResponsesModel), ("chat", agents.OpenAIChatCompletionsModel)]:
        tools: list[agents.Tool] = [agents.function_tool(temperature)]
        agent = agents.Agent(
            "weather", instructions=INSTRUCTIONS, tools=tools, model=create_model("small", create_client())
        )
        agents.Runner.run_sync(agent, QUESTION)
        save_spans(exporter, f"openai-agents-{name}")

    subprocess.run(["cargo", "run", "--", url, INSTRUCTIONS, QUESTION], cwd=Path(__file__).with_name("rig"), check=True)


if __name__ == "__main__":
    main()
