//! Prompt templates with `{name}` placeholders.

use std::borrow::Cow;

pub(super) use crate::template::PlaceholderError as UnknownPlaceholderError;
use crate::template::{expand_template, resolve_case_placeholder};
use crate::{RunCx, Sample, metadata_display};

/// Expands `{input}`, axis names and sample metadata keys, in addition to the placeholders of every template.
pub(super) fn render_template(
    template: &str,
    input: &str,
    sample: &Sample,
    cx: &RunCx,
) -> Result<String, UnknownPlaceholderError> {
    expand_template(template, |name| {
        if !is_identifier(name) {
            return resolve_case_placeholder(name, sample, cx);
        }
        let value = if name == "input" { Some(input) } else { cx.param(name) };
        let value =
            value.map(Cow::from).or_else(|| sample.metadata.get(name).map(|value| metadata_display(value).into()));
        value.map(Some).ok_or_else(|| UnknownPlaceholderError {
            name: name.to_owned(),
            cause: format!("is not `input`, an axis or in the metadata of the sample {:?}; correct it", sample.id),
        })
    })
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}
