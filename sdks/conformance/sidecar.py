"""Evals that use the sidecar. `sidecar.mjs` and the Rust fixture `sidecar` define the same ones."""

import asyncio
import os
import sys
import time
import urllib.request
import uuid

import mira

model = mira.target("openai/small", key_var="OPENAI_API_KEY", price=(1000.0, 1000.0))
judge = mira.LlmJudge(mira.target("openai/judge", key_var="OPENAI_API_KEY", price=(1000.0, 1000.0)))
cities = [mira.Sample(city, f"Weather in {city}?", expected="-3") for city in ("Oslo", "Rome", "Lima", "Baku")]
brief = mira.scorer("brief", lambda _, transcript: len(transcript.final_response) < 80)
study = mira.Study("sidecar")


def define_chat():
    tool = mira.Tool("temperature", "Returns the temperature.", {"type": "object"}, lambda _: "-3 degrees outside")
    study.eval(
        "chat",
        subject=mira.Chat(system="Be brief.", tools=[tool]),
        samples=cities,
        targets=[model],
        scorers=[mira.matches_number(), mira.all_of("both", [brief, judge.scorer("It is polite.")])],
    )


def define_unchanged():
    import openai

    client = openai.AsyncOpenAI()

    @study.eval(samples=cities, targets=[model], scorers=[mira.contains_expected(), judge.scorer("It is polite.")])
    async def unchanged(sample, _):
        reply = await client.chat.completions.create(model="small", messages=[{"role": "user", "content": sample.text}])
        return reply.choices[0].message.content


def define_tools():
    def create_order():
        with open("side-effects.log", "a") as log:
            log.write("order\n")
        return {"id": str(uuid.uuid4())}

    services = {"orders": os.environ["ORDERS_URL"]}

    @study.eval(samples=cities[:1], services=services, scorers=[mira.tool_called("create"), mira.contains("shipped")])
    def tools(_, cx):
        order = cx.record_tool("create", {"item": "hat"}, create_order)
        with urllib.request.urlopen(f"{cx.service_url('orders')}/orders/{order['id']}") as response:
            return response.read().decode()


def define_user():
    @study.eval(samples=cities[:1], simulated_user=judge.user("Ask twice."), max_turns=2, scorers=[mira.equals("3")])
    def user(_, cx):
        return str(len(cx.conversation))


def define_program():
    study.eval(
        "program",
        subject=mira.CliSubject("sh", args=["-c", 'echo "${OPENAI_API_KEY:-no key}" > answer; echo done']),
        samples=[
            mira.Sample("task", "Write it.", checks=["grep -v real-key answer"], metadata={"assert": "contains: done"})
        ],
        scorers=[mira.command_succeeds("test", ["-s", "answer"])],
    )


def define_blocking():
    samples = [mira.Sample(name, name) for name in ("waits", "blocks", "exits")]

    @study.eval(samples=samples, timeout_ms=3000, scorers=[mira.advisory(brief), mira.succeeded()])
    async def blocking(sample, _):
        await asyncio.sleep(1 if sample.id == "waits" else 0.1)
        if sample.id == "blocks":
            time.sleep(3600)
        if sample.id == "exits":
            await asyncio.sleep(0.5)
            os._exit(0)
        return "done"


def define_messages():
    @study.eval(samples=cities[:1], scorers=[mira.tool_called("temperature"), mira.equals("Cold.")])
    def messages(sample, _):
        call = {"id": "1", "type": "function", "function": {"name": "temperature", "arguments": "{}"}}
        chat = [
            {"role": "user", "content": sample.text},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "-3"},
            {"role": "assistant", "content": "Cold."},
        ]
        return mira.transcript(trajectory=mira.trajectory_from_chat(mira.Agent("agent", "1"), chat))


def define_slow():
    study.eval("slow", subject=lambda *_: "done", samples=lambda: time.sleep(6) or cities, scorers=[brief])


def define_throttled():
    import openai

    client = openai.OpenAI(max_retries=0)

    @study.eval(samples=cities[:1], scorers=[mira.succeeded()])
    def throttled(sample, _):
        client.chat.completions.create(model="small", messages=[{"role": "user", "content": sample.text}])
        return "done"


globals()[f"define_{sys.argv[1]}"]()
study.serve()
