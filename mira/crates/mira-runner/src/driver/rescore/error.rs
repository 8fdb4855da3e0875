//! Errors that prevent saved transcripts from being scored.

use crate::driver::DriverError;
use crate::rules::Exit;
use crate::store::StoreError;

/// The reason why saved transcripts cannot be scored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message describes its fields")]
pub enum RescoreError {
    /// The artifact directory at this path is empty.
    #[error("there are no artifacts in {0}; create them with `cargo mira run --execute-only --artifacts DIR`")]
    NoArtifacts(String),
    /// No saved trial is in the plan.
    #[error("no saved transcript belongs to a selected case of these studies; check the filter and the study flags")]
    NoMatches,
    /// Two saved results belong to one trial.
    #[error("{first} and {second} are both results of {key}; delete one of them")]
    DuplicateTrial { first: String, second: String, key: String },
    /// The plan is invalid, or saved data could not be read or written.
    #[error(transparent)]
    Driver(#[from] DriverError),
}

impl RescoreError {
    /// Returns the exit status for this error.
    pub fn exit_status(&self) -> Exit {
        match self {
            Self::NoArtifacts(_) | Self::NoMatches => Exit::NothingSelected,
            Self::DuplicateTrial { .. } => Exit::Usage,
            Self::Driver(error) => error.exit_status(),
        }
    }
}

impl From<StoreError> for RescoreError {
    fn from(error: StoreError) -> Self {
        Self::Driver(error.into())
    }
}
