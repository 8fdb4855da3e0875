// Renders a transcript as a conversation: messages, reasoning, tool calls with their results, and subagents.

import { renderDisclosure, renderPairs } from "./components.js";
import { h } from "./dom.js";
import { indentJson, pluralize } from "./format.js";

const PREVIEW_LENGTH = 300;
/** A system prompt that is longer than this is collapsed initially. */
const MAX_EXPANDED_PROMPT_LENGTH = 300;
const MIN_OUTLINE_CALLS = 4;

/**
 * Returns `turns`, each with its `speaker`, `step` and `element`, and `calls`, each with its `tool`, `element` and the
 * `stepNumber` of the top-level step that contains it.
 */
export function renderConversation({ input = [], attachments, steps = [], subagents = [], response }) {
  const calls = [];
  const inputSpeaker = steps.some((step) => "user" in step) ? "input" : "user";
  const turns = [
    ...input.map((text) => createMessageTurn(inputSpeaker, text)),
    attachments && createMessageTurn("user", attachments, input.length > 0),
    ...createStepTurns(steps, (index) => ({ calls, stepNumber: index + 1, isNested: false })),
    ...subagents.map((subagent) => ({
      speaker: "subagent",
      step: { agent: subagent.name },
      element: renderSubagent(subagent, { calls }),
    })),
    response != null && createMessageTurn("agent", response),
  ];
  return { turns: turns.filter(Boolean), calls };
}

/** Renders a link to each of the agent's tool calls, or returns `false` if there are few. Repeats share a link. */
export function renderOutline(calls) {
  const ownCalls = calls.filter((call) => !call.isNested);
  const entries = [];
  for (const call of ownCalls) {
    const tone = call.element.matches(".flagged, :has(.result-preview.fail)") ? "fail" : "neutral";
    const previous = entries.at(-1);
    if (previous?.call.tool === call.tool && previous.tone === tone) previous.count++;
    else entries.push({ call, tone, count: 1 });
  }
  const renderLink = ({ call, tone, count }) =>
    h(
      `button.${tone}`,
      { onclick: () => revealCall(call), title: call.element.querySelector(".preview").textContent },
      h("span.muted", `${call.stepNumber} `),
      call.tool,
      count > 1 && h("span.muted", ` ×${count}`),
    );
  return (
    ownCalls.length >= MIN_OUTLINE_CALLS && h("nav.outline", { "aria-label": "Tool calls" }, entries.map(renderLink))
  );
}

/** Expands `call` and the subagents that contain it, scrolls to it and focuses it. */
export function revealCall({ element }) {
  for (let parent = element; parent; parent = parent.parentElement.closest("details")) parent.open = true;
  element.firstChild.scrollIntoView({ block: "center", inline: "nearest" });
  element.firstChild.focus({ preventScroll: true });
}

const getSpeaker = (step) => ["system", "user", "agent"].find((speaker) => speaker in step);

function createMessageTurn(speaker, message, isContinuation) {
  const content = message.length === 0 ? h("p.muted", "(empty)") : renderContent(message, "p");
  return {
    speaker,
    step: { [speaker]: message },
    element: renderTurn(speaker, { isContinuation }, h("div.message", content)),
  };
}

/** `getContext` returns, for the index of a step, the fields of its call records and the list that collects them. */
function createStepTurns(steps, getContext) {
  return steps.map((step, index) => {
    const [speaker, context] = [getSpeaker(step), getContext(index)];
    const message = step[speaker];
    const isLongPrompt =
      speaker === "system" && typeof message === "string" && message.length > MAX_EXPANDED_PROMPT_LENGTH;
    const element = renderTurn(
      speaker,
      { number: index + 1, isContinuation: index > 0 && getSpeaker(steps[index - 1]) === speaker },
      step.reasoning && renderCollapsedText("reasoning", step.reasoning),
      isLongPrompt
        ? renderCollapsedText("prompt", message)
        : message !== "" && h("div.message", renderContent(message, "p")),
      step.calls?.map((call) => renderCall(call, context)),
      step.usage && h("small.muted", step.usage),
    );
    return { speaker, step, element };
  });
}

const renderTurn = (speaker, { number, isContinuation }, ...body) =>
  h(
    `div.turn.${speaker}.${isContinuation ? "continuation" : ""}`,
    h("span.speaker", number && h("span.step-number", number), h("span", speaker)),
    h("div.turn-body", body),
  );

export const renderPreview = (text) => h("span.preview", text.slice(0, PREVIEW_LENGTH));

const renderCollapsedText = (className, text) =>
  renderDisclosure(className, renderPreview(text), h("p.searchable", text));

function renderCall({ tool, arguments: pairs = [], result, subagents = [] }, { calls, ...context }) {
  const formatArgument = ([name, value]) => `${name && `${name}: `}${value.slice(0, PREVIEW_LENGTH)}`;
  const resultPreview = typeof result === "string" ? result.slice(0, PREVIEW_LENGTH) || "(empty)" : result && "media";
  const isError = /^\W*(\w*error|exception|traceback|fatal)\b/i.test(resultPreview ?? "");
  const summary = [
    h("b.searchable", tool ?? "observation"),
    renderPreview(pairs.map(formatArgument).join(", ")),
    resultPreview && h(`span.preview.result-preview.${isError ? "fail" : ""}`, `↳ ${resultPreview}`),
  ];
  const body = [renderPairs(pairs), result != null && h("div.result", renderContent(result, "pre", indentJson))];
  const element = renderDisclosure("call", summary, body, typeof result === "object");
  if (tool != null) calls.push({ tool, element, ...context });
  return [element, subagents.map((subagent) => renderSubagent(subagent, { calls, ...context }))];
}

function renderSubagent({ name, steps, subagents = [] }, parentContext) {
  const context = { ...parentContext, isNested: true };
  const summary = [h("b", "subagent ", h("span.searchable", name)), h("span.muted", pluralize(steps.length, "step"))];
  const turns = createStepTurns(steps, () => context).map((turn) => turn.element);
  const nestedSubagents = subagents.map((subagent) => renderSubagent(subagent, context));
  return renderDisclosure("subagent", summary, h("div.turns", turns, nestedSubagents), true);
}

function renderContent(content, tag, formatText = (text) => text) {
  if (typeof content === "string") return h(`${tag}.searchable`, formatText(content));
  return Array.isArray(content) ? content.map((part) => renderContent(part, tag, formatText)) : renderMedia(content);
}

/** Only embedded data is displayed. A URI is shown as text, and never fetched or linked. */
function renderMedia({ media_type: mediaType, data, uri }) {
  const [, kind] = /^(image|audio)\/[\w.+-]+$/.exec(mediaType) ?? [];
  if (!kind || data == null) return h("p.muted", `[${mediaType}${uri == null ? "" : `: ${uri}`}]`);
  const src = `data:${mediaType};base64,${data}`;
  return kind === "image" ? h("img", { src, alt: `Image (${mediaType})` }) : h("audio", { src, controls: "" });
}
