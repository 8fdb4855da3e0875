//! The `{name}` placeholder syntax of prompts, rubrics and command lines.

use std::borrow::Cow;

use crate::{RunCx, Sample, metadata_display};

/// A placeholder that the case does not define.
#[derive(Debug, thiserror::Error)]
#[error("{{{name}}} {cause}, or write {{{{{name}}}}} to keep the braces")]
pub(crate) struct PlaceholderError {
    pub name: String,
    /// What is missing, and how to add it.
    pub cause: String,
}

/// The value of a placeholder, or `None` if the text in the braces is not a placeholder.
pub(crate) type Resolution<'a, E = PlaceholderError> = Result<Option<Cow<'a, str>>, E>;

/// Replaces each `{name}` in `template` with the result of `resolve`, and each `{{name}}` with `{name}`.
///
/// Braces around text that is not a placeholder are kept. Substituted values are never expanded again.
pub(crate) fn expand_template<'a, E>(
    template: &str,
    mut resolve: impl FnMut(&str) -> Resolution<'a, E>,
) -> Result<String, E> {
    let (mut expanded, mut rest) = (String::with_capacity(template.len()), template);
    while let Some((before, after)) = rest.split_once('}') {
        rest = after;
        let Some((text, name)) = before.rsplit_once('{') else {
            expanded.extend([before, "}"]);
            continue;
        };
        match (resolve(name), text.strip_suffix('{').zip(after.strip_prefix('}'))) {
            (Ok(None), _) => expanded.extend([before, "}"]),
            (_, Some((text, after))) => {
                expanded.extend([text, "{", name, "}"]);
                rest = after;
            }
            (value, None) => expanded.extend([text, value?.as_deref().unwrap_or_default()]),
        }
    }
    Ok(expanded + rest)
}

/// Resolves the placeholders that every template has: `sample.id`, `metadata.KEY`, `param.AXIS` and `target.model`.
pub(crate) fn resolve_case_placeholder<'a>(name: &str, sample: &'a Sample, cx: &'a RunCx) -> Resolution<'a> {
    let build_error = |cause| PlaceholderError { name: name.to_owned(), cause };
    Ok(Some(match name.split_once('.') {
        Some(("sample", "id")) => sample.id.as_str().into(),
        Some(("target", "model")) => cx.target.model.as_str().into(),
        Some(("param", axis)) => {
            let missing = || build_error(format!("names no axis; add `.axis({axis:?}, …)` to the eval"));
            cx.param(axis).ok_or_else(missing)?.into()
        }
        Some(("metadata", key)) => {
            let missing = || build_error(format!("is not in the metadata of the sample {:?}; add it", sample.id));
            metadata_display(sample.metadata.get(key).ok_or_else(missing)?).into()
        }
        _ => return Ok(None),
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn expand(template: &str) -> Result<String, ()> {
        expand_template(template, |name| match name {
            "x" => Ok(Some("<{x}>".into())),
            "missing" => Err(()),
            _ => Ok(None),
        })
    }

    #[test]
    fn placeholders_are_expanded_once_and_can_be_escaped() {
        assert_eq!(
            expand(r#"{x} {{x}} {{missing}} {{y}} {"a": {x}} }{"#).unwrap(),
            r#"<{x}> {x} {missing} {{y}} {"a": <{x}>} }{"#
        );
        assert_eq!(expand("{missing}"), Err(()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn text_without_placeholders_is_unchanged(text in "[{}aé $]*") {
            prop_assert_eq!(expand(&text), Ok(text));
        }
    }
}
