//! The serialized definitions of an SDK's evals, and their conversion to [`Eval`]s.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use mira_protocol::listing::{EvalInfo, SampleInfo};
use serde::Deserialize;
use serde_json::Value;

use super::subjects::SubjectDefinition;
use crate::models::spec::JudgeSpec;
use crate::scorer::{ScorerSpec, ScorerSpecError};
use crate::{Dataset, Eval, EvalBuilder, LlmJudge, Metadata, Price, Sample, Target};

#[derive(Deserialize)]
pub(super) struct StudyDefinition {
    pub name: String,
    pub version: Option<String>,
    pub recordings_directory: PathBuf,
    pub evals: Vec<EvalDefinition>,
}

#[derive(Deserialize)]
pub(super) struct EvalDefinition {
    /// The eval as the SDK would list it. Its samples' fingerprints match those in runs made without the sidecar.
    info: EvalInfo,
    /// The remaining [`EvalContent`], parsed separately so that an error affects only this eval.
    #[serde(default)]
    content: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EvalContent {
    samples: Vec<Sample>,
    targets: Vec<TargetDefinition>,
    scorers: Vec<ScorerSpec>,
    subject: SubjectDefinition,
    simulated_user: Option<SimulatedUserDefinition>,
    #[serde(default)]
    services: BTreeMap<String, ServiceDefinition>,
    #[serde(default)]
    mask_requests: Vec<String>,
    max_trial_cost: Option<f64>,
    max_trial_tokens: Option<u64>,
    max_trial_calls: Option<u64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ServiceDefinition {
    Url(String),
    Command(Vec<String>),
}

#[derive(Deserialize)]
struct SimulatedUserDefinition {
    judge: JudgeSpec,
    brief: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TargetDefinition {
    label: String,
    provider: String,
    model: String,
    available: bool,
    key_var: Option<String>,
    base_url: Option<String>,
    price: Option<Price>,
    #[serde(default)]
    free: bool,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Debug, thiserror::Error)]
enum DefinitionError {
    #[error("its definition is invalid: {0}")]
    Json(String),
    #[error(transparent)]
    Scorer(#[from] ScorerSpecError),
}

impl From<TargetDefinition> for Target {
    fn from(definition: TargetDefinition) -> Self {
        let TargetDefinition { label, provider, model, key_var, .. } = definition;
        let mut target = match key_var {
            Some(key_var) => Self::cloud(provider, model, key_var).label(label),
            None => Self::new(label, provider, model),
        };
        (target.base_url, target.price) = (definition.base_url, definition.price);
        (target.free, target.metadata) = (definition.free, definition.metadata);
        if definition.available { target } else { target.skipped("the target is marked unavailable") }
    }
}

impl EvalDefinition {
    /// Builds the eval. An invalid definition becomes its load error.
    pub fn build_eval(self) -> Eval {
        let Self { info, content } = self;
        let (name, origin) = (info.name.clone(), info.origin.clone());
        let built = match info.error.clone() {
            Some(error) => Err(error),
            None => build_from_content(info, content).map_err(|error| error.to_string()),
        };
        let mut eval = built.unwrap_or_else(|error| Eval { load_error: Some(error), ..Eval::new(name).build() });
        eval.origin = origin;
        eval
    }
}

fn build_from_content(info: EvalInfo, content: Value) -> Result<Eval, DefinitionError> {
    let content: EvalContent = mira_protocol::json::deserialize_with_path(content).map_err(DefinitionError::Json)?;
    // The sidecar fingerprints a sample with fixtures itself, since that includes the files' content.
    let listed_samples = info.samples.into_iter().zip(&content.samples);
    let fingerprints = listed_samples.filter(|(_, sample)| sample.workspace.is_empty());
    let listed_samples = fingerprints.map(|(listed, _): (SampleInfo, _)| (listed.id.clone(), listed)).collect();
    let mut builder = Eval::new(info.name)
        .describe(info.description)
        .dataset(Dataset::from(content.samples))
        .targets(content.targets.into_iter().map(Target::from))
        .subject_arc(content.subject.build_subject(content.services.keys().cloned().collect()))
        .max_turns(info.max_turns)
        .trials(info.trials);
    for scorer in &content.scorers {
        builder = builder.scorer(scorer.build_scorer()?);
    }
    builder = content.services.into_iter().fold(builder, |builder, (name, service)| match service {
        ServiceDefinition::Url(url) => builder.add_service(name, url),
        ServiceDefinition::Command(command) => builder.add_stdio_service(name, command),
    });
    builder = content.mask_requests.iter().fold(builder, |builder, pattern| builder.mask_requests(pattern));
    builder = content.max_trial_cost.into_iter().fold(builder, EvalBuilder::max_trial_cost);
    builder = content.max_trial_tokens.into_iter().fold(builder, EvalBuilder::max_trial_tokens);
    builder = content.max_trial_calls.into_iter().fold(builder, EvalBuilder::max_trial_calls);
    if let Some(SimulatedUserDefinition { judge, brief }) = content.simulated_user {
        builder = builder.simulated_user(LlmJudge::from(judge).user(brief));
    }
    Ok(Eval {
        gates: info.gates,
        axes: info.axes,
        seed: info.seed,
        metadata: info.metadata,
        timeout: info.timeout_ms.map(Duration::from_millis),
        min_pass_rate: info.min_pass_rate,
        min_passing_trials: info.min_passing_trials,
        allow_errors: info.allow_errors,
        listed_samples,
        ..builder.build()
    })
}
