//! Captures the output of evals. Cases share one process, so output is captured per run, not per test.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use mira::host::{NotificationListener, StudyNotification};
use mira_protocol::text::{pluralize, sanitize_text, truncate_text};

const MAX_LINES: usize = 2_000;
const MAX_LINE_LENGTH: usize = 4_000;

#[derive(Clone, Default)]
pub struct CapturedOutput(Arc<Mutex<OutputTail>>);

#[derive(Default)]
struct OutputTail {
    lines: VecDeque<String>,
    dropped: usize,
}

impl CapturedOutput {
    /// Returns a listener that buffers the last lines if `capture` is true, and otherwise prints each to stderr.
    pub fn create_listener(&self, capture: bool) -> NotificationListener {
        let output = self.clone();
        Arc::new(move |notice| {
            let line = match notice {
                StudyNotification::Output(line) | StudyNotification::Log(None, line) => line,
                StudyNotification::Log(Some(key), message) => &format!("{key}: {message}"),
                StudyNotification::Event(_) => return,
            };
            if capture { output.push_line(line) } else { eprintln!("{}", sanitize_text(line)) }
        })
    }

    fn push_line(&self, line: &str) {
        let mut tail = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if tail.lines.len() == MAX_LINES {
            tail.lines.pop_front();
            tail.dropped += 1;
        }
        tail.lines.push_back(sanitize_text(&truncate_text(line, MAX_LINE_LENGTH)).into_owned());
    }

    /// Removes the buffered lines and returns them under a heading, or `None` if there are none.
    pub fn take_section(&self) -> Option<String> {
        let OutputTail { lines, dropped } = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let omitted_notice =
            (dropped > 0).then(|| format!("({} omitted; --no-capture prints all)\n", pluralize(dropped, "line")));
        let lines = (!lines.is_empty()).then(|| Vec::from(lines).join("\n"))?;
        Some(format!("---- printed by the evals ----\n{}{lines}\n", omitted_notice.unwrap_or_default()))
    }
}
