// Write a Mira study in TypeScript or JavaScript.

export { csv, jsonArray, jsonl } from "./dataset/index.js";
export { ToolError, type Endpoint, type RunCx } from "./context.js";
export type { Eval } from "./eval.js";
export { LlmJudge, type LlmJudgeOptions, type SimulatedUser } from "./judge.js";
export { trajectoryFromChat } from "./messages.js";
export { MUST_PASS, sample, target } from "./sample.js";
export type { Sample, SampleOptions, Target, TargetOptions, Workspace } from "./sample.js";
export { notApplicable, notRun, outage, score, scorer } from "./scorer.js";
export type { Grade, Score, Scorer } from "./scorer.js";
export * from "./scorers/budgets.js";
export * from "./scorers/composed.js";
export * from "./scorers/sidecar.js";
export * from "./scorers/text.js";
export * from "./scorers/tools.js";
export { Study, type StudyOptions } from "./study.js";
export * from "./subjects.js";
export { parseTrajectory, toolInvocations, trajectory, type ToolInvocation } from "./trajectory.js";
export { failed, infraError, rateLimited, timing, transcript, usage, type Transcript } from "./transcript.js";
export type { Agent, Part, Step, Timing, ToolCall, Trajectory, Usage } from "./wire.js";
export type * as wire from "./wire.js";
