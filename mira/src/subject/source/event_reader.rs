//! Splits a program's output into JSON events, using bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use serde_json::{Value, json};

use super::{MAX_TRAJECTORY_BYTES, format_size_error};
use crate::Transcript;
use mira_protocol::text::truncate_text;
use mira_protocol::transcript::Unobserved;

const MAX_LINE_BYTES: usize = 16 << 20;
/// Maximum bytes of raw events kept in the transcript in addition to the trajectory.
const MAX_RAW_EVENT_BYTES: usize = 1 << 20;
/// Approximate memory overhead of a step in bytes, excluding its text.
const STEP_OVERHEAD_BYTES: usize = 1024;

/// A parser for one program's event format.
pub(super) trait EventParser {
    /// Error message suffix that explains how to make the program print this format.
    const HINT: &str;

    /// Processes `event`, and returns `true` if it added to the trajectory.
    fn parse_event(&mut self, event: &Value) -> bool;

    /// Returns the transcript, or `None` if no event had this format.
    fn finish(self) -> Option<Transcript>;
}

pub(super) struct EventLineReader<F> {
    parser: F,
    line: Vec<u8>,
    line_number: usize,
    raw_events: Vec<Value>,
    raw_bytes: usize,
    trajectory_bytes: usize,
    first_non_event_line: Option<String>,
    /// The first error that dropped an event. That event could have been a tool call, so the trial cannot be scored.
    first_error: Option<String>,
}

impl<F: EventParser> EventLineReader<F> {
    pub fn new(parser: F) -> Self {
        let (line, raw_events) = (Vec::new(), Vec::new());
        Self {
            parser,
            line,
            line_number: 1,
            raw_events,
            raw_bytes: 0,
            trajectory_bytes: 0,
            first_non_event_line: None,
            first_error: None,
        }
    }

    pub fn read_all(mut self, file: impl Read) -> io::Result<Transcript> {
        let mut file = BufReader::new(file);
        while let bytes @ [_, ..] = file.fill_buf()? {
            self.push_bytes(bytes);
            let length = bytes.len();
            file.consume(length);
        }
        Ok(self.finish())
    }

    pub fn push_bytes(&mut self, mut bytes: &[u8]) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.extend_line(&bytes[..end]);
            self.end_line();
            bytes = &bytes[end + 1..];
        }
        self.extend_line(bytes);
    }

    pub fn finish(mut self) -> Transcript {
        self.end_line();
        let mut transcript = self.parser.finish().unwrap_or_else(|| {
            let found = self.first_non_event_line.map(|line| format!(" and starts with {line:?}")).unwrap_or_default();
            let error = format!("the output contains no events{found}; {}", F::HINT);
            Transcript { unobserved: Unobserved::ALL, ..Transcript::broken(error) }
        });
        if let Some(first_error) = self.first_error.filter(|_| transcript.outage().is_none()) {
            let Transcript { error, metadata, .. } = Transcript::broken(first_error);
            transcript = Transcript { error, metadata, ..transcript };
        }
        if self.raw_bytes > MAX_RAW_EVENT_BYTES {
            self.raw_events.push(json!({"cut": format!("{} bytes of events in all", self.raw_bytes)}));
        }
        Transcript { events: self.raw_events, ..transcript }
    }

    fn extend_line(&mut self, bytes: &[u8]) {
        self.line.extend(&bytes[..bytes.len().min(MAX_LINE_BYTES - self.line.len())]);
    }

    fn end_line(&mut self) {
        let mut line = std::mem::take(&mut self.line);
        if let Err(problem) = self.read_line(&line) {
            self.first_error.get_or_insert_with(|| format!("line {} of the events: {problem}", self.line_number));
        }
        line.clear();
        self.line = line;
        self.line_number += 1;
    }

    fn read_line(&mut self, bytes: &[u8]) -> Result<(), String> {
        let line = String::from_utf8_lossy(bytes);
        let line = line.trim_start_matches('\u{feff}').trim();
        // Programs print banners and logs between their events.
        let object_body = line.trim_start_matches(['[', ' ']).strip_prefix('{').map(str::trim_start);
        if !object_body.is_some_and(|object_body| object_body.is_empty() || object_body.starts_with('"')) {
            if self.first_non_event_line.is_none() && !line.is_empty() {
                self.first_non_event_line = Some(truncate_text(line, 200));
            }
            return Ok(());
        }
        if bytes.len() == MAX_LINE_BYTES {
            return Err(format!("the event exceeds the limit of {} MiB; reduce its size", MAX_LINE_BYTES >> 20));
        }
        if self.trajectory_bytes > MAX_TRAJECTORY_BYTES {
            return Err(format_size_error());
        }
        let event: Value = mira_protocol::json::from_str(line)
            .map_err(|error| format!("{error}; write each event as JSON on one line"))?;
        let events = event.as_array().map_or(std::slice::from_ref(&event), Vec::as_slice);
        let added = events.iter().filter(|event| self.parser.parse_event(event)).count();
        self.trajectory_bytes += if added > 0 { line.len() + added * STEP_OVERHEAD_BYTES } else { 0 };
        self.raw_bytes += line.len();
        if self.raw_bytes <= MAX_RAW_EVENT_BYTES {
            self.raw_events.push(event);
        }
        Ok(())
    }
}
