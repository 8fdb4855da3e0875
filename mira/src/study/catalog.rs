//! A study's loaded evals: validation, listing and lookup by trial id.

use std::collections::HashMap;
use std::path::{Component, Path};
use std::sync::Arc;

use crate::scorer::{SampleError, ScorerError, build_assertion_scorer};
use crate::{Eval, Sample, Target};
use mira_protocol::TrialId;
use mira_protocol::key::fingerprint;
use mira_protocol::listing::{EvalInfo, SampleInfo, TargetInfo};
use mira_protocol::recording_status::RecordingStatus;
use mira_protocol::secrets::{self, mask};
use mira_protocol::size::{MAX_VALUE_DEPTH, is_any_too_deep, measure_json_bytes};
use mira_protocol::transcript::to_millis;
use mira_protocol::{Mode, Settings};
use mira_runner::rules::validation::{self, ValidationError};

/// The id of the only sample listed for an eval that failed to load. A host that ignores load errors runs it and fails.
const LOAD_ERROR_SAMPLE_ID: &str = "load";
/// Size limit in bytes at which a page ends regardless of its sample count, because metadata may contain documents.
const MAX_PAGE_BYTES: usize = 16 << 20;

/// An error that prevents an eval from running.
#[derive(Debug, thiserror::Error)]
enum EvalLoadError {
    #[error("{0}")]
    Function(String),
    #[error("it has no subject; add `.subject(…)`")]
    NoSubject,
    #[error("{0}")]
    Subject(crate::subject::SubjectError),
    #[error("it has no scorers, so nothing could pass; add `.scorer(…)`")]
    NoScorers,
    #[error(
        "the sample {sample:?} has the file {path:?}, which is not inside the work directory; use a relative path without `..`"
    )]
    FileOutside { sample: String, path: String },
    #[error("{0} has a value that nests more than {MAX_VALUE_DEPTH} deep; flatten it")]
    TooDeep(String),
    #[error(transparent)]
    Scorer(#[from] ScorerError),
    #[error("{location}{cause}")]
    Sample { location: String, cause: SampleError },
    #[cfg(feature = "models")]
    #[error(transparent)]
    PriceFile(#[from] mira_proxy::list_price::PriceFileError),
    #[error(transparent)]
    Matrix(#[from] ValidationError),
    #[cfg(feature = "models")]
    #[error(transparent)]
    Recordings(#[from] mira_proxy::recording::RecordingDirectoryError),
}

/// An error from looking up a trial by its id.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TrialLookupError {
    #[error("the study has no {what} named {name:?}; list it again")]
    Unknown { what: &'static str, name: String },
    #[error("the eval {eval:?} did not load: {error}")]
    NotLoaded { eval: String, error: String },
}

/// The eval, sample and target that a trial id refers to.
pub(crate) struct ResolvedTrial<'a> {
    pub eval: &'a Eval,
    pub sample: &'a Sample,
    pub target: &'a Target,
    pub target_info: &'a TargetInfo,
    #[cfg_attr(not(feature = "models"), expect(dead_code))]
    pub recording_status: RecordingStatus,
}

struct CatalogEntry {
    eval: Eval,
    /// The eval's listing, without its samples.
    info: EvalInfo,
    sample_by_id: HashMap<String, usize>,
    target_by_label: HashMap<String, usize>,
    /// The recording status of each target. Populated only in replay mode.
    recording_statuses: Vec<RecordingStatus>,
}

pub(crate) struct Catalog {
    entries: Vec<CatalogEntry>,
    entry_by_name: HashMap<String, usize>,
    pub settings: Arc<Settings>,
}

impl Catalog {
    pub fn new(evals: Vec<Eval>, settings: Settings) -> Self {
        secrets::register_environment_secrets();
        let mut entries: Vec<_> = evals.into_iter().map(|eval| CatalogEntry::new(eval, &settings)).collect();
        validation::deduplicate_evals(&mut entries, |entry| &mut entry.info);
        let entry_by_name = build_name_index(entries.iter().map(|entry| &entry.eval.name));
        Self { entries, entry_by_name, settings: Arc::new(settings) }
    }

    /// Lists every eval with all its samples.
    pub fn list_all(&self) -> Vec<EvalInfo> {
        self.list_with_limits(usize::MAX, usize::MAX)
    }

    /// Lists every eval with up to `page_size` of its samples.
    pub fn list_evals(&self, page_size: usize) -> Vec<EvalInfo> {
        self.list_with_limits(page_size, MAX_PAGE_BYTES)
    }

    fn list_with_limits(&self, page_size: usize, mut bytes: usize) -> Vec<EvalInfo> {
        let listed = self.entries.iter().map(|entry| {
            let (samples, next) = entry.list_sample_page(0, page_size, &mut bytes);
            EvalInfo { samples, next_cursor: next.map(|start| start.to_string()), ..entry.info.clone() }
        });
        listed.collect()
    }

    /// Returns up to `size` samples from index `start`, and the start index of the next page, if any.
    pub fn list_samples(
        &self,
        eval: &str,
        start: usize,
        size: usize,
    ) -> Result<(Vec<SampleInfo>, Option<usize>), TrialLookupError> {
        let mut bytes = MAX_PAGE_BYTES;
        Ok(self.get_entry(eval)?.list_sample_page(start, size, &mut bytes))
    }

    pub fn resolve_trial(&self, id: &TrialId) -> Result<ResolvedTrial<'_>, TrialLookupError> {
        let CatalogEntry { eval, info, sample_by_id, target_by_label, recording_statuses } =
            self.get_entry(&id.eval)?;
        if let Some(error) = &info.error {
            return Err(TrialLookupError::NotLoaded { eval: eval.name.clone(), error: error.clone() });
        }
        let sample = &eval.dataset.samples[find_index(sample_by_id, "sample", &id.sample)?];
        let target = find_index(target_by_label, "target", &id.target)?;
        Ok(ResolvedTrial {
            eval,
            sample,
            target: &eval.targets[target],
            target_info: &info.targets[target],
            recording_status: recording_statuses[target],
        })
    }

    fn get_entry(&self, name: &str) -> Result<&CatalogEntry, TrialLookupError> {
        Ok(&self.entries[find_index(&self.entry_by_name, "eval", name)?])
    }
}

impl CatalogEntry {
    fn new(mut eval: Eval, settings: &Settings) -> Self {
        for target in &mut eval.targets {
            target.price = settings.prices.get(&target.label).copied().or(target.price);
        }
        let recording_status = |_target: &Target| match settings.mode {
            #[cfg(feature = "models")]
            Mode::Replay | Mode::RecordMissing => {
                mira_proxy::recording::get_recording_status(&eval.name, &_target.label)
            }
            _ => RecordingStatus::NoRecordings,
        };
        let recording_statuses: Vec<_> = eval.targets.iter().map(recording_status).collect();
        eval.scorers.extend(build_assertion_scorer(&eval.dataset.samples));
        let cannot_pass = eval.scorers.iter().all(|scorer| scorer.abstains(settings.mode))
            || eval.get_unavailable_scorer_reason(settings.mode).is_some();
        let targets = eval.targets.iter().zip(&recording_statuses).map(|(target, recording_status)| TargetInfo {
            unscored: cannot_pass && *recording_status == RecordingStatus::NoRecordings,
            ..build_target_info(target, settings.mode, *recording_status)
        });
        let mut info = EvalInfo {
            name: eval.name.clone(),
            description: eval.description.clone(),
            samples: Vec::new(),
            next_cursor: None,
            scorers: eval.scorers.iter().map(|scorer| scorer.name()).collect(),
            targets: targets.collect(),
            axes: eval.axes.clone(),
            max_turns: eval.max_turns,
            trials: eval.trials,
            seed: eval.seed,
            metadata: eval.metadata.clone(),
            trial_limits: eval.trial_limits,
            timeout_ms: eval.timeout.map(to_millis),
            min_pass_rate: eval.min_pass_rate,
            min_passing_trials: eval.min_passing_trials,
            gates: eval.gates.clone(),
            allow_errors: eval.allow_errors,
            pairwise_judge: eval.build_pairwise_scorers(Default::default()).first().map(|scorer| scorer.name()),
            has_paid_scorer: eval.scorers.iter().any(|scorer| scorer.is_paid()),
            error: None,
            origin: eval.origin.clone(),
        };
        let validation = validate_eval(&eval, &info);
        #[cfg(feature = "models")]
        let validation = validation.and_then(|()| {
            settings.price_file.iter().try_for_each(|path| mira_proxy::list_price::load_price_file(path.as_ref()))?;
            let labels: Vec<_> = eval.targets.iter().map(|target| target.label.as_str()).collect();
            Ok(mira_proxy::recording::check_recording_directories(&eval.name, &labels, settings.mode)?)
        });
        if let Err(error) = validation {
            let targets = vec![build_target_info(&Target::sim(), settings.mode, RecordingStatus::NoRecordings)];
            info = EvalInfo {
                name: info.name,
                origin: info.origin,
                targets,
                error: Some(error.to_string()),
                ..EvalInfo::default()
            };
        }
        let sample_by_id = build_name_index(eval.dataset.samples.iter().map(|sample| &sample.id));
        let target_by_label = build_name_index(eval.targets.iter().map(|target| &target.label));
        Self { eval, info, sample_by_id, target_by_label, recording_statuses }
    }

    fn list_sample_page(&self, start: usize, size: usize, bytes_left: &mut usize) -> (Vec<SampleInfo>, Option<usize>) {
        if self.info.error.is_some() {
            return (vec![SampleInfo { id: LOAD_ERROR_SAMPLE_ID.to_owned(), ..SampleInfo::default() }], None);
        }
        let samples = &self.eval.dataset.samples;
        let mut page = Vec::new();
        for sample in samples.iter().skip(start).take(size) {
            if *bytes_left == 0 {
                break;
            }
            let listed = self.eval.listed_samples.get(&sample.id).cloned().unwrap_or_else(|| SampleInfo {
                id: sample.id.clone(),
                tags: sample.tags.clone(),
                metadata: sample.clone_metadata_without_transcript(),
                fingerprint: fingerprint(sample),
                input_fingerprint: fingerprint(&(&sample.input, &sample.expected)),
                subject_fingerprint: compute_subject_fingerprint(sample),
            });
            *bytes_left = bytes_left.saturating_sub(measure_json_bytes(&listed, usize::MAX).unwrap_or_default());
            page.push(listed);
        }
        let next = start.checked_add(page.len()).filter(|next| *next < samples.len());
        (page, next)
    }
}

fn validate_eval(eval: &Eval, info: &EvalInfo) -> Result<(), EvalLoadError> {
    if let Some(error) = &eval.load_error {
        return Err(EvalLoadError::Function(error.clone()));
    }
    let subject = eval.subject.as_ref().ok_or(EvalLoadError::NoSubject)?;
    for (target, _) in eval.targets.iter().zip(&info.targets).filter(|(_, info)| info.available) {
        subject.validate(target).map_err(EvalLoadError::Subject)?;
    }
    if eval.scorers.is_empty() {
        return Err(EvalLoadError::NoScorers);
    }
    let axis_names: Vec<_> = eval.axes.iter().map(|axis| axis.name.as_str()).collect();
    for scorer in eval.scorers.iter().chain(eval.build_pairwise_scorers(Default::default()).first()) {
        scorer.check()?;
        scorer.check_samples(&eval.dataset.samples, &axis_names).map_err(|cause| {
            let location = cause.sample_index.map(|index| eval.dataset.describe_sample(index) + ": ");
            EvalLoadError::Sample { location: location.unwrap_or_default(), cause }
        })?;
    }
    if is_any_too_deep(eval.metadata.values()) {
        return Err(EvalLoadError::TooDeep("its metadata".to_owned()));
    }
    if let Some(target) = eval.targets.iter().find(|target| is_any_too_deep(target.metadata.values())) {
        return Err(EvalLoadError::TooDeep(format!("the target {:?}", target.label)));
    }
    for sample in &eval.dataset.samples {
        if sample.is_too_deep() {
            return Err(EvalLoadError::TooDeep(format!("the sample {:?}", sample.id)));
        }
        if let Some(path) = sample.files.keys().find(|path| !is_contained_path(path)) {
            return Err(EvalLoadError::FileOutside { sample: sample.id.clone(), path: path.clone() });
        }
    }
    Ok(validation::validate_eval(info, eval.dataset.samples.iter().map(|sample| sample.id.as_str()))?)
}

/// Returns `true` if `path` is a non-empty relative path with no `..` component.
pub(crate) fn is_contained_path(path: &str) -> bool {
    let parts = || Path::new(path).components().filter(|part| *part != Component::CurDir);
    parts().next().is_some() && parts().all(|part| matches!(part, Component::Normal(_)))
}

/// Returns the fingerprint of `sample` without the fields that only scoring uses; empty if it has none of them.
fn compute_subject_fingerprint(sample: &Sample) -> String {
    if sample.expected.is_none() && sample.tags.is_empty() && sample.workspace.is_empty() {
        return String::new();
    }
    let mut input = sample.clone();
    (input.expected, input.tags) = (None, Vec::new());
    input.workspace.remove_scoring_fields();
    fingerprint(&input)
}

fn build_target_info(target: &Target, mode: Mode, recording_status: RecordingStatus) -> TargetInfo {
    let skip_reason = if target.skip_reason.is_some() && !target.available {
        target.skip_reason.clone()
    } else if recording_status == RecordingStatus::HasSubjectCalls {
        None
    } else if mode == Mode::Replay && recording_status == RecordingStatus::NoSubjectCalls && target.is_paid() {
        Some("it could cost money, and its recordings have no call of the subject: have that call `cx.endpoint()`, and record again".to_owned())
    } else if mode == Mode::Replay && target.is_paid() {
        Some(mira_protocol::command_name::adapt_commands(
            "it could cost money and has no recording: use `cargo mira`, `cargo mira --record` or MIRA_LIVE=1, or mark it `.free()`",
        ))
    } else if target.available {
        None
    } else if let Some(variable) = target.missing_key() {
        Some(format!("set {variable} to run it"))
    } else {
        Some("the target is marked unavailable".to_owned())
    };
    TargetInfo {
        label: target.label.clone(),
        available: skip_reason.is_none(),
        provider: target.provider.clone(),
        model: target.model.clone(),
        metadata: target.metadata.clone(),
        skip_reason,
        unscored: false,
        free: target.free && !target.is_sim(),
        price: target.price,
        base_url_fingerprint: target.base_url.as_ref().map(fingerprint).unwrap_or_default(),
    }
}

/// Maps each name to its index. Secrets in the keys are masked, because the host only receives masked names.
fn build_name_index<'a>(names: impl Iterator<Item = &'a String>) -> HashMap<String, usize> {
    names.map(|name| mask(name).into_owned()).zip(0..).collect()
}

fn find_index(indices: &HashMap<String, usize>, what: &'static str, name: &str) -> Result<usize, TrialLookupError> {
    indices.get(&*mask(name)).copied().ok_or_else(|| TrialLookupError::Unknown { what, name: name.to_owned() })
}
