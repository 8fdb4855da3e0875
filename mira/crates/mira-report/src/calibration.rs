//! The report of `calibrate`, in the terminal, JSON, Markdown and HTML.

use std::io::{self, Write};

use crate::sections::Section;
use mira_protocol::secrets::to_json;
use mira_protocol::text::{pluralize, truncate_text};
use mira_runner::rules::Exit;
use mira_runner::stats::PassRate;
use mira_runner::stats::calibration::{CalibratedRates, Calibration, Disagreement};
use mira_runner::stats::formatting::format_percent;
use mira_runner::store::SavedRun;

const MAX_REASON_LENGTH: usize = 160;

/// Writes `calibration` with ANSI colour codes, which the caller strips if colour is disabled.
pub fn render_calibration_terminal(calibration: &Calibration, with_cases: bool, out: &mut dyn Write) -> io::Result<()> {
    crate::terminal::write_sections(&build_sections(calibration, with_cases), out)
}

/// Writes `calibration` as one JSON object.
pub fn write_calibration_json(calibration: &Calibration, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", to_json(calibration))
}

/// Writes `calibration` for a pull-request comment.
pub fn write_calibration_markdown(calibration: &Calibration, out: &mut dyn Write) -> io::Result<()> {
    crate::markdown::write_sections("calibration", &build_sections(calibration, true), out)
}

/// Writes the HTML report of `run`, with `calibration` in its overview.
pub fn write_calibration_html(calibration: &Calibration, run: &SavedRun, out: &mut dyn Write) -> io::Result<()> {
    crate::html::write_html_with_sections(run, build_sections(calibration, true), out)
}

fn build_sections(calibration: &Calibration, with_cases: bool) -> Vec<Section> {
    let matrix = calibration.confusion_matrix;
    let matrix_rows = [
        ["labelled pass".to_owned(), matrix.true_passes.to_string(), matrix.false_failures.to_string()].into(),
        ["labelled fail".to_owned(), matrix.false_passes.to_string(), matrix.true_failures.to_string()].into(),
    ];
    let agreement = Section::from_rows("Agreement", &["", "judge passed", "judge failed"], matrix_rows);

    let cells = calibration.cells.iter().map(|(name, rates)| format_rates_row(name, rates));
    let rate_rows = cells.chain([format_rates_row("overall", &calibration.rates)]);
    let rate_header = ["", "trials", "judge", "labels alone", "corrected"];
    let rates = Section::from_rows("Pass rate (95% interval)", &rate_header, rate_rows);

    let format_disagreement = |Disagreement { key, label_pass, reason, note, .. }: &Disagreement| {
        let kind = if *label_pass { "false failure" } else { "false pass" };
        vec![
            key.clone(),
            kind.to_owned(),
            truncate_text(reason, MAX_REASON_LENGTH),
            truncate_text(note, MAX_REASON_LENGTH),
        ]
    };
    let disagreements = Section::from_rows(
        format!("Disagreements ({})", calibration.disagreements.len()),
        &["trial", "error", "judge's reason", "note"],
        calibration.disagreements.iter().filter(|_| with_cases).map(format_disagreement),
    );
    [agreement.map(|section| section.with_note(format_summary(calibration))), rates, disagreements]
        .into_iter()
        .flatten()
        .collect()
}

fn format_summary(calibration: &Calibration) -> String {
    let format_agreement = |Calibration { agreement, kappa, labels, .. }: &Calibration| {
        let kappa = kappa
            .map_or("undefined, since all labels and verdicts are the same".to_owned(), |kappa| format!("{kappa:.4}"));
        format!("{} of {} (kappa {kappa})", format_percent(*agreement), pluralize(labels.used, "label"))
    };
    let mut sentences = vec![format!("{} agrees with {}.", calibration.scorer, format_agreement(calibration))];
    sentences.extend(calibration.previous.iter().map(|previous| {
        format!("In the run {}, the judge agreed with {}.", previous.run_id, format_agreement(previous))
    }));
    let counts = calibration.labels;
    if counts.changed + counts.unmatched + counts.not_judged > 0 {
        sentences.push(format!("Labels: {counts}."));
    }
    sentences.extend(calibration.min_kappa.map(|min_kappa| match calibration.exit_status() {
        Exit::Success => format!("--min-kappa {min_kappa} passed."),
        Exit::Failed => format!("--min-kappa {min_kappa} failed."),
        _ => format!("--min-kappa {min_kappa} is inconclusive; label both passes and failures."),
    }));
    sentences.join(" ")
}

fn format_rates_row(name: &str, rates: &CalibratedRates) -> Vec<String> {
    let format_estimate =
        |value, low, high| format!("{} ({} to {})", format_percent(value), format_percent(low), format_percent(high));
    let format_rate =
        |rate: Option<PassRate>| rate.map_or("—".to_owned(), |rate| format_estimate(rate.value, rate.low, rate.high));
    let corrected = rates.corrected_pass_rate.map(|rate| format_estimate(rate.value, rate.low, rate.high));
    let corrected = corrected.or(rates.not_corrected.map(|cause| format!("none: {cause}"))).unwrap_or_default();
    vec![
        name.to_owned(),
        rates.judged_trials.to_string(),
        format_rate(rates.judge_pass_rate),
        format_rate(rates.label_pass_rate),
        corrected,
    ]
}
