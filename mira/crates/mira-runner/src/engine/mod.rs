//! The execution engine shared by `Runner`, the test harness and `cargo mira`.
//!
//! It takes trials from a [`Plan`](crate::rules::Plan), runs them on an [`Executor`], and emits [`Event`]s.
//! Reporters and result writers consume those events and make no decisions of their own.

mod attempt;
mod budget;
mod dispatcher;
mod events;
mod executor;
mod options;
mod provider_queue;
mod remote;

pub use dispatcher::Engine;
pub use events::{Event, StopReason};
pub use executor::{Executor, Job, JobError, Work};
pub use options::Options;
pub use remote::RemoteExecutor;

pub use mira_system::process::listen_for_interrupt;
