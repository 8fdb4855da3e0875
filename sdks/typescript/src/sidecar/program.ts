// Finds the `mira` program, and starts it as the study's sidecar.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer, type AddressInfo, type Socket } from "node:net";
import { fileURLToPath } from "node:url";

import { Channel, type HostStreams } from "../channel.js";
import { StudyError } from "../errors.js";
import { isObject, tryParseJson } from "../json.js";

const PROTOCOL_VERSION = 1;

/** Returns the program that the host names, or else the one installed with this package. */
export function findProgram(): string {
  const packaged = fileURLToPath(
    new URL(`../../bin/mira${process.platform === "win32" ? ".exe" : ""}`, import.meta.url),
  );
  const program = process.env.MIRA_PROGRAM || (existsSync(packaged) ? packaged : undefined);
  if (program) return program;
  throw new StudyError(
    "this study needs the `mira` program; run it with `mira --study`, or set MIRA_PROGRAM to its path",
  );
}

/** Starts the sidecar on the host's streams. Returns the private channel to it, and its eventual exit code. */
export async function startSidecar({ input, output }: HostStreams): Promise<[Channel, Promise<number>]> {
  const [program, token, listener] = [findProgram(), randomUUID(), createServer({ noDelay: true })];
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const env = { ...process.env, MIRA_SIDECAR: `${(listener.address() as AddressInfo).port} ${token}` };
  const child = spawn(program, ["sidecar"], { stdio: [input, output, 2], env });
  const exitCode = once(child, "exit").then(([code]: unknown[]) => (typeof code === "number" ? code : 1));
  const { promise, resolve, reject } = Promise.withResolvers<Socket>();
  exitCode.then(
    (code) => reject(new StudyError(`\`${program} sidecar\` exited with ${code}; install a current \`mira\` program`)),
    reject,
  );
  listener.on("connection", (socket) => {
    socket.on("error", () => socket.destroy());
    socket.once("data", (line) => {
      const greeting = tryParseJson(line.toString());
      if (!isObject(greeting) || greeting.token !== token) socket.destroy();
      else if (greeting.version === PROTOCOL_VERSION) resolve(socket);
      else reject(new StudyError(`${program} and this SDK are from different releases; install both from one`));
    });
  });
  return [Channel.forSidecar(await promise.finally(() => listener.close())), exitCode];
}
