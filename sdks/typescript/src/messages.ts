// Converts chat messages to a trajectory.

import { spawnSync } from "node:child_process";

import { StudyError } from "./errors.js";
import { toJsonData } from "./json.js";
import { findProgram } from "./sidecar/program.js";
import { parseTrajectory } from "./trajectory.js";
import type { Agent, Trajectory } from "./wire.js";

/** Converts messages in OpenAI's chat format. It needs the `mira` program. */
export function trajectoryFromChat(agent: Agent, messages: readonly unknown[]): Trajectory {
  const input = JSON.stringify(toJsonData({ agent, messages }));
  const options = { input, encoding: "utf8", maxBuffer: Infinity } as const;
  const { status, stdout, stderr, error } = spawnSync(findProgram(), ["sidecar", "--convert-messages"], options);
  if (status !== 0) throw error ?? new StudyError(stderr.trim().replace(/^error: /, ""));
  return parseTrajectory(stdout);
}
