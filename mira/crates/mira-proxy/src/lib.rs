//! The model proxy: provider formats, recordings, prices and limits.
//!
//! [`TrialProxy`] is the entry point. Every model call of a trial, whether from an agent over HTTP or from the
//! built-in [`client`], passes through it, and is either replayed from a recording or forwarded to its provider.

mod accounting;
mod billing;
mod call;
pub mod client;
mod config;
mod decompress;
mod embeddings;
mod environment;
mod error;
mod exchange;
mod forward;
mod incomplete;
mod journal;
pub mod list_price;
mod live_call;
mod meter;
mod outcome;
mod price;
mod rate_headers;
pub mod recording;
pub mod recording_files;
mod request_store;
mod route;
mod runtime;
mod server;
mod service_config;
mod session;
mod shared_limits;
mod steps;
pub mod tools;
mod trial;
mod trial_tools;
pub mod wire;

pub use config::{LogCallback, TrialConfig};
pub use error::ProxyError;
pub use exchange::Outage;
pub use route::resolve_base_url;
pub use service_config::{Service, ServiceBackend};
pub use trial::{CloseGuard, EndpointAddress, TrialProxy};

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// Hashes `value` without serializing it. The result is valid only for comparisons within this process.
fn compute_hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
