//! Errors that prevent a run from starting.

use crate::rules::Exit;
use crate::store::StoreError;

/// The reason why a run was rejected before any trial started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DriverError {
    /// The selection matches no case. The string explains which part matched nothing.
    #[error("no case is selected: {0}")]
    NothingSelected(String),
    /// The selection matches no case of the earlier run with this id.
    #[error("no case of the run {0} is selected; check the filters against `cargo mira report {0}`")]
    NoPreviousCase(String),
    /// A selected eval belongs to a study that does not support the requested operation.
    #[error("the study of `{eval}` lacks the `{capability}` capability; {remedy}")]
    MissingCapability {
        /// The eval's name.
        eval: String,
        /// The protocol capability.
        capability: &'static str,
        /// The next step.
        remedy: &'static str,
    },
    /// Saved data could not be read or written.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl DriverError {
    /// Returns the exit status for this error.
    pub fn exit_status(&self) -> Exit {
        match self {
            Self::NothingSelected(_) | Self::NoPreviousCase(_) => Exit::NothingSelected,
            Self::MissingCapability { .. } => Exit::Usage,
            Self::Store(error) => error.exit_status(),
        }
    }
}
