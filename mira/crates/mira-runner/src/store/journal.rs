//! `journal/`: the run's spend ledger, and the paid calls that a later attempt or a later scoring can reuse.

use std::path::{Path, PathBuf};

use mira_protocol::RunResult;
use mira_protocol::key::file_name;
use mira_system::ledger::{JournalPhase, Ledger};

use super::RunDirectory;
use crate::rules::ResultCollector;

impl RunDirectory {
    /// Returns the path of the journal directory, which exists only if the run has spent money.
    pub fn get_journal_path(&self) -> PathBuf {
        self.path().join("journal")
    }

    /// Copies the scorers' journalled calls from `source`, so that scoring its transcripts pays no judge again.
    #[cfg(feature = "host")]
    pub(crate) fn copy_scorer_journals_from(&self, source: &Self) -> Result<(), super::StoreError> {
        let directory = self.get_journal_path();
        for entry in std::fs::read_dir(source.get_journal_path()).into_iter().flatten().flatten() {
            let is_file = entry.file_type().is_ok_and(|file_type| file_type.is_file());
            if is_file && entry.file_name().to_string_lossy().ends_with(JournalPhase::Scorers.get_file_suffix()) {
                super::files::create_directory(&directory)?;
                let destination = directory.join(entry.file_name());
                std::fs::copy(entry.path(), &destination).map_err(super::files::to_write_error(&destination))?;
            }
        }
        Ok(())
    }
}

impl ResultCollector {
    /// Adds the spend that only the ledger in `journal_directory` knows of, such as that of interrupted trials.
    pub(crate) fn read_ledger(&mut self, journal_directory: Option<PathBuf>) {
        self.ledger_spend_usd = Ledger::new(journal_directory).read_state().estimate_total_usd();
    }
}

/// Removes the journal of the subject's calls once its saved `result` has a transcript, which no run produces again.
pub(crate) fn remove_subject_journal(journal_directory: &Path, result: &RunResult) {
    let transcript = &result.transcript;
    if transcript.outage().is_none() && (transcript.usage.cost_usd > 0.0 || transcript.cost_unknown) {
        let _ = std::fs::remove_file(JournalPhase::Subject.get_path(journal_directory, &file_name(&result.id())));
    }
}
