//! Builds each built-in scorer from a serializable description: its name and its arguments.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::formatting::{format_json, quote_text};
use super::{Scorer, ScorerError};
use crate::scorer::{self, ExpectedCall, Order};

/// The description of a built-in scorer: the name of its function and that function's arguments.
///
/// An argument that is a scorer is itself a description. The text form is the function call, with JSON arguments.
///
/// ```
/// use mira::scorer::ScorerSpec;
/// use mira::serde_json::{from_value, json};
///
/// let spec: ScorerSpec = r#"not(contains("refund"))"#.parse()?;
/// let description = json!({"name": "not", "arguments": [{"name": "contains", "arguments": ["refund"]}]});
/// assert_eq!(spec, from_value(description)?);
/// assert_eq!(spec.build_scorer()?.name(), r#"not(contains("refund"))"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScorerSpec {
    /// The name of a function in [`mira::scorer`](crate::scorer), or of a judge's scorer.
    pub name: String,
    /// The function's arguments, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<Value>,
}

/// An error from parsing a [`ScorerSpec`] or building its scorer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ScorerSpecError {
    /// The text is not a scorer call.
    #[error("expected {expected}, found {found}; write a check like contains(\"text\") or contains: text")]
    Syntax {
        /// What the parser expected.
        expected: &'static str,
        /// The remaining text, quoted.
        found: String,
    },
    /// No scorer has the name.
    #[error("there is no scorer named {name}; the closest name is `{closest}`")]
    UnknownName {
        /// The unknown name, quoted.
        name: String,
        /// The most similar known name.
        closest: &'static str,
    },
    /// The number of arguments is wrong.
    #[error("the arguments of `{name}` are ({parameters}), but it was given {count}")]
    ArgumentCount {
        /// The scorer's name.
        name: String,
        /// The names of its parameters.
        parameters: String,
        /// The number of arguments given.
        count: usize,
    },
    /// An argument has the wrong type.
    #[error("the argument `{parameter}` of `{name}` is {value}: {cause}")]
    ArgumentType {
        /// The scorer's name.
        name: String,
        /// The parameter's name.
        parameter: &'static str,
        /// The argument, as JSON.
        value: String,
        /// The deserialization error.
        cause: String,
    },
    /// The scorer runs a command or calls a model, and the description came from a dataset.
    #[error("`{0}` runs a command or calls a model, which a dataset may not request; add it with `.scorer(…)`")]
    SideEffect(String),
    /// The arguments have the right types but invalid values.
    #[error(transparent)]
    Invalid(#[from] ScorerError),
}

type SpecResult<T> = Result<T, ScorerSpecError>;

/// One scorer's name, parameter names and constructor.
struct ScorerFactory {
    name: &'static str,
    parameters: &'static [&'static str],
    has_side_effects: bool,
    build: fn(&mut ArgumentReader) -> SpecResult<Box<dyn Scorer>>,
}

/// Expands to the factory of the function `$name`. Each parameter names the `ArgumentReader` method that reads it.
macro_rules! define_factory {
    ($name:ident($($parameter:ident: $read:ident $(<$kind:ty>)?),*)) => {
        define_factory!(false, scorer::$name, $name($($parameter: $read $(<$kind>)?),*))
    };
    ($has_side_effects:literal, $function:path, $name:ident($($parameter:ident: $read:ident $(<$kind:ty>)?),*)) => {
        ScorerFactory {
            name: stringify!($name),
            parameters: &[$(stringify!($parameter)),*],
            has_side_effects: $has_side_effects,
            build: |_reader| Ok($function($(_reader.$read$(::<$kind>)?(stringify!($parameter))?),*)),
        }
    };
}

#[cfg(feature = "models")]
use crate::models::spec as judges;

#[rustfmt::skip]
const FACTORIES: &[ScorerFactory] = &[
    define_factory!(succeeded()),
    define_factory!(non_empty()),
    define_factory!(contains(text: read_text)),
    define_factory!(not_contains(text: read_text)),
    define_factory!(equals(text: read_text)),
    define_factory!(regex(pattern: read_text)),
    define_factory!(produced_modality(modality: read_text)),
    define_factory!(matches_expected()),
    define_factory!(contains_expected()),
    define_factory!(matches_number()),
    define_factory!(matches_number_within(tolerance: read_value)),
    define_factory!(multiple_choice()),
    define_factory!(token_f1(threshold: read_value)),
    define_factory!(edit_similarity(threshold: read_value)),
    define_factory!(classification(classes: read_value<Vec<String>>)),
    define_factory!(precision_at_k(k: read_value, threshold: read_value)),
    define_factory!(recall_at_k(k: read_value, threshold: read_value)),
    define_factory!(reciprocal_rank_at_k(k: read_value, threshold: read_value)),
    define_factory!(ndcg_at_k(k: read_value, threshold: read_value)),
    define_factory!(json_valid()),
    define_factory!(json_field_equals(key: read_text, value: read_value<Value>)),
    define_factory!(json_subset(value: read_value<Value>)),
    define_factory!(json_subset_expected()),
    #[cfg(feature = "json-schema")]
    define_factory!(json_schema(schema: read_value<Value>)),
    define_factory!(tool_called(tool: read_text)),
    define_factory!(tool_not_called(tool: read_text)),
    define_factory!(tool_calls_within(max: read_value)),
    define_factory!(tools_used_exactly(tools: read_value<Vec<String>>)),
    define_factory!(tool_called_before(first: read_text, second: read_text)),
    define_factory!(tool_called_with(tool: read_text, pointer: read_text, value: read_value<Value>)),
    define_factory!(tool_arg_matches(tool: read_text, pointer: read_text, pattern: read_text)),
    define_factory!(observation_contains(tool: read_text, text: read_text)),
    define_factory!(tool_calls_match(order: read_value<Order>, calls: read_value<Vec<ExpectedCall>>)),
    define_factory!(tool_calls_match_expected(order: read_value)),
    define_factory!(steps_within(max: read_value)),
    define_factory!(tokens_within(max: read_value)),
    define_factory!(output_tokens_within(max: read_value)),
    define_factory!(turns_within(max: read_value)),
    define_factory!(cost_within(max_usd: read_value)),
    define_factory!(latency_within(max_ms: read_value)),
    define_factory!(ttft_within(max_ms: read_value)),
    define_factory!(metric_within(name: read_text, max: read_value)),
    define_factory!(metric_at_least(name: read_text, min: read_value)),
    define_factory!(file_exists(path: read_text)),
    define_factory!(file_contains(path: read_text, text: read_text)),
    define_factory!(all_of(name: read_text, scorers: read_scorers)),
    define_factory!(any_of(name: read_text, scorers: read_scorers)),
    define_factory!(not(scorer: read_scorer)),
    define_factory!(advisory(scorer: read_scorer)),
    define_factory!(own_calls_only(scorer: read_scorer)),
    define_factory!(extract(pattern: read_text, scorer: read_scorer)),
    define_factory!(extract_json(scorer: read_scorer)),
    define_factory!(true, scorer::command_succeeds, command_succeeds(program: read_text, args: read_value<Vec<String>>)),
    define_factory!(true, build_command_check, command_check(program: read_text, args: read_value, passed_env: read_value)),
    #[cfg(feature = "models")]
    define_factory!(true, judges::build_judge, judge(judge: read_value, criteria: read_value)),
    #[cfg(feature = "models")]
    define_factory!(true, judges::build_groundedness, groundedness(judge: read_value, threshold: read_value)),
    #[cfg(feature = "models")]
    define_factory!(true, judges::build_embedding_similarity, embedding_similarity(target: read_value, threshold: read_value)),
    #[cfg(feature = "sidecar")]
    define_factory!(true, crate::sidecar::build_callback_scorer, sdk_callback(index: read_value, name: read_text)),
];

fn build_command_check(program: String, args: Vec<String>, passed_env: Vec<String>) -> Box<dyn Scorer> {
    passed_env.into_iter().fold(scorer::CommandCheck::new(program, args), scorer::CommandCheck::pass_env).build()
}

impl ScorerSpec {
    /// Builds and validates the scorer.
    pub fn build_scorer(&self) -> SpecResult<Box<dyn Scorer>> {
        self.build_with_policy(true)
    }

    pub(super) fn build_with_policy(&self, allows_side_effects: bool) -> SpecResult<Box<dyn Scorer>> {
        let factory = FACTORIES.iter().find(|factory| crate::dataset::is_same_name(factory.name, &self.name));
        let factory = factory.ok_or_else(|| {
            let name = mira_protocol::text::truncate_text(&self.name, 60);
            let names = FACTORIES.iter().map(|factory| factory.name);
            let closest = names.min_by_key(|known| rapidfuzz::distance::osa::distance(known.chars(), name.chars()));
            ScorerSpecError::UnknownName { name: quote_text(&name), closest: closest.unwrap_or_default() }
        })?;
        if factory.has_side_effects && !allows_side_effects {
            return Err(ScorerSpecError::SideEffect(self.name.clone()));
        }
        if factory.parameters.len() != self.arguments.len() {
            let (name, parameters) = (self.name.clone(), factory.parameters.join(", "));
            return Err(ScorerSpecError::ArgumentCount { name, parameters, count: self.arguments.len() });
        }
        let scorer = (factory.build)(&mut ArgumentReader { spec: self, next_index: 0, allows_side_effects })?;
        scorer.check()?;
        Ok(scorer)
    }
}

/// Reads the arguments of a description in order.
struct ArgumentReader<'a> {
    spec: &'a ScorerSpec,
    next_index: usize,
    allows_side_effects: bool,
}

impl ArgumentReader<'_> {
    /// A string is also tried as JSON text, because `tokens_within: 500` has a string argument.
    fn read_value<T: DeserializeOwned>(&mut self, parameter: &'static str) -> SpecResult<T> {
        let value = &self.spec.arguments[self.next_index];
        self.next_index += 1;
        T::deserialize(value).or_else(|error| {
            value.as_str().and_then(|text| serde_json::from_str(text).ok()).ok_or_else(|| {
                let cause = mira_protocol::text::truncate_text(&error.to_string(), 300);
                ScorerSpecError::ArgumentType {
                    name: self.spec.name.clone(),
                    parameter,
                    value: format_json(value),
                    cause,
                }
            })
        })
    }

    fn read_text(&mut self, parameter: &'static str) -> SpecResult<String> {
        self.read_value(parameter)
    }

    fn read_scorer(&mut self, parameter: &'static str) -> SpecResult<Box<dyn Scorer>> {
        let SpecOrText(spec) = self.read_value(parameter)?;
        spec.build_with_policy(self.allows_side_effects)
    }

    fn read_scorers(&mut self, parameter: &'static str) -> SpecResult<Vec<Box<dyn Scorer>>> {
        let specs: Vec<SpecOrText> = self.read_value(parameter)?;
        specs.iter().map(|SpecOrText(spec)| spec.build_with_policy(self.allows_side_effects)).collect()
    }
}

/// A description that is given as an object or in its text form.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct SpecOrText(ScorerSpec);

impl TryFrom<Value> for SpecOrText {
    type Error = Box<dyn std::error::Error>;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        Ok(Self(if let Some(text) = value.as_str() { text.parse()? } else { serde_json::from_value(value)? }))
    }
}
