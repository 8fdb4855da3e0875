//! The source of the transcripts to score: a saved run or an artifacts directory.

use std::path::Path;

use mira_protocol::verdict::Verdict;
use mira_protocol::{RunResult, TrialId};

use super::RescoreError;
use crate::rules::{Exit, Problem};
use crate::store::{Artifact, ArtifactDirectory, Derivation, RunDirectory, RunMeta, StoreError};

/// Saved transcripts to score.
pub struct ScoringSource {
    /// The known metadata of the run that produced the transcripts. The new run inherits its problems.
    pub meta: RunMeta,
    pub(super) derivation: Derivation,
    /// The number of planned trials that have no transcript.
    pub(super) missing_count: usize,
    pub(super) entries: Vec<SavedTrialEntry>,
    storage: TranscriptStorage,
}

enum TranscriptStorage {
    Run(RunDirectory),
    Artifacts(ArtifactDirectory),
}

/// A saved trial, without its transcript.
pub(super) struct SavedTrialEntry {
    /// The name of the trial's directory or artifact file.
    pub name: String,
    pub id: TrialId,
    /// `None` for an artifact.
    pub verdict: Option<Verdict>,
    pub skipped: bool,
    /// Whether the trial produced a transcript that scorers can evaluate.
    pub can_be_scored: bool,
}

impl ScoringSource {
    /// Lists the trials of the saved run in `directory`.
    pub fn from_run(directory: RunDirectory) -> Result<Self, StoreError> {
        let (mut meta, mut entries, mut directory_count) = (directory.read_meta()?, Vec::new(), 0);
        // Drop the original stop reason. Incompleteness is checked again below.
        meta.problems.retain(|problem| !problem.is_for_run());
        // Early stopping decided on the old scores, so the trials that it omitted are now missing.
        meta.gates.early_stop = None;
        directory.for_each_result(|name, result| {
            directory_count += 1;
            match result {
                Err(error) if error.is_not_found() => {}
                result => {
                    let result = result?;
                    let entry = SavedTrialEntry::new(name, &result);
                    let can_be_scored = entry.can_be_scored && !result.was_aborted();
                    entries.push(SavedTrialEntry { verdict: Some(result.verdict()), can_be_scored, ..entry });
                }
            }
            Ok::<_, StoreError>(())
        })?;
        let incomplete = meta.check_completeness(entries.len(), directory_count);
        meta.problems.extend(incomplete.map(|problem| Problem { name: format!("the run {}", meta.run_id), ..problem }));
        let (derivation, missing_count) =
            (Derivation::Scored(meta.run_id.clone()), meta.planned_trials.saturating_sub(entries.len()));
        Ok(Self { meta, derivation, missing_count, entries, storage: TranscriptStorage::Run(directory) })
    }

    /// Lists the artifacts in `directory`.
    pub fn from_artifacts(directory: &Path) -> Result<Self, RescoreError> {
        let (artifacts, mut meta, mut entries) = (ArtifactDirectory::new(directory), RunMeta::default(), Vec::new());
        let mut same_studies = true;
        artifacts.for_each_artifact(|name, Artifact { result, studies }| {
            same_studies &= entries.is_empty() || meta.studies == studies;
            meta.studies = studies.filter(|_| same_studies);
            entries.push(SavedTrialEntry::new(name, &result));
            Ok::<_, StoreError>(())
        })?;
        let display_path = directory.display().to_string();
        if entries.is_empty() {
            return Err(RescoreError::NoArtifacts(display_path));
        }
        for marker in artifacts.list_markers()? {
            let message = format!(
                "an execution into it is not complete; repeat its command, or delete {}",
                directory.join(marker).display()
            );
            meta.problems.push(Problem { name: display_path.clone(), message, exit: Exit::Inconclusive });
        }
        let (derivation, storage) = (Derivation::Artifacts(display_path), TranscriptStorage::Artifacts(artifacts));
        Ok(Self { meta, derivation, missing_count: 0, entries, storage })
    }

    /// Restricts the source to the trials whose directory name satisfies `predicate`, and forgets its run's problems.
    pub fn retain_trials(&mut self, predicate: impl Fn(&str) -> bool) {
        self.entries.retain(|entry| predicate(&entry.name));
        (self.missing_count, self.meta.selection_known) = (0, false);
        self.meta.problems.clear();
    }

    /// Reads the saved trial `name`, including its full transcript.
    pub(super) fn read_result(&self, name: &str) -> Result<RunResult, StoreError> {
        match &self.storage {
            TranscriptStorage::Run(directory) => directory.read_full_result(name),
            TranscriptStorage::Artifacts(artifacts) => Ok(artifacts.read(name)?.result),
        }
    }

    /// Returns the directory of the saved run, or `None` for artifacts.
    pub fn get_run_directory(&self) -> Option<&RunDirectory> {
        if let TranscriptStorage::Run(directory) = &self.storage { Some(directory) } else { None }
    }
}

impl SavedTrialEntry {
    fn new(name: &str, result: &RunResult) -> Self {
        let can_be_scored = !result.skipped && result.transcript.outage().is_none();
        Self { name: name.to_owned(), id: result.id(), verdict: None, skipped: result.skipped, can_be_scored }
    }
}
