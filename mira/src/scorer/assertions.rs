//! The scorer that runs the checks in each sample's `assert` field.

use async_trait::async_trait;
use serde_json::Value;

use super::formatting::format_json;
use super::json::decode_json_string;
use super::spec::{ScorerSpec, ScorerSpecError};
use super::spec_parser::parse_spec_list;
use super::{SampleError, Scorer, all_of, get_sample_field};
use crate::{Sample, Score, Transcript};

/// The name of both the sample field and the scorer.
const ASSERT_FIELD: &str = "assert";

/// Returns the scorer for the `assert` field, or `None` if none of `samples` has that field.
pub(crate) fn build_assertion_scorer(samples: &[Sample]) -> Option<Box<dyn Scorer>> {
    let has_assertions = samples.iter().any(|sample| get_sample_field(sample, ASSERT_FIELD).is_some());
    has_assertions.then(|| Box::new(AssertionScorer) as _)
}

struct AssertionScorer;

#[async_trait]
impl Scorer for AssertionScorer {
    fn name(&self) -> String {
        ASSERT_FIELD.to_owned()
    }

    async fn score(&self, sample: &Sample, transcript: &Transcript) -> Score {
        match build_checks(sample) {
            Ok(checks) if checks.is_empty() => Score::na(ASSERT_FIELD, "the sample has no checks"),
            Ok(checks) => all_of(ASSERT_FIELD, checks).score(sample, transcript).await,
            Err(error) => Score::unchecked(ASSERT_FIELD, error.to_string()),
        }
    }

    fn check_samples(&self, samples: &[Sample], axis_names: &[&str]) -> Result<(), SampleError> {
        SampleError::check_each(self, samples, |sample| {
            let checks = build_checks(sample).map_err(|error| error.to_string())?;
            let mut results = checks.iter().map(|check| check.check_samples(std::slice::from_ref(sample), axis_names));
            results.try_for_each(|result| result.map_err(|error| format!("{}: {}", error.scorer, error.cause)))
        })
    }
}

fn build_checks(sample: &Sample) -> Result<Vec<Box<dyn Scorer>>, ScorerSpecError> {
    let Some(field) = get_sample_field(sample, ASSERT_FIELD) else { return Ok(Vec::new()) };
    let field = decode_json_string(field);
    let mut specs = Vec::new();
    for entry in field.as_array().map_or(std::slice::from_ref(&*field), Vec::as_slice) {
        match entry {
            Value::String(text) => specs.extend(parse_spec_list(text)?),
            _ => specs.push(serde_json::from_value::<ScorerSpec>(entry.clone()).map_err(|_| {
                ScorerSpecError::Syntax {
                    expected: "text, or an object with `name` and `arguments`",
                    found: format_json(entry),
                }
            })?),
        }
    }
    specs.iter().map(|spec| spec.build_with_policy(false)).collect()
}
