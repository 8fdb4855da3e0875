//! In-memory trial summaries: the data needed for verdicts and totals, without transcripts.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::sample_identity::SampleIdentity;
use mira_protocol::listing::EvalInfo;
use mira_protocol::verdict::Verdict;
use mira_protocol::{Params, RunResult, TrialId, metadata_display};

/// The group of trials that have no value for the `--group-by` key.
const UNSET_GROUP: &str = "(unset)";

/// The summary of one trial.
#[derive(Clone, Debug)]
pub struct Row {
    /// The eval's name.
    pub eval: Arc<str>,
    /// The sample's id.
    pub sample: Box<str>,
    /// The target's label.
    pub target: Arc<str>,
    /// The value on each axis.
    pub params: Arc<Params>,
    /// The zero-based trial number.
    pub trial: usize,
    /// Number of trials of the case; 0 means one.
    pub trials: usize,
    /// The sample's index in its dataset.
    pub position: usize,
    /// Identifies the version of the sample.
    pub sample_identity: SampleIdentity,
    /// The sample's tags.
    pub tags: Arc<[String]>,
    /// The trial's verdict.
    pub verdict: Verdict,
    /// Whether the trial is N/A because its subject or a judge was unreachable.
    pub outage: bool,
    /// Whether the subject's error fails the trial, regardless of its scores.
    pub subject_failed: bool,
    /// Whether a scorer applies but produced no result.
    pub scorer_unavailable: bool,
    /// The data that the subject had no way to report.
    pub unobserved: mira_protocol::Unobserved,
    /// See [`RunResult::is_awaiting_judge`].
    pub awaiting_judge: bool,
    /// Whether the sample has the `must-pass` tag.
    pub must_pass: bool,
    /// Whether the trial is N/A because it failed as its `known-failure` tag expects.
    pub known_failure: bool,
    /// Whether a score failed that no gate tolerates.
    pub binding_failure: bool,
    /// Whether the model calls were replayed from a recording.
    pub replayed: bool,
    /// What the trial did with its recording.
    pub recording: Option<mira_protocol::recording_status::RecordingOutcome>,
    /// Whether a model call had no known price.
    pub cost_unknown: bool,
    /// The number of incomplete model replies, by stop reason.
    pub incomplete_replies: Box<[(Arc<str>, u64)]>,
    /// Whether the result was reused from an earlier run.
    pub carried_over: bool,
    /// Mean of the applicable scores.
    pub aggregate: f64,
    /// Sum of input and output tokens.
    pub tokens: u64,
    /// Number of tool calls.
    pub tool_calls: usize,
    /// The subject's duration, in milliseconds.
    pub duration_ms: u64,
    /// The subject's cost, including the recorded cost of replayed calls.
    pub cost_usd: f64,
    /// The scorers' cost.
    pub judge_cost_usd: f64,
    /// See [`RunResult::spend_usd`].
    pub spend_usd: f64,
    /// The scores that have a value, followed by the metrics.
    pub measures: Box<[Measure]>,
    /// The expected and the predicted class, if a scorer reported them.
    pub classification: Option<Box<mira_protocol::classification::Classification>>,
    /// The trial's value for the `--group-by` key.
    pub group: Option<Arc<str>>,
    /// Name of the trial's directory under a saved run's `cases` directory.
    pub directory_name: Box<str>,
}

/// The value of a score or a metric.
#[derive(Clone, Debug)]
pub struct Measure {
    /// The scorer's or the metric's name.
    pub name: Arc<str>,
    /// The value.
    pub value: f64,
    /// Whether a score passed; `None` for a metric.
    pub pass: Option<bool>,
    /// Whether this is a score that does not affect the verdict.
    pub advisory: bool,
}

impl Row {
    /// Returns the key of the trial's case.
    pub fn case_key(&self) -> String {
        mira_protocol::key::case_key(&self.eval, &self.sample, &self.target, &self.params)
    }

    /// Returns the case key, with the suffix `#i` if the case has several trials.
    pub fn key(&self) -> String {
        self.case_key() + &mira_protocol::key::trial_suffix(self.trial, self.trials)
    }

    /// Returns the trial's id, without its seed.
    pub fn id(&self) -> TrialId {
        let (eval, sample, target) = (self.eval.to_string(), self.sample.to_string(), self.target.to_string());
        TrialId {
            eval,
            sample,
            target,
            params: (*self.params).clone(),
            trial: self.trial,
            trials: self.trials,
            seed: None,
        }
    }

    /// Returns whether the trial has a value for the `--group-by` key.
    pub fn has_group(&self) -> bool {
        self.group.as_deref().is_some_and(|group| group != UNSET_GROUP)
    }

    /// Returns the subject's cost, or `None` if it is unknown or could not be observed.
    pub fn get_known_cost(&self) -> Option<f64> {
        (!self.cost_unknown && !self.unobserved.cost).then_some(self.cost_usd)
    }

    pub(crate) fn is_same_sample(&self, other: &Self) -> bool {
        self.sample == other.sample && self.eval == other.eval
    }

    pub(crate) fn is_same_case(&self, other: &Self) -> bool {
        self.is_same_sample(other) && self.target == other.target && self.params == other.params
    }
}

/// Collects rows, in any order, for an [`Outcome`](super::Outcome).
#[derive(Debug, Default)]
pub struct ResultCollector {
    pub(super) evals: Vec<EvalInfo>,
    pub(crate) rows: Vec<Row>,
    pub(super) group_by: Option<String>,
    /// The US dollars spent on results that are no longer part of the run.
    pub(crate) superseded_spend_usd: f64,
    /// The total in the run's ledger, which includes the calls of trials that have no result.
    pub(crate) ledger_spend_usd: f64,
    names: HashSet<Arc<str>>,
    params: HashSet<Arc<Params>>,
    tags: HashSet<Arc<[String]>>,
}

impl ResultCollector {
    /// Creates a collector. `evals` defines the report order and per-eval gates; an unlisted eval has no such gates.
    pub fn new(evals: Vec<EvalInfo>, group_by: Option<String>) -> Self {
        Self { evals, group_by, ..Self::default() }
    }

    /// Replaces the evals that were passed to [`Self::new`].
    pub fn with_evals(self, evals: Vec<EvalInfo>) -> Self {
        Self { evals, ..self }
    }

    /// Adds `result` and returns its row. `directory_name` is its trial directory, if the result is saved.
    pub fn add_result(&mut self, result: &RunResult, directory_name: &str) -> &Row {
        let transcript = &result.transcript;
        let scores = result.scores.iter().filter(|score| !score.na || score.advisory);
        let scores = scores.map(|score| (&score.scorer, score.value, Some(score.pass), score.advisory));
        let metrics = transcript.metrics.iter().map(|(name, value)| (name, *value, None, false));
        let mut measures = Vec::with_capacity(result.scores.len() + transcript.metrics.len());
        measures.extend(scores.chain(metrics).map(|(name, value, pass, advisory)| Measure {
            name: self.intern_name(name),
            value,
            pass,
            advisory,
        }));
        let params = self.params.get(&result.params).cloned().unwrap_or_else(|| {
            let params = Arc::new(result.params.clone());
            self.params.insert(params.clone());
            params
        });
        let tags = self.tags.get(&*result.tags).cloned().unwrap_or_else(|| {
            let tags = Arc::<[String]>::from(&*result.tags);
            self.tags.insert(tags.clone());
            tags
        });
        let row = Row {
            eval: self.intern_name(&result.eval),
            sample: result.sample.as_str().into(),
            target: self.intern_name(&result.target),
            params,
            trial: result.trial,
            trials: result.trials,
            position: result.position,
            sample_identity: SampleIdentity::from_result(result),
            tags,
            verdict: result.verdict(),
            outage: result.is_outage(),
            subject_failed: result.has_failing_error() && transcript.outage().is_none(),
            scorer_unavailable: result.scores.iter().any(|score| score.is_missing()),
            unobserved: transcript.unobserved,
            awaiting_judge: result.is_awaiting_judge(),
            must_pass: result.must_pass(),
            known_failure: result.is_known_failure(),
            binding_failure: result.has_binding_failure(),
            replayed: transcript.replayed,
            recording: transcript.get_recording_outcome(),
            cost_unknown: transcript.cost_unknown,
            incomplete_replies: (transcript.incomplete_replies.iter())
                .map(|(reason, count)| (self.intern_name(reason), *count))
                .collect(),
            carried_over: result.carried_over.is_some(),
            aggregate: result.aggregate,
            tokens: transcript.usage.total_tokens(),
            tool_calls: transcript.tool_calls_count,
            duration_ms: transcript.timing.duration_ms,
            cost_usd: transcript.usage.cost_usd,
            judge_cost_usd: result.judge_cost_usd(),
            spend_usd: result.spend_usd(),
            measures: measures.into(),
            classification: result.get_classification().cloned().map(Box::new),
            group: self.resolve_group(result).map(|group| self.intern_name(&group)),
            directory_name: directory_name.into(),
        };
        self.rows.push_mut(row)
    }

    /// Returns the number of results added.
    pub(crate) fn count_results(&self) -> usize {
        self.rows.len()
    }

    /// Looks up the `--group-by` key in the axes, then in the metadata of the sample, the target and the transcript.
    /// The keys `tag`, `eval`, `sample` and `target` are built in. Each combination of tags is one group.
    fn resolve_group(&self, result: &RunResult) -> Option<String> {
        let key = self.group_by.as_ref()?;
        let get_target_metadata = || {
            let eval = self.evals.iter().find(|eval| eval.name == result.eval)?;
            eval.targets.iter().find(|target| target.label == result.target)?.metadata.get(key)
        };
        let get_built_in_value = || match key.as_str() {
            "tag" | "tags" if !result.tags.is_empty() => {
                Some(Vec::from_iter(result.tags.iter().map(String::as_str).collect::<BTreeSet<_>>()).join(", "))
            }
            "eval" => Some(result.eval.clone()),
            "sample" => Some(result.sample.clone()),
            "target" => Some(result.target.clone()),
            _ => None,
        };
        let metadata = || result.metadata.get(key).or_else(get_target_metadata).or(result.transcript.metadata.get(key));
        Some(
            result
                .params
                .get(key)
                .cloned()
                .or_else(|| metadata().map(metadata_display))
                .or_else(get_built_in_value)
                .unwrap_or_else(|| UNSET_GROUP.to_owned()),
        )
    }

    fn intern_name(&mut self, name: &str) -> Arc<str> {
        self.names.get(name).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            self.names.insert(name.clone());
            name
        })
    }
}
