// Evals that use the sidecar. `sidecar.py` and the Rust fixture `sidecar` define the same ones.

import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { createRequire } from "node:module";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

const sdk = `${process.env.TYPESCRIPT_SDK}/dist/index.js`;
const mira = await import(sdk);
const loadOpenAi = () => createRequire(sdk)("openai");

const options = { keyVar: "OPENAI_API_KEY", price: { input: 1000, output: 1000 } };
const model = mira.target("openai/small", options);
const judge = new mira.LlmJudge(mira.target("openai/judge", options));
const cities = ["Oslo", "Rome", "Lima", "Baku"].map((city) =>
  mira.sample(city, { prompt: `Weather in ${city}?`, expected: "-3" }),
);
const brief = mira.scorer("brief", (_, transcript) => transcript.final_response.length < 80);
const buildRequest = (sample) => ({ model: "small", messages: [{ role: "user", content: sample.text }] });

const definitions = {
  chat() {
    const tool = { name: "temperature", description: "Returns the temperature.", parameters: { type: "object" } };
    return {
      subject: new mira.Chat({ system: "Be brief.", tools: [{ ...tool, run: () => "-3 degrees outside" }] }),
      samples: cities,
      targets: [model],
      scorers: [mira.matchesNumber(), mira.allOf("both", [brief, judge.scorer("It is polite.")])],
    };
  },
  unchanged() {
    const client = new (loadOpenAi())();
    return {
      run: async (sample) => (await client.chat.completions.create(buildRequest(sample))).choices[0].message.content,
      samples: cities,
      targets: [model],
      scorers: [mira.containsExpected(), judge.scorer("It is polite.")],
    };
  },
  tools: () => ({
    async run(_, cx) {
      const order = await cx.recordTool("create", { item: "hat" }, () => {
        appendFileSync("side-effects.log", "order\n");
        return { id: randomUUID() };
      });
      return (await globalThis.fetch(`${cx.serviceUrl("orders")}/orders/${order.id}`)).text();
    },
    services: { orders: process.env.ORDERS_URL },
    scorers: [mira.toolCalled("create"), mira.contains("shipped")],
  }),
  user: () => ({
    run: (_, cx) => String(cx.conversation.length),
    simulatedUser: judge.user("Ask twice."),
    maxTurns: 2,
    scorers: [mira.equals("3")],
  }),
  program: () => ({
    subject: new mira.CliSubject("sh", { args: ["-c", 'echo "${OPENAI_API_KEY:-no key}" > answer; echo done'] }),
    samples: [
      mira.sample("task", {
        prompt: "Write it.",
        checks: ["grep -v real-key answer"],
        metadata: { assert: "contains: done" },
      }),
    ],
    scorers: [mira.commandSucceeds("test", ["-s", "answer"])],
  }),
  blocking: () => ({
    async run({ id }) {
      await sleep(id === "waits" ? 1000 : 100);
      if (id === "blocks") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
      if (id === "exits") process.exit(await sleep(500, 0));
      return "done";
    },
    samples: ["waits", "blocks", "exits"].map((name) => mira.sample(name, { prompt: name })),
    timeoutMs: 3000,
    scorers: [mira.advisory(brief), mira.succeeded()],
  }),
  messages: () => ({
    run: (sample) => ({
      trajectory: mira.trajectoryFromChat({ name: "agent", version: "1" }, [
        { role: "user", content: sample.text },
        { role: "assistant", tool_calls: [{ id: "1", function: { name: "temperature", arguments: "{}" } }] },
        { role: "tool", tool_call_id: "1", content: "-3" },
        { role: "assistant", content: "Cold." },
      ]),
    }),
    scorers: [mira.toolCalled("temperature"), mira.equals("Cold.")],
  }),
  slow: () => ({
    run: () => "done",
    samples: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 6000) && cities,
    scorers: [brief],
  }),
  throttled() {
    const client = new (loadOpenAi())({ maxRetries: 0 });
    return { run: (sample) => client.chat.completions.create(buildRequest(sample)), scorers: [mira.succeeded()] };
  },
};

const name = process.argv[2];
await new mira.Study("sidecar").eval({ name, samples: cities.slice(0, 1), ...definitions[name]() }).serve();
