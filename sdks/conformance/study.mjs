// The conformance suite's evals in JavaScript. Arguments select the evals to serve; $CONFORMANCE is their input.

import assert from "node:assert";
import { execSync } from "node:child_process";
import { readFileSync, writeSync } from "node:fs";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import * as mira from "../typescript/dist/index.js";

const INPUT = process.env.CONFORMANCE ?? "";
const SINGLE_SAMPLE = [mira.sample("one", { prompt: "" })];
const study = new mira.Study("conformance", { version: "1.2.3" });

function addEval(name, options = {}) {
  if (!process.argv.includes(name)) return;
  study.eval({ name, samples: SINGLE_SAMPLE, scorers: [mira.contains("42")], run: () => "42", ...options });
}

addEval("greet", {
  samples: [mira.sample("hi", { prompt: "hello", expected: null, tags: ["smoke"], metadata: { level: 1 } })],
  targets: ["sim", mira.target("acme/large", { keyVar: "ACME_API_KEY" })],
  axes: { tone: ["plain", "formal"] },
  trials: 2,
  seed: 7,
  timeoutMs: 60_000,
  minPassRate: 0.5,
  minPassingTrials: 1,
  run(sample, cx) {
    cx.log("greeting");
    const response = `42 ${sample.text} ${cx.target} ${cx.params.tone} ${cx.trial}/${cx.trials} ${cx.seed}`;
    return mira.transcript(response, { usage: { output_tokens: 8 }, files: { "out.txt": "kept" } });
  },
});
addEval("documents", {
  samples: () => [0, 1, 2, 3].map((id) => mira.sample(id, { prompt: "", metadata: { text: "\x01".repeat(2 ** 20) } })),
});
addEval("many", { samples: () => Array.from({ length: Number(INPUT) }, (_, id) => mira.sample(id, { prompt: "" })) });

const ACTIONS = INPUT.split(" ");
const block = (ms) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
let arrivedCount = 0;
const actionHandlers = {
  async print() {
    process.stdout.write("x");
    writeSync(1, "y");
    execSync("printf z; cat", { stdio: "inherit" });
    assert.equal(readFileSync(0, "utf8") + (await text(process.stdin)), "");
  },
  raise() {
    throw new Error("parse error at line 429");
  },
  exit: () => process.exit(0),
  hang: () => block(600_000),
  block: () => sleep(50).then(() => block(1000)),
  wait: () => sleep(200),
  async meet() {
    arrivedCount += 1;
    while (arrivedCount < ACTIONS.length) await sleep(10);
  },
  outage: () => mira.infraError("HTTP 503"),
  secret: () => `42 ${process.env.MY_TOKEN}`,
  nan: () => mira.transcript("42", { usage: { cost_usd: NaN }, metrics: { a: NaN, b: 1 }, metadata: { c: NaN } }),
  surrogate: () => "42 \ud83d",
  malformed: () => ({ final_response: "42", usage: { tokens: 3 } }),
  nothing: () => null,
};
const actionEval = {
  samples: ACTIONS.map((name, number) => mira.sample(`${number}-${name}`, { prompt: name })),
  scorers: [mira.notContains("sorry")],
  async run(sample) {
    const response = await actionHandlers[sample.text]?.();
    return response === undefined ? "42" : response;
  },
};
addEval("acts", actionEval);
addEval("tolerant", { ...actionEval, allowErrors: true });
addEval("stuck_judge", { scorers: [mira.scorer("judge", () => sleep(600_000))] });

const customScorers = {
  nan: () => mira.score(NaN),
  raises: () => Promise.reject(new Error("no luck")),
  half: () => mira.score(0.5, "", { threshold: 0.4 }),
  na: () => mira.notApplicable("not here"),
  outage: () => mira.outage("HTTP 500"),
};

function buildScorer(spec) {
  if (spec.kind in customScorers) return mira.scorer(spec.kind, customScorers[spec.kind]);
  const createScorer = mira[spec.kind.replace(/_(.)/g, (_, letter) => letter.toUpperCase())];
  if (spec.of?.kind) return createScorer(buildScorer(spec.of));
  return spec.of ? createScorer(spec.name, spec.of.map(buildScorer)) : createScorer(...spec.arguments);
}

if (process.argv.includes("scored")) {
  const plan = JSON.parse(readFileSync(INPUT, "utf8"));
  const samples = plan.samples.map((fields, id) => mira.sample(id, { prompt: "", ...fields }));
  addEval("scored", { samples, scorers: plan.scorers.map(buildScorer) });
}

addEval("projected", { run: () => ({ trajectory: mira.parseTrajectory(readFileSync(INPUT, "utf8")) }) });
addEval("loaded", {
  samples: (INPUT.endsWith(".csv") ? mira.csv : INPUT.endsWith(".json") ? mira.jsonArray : mira.jsonl)(INPUT),
});
addEval("no_scorers", { scorers: [] });
addEval("same_ids", { samples: [...SINGLE_SAMPLE, ...SINGLE_SAMPLE] });
addEval("file_outside", { samples: [mira.sample("one", { prompt: "", files: { [INPUT]: "" } })] });
addEval("twice");
addEval("twice");

if (process.argv.includes("noisy")) {
  process.stdout.write("loading");
  addEval("noisy");
}

await study.serve();
