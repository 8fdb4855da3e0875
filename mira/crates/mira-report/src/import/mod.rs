//! Converts OpenTelemetry traces and ATIF trajectories to samples that keep their transcripts.

mod conventions;
mod conversation;
mod otlp;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use mira_protocol::key::fingerprint;
use mira_protocol::secrets::to_json;
use mira_protocol::trajectory::{StepSource, Trajectory, TrajectoryError};
use mira_protocol::{Sample, Transcript};
use mira_system::disk::read_bounded_text;
use serde::Serialize;

use self::conventions::{SpanRecord, format_hex};

/// The size limit of a span and of an ATIF file. An OTLP file may have any number of spans.
const MAX_ITEM_MIB: u64 = 128;

/// An error that prevents an import.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    /// An input file could not be read.
    #[error("cannot read {}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    /// An input file is not JSON, or has an invalid span.
    #[error("cannot import {}: {}; expected OTLP JSON or ATIF, in UTF-8", .0.display(), .1)]
    Json(PathBuf, serde_json::Error),
    /// An input file is JSON, but neither OTLP trace data nor ATIF.
    #[error("cannot import {}: it has no `resourceSpans`, and is {}", .0.display(), .1)]
    Atif(PathBuf, TrajectoryError),
    /// The temporary file that groups spans by trace could not be written.
    #[error("cannot write a temporary file: {0}; check the space in the system's temporary directory")]
    Spool(#[from] io::Error),
}

/// The reason why a trace or trajectory is not imported. The message follows the words "skipped N traces".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[non_exhaustive]
pub enum SkipReason {
    /// No span is a model call.
    #[error("with no model call in the GenAI or the OpenInference conventions")]
    NoModelCall,
    /// The user's messages or a reply are missing.
    #[error(
        "without message content. Turn it on: `InstrumentationSettings(include_content=True)` in pydantic-ai, \
         `.record_content_telemetry(true)` in rig, `trace_include_sensitive_data=True` and no OPENINFERENCE_HIDE_* \
         variable in the OpenAI Agents SDK, or OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
    )]
    NoContent,
    /// The exporter dropped or truncated attributes of a model call.
    #[error(
        "whose messages were truncated; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
    )]
    Truncated,
    /// A message has an unknown role, or a tool call has no name.
    #[error("with a message of an unknown role, or a tool call without a name")]
    InvalidMessage,
}

/// The result of writing a dataset.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ImportSummary {
    /// Number of samples written.
    pub sample_count: usize,
    /// Number of skipped traces, by reason.
    pub skipped_counts: BTreeMap<SkipReason, usize>,
}

/// Collects traces from files. Their content is kept in a temporary file, so only one trace is in memory at a time.
pub struct Importer {
    spool: BufWriter<File>,
    spool_length: u64,
    /// The traces and trajectories in order of first occurrence, each with its id.
    entries: Vec<(String, SpoolEntry)>,
    /// The index in `entries` of each trace id. The spans of one trace may be in several files.
    trace_indexes: HashMap<Vec<u8>, usize>,
}

/// The byte ranges of an entry in the spool.
enum SpoolEntry {
    Spans(Vec<Range<u64>>),
    Trajectory(Range<u64>),
}

impl Importer {
    /// Creates an importer and its temporary file.
    pub fn new() -> Result<Self, ImportError> {
        let spool = BufWriter::new(tempfile::tempfile()?);
        Ok(Self { spool, spool_length: 0, entries: Vec::new(), trace_indexes: HashMap::new() })
    }

    /// Reads OTLP JSON, as one document or one per line, or an ATIF document.
    pub fn add_file(&mut self, path: &Path) -> Result<(), ImportError> {
        let to_read_error = |cause| ImportError::Read(path.to_owned(), cause);
        let mut spooled = Ok(());
        let is_otlp = otlp::read_spans(File::open(path).map_err(to_read_error)?, &mut |span| {
            if spooled.is_ok() {
                spooled = self.add_span(span);
            }
        });
        spooled?;
        match is_otlp {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(cause) if cause.is_io() => return Err(to_read_error(cause.into())),
            Err(cause) => return Err(ImportError::Json(path.to_owned(), cause)),
        }
        let to_atif_error = |cause| ImportError::Atif(path.to_owned(), cause);
        let json = read_bounded_text(path, MAX_ITEM_MIB).map_err(to_read_error)?;
        for mut trajectory in Trajectory::parse_all(&json).map_err(to_atif_error)? {
            let read_sibling = |relative: &Path| read_bounded_text(&path.with_file_name(relative), MAX_ITEM_MIB);
            trajectory.follow_continuations(read_sibling).map_err(to_atif_error)?;
            let id = trajectory.trajectory_id.clone().or(trajectory.session_id.clone());
            let entry = SpoolEntry::Trajectory(self.append_to_spool(&trajectory)?);
            self.entries.push((id.unwrap_or_else(|| fingerprint(&trajectory)), entry));
        }
        Ok(())
    }

    fn add_span(&mut self, span: opentelemetry_proto::tonic::trace::v1::Span) -> io::Result<()> {
        let index = *self.trace_indexes.entry(span.trace_id.clone()).or_insert_with(|| {
            self.entries.push((format_hex(&span.trace_id), SpoolEntry::Spans(Vec::new())));
            self.entries.len() - 1
        });
        let range = self.append_to_spool(&SpanRecord::from_span(span))?;
        if let SpoolEntry::Spans(ranges) = &mut self.entries[index].1 {
            ranges.push(range);
        }
        Ok(())
    }

    fn append_to_spool(&mut self, value: &impl Serialize) -> io::Result<Range<u64>> {
        let (start, bytes) = (self.spool_length, serde_json::to_vec(value)?);
        self.spool.write_all(&bytes)?;
        self.spool_length += bytes.len() as u64;
        Ok(start..self.spool_length)
    }

    /// Writes a sample per trace or trajectory as JSON Lines, with secrets masked.
    pub fn write_dataset(self, out: &mut dyn Write) -> io::Result<ImportSummary> {
        let mut spool = self.spool.into_inner().map_err(io::IntoInnerError::into_error)?;
        let mut read_range = |range: Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            spool.seek(SeekFrom::Start(range.start)).and_then(|_| spool.read_exact(&mut bytes)).map(|()| bytes)
        };
        let (mut summary, mut used_ids) = (ImportSummary::default(), HashSet::new());
        for (index, (id, entry)) in self.entries.into_iter().enumerate() {
            let transcript = match entry {
                SpoolEntry::Trajectory(range) => Ok(convert_trajectory(serde_json::from_slice(&read_range(range)?)?)),
                SpoolEntry::Spans(ranges) => {
                    let spans = ranges.into_iter().map(|range| Ok(serde_json::from_slice(&read_range(range)?)?));
                    conversation::build_transcript(spans.collect::<io::Result<_>>()?)
                }
            };
            // Several trajectories can have the same session id.
            let id = if used_ids.insert(id.clone()) { id } else { format!("{id}-{index}") };
            match transcript.and_then(|transcript| build_sample(id, &transcript)) {
                Ok(sample) => {
                    writeln!(out, "{}", to_json(&sample))?;
                    summary.sample_count += 1;
                }
                Err(reason) => *summary.skipped_counts.entry(reason).or_default() += 1,
            }
        }
        Ok(summary)
    }
}

fn convert_trajectory(trajectory: Trajectory) -> Transcript {
    let error = trajectory.extra.get("mira").and_then(|trial| trial["error"].as_str()).map(str::to_owned);
    let mut transcript = Transcript { error, ..Transcript::from_trajectory(trajectory) };
    transcript.unobserved.tokens = transcript.usage.total_tokens() == 0;
    transcript.unobserved.cost = transcript.usage.cost_usd == 0.0;
    transcript
}

/// The sample's input is the user's messages. A transcript that ended in an error has the tag `error`.
fn build_sample(id: String, transcript: &Transcript) -> Result<Sample, SkipReason> {
    let steps = transcript.trajectory.iter().flat_map(|trajectory| &trajectory.steps);
    let turns = steps.filter(|step| step.source == StepSource::User).map(|step| step.message.text());
    let mut sample = Sample::turns(id, turns.filter(|text| !text.is_empty()));
    sample.tags.extend(transcript.error.as_ref().map(|_| "error".to_owned()));
    if sample.input.is_empty() { Err(SkipReason::NoContent) } else { Ok(sample.with_imported_transcript(transcript)) }
}
