//! Reads the ATIF document that a program wrote, and the documents that continue it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::{MAX_TRAJECTORY_BYTES, format_size_error};
use crate::{Trajectory, Transcript, Unobserved};
use mira_protocol::trajectory::StepSource;
use mira_system::process::WorkDirectory;

/// Reads `file`, which is at the relative path `name` in `directory`. Its continuations are read and then removed.
pub(super) fn read_transcript(file: File, name: &str, directory: &WorkDirectory) -> io::Result<Transcript> {
    let mut remaining_bytes = MAX_TRAJECTORY_BYTES as u64;
    let mut read_text = |mut file: File| {
        let remainder = remaining_bytes.checked_sub(file.metadata()?.len());
        remaining_bytes = remainder.ok_or_else(|| io::Error::other(format_size_error()))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        io::Result::Ok(String::from_utf8_lossy_owned(bytes))
    };
    let mut trajectory = Trajectory::from_json(&read_text(file)?).map_err(io::Error::other)?;
    let read_continuation = |reference: &Path| {
        let path = Path::new(name).with_file_name(reference).to_string_lossy().into_owned();
        let text = read_text(directory.open_file(&path)?);
        directory.prepare_path(&path)?;
        text
    };
    trajectory.follow_continuations(read_continuation).map_err(io::Error::other)?;
    let answer = trajectory.steps.iter().rfind(|step| step.source == StepSource::Agent).map(|step| &step.message);
    let output = answer.filter(|answer| answer.has_media()).map(|answer| answer.to_parts()).unwrap_or_default();
    let transcript = Transcript::from_trajectory(trajectory).with_output(output);
    let tokens = transcript.usage.total_tokens() == 0;
    let unobserved = Unobserved { tool_calls: false, tokens, cost: tokens && transcript.usage.cost_usd == 0.0 };
    Ok(Transcript { unobserved, ..transcript })
}
