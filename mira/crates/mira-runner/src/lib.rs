//! Plans, runs, saves and evaluates evals for every host: `cargo mira`, the test harness and `Runner`.

#[cfg(feature = "config")]
pub mod config;
pub mod driver;
pub mod engine;
pub mod host;
pub mod rules;
#[cfg(feature = "host")]
pub mod stats;
pub mod store;
