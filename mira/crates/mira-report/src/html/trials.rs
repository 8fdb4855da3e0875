//! Writes the page's transcripts, one per line: in full while they fit, then abbreviated, then omitted.

use std::io;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use serde_json::json;

use super::page::{PageWriter, to_embedded_json};
use crate::detail::TrialDetail;
use mira_protocol::RunResult;
use mira_runner::rules::Row;
use mira_runner::store::SavedRun;

/// A trial larger than this has its texts truncated, so that it leaves space for other trials.
const MAX_TRIAL_BYTES: usize = 4_000_000;
const TRUNCATED_TEXT_LENGTH: usize = 20_000;
const BRIEF_TEXT_LENGTH: usize = 400;
/// Bytes reserved for each remaining trial while writing full trials, up to a fifth of the page in total.
const BRIEF_TRIAL_BYTES: usize = 1_000;

const LEVEL_FULL: u8 = 0;
const LEVEL_BRIEF: u8 = 1;
const LEVEL_OMITTED: u8 = 2;

/// A trial and its id in the page.
#[derive(Clone, Copy)]
pub(super) struct PageTrial<'a> {
    pub id: usize,
    pub run: &'a SavedRun,
    pub row: &'a Row,
}

/// A trial serialized as JSON.
pub(super) struct EncodedTrial {
    pub json: String,
    /// The hash that a label of the trial stores. `None` if the full transcript was not loaded.
    transcript_hash: Option<String>,
    level: u8,
    is_truncated: bool,
}

/// The current level of detail for trials. Encoder threads read it, and only the writer advances it.
#[derive(Default)]
pub(super) struct DetailLevel(AtomicU8);

impl DetailLevel {
    pub fn has_capacity(&self) -> bool {
        self.0.load(Relaxed) != LEVEL_OMITTED
    }

    /// `result` contains only the transcript summary. The full transcript is loaded only at `LEVEL_FULL`.
    pub fn encode_trial(&self, PageTrial { run, row, .. }: PageTrial, mut result: RunResult) -> Option<EncodedTrial> {
        let level = self.0.load(Relaxed);
        let encoded = |detail: TrialDetail| EncodedTrial {
            json: to_embedded_json(&detail),
            transcript_hash: None,
            level,
            is_truncated: detail.truncated,
        };
        match level {
            LEVEL_FULL => {
                // One corrupt transcript file must not fail the whole report.
                if let Err(error) = run.directory.load_transcript(&row.directory_name, &mut result) {
                    result.transcript.metadata.insert("transcript".to_owned(), error.to_string().into());
                }
                let full =
                    Some(encoded(TrialDetail::new(&result, usize::MAX))).filter(|it| it.json.len() <= MAX_TRIAL_BYTES);
                let trial = full.unwrap_or_else(|| encoded(TrialDetail::new(&result, TRUNCATED_TEXT_LENGTH)));
                Some(EncodedTrial { transcript_hash: Some(result.compute_transcript_hash()), ..trial })
            }
            LEVEL_BRIEF => {
                let detail = TrialDetail::new(&result, BRIEF_TEXT_LENGTH);
                Some(encoded(TrialDetail {
                    truncated: detail.truncated || run.directory.has_transcript(&row.directory_name),
                    ..detail
                }))
            }
            _ => None,
        }
    }
}

/// Writes the encoded trials, followed by the counts of truncated and omitted trials.
pub(super) struct TrialBlockWriter<'a, 'out> {
    page: PageWriter<'out>,
    level: &'a DetailLevel,
    max_reserved_bytes: usize,
    remaining_count: usize,
    truncated_count: usize,
}

impl<'a, 'out> TrialBlockWriter<'a, 'out> {
    pub fn begin(mut page: PageWriter<'out>, level: &'a DetailLevel, count: usize) -> io::Result<Self> {
        page.open_block("trials")?;
        Ok(Self {
            max_reserved_bytes: page.remaining_bytes() / 5,
            page,
            level,
            remaining_count: count,
            truncated_count: 0,
        })
    }

    /// Re-encodes `encoded` if the detail level has changed, so that the output does not depend on thread timing.
    pub fn write_trial(&mut self, trial: PageTrial, mut encoded: Option<EncodedTrial>) -> io::Result<()> {
        while let Some(EncodedTrial { json, transcript_hash, level, is_truncated }) =
            encoded.filter(|_| self.level.has_capacity())
        {
            let reserve = if level == LEVEL_FULL {
                self.max_reserved_bytes.min(self.remaining_count * BRIEF_TRIAL_BYTES)
            } else {
                0
            };
            if level == self.level.0.load(Relaxed) {
                let prefix = format!("\n{} {}", trial.id, transcript_hash.map(|hash| hash + " ").unwrap_or_default());
                if prefix.len() + json.len() + reserve <= self.page.remaining_bytes() {
                    self.remaining_count -= 1;
                    self.truncated_count += usize::from(is_truncated);
                    self.page.write(&prefix)?;
                    return self.page.write(&json);
                }
                self.level.0.store(level + 1, Relaxed);
            }
            encoded = self.level.encode_trial(trial, trial.run.read_result(trial.row)?);
        }
        Ok(())
    }

    pub fn finish(mut self, unlisted_count: usize) -> io::Result<()> {
        self.page.close_block()?;
        let omissions = json!({
            "truncated_trials": self.truncated_count,
            "omitted_trials": self.remaining_count,
            "unlisted_cases": unlisted_count,
        });
        self.page.write_block("omissions", &omissions)?;
        self.page.finish()
    }
}
