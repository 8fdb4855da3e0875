//! The pass rate, cost and latency of each eval on each target over saved runs, with its changes and flaky cases.

mod series;
mod summary;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use mira_protocol::key::stable_hash;
use mira_protocol::secrets::to_json;
use mira_runner::stats::Finding;
use mira_runner::stats::formatting::{format_dollars, format_duration, format_p_value, format_percent};
use mira_runner::store::{Derivation, RunDirectory, RunMeta, StoreError, map_in_parallel};
use serde::Serialize;

use self::series::SeriesBuilder;
use self::summary::{CellMetrics, HistorySummary};
pub use self::summary::{SUMMARY_FILE, save_history_summary};

/// The format version of history JSON.
const FORMAT_VERSION: u32 = 1;

/// The results of a sequence of runs.
#[derive(Debug, Serialize)]
pub struct History {
    format: u32,
    /// The runs, oldest first.
    pub(crate) runs: Vec<HistoryRun>,
    pub(crate) series: Vec<Series>,
    /// The most frequently flaky cases first.
    pub(crate) flaky: Vec<FlakyCase>,
    /// The errors of the runs that could not be read.
    #[serde(skip)]
    pub errors: Vec<StoreError>,
}

#[derive(Debug, Serialize)]
pub(crate) struct HistoryRun {
    pub run_id: String,
    pub started_unix: u64,
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// Whether there were uncommitted changes.
    pub dirty: bool,
    #[serde(skip)]
    pub directory: RunDirectory,
}

/// One eval on one target. Replayed and live results are separate series.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Series {
    pub eval: String,
    pub target: String,
    pub replayed: bool,
    pub points: Vec<Point>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Point {
    /// An index into [`History::runs`].
    pub run: usize,
    #[serde(flatten)]
    pub metrics: CellMetrics,
    /// Whether the scorers differ from those of the previous point.
    pub scorers_changed: bool,
}

/// A significant change of the pass rate. The rates are those of a [`ChangePoint`](mira_runner::stats::ChangePoint).
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Change {
    /// The index of the first point after the change.
    pub point: usize,
    pub run_id: String,
    pub commit: Option<String>,
    pub previous_run_id: String,
    pub previous_commit: Option<String>,
    pub finding: Finding,
    pub rate_before: f64,
    pub rate_after: f64,
    pub p_adjusted: f64,
}

/// A case that both passed and failed on unchanged code. The counts cover the versions of the code on which it did.
#[derive(Debug, Default, Serialize)]
pub(crate) struct FlakyCase {
    pub case_key: String,
    pub replayed: bool,
    pub passed: usize,
    pub failed: usize,
    pub code_versions: usize,
    /// An index into [`History::runs`].
    pub last_failed_run: usize,
}

impl History {
    /// Returns whether the run is complete, is no partition or treatment, and repeats no transcript of another run.
    pub fn accepts_run(meta: &RunMeta) -> bool {
        let is_independent = !matches!(meta.derived, Some(Derivation::Scored(_) | Derivation::Failed(_)));
        meta.is_complete() && is_independent && meta.partition.is_none() && meta.label.is_none()
    }

    /// Reads the summaries of `runs`, which are in chronological order. Keeps the cells whose `eval@target` contains
    /// `filter`.
    pub fn load(runs: &[(RunDirectory, RunMeta)], filter: &str) -> Self {
        let (mut builders, mut history_runs, mut errors) = (BTreeMap::new(), Vec::new(), Vec::new());
        let load_summary = |index: usize| HistorySummary::load(&runs[index].0, &runs[index].1);
        let get_heap_size = |summary: &Result<HistorySummary, _>| {
            summary.iter().flat_map(|summary| &summary.cells).map(|cell| size_of_val(&cell.cases[..])).sum()
        };
        map_in_parallel(runs.len(), load_summary, get_heap_size, |summaries| {
            for ((directory, meta), summary) in runs.iter().zip(summaries) {
                let Ok(mut summary) = summary.map_err(|error| errors.push(error)) else { continue };
                summary.cells.retain(|cell| format!("{}@{}", cell.eval, cell.target).contains(filter));
                let (run, run_index) = (HistoryRun::new(directory, meta), history_runs.len());
                let commit = run.commit.as_ref().filter(|_| !run.dirty);
                let code = commit.or(summary.sources_fingerprint.as_ref()).filter(|_| !meta.mixed);
                let code_hash = stable_hash(&(code.unwrap_or(&run.run_id), &meta.env));
                history_runs.extend((!summary.cells.is_empty()).then_some(run));
                for cell in summary.cells {
                    let builder = builders.entry((cell.eval.clone(), cell.target.clone(), cell.replayed));
                    builder.or_insert_with(|| SeriesBuilder::new(&cell)).add_cell(run_index, code_hash, cell);
                }
            }
        });
        let series = builders.values().map(|builder| builder.build_series(&history_runs, builders.len())).collect();
        let mut flaky: Vec<_> = builders.values().flat_map(SeriesBuilder::find_flaky_cases).collect();
        flaky.sort_by_key(|case| Reverse((case.code_versions, case.passed.min(case.failed))));
        Self { format: FORMAT_VERSION, runs: history_runs, series, flaky, errors }
    }

    /// Returns whether no run scored a selected cell.
    pub fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    /// Removes the series, so that reports contain only the flaky cases.
    pub fn retain_only_flaky_cases(&mut self) {
        self.series.clear();
    }
}

/// Writes `history` as one JSON object.
pub fn write_history_json(history: &History, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", to_json(history))
}

impl HistoryRun {
    fn new(directory: &RunDirectory, meta: &RunMeta) -> Self {
        let git = meta.environment.as_ref().and_then(|environment| environment.git.as_ref());
        Self {
            run_id: meta.run_id.clone(),
            started_unix: meta.started_unix,
            commit: git.map(|git| git.commit.clone()).filter(|commit| !commit.is_empty()),
            branch: git.and_then(|git| git.branch.clone()),
            dirty: git.is_some_and(|git| git.dirty),
            directory: directory.clone(),
        }
    }

    /// Formats the checkout as `main@1a2b3c4`, followed by `+` if it had uncommitted changes.
    pub fn format_checkout(&self) -> String {
        let Some(commit) = &self.commit else { return String::new() };
        format!("{}@{commit:.7}{}", self.branch.as_deref().unwrap_or_default(), if self.dirty { "+" } else { "" })
    }
}

impl Series {
    pub fn format_name(&self) -> String {
        format!("{}@{}{}", self.eval, self.target, if self.replayed { " (replayed)" } else { "" })
    }

    /// Formats `change`: `worse at commit 1a2b3c4: 85.0% → 60.0% (corrected p < 0.0001)`.
    pub fn format_change(&self, change: &Change, runs: &[HistoryRun]) -> String {
        let location = match (&change.commit, runs[self.points[change.point].run].dirty) {
            (Some(commit), true) => format!("at commit {commit:.7} with uncommitted changes"),
            (Some(commit), false) if change.commit == change.previous_commit => {
                format!("at run {}, still on commit {commit:.7}", change.run_id)
            }
            (Some(commit), false) => format!("at commit {commit:.7}"),
            (None, _) => format!("at run {}", change.run_id),
        };
        let [before, after] = [change.rate_before, change.rate_after].map(format_percent);
        let (finding, p_value) = (change.finding.label(), format_p_value(change.p_adjusted));
        format!("{finding} {location}: {before} → {after} (corrected {p_value})")
    }
}

impl Point {
    /// The titles of the cells that [`Self::format_cells`] returns.
    pub const COLUMNS: [&str; 5] = ["trials passed", "rate", "95% interval", "mean cost", "median time"];

    pub fn format_cells(&self) -> [String; 5] {
        let CellMetrics { counts, pass_rate, cost_usd, latency_ms } = self.metrics;
        [
            format!("{}/{}", counts.passed, counts.scored()),
            format_percent(pass_rate.value),
            format!("{} to {}", format_percent(pass_rate.low), format_percent(pass_rate.high)),
            cost_usd.map_or_else(|| "unknown".to_owned(), format_dollars),
            format_duration(latency_ms),
        ]
    }
}

/// Draws the pass rates of the last `max_length` of `points` as bars on a scale from 0 to 100%.
pub(crate) fn format_sparkline(points: &[Point], max_length: usize) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let to_bar = |point: &Point| BARS[((point.metrics.pass_rate.value * 7.0).round() as usize).min(7)];
    points[points.len().saturating_sub(max_length)..].iter().map(to_bar).collect()
}
