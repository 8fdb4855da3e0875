//! A trial's recording: one JSON file with the model and tool calls of its subject and of its scorers.

mod behaviour;
mod dates;
mod delta;
mod format_v1;
mod format_v2;
mod masks;
mod miss_report;
mod normalize;
mod preflight;
mod replayer;
mod request;
mod response;
#[cfg(test)]
mod tests;
mod tool_log;
mod trial;
mod uuids;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub use self::behaviour::Behaviour;
use self::delta::RequestWindow;
pub use self::masks::Masks;
pub use self::preflight::{RecordingDirectoryError, check_recording_directories};
pub use self::replayer::Replayer;
pub(crate) use self::request::RecordedRequest;
pub(crate) use self::response::RecordedResponse;
pub(crate) use self::trial::TrialRecorder;
use crate::call::CompletedCall;
use crate::exchange::{CallOutcome, HttpResponse};
use crate::recording_files::{self, RecordingError};
use mira_protocol::TrialId;
use mira_protocol::key::file_name;
use mira_protocol::recording_status::RecordingStatus;
use mira_protocol::text::truncate_text;

/// The number of characters of a response body that its summary shows, unless it is a model's reply.
const MAX_SUMMARY_CHARS: usize = 2000;

/// The contents of a recording file.
#[derive(Debug)]
pub struct Recording {
    trial: TrialId,
    /// The subject's duration.
    pub duration_ms: u64,
    /// The calls of the subject and of a simulated user.
    pub subject: Vec<RecordedCall>,
    /// The calls of the scorers.
    pub scorers: Vec<RecordedCall>,
}

/// One recorded request and its response.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedCall {
    request: RecordedRequest,
    response: RecordedResponse,
}

impl Recording {
    /// Creates an empty recording for the trial `id`.
    pub fn new(id: &TrialId) -> Self {
        let trial = TrialId { trials: 0, seed: None, ..id.clone() };
        Self { trial, duration_ms: 0, subject: Vec::new(), scorers: Vec::new() }
    }

    /// Loads the recording at `path`, or returns `None` if the file does not exist.
    pub fn load(path: &Path) -> Result<Option<Self>, RecordingError> {
        match recording_files::read_text(path) {
            Err(RecordingError::Read { source, .. }) if source.kind() == io::ErrorKind::NotFound => Ok(None),
            text => Self::parse(path, &text?).map(Some),
        }
    }

    /// Parses `text`, the contents of the file at `path`, in any supported format version.
    pub fn parse(path: &Path, text: &str) -> Result<Self, RecordingError> {
        recording_files::parse_versioned(path, text, |format, text| match format {
            1 => format_v1::parse_recording(text),
            _ => format_v2::parse_recording(text),
        })
    }

    /// Writes the recording to `path` atomically, so that a crash never leaves a partial file.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let directory = path.parent().expect("a recording is in its eval's directory");
        std::fs::create_dir_all(directory)?;
        mira_system::disk::replace_atomically(path, |file| file.write_all(format_v2::format_recording(self).as_bytes()))
    }
}

impl RecordedCall {
    /// Returns whether the call was recorded in version 1 of the format, or continues such a recording.
    fn is_format_1(&self) -> bool {
        self.response.is_format_1
    }

    fn parse_dates(&self) -> Vec<Date> {
        self.response.dates.iter().filter_map(|date| date.parse().ok()).collect()
    }

    /// Returns the lines of a model's reply and its tool calls, or else the start of the response body.
    fn summarize_response(&self) -> Vec<String> {
        let RecordedResponse { status, content_type, body, is_base64, .. } = &self.response;
        if let Some(api) = self.request.get_api() {
            let (content_type, body) = (content_type.clone(), body.clone().into());
            let response = HttpResponse { status: *status, content_type, body, ..HttpResponse::default() };
            if let CallOutcome::Reply(reply, ..) = response.parse_outcome(&self.request.provider, Some(api)) {
                let calls = reply.hosted_calls.iter().chain(&reply.calls);
                let calls = calls.map(|call| format!("{}({})", call.function_name, call.arguments));
                return reply.text.lines().map(str::to_owned).chain(calls).collect();
            }
        }
        let body = if *is_base64 { "[binary data]".to_owned() } else { truncate_text(body.trim(), MAX_SUMMARY_CHARS) };
        (*status != 200).then(|| format!("HTTP {status}")).into_iter().chain(body.lines().map(str::to_owned)).collect()
    }
}

/// Masks model calls one at a time, and delta-encodes each against the earlier ones.
#[derive(Default)]
pub struct CallEncoder(RequestWindow<u64>);

impl CallEncoder {
    /// Encodes `call`. A [`Replayer`] needs all calls of one encoder, in order.
    pub fn encode_call(&mut self, call: &CompletedCall, masks: &Masks) -> RecordedCall {
        let request = RecordedRequest::from_model_request(&call.route, &call.request.load(), masks);
        let (continues, body) = self.0.encode_request(request.body);
        let response = RecordedResponse::new(&call.response, call.request.api(), masks);
        RecordedCall {
            request: RecordedRequest { by_user: call.by_user, continues, body, ..request },
            response: RecordedResponse { cost_usd: call.cost_usd, first_token_ms: call.first_token_ms, ..response },
        }
    }
}

/// Formats `path` relative to the current directory.
fn format_path(path: &Path) -> String {
    path.strip_prefix(std::env::current_dir().unwrap_or_default()).unwrap_or(path).display().to_string()
}

/// Returns the path of the recording of trial `id`. The path does not depend on the number of trials.
pub fn path(id: &TrialId) -> PathBuf {
    let id = TrialId { trials: id.trial + 1, seed: None, ..id.clone() };
    get_recording_directory(&id.eval, &id.target).join(file_name(&id) + ".json")
}

/// Returns which recordings exist for `eval` and `target`.
pub fn get_recording_status(eval: &str, target: &str) -> RecordingStatus {
    #[derive(Deserialize)]
    struct Calls {
        #[serde(default)]
        subject: Vec<CallHeader>,
    }
    #[derive(Deserialize)]
    struct CallHeader {
        #[serde(default)]
        provider: String,
        #[serde(default)]
        method: String,
        #[serde(default)]
        by_user: bool,
    }
    let has_no_subject_calls = |calls: Calls| {
        calls.subject.iter().all(|call| call.by_user || call.provider.is_empty() || call.method != "POST")
    };
    let mut status = RecordingStatus::NoRecordings;
    for file in recording_files::list_recordings(&get_recording_directory(eval, target)) {
        // A corrupt file must fail its trial, not skip it.
        if !recording_files::read_recording(&file).is_ok_and(has_no_subject_calls) {
            return RecordingStatus::HasSubjectCalls;
        }
        status = RecordingStatus::NoSubjectCalls;
    }
    status
}

fn get_recording_directory(eval: &str, target: &str) -> PathBuf {
    let id = TrialId { eval: eval.to_owned(), target: target.to_owned(), ..TrialId::default() };
    get_study_directory().join(file_name(&id))
}

fn get_study_directory() -> &'static Path {
    STUDY_DIRECTORY.get_or_init(|| {
        let package =
            std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from).or_else(|| std::env::current_dir().ok());
        let name = std::env::var_os(recording_files::STUDY_NAME_VARIABLE).map(PathBuf::from);
        let program = name.or_else(|| std::env::current_exe().ok()).unwrap_or_default();
        package
            .unwrap_or_default()
            .join(recording_files::RECORDINGS_DIRECTORY)
            .join(recording_files::get_study_directory_name(&program))
    })
}

/// Sets the directory of this process's recordings. It has no effect after the first use of a recording.
pub fn set_study_directory(directory: PathBuf) {
    STUDY_DIRECTORY.get_or_init(|| directory);
}

static STUDY_DIRECTORY: OnceLock<PathBuf> = OnceLock::new();
