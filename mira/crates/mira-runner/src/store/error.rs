//! Errors from saving or reading a run.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use super::meta::FORMAT_VERSION;
use crate::rules::Exit;

/// An error from saving or reading a run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// A file or directory could not be written.
    #[error("cannot write {}: {cause}; check the disk's space and the directory's permissions", path.display())]
    Write {
        /// The path that could not be written.
        path: PathBuf,
        /// The underlying error.
        cause: io::Error,
    },
    /// A file or directory could not be read, or has invalid content.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The path that could not be read.
        path: PathBuf,
        /// The underlying error.
        cause: io::Error,
    },
    /// Another process is writing the run.
    #[error("another process is running {}; wait for it to end, or stop it", path.display())]
    Locked {
        /// The run directory.
        path: PathBuf,
    },
    /// The run was saved in a newer format than this release supports.
    #[error("{} has format {format}, and this release reads up to {FORMAT_VERSION}; update cargo-mira", path.display())]
    UnsupportedFormat {
        /// The run directory or artifact file.
        path: PathBuf,
        /// The format version found.
        format: u32,
    },
}

impl StoreError {
    /// Returns the exit status for this error.
    pub fn exit_status(&self) -> Exit {
        if matches!(self, Self::Write { .. }) { Exit::Broken } else { Exit::Usage }
    }

    /// Returns whether the error is a read of a file that does not exist.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Read { cause, .. } if cause.kind() == ErrorKind::NotFound)
    }

    /// Returns whether the file was readable but has invalid or truncated content.
    pub fn is_corrupt(&self) -> bool {
        matches!(self, Self::Read { cause, .. } if matches!(cause.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof))
    }
}

impl From<StoreError> for crate::engine::StopReason {
    fn from(error: StoreError) -> Self {
        Self::Fatal(error.to_string())
    }
}

impl From<StoreError> for io::Error {
    fn from(error: StoreError) -> Self {
        Self::other(error)
    }
}
