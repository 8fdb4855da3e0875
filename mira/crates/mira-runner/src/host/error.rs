//! Errors in the communication between a host and a study.

use std::sync::Arc;

use mira_protocol::rpc::{RpcError, VERSION};

/// The reason why a study returned no usable response.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HostError {
    /// The process could not be spawned.
    #[error("it could not be started: {0}")]
    Spawn(Arc<std::io::Error>),
    /// The process ended. Contains the exit status and the tail of its stderr.
    #[error("{0}")]
    Terminated(String),
    /// The study violated the protocol and was terminated.
    #[error("it violated the protocol: {0}")]
    Protocol(String),
    /// The study did not respond before the timeout.
    #[error(
        "it did not respond to `{method}` within {seconds} s; check that it serves the protocol on stdin and stdout, or raise MIRA_START_TIMEOUT"
    )]
    Timeout {
        /// The request's method.
        method: &'static str,
        /// The timeout, in seconds.
        seconds: u64,
    },
    /// The study uses a different major version of the protocol.
    #[error("it uses protocol {0}, and this host uses {VERSION}; update the older of the two")]
    Version(String),
    /// The study returned an error response.
    #[error("it returned an error: {0}")]
    Rejected(#[from] RpcError),
}

/// A [`HostError`] and the study that caused it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the study `{name}` cannot run: {cause}")]
pub struct StudyError {
    /// The study's index in the run.
    pub index: usize,
    /// The study's name.
    pub name: String,
    /// The underlying error.
    pub cause: HostError,
}
