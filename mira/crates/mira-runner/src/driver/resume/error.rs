//! Errors that prevent a run from being resumed.

use crate::driver::DriverError;
use crate::rules::Exit;
use crate::store::StoreError;

/// The reason why a run cannot be resumed. The run directory is unchanged, unless a write failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message describes its fields")]
pub enum ResumeError {
    /// The run is an incomplete result of `score` or `merge`.
    #[error(
        "the run {run_id} was derived from saved transcripts, which resuming would pay for again; \
         complete its source if needed, and repeat `cargo mira {command}`"
    )]
    Derived { run_id: String, command: String },
    /// A flag contradicts the saved selection.
    #[error(
        "the run {run_id} was not made with this {flag}, and a resumed run keeps its selection; \
         omit the flag, or omit --resume to start a new run"
    )]
    SelectionChanged { run_id: String, flag: &'static str },
    /// The studies do not define an eval that has results.
    #[error(
        "the run {run_id} has results of `{eval}`, and these studies have no such eval; \
         select the studies that it ran, or omit --resume"
    )]
    EvalMissing { run_id: String, eval: String },
    /// The run has no saved selection, and the current one excludes a saved result.
    #[error(
        "the run {run_id} did not save its flags, and these would discard its result of {key}; \
         repeat its selection, --trials and --seed"
    )]
    ResultExcluded { run_id: String, key: String },
    /// The plan is invalid, or the run directory could not be read or written.
    #[error(transparent)]
    Driver(#[from] DriverError),
}

impl ResumeError {
    /// Returns the exit status for this error.
    pub fn exit_status(&self) -> Exit {
        if let Self::Driver(error) = self { error.exit_status() } else { Exit::Usage }
    }
}

impl From<StoreError> for ResumeError {
    fn from(error: StoreError) -> Self {
        Self::Driver(error.into())
    }
}
