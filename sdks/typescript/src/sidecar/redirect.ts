// Sends a trial's requests for its provider to its endpoint, so that an unchanged agent is metered and recorded.
//
// The official clients use `fetch`, and may have captured it already, so this wraps its dispatcher. Asynchronous
// context identifies the trial, so a client can be shared.

import { AsyncLocalStorage } from "node:async_hooks";

import type { Endpoint } from "../context.js";

const KEY_HEADERS = ["x-api-key", "x-goog-api-key", "api-key"];
/** The documented global through which undici, Node's `fetch`, finds its dispatcher. */
const GLOBAL_DISPATCHER = Symbol.for("undici.globalDispatcher.2");

interface DispatchOptions {
  origin: string | URL;
  path: string;
  headers: Record<string, string>;
}
type Dispatch = (options: DispatchOptions, handler: unknown) => boolean;

export const currentEndpoint = new AsyncLocalStorage<Endpoint>();

export function installRedirect(): void {
  // Node loads undici, which creates the dispatcher, on the first use of one of its classes.
  new Headers();
  const dispatcher = Reflect.get(globalThis, GLOBAL_DISPATCHER) as { dispatch: Dispatch };
  const dispatch = dispatcher.dispatch.bind(dispatcher);
  dispatcher.dispatch = (options, handler) => dispatch(redirectRequest(options), handler);
}

function redirectRequest(options: DispatchOptions): DispatchOptions {
  const endpoint = currentEndpoint.getStore();
  if (!endpoint?.providerUrl) return options;
  const [prefix, url] = [endpoint.providerUrl.replace(/\/*$/, "/"), new URL(options.origin).origin + options.path];
  if (!url.startsWith(prefix)) return options;
  const { origin, pathname, search } = new URL(`${endpoint.url}/${url.slice(prefix.length)}`);
  const headers = new Headers(options.headers);
  const keyHeader = KEY_HEADERS.find((name) => headers.has(name));
  headers.delete("authorization");
  headers.set(keyHeader ?? "authorization", keyHeader ? endpoint.key : `Bearer ${endpoint.key}`);
  return { ...options, origin, path: pathname + search, headers: Object.fromEntries(headers) };
}
