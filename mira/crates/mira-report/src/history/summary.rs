//! `summary.json`: the few figures of a run that `history` reads instead of its results.

use std::{fs, io};

use mira_protocol::key::{fingerprint, params_suffix};
use mira_protocol::secrets::to_json;
use mira_runner::rules::{CaseOutcome, Counts, Outcome};
use mira_runner::stats::{Statistics, SummaryStatistics};
use mira_runner::store::{RunDirectory, RunMeta, SavedRun, StoreError, write_atomically};
use serde::{Deserialize, Serialize};

/// The name of a run's summary file. It is derived from the results, and rebuilt if it is missing or stale.
pub const SUMMARY_FILE: &str = "summary.json";
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct HistorySummary {
    format: u32,
    /// Fingerprint of the end time and totals in `meta.json`, which change when the run is resumed.
    meta_fingerprint: String,
    /// Fingerprint of the source files, if the run recorded them.
    pub sources_fingerprint: Option<String>,
    /// The cells that have a scored trial.
    pub cells: Vec<CellSummary>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct CellSummary {
    pub eval: String,
    pub target: String,
    /// Whether any trial was replayed from a recording.
    pub replayed: bool,
    pub scorers_fingerprint: String,
    pub model_fingerprint: String,
    pub metrics: CellMetrics,
    /// The cases that have a scored trial. Those of one sample are adjacent.
    pub cases: Vec<CaseSummary>,
}

/// The figures of one eval on one target in one run. Counts are in trials.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct CellMetrics {
    #[serde(flatten)]
    pub counts: Counts,
    pub pass_rate: RateEstimate,
    /// The mean cost per trial; `None` if that of any trial is unknown.
    pub cost_usd: Option<f64>,
    /// The median duration of a trial.
    pub latency_ms: f64,
}

/// A pass rate and its 95% confidence interval.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct RateEstimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// The sample id, the axis suffix of the key, a hash of the input (0 if unknown), and the passed and failed counts.
#[derive(Serialize, Deserialize)]
pub(super) struct CaseSummary(pub String, pub String, pub u32, pub u32, pub u32);

/// Writes the summary of `run` to its directory.
pub fn save_history_summary(run: &SavedRun) -> Result<(), StoreError> {
    HistorySummary::from_run(run).save(&run.directory)
}

impl HistorySummary {
    /// Reads the summary of a finished run. If it is missing or stale, builds it from the results and saves it.
    pub fn load(directory: &RunDirectory, meta: &RunMeta) -> Result<Self, StoreError> {
        let text = fs::read_to_string(directory.path().join(SUMMARY_FILE)).unwrap_or_default();
        if let Ok(summary) = serde_json::from_str::<Self>(&text)
            && (summary.format, &summary.meta_fingerprint) == (FORMAT_VERSION, &compute_meta_fingerprint(meta))
        {
            return Ok(summary);
        }
        let summary = Self::from_run(&SavedRun::read(directory.clone(), meta.clone(), None)?);
        // A read-only run is summarized again the next time.
        let _ = summary.save(directory);
        Ok(summary)
    }

    fn from_run(run: &SavedRun) -> Self {
        let outcome = &run.outcome;
        let cells =
            outcome.cells.iter().zip(Statistics::from_outcome(outcome).cells).filter_map(|(cell, statistics)| {
                let eval = outcome.evals.iter().find(|eval| eval.name == cell.eval)?;
                let target = eval.targets.iter().find(|target| target.label == cell.target)?;
                let cases = || cell.case_indexes.iter().map(|index| &outcome.cases[*index]);
                Some(CellSummary {
                    eval: cell.eval.clone(),
                    target: cell.target.clone(),
                    replayed: cases().flat_map(|case| outcome.get_trials(case)).any(|row| row.replayed),
                    scorers_fingerprint: fingerprint(&eval.scorers),
                    model_fingerprint: fingerprint(&(&target.provider, &target.model, &target.base_url_fingerprint)),
                    metrics: CellMetrics::from_statistics(&statistics)?,
                    cases: cases().filter_map(|case| summarize_case(outcome, case)).collect(),
                })
            });
        let sources = run.directory.read_sources().ok().flatten().filter(|sources| !sources.files.is_empty());
        Self {
            format: FORMAT_VERSION,
            meta_fingerprint: compute_meta_fingerprint(&run.meta),
            sources_fingerprint: sources.map(|sources| fingerprint(&sources.files)),
            cells: cells.collect(),
        }
    }

    fn save(&self, directory: &RunDirectory) -> Result<(), StoreError> {
        let write = |out: &mut dyn io::Write| writeln!(out, "{}", to_json(self));
        write_atomically(&directory.path().join(SUMMARY_FILE), write)
    }
}

impl CellMetrics {
    fn from_statistics(statistics: &SummaryStatistics) -> Option<Self> {
        let rate = statistics.pass_rate?;
        Some(Self {
            counts: statistics.counts,
            pass_rate: RateEstimate { value: rate.value, low: rate.low, high: rate.high },
            cost_usd: statistics.cost_usd.filter(|_| statistics.cost_unknown == 0).map(|cost| cost.mean),
            latency_ms: statistics.latency_ms?.p50,
        })
    }
}

fn summarize_case(outcome: &Outcome, case: &CaseOutcome) -> Option<CaseSummary> {
    let rows = outcome.get_trials(case);
    let Counts { passed, failed, .. } = rows.iter().map(|row| row.verdict).collect();
    let input_hash = rows.iter().find_map(|row| row.sample_identity.get_input_hash()).unwrap_or(0);
    let (sample, axes) = (rows[0].sample.to_string(), params_suffix(&rows[0].params));
    (passed + failed > 0).then_some(CaseSummary(sample, axes, input_hash as u32, passed as u32, failed as u32))
}

fn compute_meta_fingerprint(meta: &RunMeta) -> String {
    fingerprint(&(meta.finished_unix, &meta.summary))
}
