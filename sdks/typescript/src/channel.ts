// The study's protocol transport, isolated from the subjects' standard streams.

import { closeSync, constants, fstatSync, openSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { devNull } from "node:os";
import { Readable } from "node:stream";

import { StudyError } from "./errors.js";
import { SecretMasker } from "./secrets.js";

const MAX_LINE_MIB = 128;

/** The file descriptors of the real stdin and stdout. */
export interface HostStreams {
  input: number;
  output: number;
}

/** Reserves stdin and stdout for the protocol. For all other code, stdin is then empty and stdout goes to stderr. */
export function reserveStandardStreams(): HostStreams & { openInput: () => Readable } {
  const input = movePipe(0, constants.O_RDONLY | constants.O_NONBLOCK, () => openSync(devNull, "r"));
  const stdin = input === 0 ? process.stdin : undefined;
  const output = movePipe(
    1,
    constants.O_WRONLY,
    () => tryOrUndefined(() => openSync("/dev/fd/2", "a")) ?? openSync(devNull, "w"),
  );
  Object.defineProperty(process, "stdin", { value: Readable.from([]), configurable: true });
  process.stdout.write = process.stderr.write.bind(process.stderr);
  // Terminate any partial line that was already written to stdout.
  writeAll(output, Buffer.from("\n"));
  return { input, output, openInput: () => stdin ?? new Socket({ fd: input, readable: true, writable: false }) };
}

/** Exchanges one JSON message per line. */
export class Channel {
  private constructor(
    private readonly input: Readable,
    private readonly write: (line: Buffer) => void,
    private readonly toJson: (message: object) => string,
  ) {}

  /** Writes synchronously, so that code that blocks the event loop afterwards cannot delay a message. */
  static forHost(input: Readable, output: number): Channel {
    return new Channel(
      input,
      (line) => writeAll(output, line),
      (message) => new SecretMasker().toJson(message),
    );
  }

  /** The sidecar's scorers need the real text. It masks secrets before they reach the host. */
  static forSidecar(socket: Socket): Channel {
    return new Channel(socket, (line) => void socket.write(line), JSON.stringify);
  }

  /** Calls `receive` with each line until stdin closes. `readline` would also split at U+2028, which JSON allows. */
  readLines(receive: (line: string) => void): Promise<void> {
    let partial = "";
    this.input.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = chunk.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? "";
      lines.forEach(receive);
    });
    return new Promise((resolve) => this.input.on("error", resolve).on("end", () => resolve(receive(partial))));
  }

  /** Sends a message that only repeats the peer's own text, and so needs no scan of the environment for secrets. */
  sendUnmasked(message: object): void {
    this.write(Buffer.from(JSON.stringify(message) + "\n"));
  }

  send(message: object): void {
    const line = Buffer.from(this.toJson(message) + "\n");
    // An oversized line would make the host abort the whole study; fail only this request.
    if (line.length >= MAX_LINE_MIB << 20) {
      throw new StudyError(`the answer has ${line.length >> 20} MiB, and the limit is ${MAX_LINE_MIB} MiB`);
    }
    this.write(line);
  }
}

function writeAll(descriptor: number, line: Buffer): void {
  for (let rest = line; rest.length > 0;) {
    try {
      rest = rest.subarray(writeSync(descriptor, rest));
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code === "EPIPE") process.exit(0);
      if (code !== "EAGAIN") throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
  }
}

/**
 * Moves a pipe to a new file descriptor and opens a replacement at `descriptor`, so that child processes and native
 * code cannot use it. Node has no `dup2`, but `/dev/fd` reopens a pipe, and `open` returns the lowest free number.
 */
function movePipe(descriptor: number, flags: number, openReplacement: () => number): number {
  const moved = tryOrUndefined(() =>
    fstatSync(descriptor).isFIFO() ? openSync(`/dev/fd/${descriptor}`, flags) : undefined,
  );
  if (moved === undefined) return descriptor;
  closeSync(descriptor);
  openReplacement();
  return moved;
}

function tryOrUndefined<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
