// The `node --test` entry: shows each case of a study as a test, under the rules of `cargo test`.
//
// The `mira` program selects, runs and judges the cases. This module maps its libtest output to Node's tests, and
// never imports the study.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { basename } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { after, suite, test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const LISTING_SUFFIX = ": test";

/** A line of libtest's JSON output. */
interface LibtestEvent {
  type: string;
  event: string;
  name?: string;
  stdout?: string;
  message?: string;
}

/** One run of the harness. It has the tests that Node starts in the same turn of the event loop. */
interface TestBatch {
  /** The function that receives each unfinished test's result, by test name. */
  resolvers: Map<string, (result: LibtestEvent) => void>;
  finished: Promise<void>;
}

/** Registers a test for each case of the study at `file`. Those that Node selects run concurrently, in one process. */
export function testStudy(file: string | URL): void {
  const path = file instanceof URL ? fileURLToPath(file) : file;
  const testNames = listTests(path);
  const batches: TestBatch[] = [];
  let openBatch: TestBatch | undefined;

  function createBatch(): TestBatch {
    const resolvers: TestBatch["resolvers"] = new Map();
    const finished = setImmediate().then(() => {
      openBatch = undefined;
      return runTests(path, resolvers);
    });
    // The `after` hook reports the rejection.
    finished.catch(() => undefined);
    batches.push({ resolvers, finished });
    return { resolvers, finished };
  }

  void suite(basename(path), { concurrency: true }, () => {
    // A run can fail after all its tests passed.
    after(() => Promise.all(batches.map(({ finished }) => finished)));
    for (const name of testNames) {
      void test(name.replaceAll("::", "/"), async (context) => {
        const result = await new Promise<LibtestEvent>((resolve) => {
          (openBatch ??= createBatch()).resolvers.set(name, resolve);
        });
        if (result.event === "ignored") context.skip(result.message);
        else if (result.event !== "ok") throw createError(path, result.stdout ?? "");
      });
    }
  });
}

function listTests(path: string): string[] {
  const options = { encoding: "utf8", maxBuffer: Infinity } as const;
  const { error, status, stdout, stderr } = spawnSync(findProgram(), ["libtest", path, "--", "--list"], options);
  if (error) {
    throw createError(path, `cannot start \`mira\`: ${error.message}; install Mira's npm package, or set MIRA_PROGRAM`);
  }
  if (status !== 0) throw createError(path, stderr);
  const lines = stdout.split("\n").filter((line) => line.endsWith(LISTING_SUFFIX));
  return lines.map((line) => line.slice(0, -LISTING_SUFFIX.length));
}

/** Runs the tests in `resolvers`, and resolves each. Rejects if the run failed although no test did. */
async function runTests(path: string, resolvers: TestBatch["resolvers"]): Promise<void> {
  let hasFailedTest = false;
  try {
    const child = spawn(findProgram(), ["libtest", path, "--names-from-stdin", "--", "--format", "json"]);
    const stopChild = (): void => void child.kill();
    process.once("exit", stopChild);
    const exited = Promise.all([once(child, "close"), text(child.stderr)]);
    // If the program exits without reading the names, its exit code and stderr report the cause.
    child.stdin.on("error", () => undefined).end([...resolvers.keys()].map((name) => `${name}\n`).join(""));
    for await (const line of createInterface({ input: child.stdout })) {
      const event = JSON.parse(line) as LibtestEvent;
      if (event.name === undefined || event.event === "started") continue;
      hasFailedTest ||= event.event === "failed";
      resolvers.get(event.name)?.(event);
      resolvers.delete(event.name);
    }
    const [, errors] = await exited;
    process.off("exit", stopChild);
    if (child.exitCode !== 0 && !hasFailedTest)
      throw createError(path, errors || `\`mira\` exited with ${child.exitCode}`);
    process.stderr.write(errors);
  } finally {
    for (const [name, resolve] of resolvers) {
      resolve({ type: "test", event: "failed", stdout: `the run has no result for ${name}` });
    }
  }
}

/** Returns the program that `MIRA_PROGRAM` names, or else the one in this package, or else Cargo's. */
function findProgram(): string {
  const packaged = fileURLToPath(new URL(`../bin/mira${process.platform === "win32" ? ".exe" : ""}`, import.meta.url));
  return process.env.MIRA_PROGRAM || (existsSync(packaged) ? packaged : "cargo-mira");
}

/** Creates an error whose only stack frame is the study at `path`. The real frames would show only this module. */
function createError(path: string, message: string): Error {
  return Object.assign(new Error(message.trimEnd()), { stack: `${message.trimEnd()}\n    at ${path}` });
}
