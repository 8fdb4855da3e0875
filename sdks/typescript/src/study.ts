// A study: a program that defines evals and runs them at a host's request.

import { writeSync } from "node:fs";
import { fileURLToPath } from "node:url";

import { Catalog } from "./catalog.js";
import { Channel, reserveStandardStreams } from "./channel.js";
import type { Eval, RegisteredEval } from "./eval.js";
import { getRecordingsDirectory, needsSidecar } from "./sidecar/definition.js";
import { startSidecar } from "./sidecar/program.js";
import { SidecarServer } from "./sidecar/server.js";
import { CAPABILITIES, StudyServer } from "./study-server.js";
import { VERSION, type Origin } from "./wire.js";

/** Time allowed for cleanup after `serve`, if an open socket or an abandoned subject keeps the process alive. */
const EXIT_TIMEOUT_MS = 200;

export interface StudyOptions {
  version?: string;
  /** The maximum number of samples listed in one message. */
  pageSize?: number;
}

/** A collection of evals, served to `cargo mira --study`. */
export class Study {
  readonly #evals: RegisteredEval[] = [];
  readonly #file: string;

  constructor(
    readonly name: string,
    private readonly options: StudyOptions = {},
  ) {
    this.#file = getCallerOrigin(new Error()).file ?? "";
  }

  /** Registers an eval. Validation errors are reported when a host lists it, and the other evals still run. */
  eval(definition: Eval): this {
    this.#evals.push({ definition, origin: getCallerOrigin(new Error()) });
    return this;
  }

  /** Handles the host's requests until stdin closes, then exits. Redirects the program's stdout to stderr. */
  async serve(): Promise<void> {
    const { version, pageSize = 1000 } = this.options;
    const initializeResult = {
      protocol_version: VERSION,
      study: this.name,
      study_version: version,
      evals: new Set(this.#evals.map(({ definition }) => definition.name)).size,
      capabilities: CAPABILITIES,
    };
    const streams = reserveStandardStreams();
    // Makes the host wait for slow datasets, which determine whether the study needs the sidecar.
    if ("MIRA_PROGRAM" in process.env) writeSync(streams.output, '{"method":"loading"}\n');
    const catalog = new Catalog(this.#evals, Math.max(pageSize, 1));
    const recordingsDirectory = getRecordingsDirectory(this.name, this.#file);
    if (needsSidecar(catalog, recordingsDirectory)) {
      const [channel, exitCode] = await startSidecar(streams);
      await new SidecarServer(channel, catalog).serveStudy(this.name, version, recordingsDirectory);
      process.exitCode = await exitCode;
    } else {
      await new StudyServer(Channel.forHost(streams.openInput(), streams.output), initializeResult, catalog).serve();
    }
    setTimeout(() => process.exit(), EXIT_TIMEOUT_MS).unref();
  }
}

/** Returns the source location of the call to the function that created the error. */
function getCallerOrigin({ stack = "" }: Error): Origin {
  const [, file = "", line = 0] = /(?:\(|at (?!.*\())(.+):(\d+):\d+\)?$/.exec(stack.split("\n")[2] ?? "") ?? [];
  return { file: file.startsWith("file:") ? fileURLToPath(file) : file, line: Number(line) };
}
