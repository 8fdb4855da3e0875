// Scorers for tool call names, arguments and results.

import { resolvePointer, jsonEqual } from "../json.js";
import {
  buildCheckScore,
  formatList,
  formatScorerName,
  Scorer,
  formatValue,
  getStringTypeError,
  buildUncheckedScore,
  type Grade,
} from "../scorer.js";
import { countToolCalls, listToolNames, toolInvocations, type ToolInvocation } from "../trajectory.js";
import { compilePattern } from "./pattern.js";

/** A call of `tool`, including a subagent's, decides the score. Otherwise every call's name must be reported. */
function buildToolNameGrader(expected: string, predicate: (calls: string[]) => boolean, tool?: string): Grade {
  return (_, transcript) => {
    const [names, count] = [listToolNames(transcript), countToolCalls(transcript)];
    if (!names.some((name) => name === tool) && names.length < count) {
      return buildUncheckedScore(
        `the subject counted ${count} tool calls but named ${names.length}; set \`tool_calls\``,
      );
    }
    return buildCheckScore(predicate(names), expected, () => `calls of ${formatList(names)}`);
  };
}

function buildInvocationGrader(
  tool: string,
  expected: string,
  getValue: (call: ToolInvocation) => unknown,
  predicate: (actual: unknown) => boolean,
): Grade {
  return (_, transcript) => {
    if (!transcript.trajectory) {
      return buildUncheckedScore("the transcript has no trajectory; have the subject report one");
    }
    const values = toolInvocations(transcript).flatMap((call) => (call.name === tool ? [getValue(call)] : []));
    return buildCheckScore(values.some(predicate), expected, () =>
      values.length ? formatList(values.map(formatValue)) : `no call of ${tool}`,
    );
  };
}

function getArgumentError(tool: string, pointer: string): string | undefined {
  const valid = /^(\/([^~]|~[01])*)?$/.test(pointer);
  return (
    getStringTypeError(tool, pointer) ?? (valid ? undefined : "a JSON pointer starts with `/`, and has `~0` for `~`")
  );
}

/** Passes if `tool` was called. */
export function toolCalled(tool: string): Scorer {
  const grade = buildToolNameGrader(`a call of ${tool}`, (calls) => calls.includes(tool), tool);
  return new Scorer(formatScorerName("tool_called", tool), grade, getStringTypeError(tool));
}

/** Passes if `tool` was never called. */
export function toolNotCalled(tool: string): Scorer {
  const grade = buildToolNameGrader(`no call of ${tool}`, (calls) => !calls.includes(tool), tool);
  return new Scorer(formatScorerName("tool_not_called", tool), grade, getStringTypeError(tool));
}

/** Passes if the set of called tools equals `tools`, ignoring order and repetition. */
export function toolsUsedExactly(tools: readonly string[]): Scorer {
  const sortUnique = (names: readonly string[]) => [...new Set(names)].sort();
  const expected = sortUnique(tools);
  const grade = buildToolNameGrader(`calls of ${formatList(expected)}`, (calls) =>
    jsonEqual(expected, sortUnique(calls)),
  );
  return new Scorer(formatScorerName("tools_used_exactly", expected), grade);
}

/** Passes if both tools were called, and the first call of `first` precedes the first call of `second`. */
export function toolCalledBefore(first: string, second: string): Scorer {
  const isOrdered = (calls: string[]) => calls.includes(first) && calls.indexOf(first) < calls.indexOf(second);
  const grade = buildToolNameGrader(`${first} before ${second}`, isOrdered);
  return new Scorer(formatScorerName("tool_called_before", first, second), grade, getStringTypeError(first, second));
}

/** Passes if the arguments of any call of `tool` have `value` at the JSON pointer `pointer`, such as `/path`. */
export function toolCalledWith(tool: string, pointer: string, value: unknown): Scorer {
  const grade = buildInvocationGrader(
    tool,
    `${formatValue(value)} at ${pointer}`,
    (call) => resolvePointer(call.arguments, pointer),
    (actual) => jsonEqual(value, actual),
  );
  return new Scorer(formatScorerName("tool_called_with", tool, pointer, value), grade, getArgumentError(tool, pointer));
}

/** Passes if the arguments of any call of `tool` have a string matching `pattern` at the JSON pointer `pointer`. */
export function toolArgMatches(tool: string, pointer: string, pattern: string | RegExp): Scorer {
  const { source, matches, validationError } = compilePattern(pattern);
  const grade = buildInvocationGrader(
    tool,
    `a match of ${formatValue(source)} at ${pointer}`,
    (call) => resolvePointer(call.arguments, pointer),
    (actual) => typeof actual === "string" && matches(actual),
  );
  return new Scorer(
    formatScorerName("tool_arg_matches", tool, pointer, source),
    grade,
    getArgumentError(tool, pointer) ?? validationError,
  );
}

/** Passes if the result of any call of `tool` contains `needle`. */
export function observationContains(tool: string, needle: string): Scorer {
  const grade = buildInvocationGrader(
    tool,
    `${formatValue(needle)} in a result`,
    (call) => call.result,
    (actual) => typeof actual === "string" && actual.includes(needle),
  );
  return new Scorer(formatScorerName("observation_contains", tool, needle), grade, getStringTypeError(tool, needle));
}
