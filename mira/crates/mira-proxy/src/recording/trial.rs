//! The recording of one trial attempt: loads it, replays its calls, reports misses and saves it.

use std::collections::HashSet;
use std::mem::{replace, take};
use std::path::PathBuf;
use std::sync::Arc;

use super::tool_log::ToolLog;
use super::{Masks, RecordedCall, RecordedRequest, Recording, Replayer, format_path, preflight};
use crate::call::{CompletedCall, ReplayMetadata, find_unrecovered_outage};
use crate::config::TrialConfig;
use crate::error::ProxyError;
use crate::exchange::{HttpRequest, HttpResponse};
use crate::route::Route;
use mira_protocol::recording_status::{RecordingOutcome, RecordingStatus};
use mira_protocol::text::pluralize;
use mira_protocol::{ErrorKind, FailureCode, Mode, RunResult, Score, Transcript};

/// The scorer name of a failure caused by the recording.
const RECORDING_SCORER: &str = "recording";

/// The source of responses in the current phase, which is the subject's or the scorers'.
enum ReplaySource {
    /// No recording is used.
    Unrecorded,
    /// Responses come from a recording.
    Recorded(Box<Replayer>),
    /// The expected recording could not be loaded, for the given reason.
    LoadFailed(String),
}

/// Replays and records the calls of one attempt.
pub(crate) struct TrialRecorder {
    config: Arc<TrialConfig>,
    /// The masks applied when recording and replaying.
    pub masks: Masks,
    /// The calls to tools and services in the current phase.
    pub tools: ToolLog,
    /// The path of the recording, if it is being replayed or recorded.
    path: Option<PathBuf>,
    /// The loaded recording, or the reason that it cannot be replayed. The current phase's calls are in `source`.
    recording: Result<Recording, String>,
    source: ReplaySource,
    /// The completed model calls of the current phase; retained only when recording.
    model_calls: Vec<Arc<CompletedCall>>,
    /// The subject's new calls, if they replace the recorded ones.
    new_subject_calls: Option<Vec<RecordedCall>>,
    is_scoring: bool,
    /// The UUIDs that the subject's responses contained. They are data in the scorers' requests too.
    pinned_uuids: HashSet<u128>,
    /// Whether a call of the current phase was not replayed.
    has_live_call: bool,
    /// Whether a request was never answered, so that a recording would be incomplete.
    has_unanswered_request: bool,
    skip_reason: Option<String>,
}

impl TrialRecorder {
    pub fn new(config: Arc<TrialConfig>) -> Self {
        let uses_recording = match config.settings.mode {
            Mode::Live => false,
            Mode::Replay => config.recording_status != RecordingStatus::NoRecordings,
            Mode::Record | Mode::RecordMissing | Mode::ReplayTools => true,
        };
        let path = uses_recording.then(|| super::path(&config.id));
        let recording = path.as_ref().map_or(Err(String::new()), |path| {
            let recording = Recording::load(path).map_err(|error| error.to_string())?;
            recording.ok_or_else(|| format!("this trial has no recording at {}", format_path(path)))
        });
        Self {
            masks: Masks::new(config.request_masks.clone()),
            tools: ToolLog::default(),
            config,
            path,
            recording,
            source: ReplaySource::Unrecorded,
            model_calls: Vec::new(),
            new_subject_calls: None,
            is_scoring: false,
            pinned_uuids: HashSet::new(),
            has_live_call: false,
            has_unanswered_request: false,
            skip_reason: None,
        }
    }

    /// Decides whether `request` is replayed or forwarded. Returns its recorded response, or `None` to forward it.
    pub fn replay_call(
        &mut self,
        route: &Route,
        request: &HttpRequest,
    ) -> Result<Option<(HttpResponse, ReplayMetadata)>, ProxyError> {
        if let Some(variable) = &route.key_var {
            self.masks.add_key(variable, route.read_api_key().ok().flatten());
        }
        let replayed = match self.get_mode() {
            Mode::ReplayTools => None,
            Mode::Replay if !self.is_replaying() && route.target.is_paid() => {
                return Err(build_unrecorded_error(&format!("{} could cost money", route.target.label)));
            }
            _ => self.find_response(|masks| RecordedRequest::from_model_request(route, request, masks))?,
        };
        self.tools.count_model_call();
        Ok(replayed)
    }

    /// Starts a call to a tool or service. Returns its index in [`Self::tools`], and its response if it is replayed.
    pub fn start_tool_call(&mut self, request: RecordedRequest) -> Result<(usize, Option<HttpResponse>), ProxyError> {
        if self.get_mode() == Mode::Replay && !self.is_replaying() {
            return Err(build_unrecorded_error(&format!("`{}` could have side effects", request.format_line())));
        }
        let response = self.find_response(|masks| request.to_masked(masks))?.map(|(response, _)| response);
        Ok((self.tools.add_call(request, response.clone()), response))
    }

    /// Returns whether model calls are looked up in a recording.
    pub fn is_replaying_models(&self) -> bool {
        self.is_replaying() && self.get_mode() != Mode::ReplayTools
    }

    fn is_replaying(&self) -> bool {
        !matches!(self.source, ReplaySource::Unrecorded)
    }

    /// Returns whether model calls are matched against requests that were recorded in version 1 of the format.
    pub fn is_format_1(&self) -> bool {
        matches!(&self.source, ReplaySource::Recorded(replayer) if replayer.is_format_1())
            && self.get_mode() != Mode::ReplayTools
    }

    /// Returns `text` with the values that differ between runs of this trial replaced by placeholders.
    pub fn mask_varying_values(&self, text: &str) -> String {
        let text = self.masks.mask_request_text(text);
        if self.path.is_none() {
            return text;
        }
        let subject_calls = self.recording.iter().flat_map(|recording| &recording.subject);
        super::normalize::number_variables(
            text,
            &self.masks,
            subject_calls.flat_map(RecordedCall::parse_dates).collect(),
        )
    }

    /// Adds the completed `calls` of one turn or one scorer.
    pub fn add_calls(&mut self, calls: &[Arc<CompletedCall>]) {
        self.has_unanswered_request |= find_unrecovered_outage(calls).is_some();
        if self.get_mode().is_recording() {
            self.model_calls.extend_from_slice(calls);
        }
    }

    /// Adds the tool calls that accompanied the model `calls` to `transcript`, unless it already contains them.
    pub fn add_tool_steps(&mut self, calls: &[Arc<CompletedCall>], transcript: &mut Transcript) {
        self.tools.add_to_transcript(calls, transcript, &self.masks);
    }

    /// Switches the replay source to the subject's calls. Returns a transcript if the subject must not run.
    pub fn begin_subject(&mut self) -> Option<Transcript> {
        if let Some(reason) = preflight::get_failed_write(&self.config.settings) {
            self.skip_reason = Some(reason);
            return Some(Transcript::default());
        }
        self.begin_phase();
        match &self.source {
            ReplaySource::LoadFailed(cause) if self.config.target.is_paid() => {
                Some(self.mark_replay_miss(Transcript::default(), cause))
            }
            _ => None,
        }
    }

    /// Returns the subject's `transcript`, updated for a replay and for the `error` that prevented a call.
    pub fn finish_subject(&mut self, mut transcript: Transcript, mut error: Option<ProxyError>) -> Transcript {
        if self.get_mode() == Mode::Replay && error.is_none() {
            error = self.describe_unused_calls().map(|cause| {
                let subject_error = transcript.error.iter().map(|error| format!("\nthe subject's error: {error}"));
                ProxyError::ReplayMiss(cause + &subject_error.collect::<String>())
            });
        }
        self.apply_recorded_measurements(&mut transcript);
        if let Some(cause) = self.tools.find_outage() {
            (transcript.error, transcript.error_kind) = (Some(cause), ErrorKind::Infra);
            transcript.error_code = Some(FailureCode::Unavailable);
        }
        self.new_subject_calls = self.end_phase();
        match (error, &mut transcript.error) {
            (Some(ProxyError::ReplayMiss(cause)), _) => return self.mark_replay_miss(transcript, &cause),
            (Some(ProxyError::Unavailable(cause)), _) => self.skip_reason = Some(cause),
            (Some(ProxyError::Misconfigured(cause)), Some(error)) if !error.contains(&cause) => {
                *error = format!("{error}\n{cause}")
            }
            _ => {}
        }
        transcript
    }

    /// Switches the replay source to the scorers' calls. Returns `true` if the scorers should run.
    pub fn begin_scoring(&mut self, result: &mut RunResult) -> bool {
        if result.transcript.get_recording_outcome() == Some(RecordingOutcome::Miss) && !result.transcript.succeeded() {
            result.scores.push(build_recording_failure(RECORDING_SCORER, "not scored, because the replay failed"));
            return false;
        }
        self.is_scoring = true;
        self.begin_phase();
        self.skip_reason.is_none()
    }

    /// Returns `score`, or the score that replaces it because `error` prevented a call of its scorer.
    pub fn finish_score(&self, score: Score, error: Option<ProxyError>) -> Score {
        let (cost_usd, advisory) = (score.cost_usd, score.advisory);
        let score = match error {
            Some(ProxyError::ReplayMiss(cause)) if advisory => Score::na(score.scorer, self.append_record_hint(&cause)),
            Some(ProxyError::ReplayMiss(cause)) => {
                build_recording_failure(&score.scorer, &self.append_record_hint(&cause))
            }
            Some(ProxyError::Unavailable(cause)) if advisory => Score::na(score.scorer, cause),
            Some(ProxyError::Unavailable(cause)) => Score::not_run(score.scorer, cause),
            _ => score,
        };
        Score { cost_usd, advisory, ..score }
    }

    /// Saves the recording, or marks `result` as skipped if the subject's calls were impossible.
    pub fn finish(&mut self, result: &mut RunResult) {
        if let Some(reason) = self.skip_reason.take() {
            (result.skipped, result.skip_reason, result.transcript.error) = (true, Some(reason), None);
        } else if self.get_mode().is_recording() {
            let outcome = self.save_recording(result);
            result.transcript.set_recording_outcome(outcome);
        }
    }

    fn get_mode(&self) -> Mode {
        self.config.settings.mode
    }

    /// Returns the recorded response to the request that `build_request` masks, or `None` if the call is to be live.
    fn find_response(
        &mut self,
        build_request: impl FnOnce(&Masks) -> RecordedRequest,
    ) -> Result<Option<(HttpResponse, ReplayMetadata)>, ProxyError> {
        let replayed = match &mut self.source {
            ReplaySource::Unrecorded => None,
            ReplaySource::LoadFailed(reason) => return Err(ProxyError::ReplayMiss(reason.clone())),
            ReplaySource::Recorded(replayer) if self.config.settings.mode != Mode::RecordMissing => Some(
                replayer.replay_request(&build_request(&self.masks), &self.masks).map_err(ProxyError::ReplayMiss)?,
            ),
            // A subject's later calls depend on the state that a live call changed. Scorers are independent.
            ReplaySource::Recorded(_) if self.has_live_call && !self.is_scoring => None,
            ReplaySource::Recorded(replayer) => {
                replayer.find_response(&build_request(&self.masks), &self.masks).ok().flatten()
            }
        };
        self.has_live_call |= replayed.is_none();
        Ok(replayed)
    }

    /// Moves the recorded calls of the current phase into the replay source, if the mode replays them.
    fn begin_phase(&mut self) {
        let mode = self.get_mode();
        let Some(path) = self.path.as_ref().filter(|_| mode != Mode::Record) else { return };
        let replayer = self.recording.as_mut().map_err(|cause| cause.clone()).and_then(|recording| {
            let calls = take(if self.is_scoring { &mut recording.scorers } else { &mut recording.subject });
            Replayer::new(path, calls).map_err(|error| error.to_string())
        });
        self.source = match replayer {
            Ok(mut replayer) => {
                replayer.allows_repeats = mode == Mode::ReplayTools;
                replayer.uuids.pinned = take(&mut self.pinned_uuids);
                replayer.pin_uuids(&self.config.sample_text);
                ReplaySource::Recorded(Box::new(replayer))
            }
            Err(_) if mode == Mode::RecordMissing => ReplaySource::Unrecorded,
            Err(cause) => ReplaySource::LoadFailed(cause),
        };
    }

    /// Returns the replay source's calls to the recording. When recording, returns the phase's calls if they differ.
    fn end_phase(&mut self) -> Option<Vec<RecordedCall>> {
        let is_unchanged = self.is_replaying() && !self.has_live_call && self.describe_unused_calls().is_none();
        let is_format_1 = self.is_format_1();
        if let (ReplaySource::Recorded(mut replayer), Ok(recording)) =
            (replace(&mut self.source, ReplaySource::Unrecorded), &mut self.recording)
        {
            self.pinned_uuids = take(&mut replayer.uuids.pinned);
            *(if self.is_scoring { &mut recording.scorers } else { &mut recording.subject }) = replayer.into_calls();
        }
        let (tools, model_calls) = (take(&mut self.tools), take(&mut self.model_calls));
        self.has_live_call = false;
        self.has_unanswered_request |= tools.find_outage().is_some();
        (self.get_mode().is_recording() && !is_unchanged).then(|| {
            let mut calls = tools.encode_calls(&model_calls, &self.masks);
            calls.iter_mut().for_each(|call| call.response.is_format_1 = is_format_1);
            calls
        })
    }

    fn describe_unused_calls(&self) -> Option<String> {
        let ReplaySource::Recorded(replayer) = &self.source else { return None };
        let mut unused = replayer.list_calls().filter(|(call, is_replayed)| !is_replayed && call.request.is_required());
        let first_line = unused.next()?.0.request.format_line();
        let (calls, path) = (pluralize(1 + unused.count(), "call"), format_path(self.path.as_ref()?));
        Some(format!("the subject did not make {calls} of the recording {path}, starting with `{first_line}`"))
    }

    /// Adds the recorded duration and cost of the replayed calls to `transcript`, and marks it if no call was live.
    fn apply_recorded_measurements(&self, transcript: &mut Transcript) {
        let (ReplaySource::Recorded(replayer), Ok(recording)) = (&self.source, &self.recording) else { return };
        let replayed_calls = || replayer.list_calls().filter(|(_, is_replayed)| *is_replayed).map(|(call, _)| call);
        if self.has_live_call || self.get_mode() == Mode::ReplayTools {
            let replayed_ms: u64 = replayed_calls().map(|call| call.response.duration_ms).sum();
            transcript.timing.duration_ms += replayed_ms.min(recording.duration_ms);
            let replayed_costs = self.model_calls.iter().filter(|call| call.replayed).filter_map(|call| call.cost_usd);
            transcript.replayed_cost_usd = replayed_costs.fold(0.0, |sum, cost| sum + cost);
        } else if replayed_calls().next().is_some() {
            (transcript.replayed, transcript.timing.duration_ms) = (true, recording.duration_ms);
        }
    }

    /// Saves the recording, unless it is unchanged or the trial's errors would corrupt a valid one.
    fn save_recording(&mut self, result: &mut RunResult) -> RecordingOutcome {
        let has_live_scorer_call = self.model_calls.iter().any(|call| !call.replayed);
        let new_scorer_calls = if self.is_scoring { self.end_phase() } else { None };
        let path = self.path.as_ref().expect("a trial that records has a path");
        let old = replace(&mut self.recording, Err(String::new())).ok();
        let had_outage = self.has_unanswered_request
            || result.transcript.outage().is_some()
            || result.scores.iter().any(|score| score.outage);
        let has_old_calls = old.as_ref().is_some_and(|old| !old.subject.is_empty() || !old.scorers.is_empty());
        let subject_failed = !result.transcript.succeeded() && !result.allow_errors;
        if had_outage || (subject_failed && has_old_calls && self.new_subject_calls.is_some()) {
            let cause = if had_outage { "an outage" } else { "the subject's error" };
            self.config.log(format!("not recorded, because of {cause}"));
            return RecordingOutcome::NotSaved;
        }
        // Keep the recorded calls of a judge that could not run because its API key is missing.
        let new_scorer_calls = new_scorer_calls.filter(|_| has_live_scorer_call || !result.has_unrun_scorer());
        let new_scorer_calls =
            new_scorer_calls.filter(|calls| !calls.is_empty() || result.scores.iter().all(|score| !score.na));
        let needs_subject_calls = self.new_subject_calls.is_some() && self.config.target.is_paid();
        let is_changed = self.new_subject_calls.is_some() || new_scorer_calls.is_some();
        let mut recording = old.unwrap_or_else(|| Recording::new(&self.config.id));
        if let Some(calls) = self.new_subject_calls.take() {
            recording.duration_ms = if calls.is_empty() { 0 } else { result.transcript.timing.duration_ms };
            recording.subject = calls;
        }
        recording.scorers = new_scorer_calls.unwrap_or(recording.scorers);
        let is_empty = recording.subject.is_empty() && recording.scorers.is_empty();
        if is_empty && !needs_subject_calls && !path.exists() {
            return RecordingOutcome::NoCalls;
        }
        if is_changed && let Err(error) = recording.save(path) {
            let cause = format!("the recording {} cannot be written: {error}", format_path(path));
            result
                .scores
                .push(build_recording_failure(RECORDING_SCORER, &format!("{cause}; fix that, and record again")));
            preflight::set_failed_write(&self.config.settings, format!("recording stopped, because {cause}"));
            return RecordingOutcome::NotSaved;
        }
        if self.config.target.is_paid() && !recording.subject.iter().any(|call| call.request.is_subject_model_call()) {
            RecordingOutcome::Bypassed
        } else if is_changed {
            RecordingOutcome::Saved
        } else {
            RecordingOutcome::Unchanged
        }
    }

    fn mark_replay_miss(&self, mut transcript: Transcript, cause: &str) -> Transcript {
        transcript.set_recording_outcome(RecordingOutcome::Miss);
        Transcript {
            error: Some(self.append_record_hint(cause)),
            error_kind: ErrorKind::Subject,
            error_code: None,
            retry_after_ms: None,
            replayed: self.get_mode() == Mode::Replay,
            ..transcript
        }
    }

    fn append_record_hint(&self, cause: &str) -> String {
        let key = self.config.id.case_key().replace('\'', r"'\''");
        let (scope, flag) = match self.get_mode() {
            Mode::ReplayTools => ("this case with live tools", "--record"),
            _ if self.is_scoring => ("only the scorers' new calls", "--record=missing"),
            _ => ("only what changed", "--record=missing"),
        };
        format!(
            "{cause}\nto record {scope}, run: {} run {flag} '{key}'",
            mira_protocol::command_name::get_command_name()
        )
    }
}

fn build_unrecorded_error(risk: &str) -> ProxyError {
    ProxyError::Unavailable(format!(
        "{risk} and has no recording: use `{command}`, `{command} run --record` or MIRA_LIVE=1",
        command = mira_protocol::command_name::get_command_name()
    ))
}

/// Returns a binding failure, which no pass-rate gate tolerates, because a stale recording proves nothing.
fn build_recording_failure(scorer: &str, reason: &str) -> Score {
    Score { binding: true, ..Score::fail(scorer, reason) }
}
