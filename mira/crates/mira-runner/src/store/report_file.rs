//! Reads a run from its `report.json` alone, so that one committed file can serve as a baseline.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::Path;

use mira_protocol::RunResult;
use mira_protocol::listing::EvalInfo;
use mira_protocol::rpc::Mode;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::files::to_read_error;
use super::meta::FORMAT_VERSION;
use super::{Environment, GitState, RunDirectory, RunMeta, SavedRun, StoreError};
use crate::rules::{Gates, ResultCollector, RunSummary};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The `run` field of `report.json`: the parts of `meta.json` that a comparison needs. Older reports lack it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportedRun {
    format: u32,
    run_id: String,
    git: Option<GitState>,
    mode: Mode,
    planned_trials: usize,
    gates: Gates,
    evals: Vec<EvalInfo>,
}

impl ReportedRun {
    /// Extracts the reported fields of `meta`.
    pub fn from_meta(meta: &RunMeta) -> Self {
        Self {
            format: meta.format,
            run_id: meta.run_id.clone(),
            git: meta.environment.as_ref().and_then(|environment| environment.git.clone()),
            mode: meta.mode,
            planned_trials: meta.planned_trials,
            gates: meta.gates.clone(),
            evals: meta.evals.clone(),
        }
    }
}

#[derive(Deserialize)]
#[serde(expecting = "the report.json of a run")]
struct ReportFile {
    #[serde(default)]
    run: ReportedRun,
    summary: RunSummary,
    #[serde(deserialize_with = "collect_results")]
    cases: ResultCollector,
}

impl SavedRun {
    /// Reads the `report.json` at `path`, which becomes the run's directory. Only `meta` and `outcome` are usable.
    pub fn read_report(path: &Path) -> Result<Self, StoreError> {
        let ReportFile { run, summary, cases } = parse_report(path).map_err(to_read_error(path))?;
        let ReportedRun { format, run_id, git, mode, planned_trials, gates, evals } = run;
        if format > FORMAT_VERSION {
            return Err(StoreError::UnsupportedFormat { path: path.to_owned(), format });
        }
        let outcome = cases.with_evals(evals.clone()).into_outcome(&gates, Vec::new());
        // An older report has neither an id nor a mode.
        let (run_id, mode) = match run_id.is_empty() {
            true if summary.replayed > 0 => (path.display().to_string(), Mode::Replay),
            true => (path.display().to_string(), mode),
            false => (run_id, mode),
        };
        let meta = RunMeta {
            format,
            run_id,
            mode,
            planned_trials,
            gates,
            evals,
            environment: Some(Environment { git, ..Environment::default() }),
            summary: Some(summary),
            ..RunMeta::default()
        };
        Ok(Self { directory: RunDirectory::new(path), meta, outcome })
    }
}

fn parse_report(path: &Path) -> io::Result<ReportFile> {
    let (mut file, mut prefix) = (File::open(path)?, Vec::new());
    file.by_ref().take(BYTE_ORDER_MARK.len() as u64).read_to_end(&mut prefix)?;
    let reader = BufReader::new(prefix.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&prefix).chain(file));
    serde_json::from_reader(reader).map_err(|error| {
        let message = format!("{error}; name a run's report.json, as `cargo mira report --out FILE.json` writes it");
        io::Error::new(ErrorKind::InvalidData, message)
    })
}

/// Reduces each result to a row as it is parsed, so that the responses are never all in memory.
fn collect_results<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ResultCollector, D::Error> {
    struct ResultsVisitor;

    impl<'de> Visitor<'de> for ResultsVisitor {
        type Value = ResultCollector;

        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("a list of trial results")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut results: A) -> Result<ResultCollector, A::Error> {
            let mut collector = ResultCollector::default();
            while let Some(mut result) = results.next_element::<RunResult>()? {
                result.normalize_result();
                collector.add_result(&result, "");
            }
            Ok(collector)
        }
    }
    deserializer.deserialize_seq(ResultsVisitor)
}
