//! Builds a transcript from the output of an external program.

mod atif;
mod claude_code;
mod codex;
mod event_reader;
mod events;

use std::io;

use serde_json::Value;

use self::claude_code::ClaudeCodeParser;
use self::codex::CodexParser;
use self::event_reader::{EventLineReader, EventParser};
use self::events::GenericEventParser;
use crate::workspace::Workspace;
use crate::{RunCx, Transcript};
use mira_protocol::transcript::Unobserved;
use mira_system::process::{CommandOutput, CommandSpec};

/// The file name in `MIRA_TRAJECTORY_PATH` when the source does not specify a file.
const DEFAULT_TRAJECTORY_FILE: &str = ".mira-trajectory.json";
/// Maximum size in bytes of a trajectory file, or of the events that form a trajectory.
const MAX_TRAJECTORY_BYTES: usize = 64 << 20;

/// The source and format of a [`CliSubject`](super::CliSubject)'s transcript.
///
/// Paths are relative to the trial's working directory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TranscriptSource {
    /// Stdout is the response. If the program writes a trajectory to `$MIRA_TRAJECTORY_PATH`, it is included.
    #[default]
    Stdout,
    /// An ATIF document in the given file. `$MIRA_TRAJECTORY_PATH` is set to its path.
    AtifFile(String),
    /// JSON Lines in the given file, parsed as for [`Self::EventsStdout`].
    EventsFile(String),
    /// JSON Lines on stdout, with no fixed schema.
    ///
    /// Objects with `name` and `input` are tool calls. `input_tokens`, `output_tokens` and `cost` are summed into the
    /// usage. The last `final_response`, `response` or `text` is the response.
    EventsStdout,
    /// The output of `claude -p --output-format stream-json --verbose`.
    ClaudeCode,
    /// The output of `codex exec --json`.
    Codex,
}

impl TranscriptSource {
    /// Runs `spec` and parses its transcript. Unreadable output produces a failed transcript rather than `Err`.
    pub(super) async fn run_command(
        &self,
        spec: &CommandSpec,
        workspace: &Workspace,
        cx: &RunCx,
    ) -> io::Result<(Transcript, CommandOutput)> {
        match self {
            Self::EventsStdout => return run_with_parser(spec, workspace, GenericEventParser::new(cx)).await,
            Self::ClaudeCode => return run_with_parser(spec, workspace, ClaudeCodeParser::default()).await,
            Self::Codex => return run_with_parser(spec, workspace, CodexParser::new(cx)).await,
            Self::Stdout | Self::AtifFile(_) | Self::EventsFile(_) => {}
        }
        let output = workspace.run(spec).await?;
        let file = workspace.directory.open_file(self.file_name());
        let is_opened = file.is_ok();
        let read = match (self, file) {
            (Self::Stdout, Err(error)) if error.kind() == io::ErrorKind::NotFound => {
                Ok(Transcript { unobserved: Unobserved::ALL, ..Transcript::default() })
            }
            (Self::EventsFile(_), file) => {
                file.and_then(|file| EventLineReader::new(GenericEventParser::new(cx)).read_all(file))
            }
            (_, file) => file.and_then(|file| atif::read_transcript(file, self.file_name(), &workspace.directory)),
        };
        if is_opened {
            // Remove the file so that it is neither captured as program output nor read again on the next turn.
            let _ = workspace.directory.prepare_path(self.file_name());
        }
        let mut transcript = read.unwrap_or_else(|error| {
            let error = format!("could not read {} ($MIRA_TRAJECTORY_PATH): {error}", self.file_name());
            Transcript { unobserved: Unobserved::ALL, ..Transcript::broken(error) }
        });
        let stdout = output.stdout.trim_end();
        if !stdout.is_empty()
            && (*self == Self::Stdout || !transcript.succeeded() && transcript.final_response.is_empty())
        {
            stdout.clone_into(&mut transcript.final_response);
            transcript.response_truncated = output.is_stdout_truncated;
        }
        Ok((transcript, output))
    }

    /// Returns the path of the trajectory file as the program sees it, after creating its parent directory.
    pub(super) fn prepare_file(&self, workspace: &Workspace) -> io::Result<String> {
        workspace.directory.prepare_parent(self.file_name())?;
        Ok(workspace.get_file_path(self.file_name()))
    }

    fn file_name(&self) -> &str {
        match self {
            Self::AtifFile(name) | Self::EventsFile(name) => name.strip_prefix("{workdir}/").unwrap_or(name),
            _ => DEFAULT_TRAJECTORY_FILE,
        }
    }
}

async fn run_with_parser(
    spec: &CommandSpec,
    workspace: &Workspace,
    parser: impl EventParser,
) -> io::Result<(Transcript, CommandOutput)> {
    let mut reader = EventLineReader::new(parser);
    let output = workspace.run_streaming(spec, |bytes| reader.push_bytes(bytes)).await?;
    Ok((reader.finish(), output))
}

fn format_size_error() -> String {
    format!(
        "the trajectory exceeds the limit of {} MiB; reduce the size of the agent's tool results",
        MAX_TRAJECTORY_BYTES >> 20
    )
}

/// Returns the content of a JSON string, or `""` for any other value.
fn as_str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Parses a JSON number or a numeric string, which protobuf JSON and decimal types produce.
fn parse_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| as_str_or_empty(value).parse().ok().filter(|number: &f64| number.is_finite()))
}

/// Returns the sum of the fields `names` of `usage`.
fn sum_tokens(usage: &Value, names: &[&str]) -> u64 {
    names.iter().filter_map(|name| parse_number(&usage[name])).fold(0, |sum, count| sum.saturating_add(count as u64))
}
