// The built-in subjects. They mirror Rust's, which the sidecar runs.

/** A subject that the sidecar implements, for the `subject` option of an eval. */
export abstract class BuiltInSubject {
  readonly options: Record<string, unknown>;

  protected constructor(
    readonly kind: string,
    options: object,
  ) {
    this.options = { ...options };
  }
}

/** A tool of `Chat`. */
export interface Tool {
  name: string;
  description: string;
  /** The JSON Schema of the arguments. */
  parameters: object;
  run(toolArguments: unknown): unknown;
}

export interface ChatOptions {
  system?: string;
  template?: string;
  tools?: readonly Tool[];
  maxTokens?: number;
  temperature?: number;
  streamed?: boolean;
  responsesApi?: boolean;
  /** Fields to add to each request. */
  options?: Record<string, unknown>;
}

/** Sends each sample to the target's model, and runs the tools that it calls. */
export class Chat extends BuiltInSubject {
  constructor(options: ChatOptions = {}) {
    super("chat", options);
  }
}

/** A container of `image`, or the local sandbox if there is none. The other fields grant access and set limits. */
export interface Sandbox {
  image?: string;
  allowRead?: readonly string[];
  allowWrite?: readonly string[];
  allowPorts?: readonly number[];
  allowNetwork?: boolean;
  maxMemoryMb?: number;
  maxProcesses?: number;
  maxCpus?: number;
}

interface ProgramOptions {
  args?: readonly string[];
  env?: Record<string, string>;
  passEnv?: readonly string[];
  sandbox?: Sandbox;
  captureFiles?: boolean;
}

export interface CliSubjectOptions extends ProgramOptions {
  resumeWith?: readonly string[];
  stdinPrompt?: boolean;
  transcript?: "stdout" | "events_stdout" | "claude_code" | "codex" | { atifFile: string } | { eventsFile: string };
}

/** Runs `program` once per trial, in a fresh work directory. */
export class CliSubject extends BuiltInSubject {
  constructor(program: string, options: CliSubjectOptions = {}) {
    super("program", { ...options, program });
  }
}

export interface CodingAgentOptions extends ProgramOptions {
  program?: string;
  withoutSandbox?: boolean;
}

/** Runs Claude Code on the target's model, in a sandbox. */
export class ClaudeCode extends BuiltInSubject {
  constructor(options: CodingAgentOptions = {}) {
    super("claude_code", options);
  }
}

/** Runs Codex on the target's model, in a sandbox. */
export class Codex extends BuiltInSubject {
  constructor(options: CodingAgentOptions = {}) {
    super("codex", options);
  }
}
