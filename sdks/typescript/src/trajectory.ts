// Builds and parses ATIF trajectories, and derives a transcript's summary fields from them.

import { decode } from "./codec.js";
import { StudyError } from "./errors.js";
import { jsonEqual } from "./json.js";
import type { Agent, Step, StepContent, Trajectory, Transcript, Usage } from "./wire.js";

const ATIF_VERSION = "ATIF-v1.8";

/** A tool call paired with its result. */
export interface ToolInvocation {
  name: string;
  arguments?: unknown;
  result?: string;
}

/** Creates a trajectory: the record of the `steps` that `agent` took in one session. */
export function trajectory(agent: Agent, steps: Step[], extraFields: Partial<Trajectory> = {}): Trajectory {
  return { schema_version: ATIF_VERSION, agent, steps, ...extraFields };
}

/** Parses any `ATIF-v1.x` document, preserving unknown fields. */
export function parseTrajectory(json: string): Trajectory {
  return checkSchemaVersion(decode("Trajectory", JSON.parse(json), "trajectory"));
}

/** Returns each tool call with its arguments and result, subagents' too. Without a trajectory, only the names. */
export function toolInvocations({ trajectory, tool_calls = [] }: Transcript): ToolInvocation[] {
  return trajectory ? collectInvocations(trajectory) : tool_calls.map((name) => ({ name }));
}

/** Returns the name of each call of the agent and its subagents. `tool_calls` takes precedence over the steps. */
export function listToolNames({ trajectory, tool_calls: names = [] }: Transcript): string[] {
  if (!trajectory) return names;
  const stepNames = trajectory.steps.flatMap((step) => step.tool_calls ?? []).map((call) => call.function_name);
  if (jsonEqual(stepNames, names)) return collectInvocations(trajectory).map((call) => call.name);
  return names.concat(trajectory.subagent_trajectories?.flatMap(collectInvocations).map((call) => call.name) ?? []);
}

/** Returns the number of calls of the agent and its subagents, including those that were not named. */
export function countToolCalls(transcript: Transcript): number {
  return (transcript.tool_calls_count ?? 0) - (transcript.tool_calls?.length ?? 0) + listToolNames(transcript).length;
}

/** A subagent's calls follow the step whose result refers to it, or come last if no step does. */
function collectInvocations({ steps, subagent_trajectories = [] }: Trajectory): ToolInvocation[] {
  const remainingSubagents = new Set(subagent_trajectories);
  const subagentById = new Map(subagent_trajectories.map((subagent) => [subagent.trajectory_id, subagent]));
  const invocations: ToolInvocation[] = steps.flatMap((step) => {
    // Call ids repeat across steps, so results are matched to calls within each step.
    const results = new Map<unknown, (string | undefined)[]>();
    for (const { source_call_id: id, content } of step.observation?.results.toReversed() ?? []) {
      if (!results.has(id)) results.set(id, []);
      results.get(id)?.push(content === undefined || content === null ? undefined : extractText(content));
    }
    const calls: ToolInvocation[] = (step.tool_calls ?? []).map((call) => {
      return { name: call.function_name, arguments: call.arguments, result: results.get(call.tool_call_id)?.pop() };
    });
    const references = step.observation?.results.flatMap((result) => result.subagent_trajectory_ref ?? []) ?? [];
    const started = references.flatMap(({ trajectory_id: id }) => (id && subagentById.get(id)) || []);
    return calls.concat(started.filter((subagent) => remainingSubagents.delete(subagent)).flatMap(collectInvocations));
  });
  return invocations.concat([...remainingSubagents].flatMap(collectInvocations));
}

/** Derives the empty summary fields of `transcript` from `trajectory`. */
export function deriveSummaryFields(trajectory: Trajectory, transcript: Transcript): void {
  const agentSteps = checkSchemaVersion(trajectory).steps.filter((step) => step.source === "agent");
  const calls = trajectory.steps.flatMap((step) => step.tool_calls ?? []);
  // Other hosts reject a call without `arguments`.
  for (const call of calls) call.arguments ??= null;
  transcript.final_response ||= extractText(agentSteps.at(-1)?.message ?? "");
  transcript.iterations ||= agentSteps.filter((step) => step.llm_call_count !== 0).length;
  if (!transcript.tool_calls?.length) transcript.tool_calls = calls.map((call) => call.function_name);
  if (!Object.values(transcript.usage ?? {}).some(Boolean)) transcript.usage = computeUsage(trajectory);
}

function checkSchemaVersion(trajectory: Trajectory): Trajectory {
  if (trajectory.schema_version.startsWith("ATIF-v1.")) return trajectory;
  throw new StudyError(
    `the trajectory's schema_version is "${trajectory.schema_version}", ` +
      `and only ATIF-v1.x can be read; write it as ${ATIF_VERSION}`,
  );
}

function computeUsage({ steps, final_metrics: totals }: Trajectory): Usage {
  const metrics = steps.map((step) => step.metrics ?? {});
  const sum = (numbers: number[]) => numbers.reduce((a, b) => a + b, 0);
  const getTotal = (name: "prompt_tokens" | "completion_tokens" | "cached_tokens" | "cost_usd") =>
    totals?.[`total_${name}`] ?? sum(metrics.map((step) => step[name] ?? 0));
  const reasoning = (totals ? [totals] : metrics).map(({ extra }) => extra?.reasoning_tokens);
  return {
    input_tokens: getTotal("prompt_tokens"),
    output_tokens: getTotal("completion_tokens"),
    cache_read_tokens: getTotal("cached_tokens"),
    reasoning_tokens: sum(reasoning.filter((count): count is number => Number.isInteger(count) && Number(count) > 0)),
    cost_usd: getTotal("cost_usd"),
  };
}

function extractText(content: StepContent): string {
  return typeof content === "string" ? content : content.flatMap((part) => part.text ?? []).join("\n");
}
