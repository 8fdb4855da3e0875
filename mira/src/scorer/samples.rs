//! Load-time validation of samples against what their scorers need.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Scorer;
use super::formatting::{format_list, quote_text};
use crate::Sample;

/// A reason why a scorer cannot grade an eval's samples. It prevents the eval from loading.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the scorer {scorer} cannot work: {cause}")]
#[non_exhaustive]
pub struct SampleError {
    /// The scorer's name.
    pub scorer: String,
    /// The index of the invalid sample, or `None` if the problem is with the whole dataset.
    pub sample_index: Option<usize>,
    /// A description of the problem and how to fix it.
    pub cause: String,
}

impl SampleError {
    /// Runs `check_sample` on each of `samples`, and returns the first error as one of `scorer`.
    pub fn check_each(
        scorer: &dyn Scorer,
        samples: &[Sample],
        mut check_sample: impl FnMut(&Sample) -> Result<(), String>,
    ) -> Result<(), Self> {
        samples.iter().enumerate().try_for_each(|(index, sample)| {
            check_sample(sample).map_err(|cause| Self { scorer: scorer.name(), sample_index: Some(index), cause })
        })
    }

    /// Returns an error if there are samples and none has an expected answer.
    pub(crate) fn require_expected(scorer: &dyn Scorer, samples: &[Sample]) -> Result<(), Self> {
        if samples.is_empty() || samples.iter().any(|sample| sample.expected.is_some()) {
            return Ok(());
        }
        let cause = format!(
            "no sample has an `expected` field (the fields are {}); \
             rename the answer column to `expected`, or set it with `Sample::expected`",
            format_field_names(samples)
        );
        Err(Self { scorer: scorer.name(), sample_index: None, cause })
    }
}

/// Returns the metadata value `name` of `sample`, unless it is blank. A spreadsheet's `Right Answer` also matches
/// `right_answer`.
pub(crate) fn get_sample_field<'a>(sample: &'a Sample, name: &str) -> Option<&'a Value> {
    let find_similar = || sample.metadata.iter().find(|(key, _)| crate::dataset::is_same_name(key, name));
    let value = sample.metadata.get(name).or_else(|| find_similar().map(|(_, value)| value))?;
    (!value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty())).then_some(value)
}

/// Lists `input` and the metadata keys of `samples`, for an error message.
pub(crate) fn format_field_names(samples: &[Sample]) -> String {
    let keys: BTreeSet<_> = samples.iter().flat_map(|sample| sample.metadata.keys()).collect();
    format_list(std::iter::once("input").chain(keys.into_iter().map(String::as_str)).map(quote_text))
}
