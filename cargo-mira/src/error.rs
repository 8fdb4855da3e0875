//! The error type of the commands.
//!
//! Each module defines a `thiserror` enum and implements [`CommandError`] for it. `?` then converts it to [`Error`].

use std::fmt::Display;
use std::path::PathBuf;

use mira::Exit;
use mira::store::StoreError;

/// An error that ends a command. Its message states the cause, the location and the next step.
pub trait CommandError: std::error::Error {
    /// Returns the exit code of the process. The default is for an invalid flag, file or name.
    fn exit_code(&self) -> Exit {
        Exit::Usage
    }
}

/// The exit code and message of any [`CommandError`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub exit: Exit,
    message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl<E: CommandError> From<E> for Error {
    fn from(error: E) -> Self {
        Self { exit: error.exit_code(), message: error.to_string() }
    }
}

impl Error {
    /// Creates an error for an invalid flag, configuration, dataset or run name.
    pub fn usage(message: impl Display) -> Self {
        Self { exit: Exit::Usage, message: message.to_string() }
    }

    /// Creates an error for a study that failed to build or start, or for a failed write.
    pub fn broken(message: impl Display) -> Self {
        Self { exit: Exit::Broken, message: message.to_string() }
    }

    /// Creates an error for an empty selection.
    pub fn nothing_selected(message: impl Display) -> Self {
        Self { exit: Exit::NothingSelected, message: message.to_string() }
    }
}

/// A failed write to a file or directory.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct WriteError {
    pub path: PathBuf,
    pub cause: std::io::Error,
}

impl CommandError for WriteError {
    fn exit_code(&self) -> Exit {
        Exit::Broken
    }
}

impl CommandError for StoreError {
    fn exit_code(&self) -> Exit {
        if matches!(self, Self::Write { .. }) { Exit::Broken } else { Exit::Usage }
    }
}

impl From<mira::rules::Problem> for Error {
    fn from(problem: mira::rules::Problem) -> Self {
        Self { exit: problem.exit, message: problem.to_string() }
    }
}

impl CommandError for mira_runner::stats::ComparisonError {
    fn exit_code(&self) -> Exit {
        self.exit_status()
    }
}
