//! Scorers, which grade transcripts.
//!
//! The name of a built-in scorer includes its parameters, and a failure reason states the expected and actual values.
//! A scorer fails if the data that it needs is missing, such as a metric that was never reported. [`not`] does not
//! invert such a failure.

mod assertions;
mod budget;
mod call_index;
mod calls;
mod check;
mod choice;
mod classification;
mod closure;
mod command;
mod composed;
mod decimal;
mod files;
mod formatting;
mod json;
mod number;
mod quantity;
mod response;
mod retrieval;
mod samples;
#[cfg(feature = "json-schema")]
mod schema;
mod similarity;
mod spec;
mod spec_parser;
mod subagents;
mod text;
mod tools;
mod trajectory;
mod wrapper;

use async_trait::async_trait;

#[cfg(feature = "models")]
pub use crate::models::embedding_similarity;
pub(crate) use assertions::build_assertion_scorer;
pub use budget::{
    cost_within, latency_within, metric_at_least, metric_within, output_tokens_within, tokens_within, ttft_within,
    turns_within,
};
pub use calls::{ExpectedCall, Order, tool_calls_match, tool_calls_match_expected};
pub use choice::multiple_choice;
pub use classification::classification;
pub use closure::{JudgeFn, async_scorer, model_graded, scorer};
pub(crate) use command::SampleChecks;
pub use command::{CommandCheck, command_succeeds};
pub use composed::{all_of, any_of};
pub use files::{file_contains, file_exists};
pub use json::{json_field_equals, json_subset, json_subset_expected, json_valid};
pub use number::{matches_number, matches_number_within};
pub use retrieval::{ndcg_at_k, precision_at_k, recall_at_k, reciprocal_rank_at_k};
pub use samples::SampleError;
pub(crate) use samples::get_sample_field;
#[cfg(feature = "json-schema")]
pub use schema::json_schema;
pub use similarity::{edit_similarity, token_f1};
pub use spec::{ScorerSpec, ScorerSpecError};
pub use text::{
    contains, contains_expected, equals, matches_expected, non_empty, not_contains, produced_modality, regex, succeeded,
};
pub use tools::{tool_called, tool_called_before, tool_calls_within, tool_not_called, tools_used_exactly};
pub use trajectory::{observation_contains, steps_within, tool_arg_matches, tool_called_with};
pub use wrapper::{advisory, extract, extract_json, extract_with, not, own_calls_only};
#[cfg(feature = "models")]
pub(crate) use {
    check::{get_expected_text, require_fraction},
    response::get_whole_response,
    samples::format_field_names,
    subagents::collect_calls_recursively,
};

use crate::{RunCx, Sample, Score, Transcript};
use mira_protocol::Mode;

/// Grades a transcript. To create a scorer from a closure, use [`scorer()`] or [`async_scorer`].
#[async_trait]
pub trait Scorer: Send + Sync {
    /// Returns the name shown in reports.
    ///
    /// `--resume` scores a transcript again when this name changes, so it should include the scorer's parameters.
    fn name(&self) -> String;

    /// Grades `transcript`, which the subject produced for `sample`.
    async fn score(&self, sample: &Sample, transcript: &Transcript) -> Score;

    /// Grades `transcript` with access to the trial's context. The engine calls this method.
    ///
    /// The default implementation calls [`score`](Self::score). Override it to use the trial's key or endpoint. A
    /// combinator must forward it to its inner scorers.
    async fn score_in(&self, sample: &Sample, transcript: &Transcript, _cx: &RunCx) -> Score {
        self.score(sample, transcript).await
    }

    /// Returns `true` if this scorer always returns N/A in the given mode, as an advisory scorer does.
    ///
    /// Under nextest, an eval is skipped if all its scorers abstain.
    fn abstains(&self, _mode: Mode) -> bool {
        false
    }

    /// Returns why this scorer cannot pass in `mode` unless its calls are replayed, such as a judge's missing API key.
    ///
    /// A paid subject is not started if one of its scorers returns a reason.
    fn get_unavailable_reason(&self, _mode: Mode) -> Option<String> {
        None
    }

    /// Returns `true` if the scorer waits for a model. A timeout is then the scorer's outage and not a failure.
    fn calls_model(&self) -> bool {
        false
    }

    /// Returns `true` if the scorer calls a model that could cost money.
    fn is_paid(&self) -> bool {
        false
    }

    /// Validates that `samples` have the fields that the scorer needs. Called when the eval is loaded.
    fn check_samples(&self, _samples: &[Sample], _axis_names: &[&str]) -> Result<(), SampleError> {
        Ok(())
    }

    /// Validates the scorer's configuration. Called when the eval is loaded, before any model call.
    fn check(&self) -> Result<(), ScorerError> {
        Ok(())
    }
}

/// An error in a scorer's configuration, such as an invalid regular expression.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the scorer {scorer} cannot work: {cause}")]
pub struct ScorerError {
    /// The scorer's name.
    pub scorer: String,
    /// A description of the problem and how to fix it.
    pub cause: String,
}

/// Runs `scorer`. A panic or a non-finite value fails only this score.
pub(crate) async fn run_scorer<'a>(
    scorer: &dyn Scorer,
    sample: &Sample,
    transcript: &Transcript,
    cx: impl Into<Option<&'a RunCx>>,
) -> Score {
    let cx = cx.into();
    let scoring = async {
        match cx {
            Some(cx) => scorer.score_in(sample, transcript, cx).await,
            None => scorer.score(sample, transcript).await,
        }
    };
    let mut score = match crate::panic::catch_panic_async(scoring).await {
        Ok(score) if score.value.is_finite() => score,
        Ok(score) => Score { scorer: scorer.name(), ..score },
        Err(panic) => Score::unchecked(scorer.name(), format!("the scorer {panic}")),
    };
    score.normalize();
    score
}
