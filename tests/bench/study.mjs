// Benchmark study in JavaScript: CASES cases. With SUBJECT=sleeping, each sleeps for 100 ms.

import { setTimeout as sleep } from "node:timers/promises";

import { Study, contains, sample, succeeded } from "../../sdks/typescript/dist/index.js";

const prompt = "What is six times seven?";
const samples = Array.from({ length: Number(process.env.CASES) }, (_, n) => sample(`s${n}`, { prompt }));

const run = process.env.SUBJECT === "sleeping" ? () => sleep(100, "42") : () => "42";

new Study("bench").eval({ name: "bench", samples, scorers: [succeeded(), contains("42")], run }).serve();
