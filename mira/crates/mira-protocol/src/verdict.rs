//! Computes the verdicts of trials and cases. No other module decides them.

use serde::{Deserialize, Serialize};

use crate::sample::is_same_tag;
use crate::{KNOWN_FAILURE, MUST_PASS, RunResult, Score};

/// The outcome of a trial, a case or a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// At least one check applied, and the requirements were met.
    Pass,
    /// A requirement was not met.
    Fail,
    /// Ran, but was inconclusive.
    Na,
    /// Did not run.
    Skip,
}

impl Verdict {
    /// Returns `PASS`, `FAIL`, `N/A` or `SKIP`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Pass => "PASS",
            Self::Fail => "FAIL",
            Self::Na => "N/A",
            Self::Skip => "SKIP",
        }
    }
}

/// The number of trials or cases with each verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// The number that passed.
    pub passed: usize,
    /// The number that failed.
    pub failed: usize,
    /// The number that were inconclusive.
    pub na: usize,
    /// The number that were skipped.
    pub skipped: usize,
}

impl Counts {
    /// Increments the count for `verdict`.
    pub fn add(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::Pass => self.passed += 1,
            Verdict::Fail => self.failed += 1,
            Verdict::Na => self.na += 1,
            Verdict::Skip => self.skipped += 1,
        }
    }

    /// Returns `passed + failed`.
    pub fn scored(&self) -> usize {
        self.passed + self.failed
    }

    /// Returns the sum of all four counts.
    pub fn total(&self) -> usize {
        self.scored() + self.na + self.skipped
    }

    /// Returns `passed / scored`, or `None` if nothing was scored.
    pub fn pass_rate(&self) -> Option<f64> {
        (self.scored() > 0).then(|| self.passed as f64 / self.scored() as f64)
    }

    /// Returns the verdict of a case whose trials have these counts.
    pub fn case_verdict(&self, min_passing_trials: Option<usize>) -> Verdict {
        if self.skipped == self.total() {
            return Verdict::Skip;
        }
        match min_passing_trials {
            Some(required) if self.passed >= required => Verdict::Pass,
            Some(required) if self.failed > 0 && self.total() - self.failed < required => Verdict::Fail,
            None if self.failed > 0 => Verdict::Fail,
            None if self.passed > 0 => Verdict::Pass,
            _ => Verdict::Na,
        }
    }
}

impl FromIterator<Verdict> for Counts {
    fn from_iter<I: IntoIterator<Item = Verdict>>(verdicts: I) -> Self {
        let mut counts = Self::default();
        verdicts.into_iter().for_each(|verdict| counts.add(verdict));
        counts
    }
}

/// Returns whether one of `tags`, or a word in one, is [`MUST_PASS`].
pub fn has_must_pass_tag(tags: &[String]) -> bool {
    has_tag(tags, MUST_PASS)
}

fn has_tag(tags: &[String], name: &str) -> bool {
    tags.iter().any(|tag| is_same_tag(tag, name) || tag.split([' ', ',']).any(|word| is_same_tag(word, name)))
}

impl RunResult {
    /// Computes the trial's verdict from its scores and its error. Ignores the stored `passed` field.
    ///
    /// With the [`KNOWN_FAILURE`] tag, a failure is N/A unless it is binding, and a pass is a failure.
    pub fn verdict(&self) -> Verdict {
        match self.compute_untagged_verdict() {
            Verdict::Pass if has_tag(&self.tags, KNOWN_FAILURE) => Verdict::Fail,
            Verdict::Fail if self.is_known_failure() => Verdict::Na,
            verdict => verdict,
        }
    }

    /// Returns whether the trial failed as its [`KNOWN_FAILURE`] tag expects.
    pub fn is_known_failure(&self) -> bool {
        has_tag(&self.tags, KNOWN_FAILURE)
            && self.compute_untagged_verdict() == Verdict::Fail
            && !self.has_binding_failure()
    }

    /// Returns whether the trial passed although it has the [`KNOWN_FAILURE`] tag.
    pub fn is_unexpected_pass(&self) -> bool {
        has_tag(&self.tags, KNOWN_FAILURE) && self.compute_untagged_verdict() == Verdict::Pass
    }

    fn compute_untagged_verdict(&self) -> Verdict {
        if self.skipped {
            Verdict::Skip
        } else if self.transcript.outage().is_some() {
            Verdict::Na
        } else if self.has_failing_error() || self.scores.iter().any(|score| score.failed()) {
            Verdict::Fail
        } else if self.scores.iter().all(|score| score.na) || self.scores.iter().any(Score::is_missing) {
            Verdict::Na
        } else {
            Verdict::Pass
        }
    }

    /// Returns whether the subject ended with an error that the eval does not allow.
    #[doc(hidden)]
    pub fn has_failing_error(&self) -> bool {
        let is_allowed = self.allow_errors && !self.scores.is_empty() && !self.transcript.is_broken();
        self.transcript.error.is_some() && !is_allowed
    }

    /// Returns whether a scorer that can affect the verdict was not run, so the transcript needs scoring again.
    #[doc(hidden)]
    pub fn has_unrun_scorer(&self) -> bool {
        self.scores.iter().any(|score| score.not_run)
    }

    /// Returns whether the trial is N/A because its subject or a judge was unreachable.
    pub fn is_outage(&self) -> bool {
        self.compute_untagged_verdict() == Verdict::Na
            && (self.transcript.outage().is_some() || self.scores.iter().any(|score| score.outage))
    }

    /// Returns whether the sample has the [`MUST_PASS`] tag.
    pub fn must_pass(&self) -> bool {
        has_must_pass_tag(&self.tags)
    }

    /// Returns whether a score with `binding` set has failed, or a known failure has passed.
    #[doc(hidden)]
    pub fn has_binding_failure(&self) -> bool {
        self.scores.iter().any(|score| score.binding && score.failed()) || self.is_unexpected_pass()
    }

    /// Returns the reasons why the trial did not pass, one per element; empty if it passed.
    pub fn causes(&self) -> Vec<String> {
        let verdict = self.compute_untagged_verdict();
        let error = self.transcript.error.iter().cloned();
        let scores = self.scores.iter().filter(|score| match verdict {
            Verdict::Fail => score.failed(),
            _ => score.na && !score.advisory,
        });
        let causes: Vec<_> = error.chain(scores.map(|score| format!("{}: {}", score.scorer, score.reason))).collect();
        match verdict {
            Verdict::Pass if self.is_unexpected_pass() => {
                vec![format!("the trial passed, but its sample is tagged {KNOWN_FAILURE}; remove the tag")]
            }
            Verdict::Pass => Vec::new(),
            Verdict::Fail if self.is_known_failure() => {
                causes.iter().map(|cause| format!("known failure: {cause}")).collect()
            }
            Verdict::Skip => vec![self.skip_reason.clone().unwrap_or_else(|| "the target is unavailable".to_owned())],
            _ if causes.is_empty() => vec!["no score applies".to_owned()],
            _ => causes,
        }
    }

    /// Clamps scores and costs to their valid ranges, and derives `passed` and `aggregate` from the scores.
    /// The aggregate is 0 if the subject's error fails the trial.
    #[doc(hidden)]
    pub fn normalize_result(&mut self) {
        self.transcript.normalize_cost();
        self.scores.iter_mut().for_each(Score::normalize);
        let applicable = || self.scores.iter().filter(|score| !score.na);
        let sum = applicable().fold(0.0, |sum, score| sum + score.value);
        self.aggregate = if self.has_failing_error() { 0.0 } else { sum / applicable().count().max(1) as f64 };
        self.passed = self.verdict() == Verdict::Pass;
    }
}

impl Counts {
    /// Yields pass@k and pass^k for k from 1 to `scored`: `1 − C(failed, k) / C(scored, k)` and
    /// `C(passed, k) / C(scored, k)`.
    pub fn estimate_pass_at_k(self) -> impl Iterator<Item = (f64, f64)> {
        (0..self.scored()).scan((1.0, 1.0), move |(none, all), drawn| {
            let remaining = (self.scored() - drawn) as f64;
            *none *= self.failed.saturating_sub(drawn) as f64 / remaining;
            *all *= self.passed.saturating_sub(drawn) as f64 / remaining;
            Some((1.0 - *none, *all))
        })
    }
}
