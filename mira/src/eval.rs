//! The [`Eval`] type and its builder.

use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use crate::context::DEFAULT_MAX_TURNS;
use crate::subject::{ClosureResponder, ConversationSubject};
use crate::{Dataset, Message, Metadata, Part, Responder, Sample, Scorer, Subject, Target};
use mira_protocol::listing::{AxisInfo, Origin};

/// An evaluation: a dataset, a subject and scorers, run for every combination of target and axis values.
///
/// Create one with [`Eval::new`].
pub struct Eval {
    /// The eval's name, which must be unique within its study.
    pub name: String,
    /// A human-readable description.
    pub description: String,
    /// The samples to run.
    pub dataset: Dataset,
    /// The scorers that grade each transcript.
    pub scorers: Vec<Box<dyn Scorer>>,
    /// The models or agents to run on.
    pub targets: Vec<Target>,
    /// The dimensions of the matrix other than samples and targets.
    pub axes: Vec<AxisInfo>,
    /// The maximum number of turns in a conversation.
    pub max_turns: usize,
    /// The number of trials per case.
    pub trials: usize,
    /// The seed of the first trial.
    pub seed: Option<u64>,
    /// Arbitrary user-defined metadata.
    pub metadata: Metadata,
    pub(crate) subject: Option<Arc<dyn Subject>>,
    /// Set only until [`EvalBuilder::build`] combines it with the subject.
    pub(crate) responder: Option<Box<dyn Responder>>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) min_pass_rate: Option<f64>,
    pub(crate) min_passing_trials: Option<usize>,
    pub(crate) gates: Vec<String>,
    pub(crate) allow_errors: bool,
    pub(crate) trial_limits: mira_protocol::limits::TrialLimits,
    #[cfg_attr(not(feature = "models"), allow(dead_code))]
    pub(crate) request_masks: Vec<Regex>,
    #[cfg(feature = "models")]
    pub(crate) services: Vec<mira_proxy::Service>,
    /// Listings that replace the computed ones, by sample id, so that an SDK keeps its own fingerprints.
    pub(crate) listed_samples: std::collections::HashMap<String, mira_protocol::listing::SampleInfo>,
    #[cfg(feature = "models")]
    pub(crate) pairwise_judge: Option<crate::models::PairwiseJudge>,
    pub(crate) origin: Option<Origin>,
    /// Why the eval failed to load. Set on the placeholder for a failed eval function, or by an invalid builder call.
    pub(crate) load_error: Option<String>,
}

impl Eval {
    /// Returns a builder for an eval named `name`. Finish it with [`EvalBuilder::build`].
    #[expect(clippy::new_ret_no_self, reason = "`Eval::new(name)…build()` is how an eval reads")]
    pub fn new(name: impl Into<String>) -> EvalBuilder {
        EvalBuilder(Self {
            name: name.into(),
            description: String::new(),
            dataset: Dataset::default(),
            scorers: Vec::new(),
            targets: Vec::new(),
            axes: Vec::new(),
            max_turns: DEFAULT_MAX_TURNS,
            trials: 1,
            seed: None,
            metadata: Metadata::new(),
            subject: None,
            responder: None,
            timeout: None,
            min_pass_rate: None,
            min_passing_trials: None,
            gates: Vec::new(),
            allow_errors: false,
            trial_limits: Default::default(),
            request_masks: Vec::new(),
            #[cfg(feature = "models")]
            services: Vec::new(),
            listed_samples: Default::default(),
            #[cfg(feature = "models")]
            pairwise_judge: None,
            origin: None,
            load_error: None,
        })
    }

    /// Returns the scorers that ask the pairwise judge about `pair` in each order; none if there is no such judge.
    pub(crate) fn build_pairwise_scorers(&self, _pair: mira_protocol::rpc::TranscriptPair) -> Vec<Box<dyn Scorer>> {
        #[cfg(feature = "models")]
        if let Some(judge) = &self.pairwise_judge {
            return judge.build_scorers([_pair.a, _pair.b]).into();
        }
        Vec::new()
    }

    /// Returns why no trial can pass in `mode` without a recording, such as a judge's missing API key.
    pub(crate) fn get_unavailable_scorer_reason(&self, mode: mira_protocol::Mode) -> Option<String> {
        self.scorers.iter().find_map(|scorer| scorer.get_unavailable_reason(mode))
    }
}

/// A builder for an [`Eval`], returned by [`Eval::new`].
#[must_use = "finish the eval with `.build()`"]
pub struct EvalBuilder(pub(crate) Eval);

impl EvalBuilder {
    /// Sets the eval's description.
    pub fn describe(mut self, description: impl Into<String>) -> Self {
        self.0.description = description.into();
        self
    }

    /// Appends all samples of `dataset`.
    pub fn dataset(mut self, dataset: impl Into<Dataset>) -> Self {
        self.0.dataset.append(dataset.into());
        self
    }

    /// Adds a single-turn sample with the given `id` and `prompt`.
    pub fn sample(self, id: impl Into<String>, prompt: impl Into<String>) -> Self {
        self.add_sample(Sample::new(id, prompt))
    }

    /// Adds `sample`. Use this for samples with an expected answer, tags, files or several turns.
    pub fn add_sample(mut self, sample: Sample) -> Self {
        self.0.dataset.samples.push(sample);
        self
    }

    /// Sets the subject, which is the system under evaluation. Every eval requires one.
    pub fn subject(self, subject: impl Subject + 'static) -> Self {
        self.subject_arc(Arc::new(subject))
    }

    /// Like [`subject`](Self::subject), but takes an [`Arc`] so that several evals can share the subject.
    pub fn subject_arc(mut self, subject: Arc<dyn Subject>) -> Self {
        self.0.subject = Some(subject);
        self
    }

    /// Adds a scorer. Every eval requires at least one. A trial passes if all applicable scorers pass.
    pub fn scorer(mut self, scorer: Box<dyn Scorer>) -> Self {
        self.0.scorers.push(scorer);
        self
    }

    /// Adds a target. An eval without targets runs on [`Target::sim`].
    pub fn target(self, target: Target) -> Self {
        self.targets([target])
    }

    /// Adds several targets.
    pub fn targets(mut self, targets: impl IntoIterator<Item = Target>) -> Self {
        self.0.targets.extend(targets);
        self
    }

    /// Adds a matrix axis, so that every case runs once for each of `values`.
    ///
    /// The subject reads the current value with [`RunCx::param`](crate::RunCx::param).
    pub fn axis(mut self, name: impl Into<String>, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let values = values.into_iter().map(|value| value.to_string()).collect();
        self.0.axes.push(AxisInfo { name: name.into(), values });
        self
    }

    /// Makes each trial a multi-turn conversation in which `respond` simulates the user.
    ///
    /// `respond` receives the messages so far, ending with the subject's latest message. It returns the next user
    /// message, or `None` to end the conversation.
    pub fn responder(self, respond: impl Fn(&[Message]) -> Option<Vec<Part>> + Send + Sync + 'static) -> Self {
        self.simulated_user(ClosureResponder(respond))
    }

    /// Like [`Self::responder`], but takes a [`Responder`], which is async and can read the sample.
    pub fn simulated_user(mut self, user: impl Responder + 'static) -> Self {
        self.0.responder = Some(Box::new(user));
        self
    }

    /// Sets the maximum number of turns in a conversation. The default is 12.
    pub fn max_turns(mut self, max_turns: usize) -> Self {
        self.0.max_turns = max_turns;
        self
    }

    /// Sets the number of trials per case. The default is 1, and 0 is treated as 1.
    pub fn trials(mut self, trials: usize) -> Self {
        self.0.trials = trials.max(1);
        self
    }

    /// Sets the base seed. Trial `i` gets the seed `seed + i`.
    pub fn seed(mut self, seed: u64) -> Self {
        self.0.seed = Some(seed);
        self
    }

    /// Adds a metadata entry.
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.0.metadata.insert(key.into(), value.into());
        self
    }

    /// Fails any trial that takes longer than `timeout`, including scoring.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.timeout = Some(timeout);
        self
    }

    /// Sets the fraction of a target's scored cases, from 0 to 1, that must pass for that target to pass.
    pub fn min_pass_rate(mut self, rate: f64) -> Self {
        self.0.min_pass_rate = Some(rate);
        self
    }

    /// Adds a rule that must hold on each target, such as `mean(quality) >= 0.7` or `p95(latency_ms) <= 2000`.
    /// An invalid rule is a load error.
    pub fn add_gate(mut self, rule: impl Into<String>) -> Self {
        self.0.gates.push(rule.into());
        self
    }

    /// Sets the number of a case's trials that must pass for the case to pass.
    pub fn min_passing_trials(mut self, trials: usize) -> Self {
        self.0.min_passing_trials = Some(trials);
        self
    }

    /// Makes the verdict depend only on the scorers, so that a subject error does not fail the trial by itself.
    pub fn allow_errors(mut self) -> Self {
        self.0.allow_errors = true;
        self
    }

    /// Masks matches of the regular expression `pattern` in model requests before they are recorded or compared.
    ///
    /// Use it for values that change between runs, such as the time of day. The pattern is applied to each string and
    /// number in the request's JSON. An invalid pattern is reported when the eval is loaded.
    #[cfg(feature = "models")]
    pub fn mask_requests(mut self, pattern: &str) -> Self {
        match Regex::new(pattern) {
            Ok(pattern) => self.0.request_masks.push(pattern),
            Err(error) => self.0.load_error = Some(format!("the pattern of `.mask_requests(…)` is invalid: {error}")),
        }
        self
    }

    /// Returns the eval. Validation errors are reported later, when a study loads it.
    pub fn build(mut self) -> Eval {
        if self.0.targets.is_empty() {
            self.0.targets.push(Target::sim());
        }
        if let Err(error) = crate::workspace::compute_fixture_digests(&mut self.0.dataset.samples) {
            self.0.load_error = Some(error.to_string());
        }
        if self.0.dataset.samples.iter().any(|sample| !sample.workspace.checks.is_empty()) {
            self.0.scorers.push(Box::new(crate::scorer::SampleChecks));
        }
        if let Some(user) = self.0.responder.take() {
            self.0.subject = self.0.subject.map(|subject| Arc::new(ConversationSubject { subject, user }) as _);
        }
        self.0
    }
}
