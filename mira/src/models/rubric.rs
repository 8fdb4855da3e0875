//! Rubrics as templates over the sample, so that each row of a dataset can have its own criteria.

use std::borrow::Cow;

use crate::scorer::{SampleError, format_field_names, get_sample_field};
use crate::template::{PlaceholderError, Resolution, expand_template, resolve_case_placeholder};
use crate::{RunCx, Sample, Scorer, Target, metadata_display};

/// How a rubric uses a name in braces, as shown by the character before the opening brace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum BraceUsage {
    /// LaTeX or shell syntax, as in `\boxed{answer}` or `${HOME}`. Never a placeholder.
    Literal,
    /// Quoted, escaped or in a path, as in `"{name}"` or `/users/{id}`. A placeholder only if the field exists.
    Optional,
    /// A placeholder that every sample must define.
    Required,
}

fn classify_usage(rubric: &str, name: &str) -> BraceUsage {
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.'));
    if !is_name {
        return BraceUsage::Literal;
    }
    let placeholder = format!("{{{name}}}");
    let usages = rubric.match_indices(&placeholder).map(|(offset, _)| match rubric[..offset].chars().next_back() {
        Some(c) if c.is_ascii_alphanumeric() || matches!(c, '}' | '^' | '_') => BraceUsage::Literal,
        Some('"' | '\'' | '`' | '“' | '‘' | '/' | '{' | '$') => BraceUsage::Optional,
        _ => BraceUsage::Required,
    });
    usages.max().unwrap_or(BraceUsage::Literal)
}

fn resolve_placeholder<'a>(name: &str, sample: &'a Sample, cx: &'a RunCx) -> Resolution<'a> {
    let value = match name {
        "input" => Some(sample.prompt().into()),
        "expected" => sample.expected.as_ref().map(|expected| metadata_display(expected).into()),
        _ => cx.param(name).map(Cow::from),
    };
    let get_field = || get_sample_field(sample, name).map(|value| metadata_display(value).into());
    value.or_else(get_field).map_or_else(|| resolve_case_placeholder(name, sample, cx), |value| Ok(Some(value)))
}

/// Returns `rubric` with its placeholders replaced. `is_defined` tells whether any sample has an optional name.
fn expand_rubric(
    rubric: &str,
    sample: &Sample,
    cx: &RunCx,
    mut is_defined: impl FnMut(&str) -> bool,
) -> Result<String, PlaceholderError> {
    expand_template(rubric, |name| {
        let usage = classify_usage(rubric, name);
        if usage == BraceUsage::Literal {
            return Ok(None);
        }
        match resolve_placeholder(name, sample, cx)? {
            None if usage == BraceUsage::Required || is_defined(name) => {
                Err(PlaceholderError { name: name.to_owned(), cause: String::new() })
            }
            value => Ok(value),
        }
    })
}

/// Returns the criteria for `sample`, with secrets masked.
pub(super) fn render_criteria(criteria: &[String], sample: &Sample, cx: &RunCx) -> Result<Vec<String>, String> {
    let render = |rubric: &String| match expand_rubric(rubric, sample, cx, |_| false) {
        Ok(expanded) if expanded == *rubric => Ok(expanded),
        Ok(expanded) => Ok(mira_protocol::secrets::mask(&expanded).into_owned()),
        Err(error) => Err(describe_missing_field(&error.name, std::slice::from_ref(sample))),
    };
    criteria.iter().map(render).collect()
}

/// Checks that each of `samples` defines every placeholder of `criteria`.
pub(super) fn check_placeholders(
    scorer: &dyn Scorer,
    criteria: &[String],
    samples: &[Sample],
    axis_names: &[&str],
) -> Result<(), SampleError> {
    let mut cx = RunCx::new(Target::sim());
    cx.params.extend(axis_names.iter().map(|name| (name.to_string(), String::new())));
    let mut defined_names = std::collections::HashMap::new();
    let mut is_defined = |name: &str| {
        let is_in_any_sample =
            || samples.iter().any(|sample| matches!(resolve_placeholder(name, sample, &cx), Ok(Some(_))));
        *defined_names.entry(name.to_owned()).or_insert_with(is_in_any_sample)
    };
    SampleError::check_each(scorer, samples, |sample| {
        let mut errors = criteria.iter().filter_map(|rubric| expand_rubric(rubric, sample, &cx, &mut is_defined).err());
        errors.next().map_or(Ok(()), |error| Err(describe_missing_field(&error.name, samples)))
    })
}

fn describe_missing_field(name: &str, samples: &[Sample]) -> String {
    format!(
        "the rubric has the placeholder {{{name}}}, but this sample has no value for it (the fields are {}); \
         add the value, or write `{{{name}}}` in backticks if it is literal text",
        format_field_names(samples)
    )
}
