//! The work directories of one trial, shared by its subject and its scorers.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use mira_protocol::sync::lock;
use mira_protocol::transcript::to_millis;
use tokio::sync::OnceCell;

use super::{Workspace, WorkspaceError, WorkspaceOptions};
use crate::{RunCx, Sample, Subject, Transcript};

/// The reason that a check has no directory to run in.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CheckDirectoryError {
    #[error("the transcript has no files: the subject left none, or lacks `CliSubject::capture_files`")]
    NoFiles,
    #[error("the transcript's files were written in a sandbox, and this eval's subject has none to check them in")]
    NoSandbox,
    #[error("cannot restore the transcript's files: {0}")]
    Restore(io::Error),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
}

/// The directory in which a trial's checks run.
#[derive(Clone)]
pub(crate) struct CheckDirectory {
    pub workspace: Arc<Workspace>,
    /// The paths that could not be restored, if the directory was rebuilt from a transcript.
    pub missing_paths: Vec<String>,
}

/// State that outlives the subject, and is dropped when the trial ends.
#[derive(Default)]
pub(crate) struct TrialResources {
    /// The options of the eval's subject, if it has any.
    options: OnceLock<WorkspaceOptions>,
    /// Every work directory that the subject created.
    workspaces: Mutex<Vec<Arc<Workspace>>>,
    /// The directory returned by [`RunCx::work_directory`].
    in_process: OnceCell<Arc<Workspace>>,
    rebuilt: OnceCell<CheckDirectory>,
    /// The time spent on fixtures, which is not part of the subject's latency.
    excluded_time: Mutex<Duration>,
}

impl TrialResources {
    pub fn get(cx: &RunCx) -> Arc<Self> {
        cx.state()
    }

    /// Remembers the sandbox of `subject`, so that checks use it even if the subject does not run.
    pub fn register_subject(cx: &RunCx, subject: Option<&dyn Subject>) {
        if let Some(options) = subject.and_then(Subject::get_workspace_options) {
            let _ = Self::get(cx).options.set(options);
        }
    }

    /// Awaits `future`, and excludes the time that it takes from the subject's latency.
    pub async fn exclude_from_latency<T>(&self, future: impl Future<Output = T>) -> T {
        let (started, excluded_before) = (Instant::now(), *lock(&self.excluded_time));
        let output = future.await;
        // Nested and concurrent calls overlap, so their times are not summed.
        let mut excluded_time = lock(&self.excluded_time);
        *excluded_time = (*excluded_time).max(excluded_before + started.elapsed());
        output
    }

    /// Creates a work directory that lasts until the trial ends.
    pub async fn create_workspace(
        &self,
        sample: &Sample,
        options: WorkspaceOptions,
        cx: &RunCx,
    ) -> Result<Arc<Workspace>, WorkspaceError> {
        if options.sandbox.is_some() {
            self.options.get_or_init(|| options.clone());
        }
        let workspace = Arc::new(self.exclude_from_latency(Workspace::create(sample, options, cx)).await?);
        lock(&self.workspaces).push(workspace.clone());
        Ok(workspace)
    }

    /// Adds the changes of an in-process subject to `transcript`.
    pub fn record_in_process_changes(cx: &RunCx, transcript: &mut Transcript) {
        if let Some(workspace) = Self::get(cx).in_process.get() {
            workspace.record_changes(transcript);
        }
    }

    /// Returns the subject's own directory. If the subject did not run or has several, rebuilds one from `transcript`.
    pub async fn get_check_directory(
        &self,
        sample: &Sample,
        transcript: &Transcript,
        cx: &RunCx,
    ) -> Result<CheckDirectory, CheckDirectoryError> {
        if let [workspace] = lock(&self.workspaces).as_slice() {
            return Ok(CheckDirectory { workspace: workspace.clone(), missing_paths: Vec::new() });
        }
        self.rebuilt.get_or_try_init(|| self.rebuild_directory(sample, transcript, cx)).await.cloned()
    }

    async fn rebuild_directory(
        &self,
        sample: &Sample,
        transcript: &Transcript,
        cx: &RunCx,
    ) -> Result<CheckDirectory, CheckDirectoryError> {
        let options = self.options.get().cloned().unwrap_or_default();
        let mut sample = sample.clone();
        match &transcript.workspace {
            Some(changes) if changes.sandboxed && options.sandbox.is_none() => {
                return Err(CheckDirectoryError::NoSandbox);
            }
            None if sample.workspace.is_empty() && transcript.files.is_empty() => {
                return Err(CheckDirectoryError::NoFiles);
            }
            // The transcript's files are the whole directory.
            None if sample.workspace.is_empty() => sample.files.clear(),
            _ => {}
        }
        let workspace = Workspace::create(&sample, options, cx).await?;
        let missing_paths = workspace.apply_changes(transcript).map_err(CheckDirectoryError::Restore)?;
        Ok(CheckDirectory { workspace: Arc::new(workspace), missing_paths })
    }
}

impl RunCx {
    /// Returns a work directory for an in-process subject, with the files and fixtures of `sample`.
    ///
    /// The first call creates it and runs the sample's setup commands, which does not count as latency. Checks run in
    /// this directory, and it is removed when the trial ends.
    pub async fn work_directory(&self, sample: &Sample) -> io::Result<PathBuf> {
        let resources = TrialResources::get(self);
        let create = || resources.create_workspace(sample, WorkspaceOptions::default(), self);
        let workspace = resources.in_process.get_or_try_init(create).await.map_err(io::Error::other)?;
        Ok(workspace.directory.path().to_owned())
    }
}

/// Measures a subject's latency, without the time spent on fixtures.
pub(crate) struct Stopwatch {
    started: Instant,
    resources: Arc<TrialResources>,
    excluded_before: Duration,
}

impl Stopwatch {
    pub fn start(cx: &RunCx) -> Self {
        let resources = TrialResources::get(cx);
        let excluded_before = *lock(&resources.excluded_time);
        Self { started: Instant::now(), resources, excluded_before }
    }

    /// Sets the duration of `transcript`, unless the subject reported one.
    pub fn set_duration(&self, transcript: &mut Transcript) {
        if transcript.timing.duration_ms == 0 {
            let excluded = *lock(&self.resources.excluded_time) - self.excluded_before;
            transcript.timing.duration_ms = to_millis(self.started.elapsed().saturating_sub(excluded));
        }
    }
}
