//! Combinators that merge several scorers into one: `all_of` and `any_of`.

use async_trait::async_trait;

use super::{SampleError, Scorer, ScorerError, run_scorer};
use crate::{RunCx, Sample, Score, Transcript};
use mira_protocol::Mode;
use mira_protocol::text::truncate_text;

const MAX_REASON_CHARS: usize = 4000;

/// Passes if all applicable `scorers` pass. The value is the mean of their values.
///
/// If one of them produces no result, the group fails if another one fails, and otherwise has no result either.
pub fn all_of(name: impl Into<String>, scorers: Vec<Box<dyn Scorer>>) -> Box<dyn Scorer> {
    Box::new(CompositeScorer { label: name.into(), quantifier: Quantifier::All, scorers })
}

/// Passes if at least one of `scorers` passes. The value is the maximum of their values.
///
/// If one of them produces no result, the group passes if another one passes, and otherwise has no result either.
pub fn any_of(name: impl Into<String>, scorers: Vec<Box<dyn Scorer>>) -> Box<dyn Scorer> {
    Box::new(CompositeScorer { label: name.into(), quantifier: Quantifier::Any, scorers })
}

#[derive(Clone, Copy)]
enum Quantifier {
    All,
    Any,
}

#[derive(Clone, Copy, PartialEq)]
enum ScoreOutcome {
    Pass,
    Fail,
    Outage,
    NotRun,
    NotApplicable,
}

impl ScoreOutcome {
    fn from_score(score: &Score) -> Self {
        if score.failed() {
            Self::Fail
        } else if score.outage {
            Self::Outage
        } else if score.not_run {
            Self::NotRun
        } else if score.na {
            Self::NotApplicable
        } else {
            Self::Pass
        }
    }
}

struct CompositeScorer {
    label: String,
    quantifier: Quantifier,
    scorers: Vec<Box<dyn Scorer>>,
}

impl CompositeScorer {
    async fn grade_all(&self, sample: &Sample, transcript: &Transcript, cx: Option<&RunCx>) -> Score {
        let mut scores = Vec::with_capacity(self.scorers.len());
        for scorer in &self.scorers {
            scores.push(run_scorer(scorer.as_ref(), sample, transcript, cx).await);
        }
        self.combine_scores(&scores)
    }

    /// Returns the first member's problem if the group cannot pass: any member has one, or for `any_of`, all do.
    fn find_decisive_problem<T>(&self, find_problem: impl Fn(&dyn Scorer) -> Option<T>) -> Option<T> {
        let mut problems = self.scorers.iter().map(|scorer| find_problem(scorer.as_ref()));
        match self.quantifier {
            Quantifier::All => problems.flatten().next(),
            Quantifier::Any => problems.next()?.filter(|_| problems.all(|problem| problem.is_some())),
        }
    }

    fn combine_scores(&self, scores: &[Score]) -> Score {
        let values = || scores.iter().filter(|score| !score.na).map(|score| score.value);
        // A scorer without a result might have passed or failed, so only a decisive outcome takes precedence over it.
        let (precedence, value) = match self.quantifier {
            Quantifier::All => (
                [ScoreOutcome::Fail, ScoreOutcome::Outage, ScoreOutcome::NotRun, ScoreOutcome::Pass],
                values().sum::<f64>() / values().count() as f64,
            ),
            Quantifier::Any => (
                [ScoreOutcome::Pass, ScoreOutcome::Outage, ScoreOutcome::NotRun, ScoreOutcome::Fail],
                values().fold(0.0, f64::max),
            ),
        };
        let scores_with = |outcome| scores.iter().filter(move |score| ScoreOutcome::from_score(score) == outcome);
        let outcome = precedence.into_iter().find(|outcome| scores_with(*outcome).next().is_some());
        let outcome = outcome.unwrap_or(ScoreOutcome::NotApplicable);
        let reasons: Vec<_> = scores_with(outcome).map(|score| format!("{}: {}", score.scorer, score.reason)).collect();
        let reason = truncate_text(&reasons.join("; "), MAX_REASON_CHARS);
        let score = match outcome {
            ScoreOutcome::Pass => Score { value, ..Score::pass(&self.label, reason) },
            ScoreOutcome::Fail => Score {
                value,
                binding: scores_with(outcome).any(|score| score.binding),
                unchecked: scores_with(outcome).any(|score| score.unchecked),
                ..Score::fail(&self.label, reason)
            },
            ScoreOutcome::Outage => Score::outage(&self.label, reason),
            ScoreOutcome::NotRun => Score::not_run(&self.label, reason),
            ScoreOutcome::NotApplicable => Score::na(&self.label, reason),
        };
        let classification = scores.iter().find_map(|score| score.classification.clone());
        Score { classification, cost_usd: scores.iter().fold(0.0, |sum, score| sum + score.cost_usd), ..score }
    }
}

#[async_trait]
impl Scorer for CompositeScorer {
    /// Includes the members' names so that `--resume` detects a change to any of them. Scores use only the label.
    fn name(&self) -> String {
        let members: Vec<_> = self.scorers.iter().map(|scorer| scorer.name()).collect();
        let kind = match self.quantifier {
            Quantifier::All => "all_of",
            Quantifier::Any => "any_of",
        };
        format!("{}: {kind}({})", self.label, members.join(", "))
    }

    async fn score(&self, sample: &Sample, transcript: &Transcript) -> Score {
        self.grade_all(sample, transcript, None).await
    }

    async fn score_in(&self, sample: &Sample, transcript: &Transcript, cx: &RunCx) -> Score {
        self.grade_all(sample, transcript, Some(cx)).await
    }

    fn abstains(&self, mode: Mode) -> bool {
        self.scorers.iter().all(|scorer| scorer.abstains(mode))
    }

    fn get_unavailable_reason(&self, mode: Mode) -> Option<String> {
        self.find_decisive_problem(|scorer| scorer.get_unavailable_reason(mode))
    }

    fn calls_model(&self) -> bool {
        self.scorers.iter().any(|scorer| scorer.calls_model())
    }

    fn is_paid(&self) -> bool {
        self.scorers.iter().any(|scorer| scorer.is_paid())
    }

    fn check_samples(&self, samples: &[Sample], axis_names: &[&str]) -> Result<(), SampleError> {
        self.find_decisive_problem(|scorer| scorer.check_samples(samples, axis_names).err()).map_or(Ok(()), Err)
    }

    fn check(&self) -> Result<(), ScorerError> {
        if self.scorers.is_empty() {
            return Err(ScorerError { scorer: self.name(), cause: "it has no scorers; add at least one".to_owned() });
        }
        self.scorers.iter().try_for_each(|scorer| scorer.check())
    }
}
