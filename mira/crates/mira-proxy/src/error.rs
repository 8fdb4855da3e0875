//! The reasons for which the proxy refuses a call.

use crate::route::RouteError;

/// The reason why the proxy did not make a call.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProxyError {
    /// The recording contains no matching call.
    #[error("{0}")]
    ReplayMiss(String),
    /// The call is impossible in this environment, such as without an API key.
    #[error("{0}")]
    Unavailable(String),
    /// The trial has reached its limit of cost, tokens or calls.
    #[error("{0}")]
    LimitReached(String),
    /// The eval is misconfigured.
    #[error("{0}")]
    Misconfigured(String),
}

impl From<RouteError> for ProxyError {
    fn from(error: RouteError) -> Self {
        match error {
            RouteError::NoKey { .. } => Self::Unavailable(error.to_string()),
            _ => Self::Misconfigured(error.to_string()),
        }
    }
}
