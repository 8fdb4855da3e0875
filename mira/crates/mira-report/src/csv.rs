//! CSV reports with one row per score. Cells are escaped so that spreadsheets do not evaluate them as formulas.

use std::io::{self, Write};

use super::ComparedRuns;
use mira_protocol::text::sanitize_text;
use mira_protocol::{ErrorKind, RunResult, Score, metadata_display};
use mira_runner::stats::Comparison;
use mira_runner::store::SavedRun;

const COLUMNS: &str = "eval,sample,target,params,trial,trials,seed,skipped,passed,aggregate,\
    scorer,score_value,score_pass,score_na,score_reason,\
    iterations,tool_calls,input_tokens,output_tokens,cache_read_tokens,reasoning_tokens,total_tokens,\
    cost_usd,duration_ms,time_to_first_token_ms,error,error_kind,final_response,input,expected";

const COMPARISON_COLUMNS: &str = "eval,target,group,finding,cases,samples,rate_a,rate_b,difference,low,high,\
    p_value,p_adjusted,latency_ms_a,latency_ms_b,cost_usd_a,cost_usd_b,standard_error,detectable";

/// Writes a row for each score. A trial with no score gets one row, whose `score_reason` is its cause.
pub fn write_csv(run: &SavedRun, out: &mut dyn Write) -> io::Result<()> {
    // The writer rescans the rest of a cell whenever its buffer fills, so a small buffer takes minutes on a long cell.
    let mut writer = csv::WriterBuilder::new().buffer_capacity(4 << 20).from_writer(out);
    writer.write_record(COLUMNS.split(',')).map_err(convert_csv_error)?;
    for row in &run.outcome.rows {
        let result = run.read_result(row)?;
        let (leading_cells, trailing_cells) = (format_trial_cells(&result), format_transcript_cells(&result));
        let mut scores: Vec<_> = result.scores.iter().map(format_score_cells).collect();
        if scores.is_empty() {
            scores.push(["", "", "", "", &result.causes().join("\n")].map(escape_cell));
        }
        for score in &scores {
            writer.write_record(leading_cells.iter().chain(score).chain(&trailing_cells)).map_err(convert_csv_error)?;
        }
    }
    writer.flush()
}

/// Writes a row for the whole comparison, and then one for each eval and target, and for each group.
pub fn write_comparison_csv(compared: &ComparedRuns<'_>, out: &mut dyn Write) -> io::Result<()> {
    let Comparison { overall, cells, groups, .. } = &compared.comparison;
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(COMPARISON_COLUMNS.split(',')).map_err(convert_csv_error)?;
    for contrast in [overall].into_iter().chain(cells).chain(groups) {
        let (change, cost, latency) = (&contrast.difference, contrast.cost_usd, contrast.latency_ms);
        let names =
            [&contrast.eval, &contrast.target, &contrast.group].map(|name| escape_cell(name.as_deref().unwrap_or("")));
        let row = (
            names,
            change.finding.label(),
            [change.cases, change.samples],
            [change.rate_a, change.rate_b, change.value, change.low, change.high, change.p_value, change.p_adjusted],
            [latency.a, latency.b],
            [cost.map(|cost| cost.a), cost.map(|cost| cost.b), change.standard_error, change.detectable],
        );
        writer.serialize(row).map_err(convert_csv_error)?;
    }
    writer.flush()
}

fn format_trial_cells(result: &RunResult) -> [String; 10] {
    let params: Vec<_> = result.params.iter().map(|(name, value)| format!("{name}={value}")).collect();
    [
        escape_cell(&result.eval),
        escape_cell(&result.sample),
        escape_cell(&result.target),
        escape_cell(&params.join(";")),
        result.trial.to_string(),
        result.trials.to_string(),
        format_optional(result.seed),
        result.skipped.to_string(),
        result.passed.to_string(),
        result.aggregate.to_string(),
    ]
}

fn format_score_cells(score: &Score) -> [String; 5] {
    [
        escape_cell(&score.scorer),
        score.value.to_string(),
        score.pass.to_string(),
        score.na.to_string(),
        escape_cell(&score.reason),
    ]
}

fn format_transcript_cells(RunResult { transcript, input, expected, .. }: &RunResult) -> [String; 15] {
    let usage = &transcript.usage;
    let error_kind = if transcript.error_kind == ErrorKind::Infra { "infra" } else { "subject" };
    [
        transcript.iterations.to_string(),
        transcript.tool_calls_count.to_string(),
        usage.input_tokens.to_string(),
        usage.output_tokens.to_string(),
        usage.cache_read_tokens.to_string(),
        usage.reasoning_tokens.to_string(),
        usage.total_tokens().to_string(),
        if transcript.cost_unknown { String::new() } else { usage.cost_usd.to_string() },
        transcript.timing.duration_ms.to_string(),
        format_optional(transcript.timing.time_to_first_token_ms),
        escape_cell(transcript.error.as_deref().unwrap_or_default()),
        transcript.error.as_ref().map_or("", |_| error_kind).to_owned(),
        escape_cell(&transcript.final_response),
        escape_cell(&input.join("\n")),
        escape_cell(&expected.as_ref().map(metadata_display).unwrap_or_default()),
    ]
}

fn format_optional(number: Option<u64>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

/// Prefixes an apostrophe if a spreadsheet would read `text` as a formula. Signed numbers are not escaped.
fn escape_cell(text: &str) -> String {
    let text = sanitize_text(text);
    let is_number = text.parse().is_ok_and(f64::is_finite);
    if text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number {
        format!("'{text}")
    } else {
        text.into_owned()
    }
}

/// Preserves the I/O error kind, which distinguishes a closed pipe from a full disk.
fn convert_csv_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
