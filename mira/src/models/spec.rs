//! The serializable arguments from which a [`ScorerSpec`](crate::scorer::ScorerSpec) builds scorers that call a model.

use serde::Deserialize;

use super::{Include, LlmJudge, embedding_similarity};
use crate::{Metadata, Price, Scorer, Target};

/// The description of a [`Target`].
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TargetSpec {
    provider: String,
    model: String,
    label: Option<String>,
    key_var: Option<String>,
    base_url: Option<String>,
    price: Option<Price>,
    #[serde(default)]
    free: bool,
}

/// The description of an [`LlmJudge`].
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct JudgeSpec {
    target: TargetSpec,
    #[serde(default)]
    responses_api: bool,
    #[serde(default)]
    include: Include,
    threshold: Option<f64>,
    #[serde(default)]
    options: Metadata,
}

impl From<TargetSpec> for Target {
    /// A provider's default key is used only with its default URL.
    fn from(TargetSpec { provider, model, label, key_var, base_url, price, free }: TargetSpec) -> Self {
        let mut target = match (key_var, provider.as_str()) {
            (Some(key_var), _) => Self::cloud(provider, model, key_var),
            (None, "openai") if base_url.is_none() => Self::openai(model),
            (None, "anthropic") if base_url.is_none() => Self::anthropic(model),
            (None, "gemini") if base_url.is_none() => Self::gemini(model),
            (None, _) => Self::new(format!("{provider}/{model}"), provider, model),
        };
        target.label = label.unwrap_or(target.label);
        (target.base_url, target.price, target.free) = (base_url, price, free);
        target
    }
}

impl From<JudgeSpec> for LlmJudge {
    fn from(JudgeSpec { target, responses_api, include, threshold, options }: JudgeSpec) -> Self {
        let judge = Self::new(target.into());
        Self { responses: responses_api, include, threshold: threshold.unwrap_or(judge.threshold), options, ..judge }
    }
}

pub(crate) fn build_judge(judge: JudgeSpec, criteria: Vec<String>) -> Box<dyn Scorer> {
    LlmJudge::from(judge).criteria(criteria)
}

pub(crate) fn build_groundedness(judge: JudgeSpec, threshold: f64) -> Box<dyn Scorer> {
    LlmJudge::from(judge).groundedness(threshold)
}

pub(crate) fn build_embedding_similarity(target: TargetSpec, threshold: f64) -> Box<dyn Scorer> {
    embedding_similarity(target.into(), threshold)
}
