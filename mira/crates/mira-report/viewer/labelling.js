// The labelling screen: one trial of a random sample at a time, with its scores hidden until it has a label.

import { renderCaseHeading } from "./case.js";
import { renderIconButton, renderNotice } from "./components.js";
import { findCase, getTrialDetail, getTrialKey, report } from "./data.js";
import { getElement, h } from "./dom.js";
import { formatInteger, pluralize } from "./format.js";
import { exportLabels, getLabel, getLabellingOrder, isLabelled, loadLabels, updateLabel } from "./labels.js";
import { NO_CASE, buildLink, getState, navigate } from "./state.js";
import { renderSingleTrial, renderTrialParts } from "./trial.js";

/** A run in progress would give a sample of only its fastest trials. */
export const canLabel = () =>
  !report.isComparison &&
  !report.overview.is_running &&
  report.overview.summary.scored > 0 &&
  !report.omissions.unlisted_cases;

/**
 * Returns the index in the labelling order that `view.label` selects, which counts from 1. It is at most the index of
 * the first unlabelled trial, because skipping trials would bias the sample.
 */
function getPosition(view) {
  const trials = getLabellingOrder();
  const unlabelledIndex = trials.findIndex((trial) => !isLabelled(trial));
  const maxIndex = unlabelledIndex < 0 ? trials.length - 1 : unlabelledIndex;
  return Math.max(0, Math.min((parseInt(view.label) || Infinity) - 1, maxIndex));
}

const getOpenTrial = () => getLabellingOrder()[getPosition(getState())];

export function startLabelling() {
  if (!canLabel()) return;
  loadLabels();
  navigate({ ...NO_CASE, label: getPosition({}) + 1 });
}

export function buildLabellingScreen(view) {
  const isPersistent = loadLabels();
  const [trials, position] = [getLabellingOrder(), getPosition(view)];
  const [trial, labelCount] = [trials[position], trials.filter(isLabelled).length];
  const toolbar = [
    h("a.button", { href: buildLink(NO_CASE), title: "Stop labelling (Esc)" }, "← Back"),
    renderIconButton("↑", "Previous trial", "k", () => openAdjacentSample(-1)),
    h(
      "span.muted",
      { id: "label-progress" },
      `Trial ${position + 1} of ${formatInteger(trials.length)} · ${pluralize(labelCount, "label")}`,
    ),
    h("span.spacer"),
    h(
      "button",
      { onclick: exportLabels, disabled: labelCount === 0 && "", title: "Download the labels (x)" },
      "Export",
    ),
  ];
  const renderContent = () => [
    renderCaseHeading(findCase(trial.caseKey)),
    !isPersistent &&
      renderNotice("na", "This browser does not store the labels.", "Export them before leaving the page."),
    labelCount === 0 && renderNotice("neutral", "", renderInstructions()),
    !isLabelled(trial) && renderScorerNames(trial),
    renderSingleTrial(renderTrialParts(trial, { hideVerdict: !isLabelled(trial) })),
  ];
  return {
    title: "Labelling",
    positionKey: `label ${getTrialKey(trial)} ${isLabelled(trial)}`,
    toolbar,
    renderContent,
    footer: renderLabelForm(trial, position + 1 < trials.length),
  };
}

const renderInstructions = () => [
  "Trials are shown in random order, and their scores appear once you have labelled them. Label 30 or more, export the labels, and run:\n",
  h("code", `cargo mira calibrate ${report.overview.run_id} --labels FILE --scorer NAME`),
];

function renderScorerNames(trial) {
  const names = getTrialDetail(trial)?.scores?.map((score) => score.name) ?? [];
  return names.length > 0 && h("p.muted.scorer-names", "Scores hidden: ", h("code", names.join(", ")));
}

function renderLabelForm(trial, hasNext) {
  const { pass, note = "" } = getLabel(trial) ?? {};
  const renderChoice = (value, label, key) =>
    h(
      `button.choice.${value ? "pass" : "fail"}`,
      { "aria-pressed": `${pass === value}`, onclick: () => labelOpenTrial(value) },
      label,
      h("kbd", key),
    );
  const oninput = (event) => updateLabel(trial, { note: event.target.value });
  return [
    renderChoice(true, "Pass", "p"),
    renderChoice(false, "Fail", "f"),
    h("input", { id: "note", value: note, placeholder: "Note (n)", "aria-label": "Note", oninput }),
    h(
      "button.choice",
      { onclick: () => openAdjacentSample(1), disabled: (pass == null || !hasNext) && "" },
      "Next",
      h("kbd", "j"),
    ),
  ];
}

export function labelOpenTrial(pass) {
  const label = getPosition(getState()) + 1;
  updateLabel(getOpenTrial(), { pass });
  navigate({ label }, { replace: true });
}

export function openAdjacentSample(direction) {
  const requested = Math.max(1, getPosition(getState()) + 1 + direction);
  navigate({ label: getPosition({ label: requested }) + 1 }, { replace: true });
}

export const focusNote = () => getElement("note").focus();
