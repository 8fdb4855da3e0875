//! Validation of eval listings, independent of the study's language.

use std::collections::HashMap;

use super::{GateRule, GateRuleError};
use mira_protocol::listing::EvalInfo;
use mira_protocol::text::truncate_text;

/// The reason why an eval's listing cannot be planned.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ValidationError {
    /// The eval's name is empty.
    #[error("its name is empty; give `Eval::new` one")]
    EmptyName,
    /// Two items of the kind `what` are both named `name`. `first` and `second` are their one-based positions.
    #[error("{what} {first} and {second} are both named {name:?}; rename one of them")]
    DuplicateName {
        /// The kind of item, such as "sample".
        what: String,
        /// The duplicated name.
        name: String,
        /// The position of the first item.
        first: usize,
        /// The position of the second item.
        second: usize,
    },
    /// The named axis has no values.
    #[error("the axis {0:?} has no values; give it some, or remove it")]
    EmptyAxis(String),
    /// `min_pass_rate` is outside the range 0 to 1.
    #[error("min_pass_rate is {0}, and a rate is from 0 to 1")]
    InvalidPassRate(f64),
    /// `min_passing_trials` is 0.
    #[error("min_passing_trials is 0, which would pass with no evidence; make it 1 or more")]
    ZeroMinPassingTrials,
    /// The gate with this text is not a rule.
    #[error("the gate `{0}` is invalid: {1}")]
    InvalidGate(String, GateRuleError),
}

/// Validates `eval`. `sample_ids` is passed separately, because a study lists its samples in pages.
pub fn validate_eval<'a>(eval: &EvalInfo, sample_ids: impl Iterator<Item = &'a str>) -> Result<(), ValidationError> {
    if eval.name.is_empty() {
        return Err(ValidationError::EmptyName);
    }
    check_unique_names("samples", sample_ids)?;
    check_unique_names("targets", eval.targets.iter().map(|target| target.label.as_str()))?;
    check_unique_names("axes", eval.axes.iter().map(|axis| axis.name.as_str()))?;
    for axis in &eval.axes {
        if axis.values.is_empty() {
            return Err(ValidationError::EmptyAxis(axis.name.clone()));
        }
        check_unique_names(&format!("on the axis {:?}, values", axis.name), axis.values.iter().map(String::as_str))?;
    }
    for text in &eval.gates {
        text.parse::<GateRule>().map_err(|cause| ValidationError::InvalidGate(text.clone(), cause))?;
    }
    match (eval.min_pass_rate, eval.min_passing_trials) {
        (Some(rate), _) if !(0.0..=1.0).contains(&rate) => Err(ValidationError::InvalidPassRate(rate)),
        (_, Some(0)) => Err(ValidationError::ZeroMinPassingTrials),
        _ => Ok(()),
    }
}

/// For each duplicated eval name, sets a load error on the first eval and removes the others.
pub fn deduplicate_evals<T>(evals: &mut Vec<T>, info: fn(&mut T) -> &mut EvalInfo) {
    let format_location = |eval: &EvalInfo, index: usize| match &eval.origin {
        Some(origin) => format!("{}:{}", origin.file, origin.line),
        None => format!("eval {} of the study", index + 1),
    };
    let mut seen: HashMap<String, (usize, String)> = HashMap::new();
    for (index, mut eval) in std::mem::take(evals).into_iter().enumerate() {
        let listed = info(&mut eval);
        let location = format_location(listed, index);
        if let Some((first_index, first)) = seen.get(&listed.name) {
            let error = format!("two evals have this name, at {first} and at {location}; rename one of them");
            info(&mut evals[*first_index]).error = Some(error);
        } else {
            seen.insert(listed.name.clone(), (evals.len(), location));
            evals.push(eval);
        }
    }
}

fn check_unique_names<'a>(what: &str, names: impl Iterator<Item = &'a str>) -> Result<(), ValidationError> {
    let mut seen = HashMap::with_capacity(names.size_hint().0);
    for (second, name) in (1..).zip(names) {
        if let Some(first) = seen.insert(name, second) {
            return Err(ValidationError::DuplicateName {
                what: what.to_owned(),
                name: truncate_text(name, 80),
                first,
                second,
            });
        }
    }
    Ok(())
}
