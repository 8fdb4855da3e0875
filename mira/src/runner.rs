//! Runs evals in the current process, for example from a `#[tokio::test]`.

use std::sync::Arc;

use crate::LocalExecutor;
use crate::{Eval, Exit, RunResult};
use mira_protocol::rpc::{Mode, Settings};
use mira_runner::driver::{Driver, MemoryStore, RunConfig, StudySet, get_mode_from_env};
use mira_runner::engine::Options;
use mira_runner::rules::{Outcome, Problem, Selection};

/// The result of one trial in a [`RunReport`].
pub type CaseOutcome = RunResult;

/// Runs evals in the current process without saving the results.
///
/// Like `cargo test`, it replays recordings and calls no paid target, unless `MIRA_LIVE=1` is set or
/// [`Runner::mode`] requests it.
///
/// ```
/// use mira::{Eval, Runner, Transcript, scorer::contains, subject_fn};
///
/// # #[tokio::main] async fn main() {
/// let eval = Eval::new("greet")
///     .sample("hi", "What is six times seven?")
///     .subject(subject_fn(|_, _| async { Transcript::response("42") }))
///     .scorer(contains("42"))
///     .build();
/// let report = Runner::new().add(eval).run().await;
/// assert!(report.all_passed(), "{report}");
/// # }
/// ```
#[derive(Default)]
#[must_use = "a runner does nothing until it is run"]
pub struct Runner {
    evals: Vec<Eval>,
    selection: Selection,
    options: Options,
    mode: Option<Mode>,
}

impl Runner {
    /// Creates a runner with no evals.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an eval.
    #[expect(clippy::should_implement_trait, reason = "it is a builder's step, not a sum")]
    pub fn add(self, eval: Eval) -> Self {
        self.extend([eval])
    }

    /// Adds several evals, such as [`registered_evals`](crate::registered_evals).
    pub fn extend(mut self, evals: impl IntoIterator<Item = Eval>) -> Self {
        self.evals.extend(evals);
        self
    }

    /// Runs only the cases whose key contains `filter`.
    pub fn filter(mut self, filter: impl Into<String>) -> Self {
        self.selection.filters.push(filter.into());
        self
    }

    /// Runs only the samples tagged with `tag`.
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.selection.tags.push(tag.into());
        self
    }

    /// Runs only the targets whose label matches one of `globs`.
    pub fn targets(mut self, globs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.targets.extend(globs.into_iter().map(Into::into));
        self
    }

    /// Runs only the samples whose id matches one of `globs`.
    pub fn samples(mut self, globs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.samples.extend(globs.into_iter().map(Into::into));
        self
    }

    /// Sets concurrency, retries, timeouts and the budget.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// Sets whether model calls are live, recorded or replayed. [`Mode::Live`] and [`Mode::Record`] can cost money.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = Some(mode);
        self
    }

    /// Runs the selected cases and returns their results.
    pub async fn run(self) -> RunReport {
        let mode = self.mode.unwrap_or_else(get_mode_from_env);
        let has_paid_target =
            self.evals.iter().flat_map(|eval| &eval.targets).any(|target| target.available && target.is_paid());
        let executor = LocalExecutor::new(self.evals, Settings { mode, ..Settings::default() });
        let listing = executor.listing();
        let config = RunConfig { selection: self.selection, options: self.options, mode, ..RunConfig::default() };
        let mut driver = Driver::new(StudySet::in_process(Arc::new(executor), listing), config);
        let mut results = Vec::new();
        let mut outcome = match driver.validate_plan() {
            Ok(meta) => {
                let run = driver.prepare_run(meta, MemoryStore(&mut results));
                run.run(std::future::pending(), |_, _| Ok(())).await.outcome
            }
            Err(error) => Outcome::from_problem(Problem::for_run(&error, error.exit_status())),
        };
        // A test that calls a runner cannot show as ignored, so it must not pass when it skipped what it could run.
        let summary = &outcome.summary;
        if self.mode.is_none() && mode == Mode::Replay && has_paid_target && summary.scored == 0 && summary.skipped > 0
        {
            let message = "nothing was scored, because paid targets are called only on request; \
                           add `.mode(Mode::Live)`, set MIRA_LIVE=1, or record the eval";
            outcome.problems.push(Problem::for_run(message, Exit::Inconclusive));
        }
        results.sort_by_key(|(trial_index, _)| *trial_index);
        RunReport { outcomes: results.into_iter().map(|(_, result)| result).collect(), outcome }
    }
}

/// The results of [`Runner::run`]. Its `Display` output lists each trial that did not pass, with the reason.
#[derive(Clone, Debug)]
pub struct RunReport {
    /// The result of every trial, including skipped ones, with its full transcript.
    pub outcomes: Vec<CaseOutcome>,
    /// The aggregated results: cases, matrix and totals.
    pub outcome: Outcome,
}

impl RunReport {
    /// Returns `true` if `cargo mira` would exit with status 0 for this run.
    ///
    /// Returns `false` if no case was selected or an eval failed to load.
    pub fn all_passed(&self) -> bool {
        self.outcome.exit_status() == Exit::Success
    }

    /// Returns the number of trials that ran, excluding skipped ones.
    pub fn total(&self) -> usize {
        self.outcomes.len() - self.outcome.summary.skipped
    }

    /// Returns the number of trials that passed.
    pub fn passed(&self) -> usize {
        self.outcome.summary.passed
    }

    /// Returns the number of trials that failed.
    pub fn failed(&self) -> usize {
        self.outcome.summary.failed
    }
}

impl std::fmt::Display for RunReport {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use mira_protocol::text::sanitize_text;
        for result in self.outcomes.iter().filter(|result| !result.passed) {
            let line = format!("[{}] {}: {}", result.verdict().label(), result.key(), result.causes().join("; "));
            writeln!(formatter, "{}", sanitize_text(&line))?;
        }
        for problem in self.outcome.collect_problems() {
            writeln!(formatter, "{}", sanitize_text(&problem.to_string()))?;
        }
        self.outcome.summary.fmt(formatter)
    }
}
