//! `compare --pairwise`: asks each eval's pairwise judge to choose between saved transcripts. No subject is called.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Driver, DriverError, PreparedRun, RunConfig, StudySet, TrialStore};
use crate::engine::Work;
use crate::rules::{Exit, PlanIndex, Row, Selection, TrialIndex};
use crate::store::{SavedRun, StoreError};
use mira_protocol::key::fingerprint;
use mira_protocol::listing::{SampleInfo, TargetInfo};
use mira_protocol::pairwise::{PairwiseVerdict, TranscriptPair};
use mira_protocol::{Mode, RunResult};

/// The file in side B's run directory that keeps each paid verdict, so that it is never requested again.
const VERDICTS_FILE: &str = "pairwise.jsonl";
const VERDICTS_FORMAT: u32 = 1;

/// An error that prevents a pairwise comparison from starting.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PairwiseError {
    /// The sides have no trial in common.
    #[error("the two sides have no transcripts of the same sample")]
    NoPairs,
    /// No eval of the pairs declares a pairwise judge.
    #[error("no eval of this comparison has a pairwise judge; add `.pairwise_judge(&judge, rubric)` to a Rust eval")]
    NoJudge,
    /// An eval of the pairs failed to load.
    #[error("the eval {eval} did not load: {cause}")]
    NotLoaded {
        /// The eval's name.
        eval: String,
        /// Its load error.
        cause: String,
    },
    /// The plan is invalid.
    #[error(transparent)]
    Driver(#[from] DriverError),
    /// A saved trial could not be read, or the verdicts file could not be opened.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl PairwiseError {
    /// Returns the exit status for this error.
    pub fn exit_status(&self) -> Exit {
        match self {
            Self::Driver(error) => error.exit_status(),
            Self::Store(error) => error.exit_status(),
            Self::NotLoaded { .. } => Exit::Broken,
            Self::NoPairs | Self::NoJudge => Exit::Usage,
        }
    }
}

/// One pair of trials and its result.
#[derive(Debug)]
pub struct JudgedPair<'a> {
    /// The trials of sides A and B.
    pub rows: [&'a Row; 2],
    /// The judge's verdict, or why there is none.
    pub verdict: Result<PairwiseVerdict, String>,
}

/// The results of a pairwise comparison.
#[derive(Debug, Default)]
pub struct PairwiseResults<'a> {
    /// The pairs of the evals that have a pairwise judge.
    pub pairs: Vec<JudgedPair<'a>>,
    /// Number of pairs that are excluded because their eval has no judge or a side has no transcript to judge.
    pub excluded_count: usize,
    /// Number of verdicts that an earlier comparison had already paid for.
    pub reused_count: usize,
    /// The US dollars that this comparison spent.
    pub spend_usd: f64,
    /// Whether a call had no known price, so that `spend_usd` is a lower bound.
    pub cost_unknown: bool,
}

/// One line of the verdicts file.
#[derive(Serialize, Deserialize)]
struct SavedVerdict {
    format: u32,
    /// The hash of the judge's name, the sample and both transcripts.
    request_hash: String,
    cost_usd: f64,
    #[serde(flatten)]
    verdict: PairwiseVerdict,
}

struct PairwiseStore<'a, 'b> {
    runs: [&'a SavedRun; 2],
    results: &'b mut PairwiseResults<'a>,
    /// For each trial to judge, its index in `results.pairs` and its request hash.
    pending: HashMap<TrialIndex, (usize, String)>,
    verdicts_path: PathBuf,
    /// `None` in replay mode, in which nothing is paid for.
    verdicts_file: Option<File>,
}

impl Driver {
    /// Prepares the comparison of `pairs`, which are trials of the two `runs`. The run fills in `results`.
    pub fn prepare_pairwise<'a: 'b, 'b>(
        studies: StudySet,
        mut config: RunConfig,
        runs: [&'a SavedRun; 2],
        pairs: Vec<[&'a Row; 2]>,
        results: &'b mut PairwiseResults<'a>,
    ) -> Result<PreparedRun<'b>, PairwiseError> {
        (config.selection, config.partition) = (Selection::default(), None);
        let mut driver = Self::without_gates(studies, config);
        driver.restore_pairwise_plan(&pairs)?;
        let (meta, mode) = (driver.validate_plan()?, driver.config.mode);

        let verdicts_path = runs[1].directory.path().join(VERDICTS_FILE);
        let saved_lines = if mode == Mode::Live { std::fs::read_to_string(&verdicts_path).ok() } else { None };
        let saved = saved_lines.iter().flat_map(|text| text.lines()).flat_map(serde_json::from_str::<SavedVerdict>);
        let saved: HashMap<_, _> = saved
            .filter(|saved| saved.format == VERDICTS_FORMAT)
            .map(|saved| (saved.request_hash, saved.verdict))
            .collect();

        let (plan_index, mut pending) = (PlanIndex::new(&driver.plan), HashMap::new());
        for rows @ [_, b] in pairs {
            let eval = driver.plan.evals.iter().find(|eval| *eval.info.name == *b.eval);
            let judge_name = eval.and_then(|eval| eval.info.pairwise_judge.as_ref());
            let trials = [runs[0].read_full_result(rows[0])?, runs[1].read_full_result(b)?];
            let Some(judge_name) =
                judge_name.filter(|_| trials.iter().all(|trial| trial.transcript.outage().is_none()))
            else {
                results.excluded_count += 1;
                continue;
            };
            let trial_index = plan_index.find_trial_index(&b.id());
            let current_sample = trial_index.map(|trial_index| driver.plan.sample(trial_index.case));
            let RunResult { input, expected, fingerprint: saved_fingerprint, .. } = &trials[1];
            // A trial that timed out has no saved input.
            let is_current = |sample: &&SampleInfo| {
                sample.fingerprint == *saved_fingerprint
                    || input.is_empty()
                    || sample.input_fingerprint == fingerprint(&(input, expected))
            };
            let verdict = match trial_index.zip(current_sample.filter(is_current)) {
                None => {
                    Err("the study no longer has this case, or its input or expected answer has changed".to_owned())
                }
                Some((trial_index, sample)) => {
                    let transcript_hashes = trials.each_ref().map(RunResult::compute_transcript_hash);
                    let request_hash = fingerprint(&(judge_name, &sample.fingerprint, &*b.params, transcript_hashes));
                    let saved_verdict = saved.get(&request_hash).cloned();
                    if saved_verdict.is_none() {
                        pending.insert(trial_index, (results.pairs.len(), request_hash));
                    }
                    results.reused_count += usize::from(saved_verdict.is_some());
                    saved_verdict.ok_or_else(|| "the comparison stopped before this pair".to_owned())
                }
            };
            results.pairs.push(JudgedPair { rows, verdict });
        }

        let open_file = || File::options().create(true).append(true).open(&verdicts_path);
        let verdicts_file = (mode != Mode::Replay).then(open_file).transpose();
        let verdicts_file = verdicts_file.map_err(|cause| StoreError::Write { path: verdicts_path.clone(), cause })?;
        let excluded_trials = driver.plan.slots().filter(|trial_index| !pending.contains_key(trial_index)).collect();
        let store = PairwiseStore { runs, results, pending, verdicts_path, verdicts_file };
        let mut run = driver.prepare_run(meta, store);
        run.results.excluded_trials = excluded_trials;
        Ok(run)
    }

    /// Makes the plan cover `pairs`. A target needs no API key here, because only the judge is called.
    fn restore_pairwise_plan(&mut self, pairs: &[[&Row; 2]]) -> Result<(), PairwiseError> {
        let mut has_judge = false;
        for eval in &mut self.plan.evals {
            let trial_numbers = pairs.iter().filter(|[_, b]| *b.eval == *eval.info.name).map(|[_, b]| b.trial);
            let Some(last_trial) = trial_numbers.max() else { continue };
            if let Some(cause) = eval.info.error.clone() {
                return Err(PairwiseError::NotLoaded { eval: eval.info.name.clone(), cause });
            }
            has_judge |= eval.info.pairwise_judge.is_some();
            eval.info.trials = last_trial + 1;
            for (index, target) in eval.info.targets.clone().into_iter().enumerate() {
                eval.set_target(index, TargetInfo { available: true, skip_reason: None, ..target });
            }
        }
        match (pairs.is_empty(), has_judge) {
            (true, _) => Err(PairwiseError::NoPairs),
            (_, false) => Err(PairwiseError::NoJudge),
            _ => Ok(()),
        }
    }
}

impl TrialStore for PairwiseStore<'_, '_> {
    fn load_work(&mut self, trial_index: TrialIndex) -> Result<Work, StoreError> {
        let [a, b] = self.results.pairs[self.pending[&trial_index].0].rows;
        Ok(Work::Compare(Box::new(TranscriptPair {
            a_case_key: a.case_key(),
            a: self.runs[0].read_full_result(a)?.transcript,
            b: self.runs[1].read_full_result(b)?.transcript,
        })))
    }

    fn save_trial(&mut self, trial_index: TrialIndex, result: &mut RunResult) -> Result<Option<String>, StoreError> {
        let (index, request_hash) = self.pending[&trial_index].clone();
        let verdict = PairwiseVerdict::from_result(result);
        self.results.spend_usd += result.spend_usd();
        self.results.cost_unknown |= result.transcript.cost_unknown;
        self.results.pairs[index].verdict = verdict.clone();
        if let (Ok(verdict), Some(file)) = (verdict, &mut self.verdicts_file) {
            let saved = SavedVerdict { format: VERDICTS_FORMAT, request_hash, cost_usd: result.spend_usd(), verdict };
            file.write_all((mira_protocol::secrets::to_json(&saved) + "\n").as_bytes())
                .map_err(|cause| StoreError::Write { path: self.verdicts_path.clone(), cause })?;
        }
        Ok(None)
    }
}
