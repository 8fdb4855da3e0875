//! Evals of models and agents that run as Rust tests.
//!
//! An [`Eval`] combines a [`Dataset`], a [`Subject`] and [scorers](scorer), and runs for every combination of
//! [`Target`] and axis values.
//!
//! ```
//! use mira::scorer::{contains, succeeded};
//! use mira::{Eval, Transcript, eval, subject_fn};
//!
//! #[eval]
//! fn greet() -> Eval {
//!     Eval::new("greet")
//!         .sample("hi", "What is six times seven?")
//!         .subject(subject_fn(|_sample, _cx| async { Transcript::response("It is 42.") }))
//!         .scorer(succeeded())
//!         .scorer(contains("42"))
//!         .build()
//! }
//! ```
//!
//! There are three ways to run an eval. All use the same [`engine`] and the same pass/fail [`rules`]:
//!
//! - as tests, with `mira_harness::main!()` in a `harness = false` test target, which `cargo mira` also discovers;
//! - as a [`Study`], a standalone program that `cargo mira` or your own [`Host`] controls over the [`protocol`];
//! - in process, with a [`Runner`].
//!
//! | Cargo feature | Enables |
//! |---|---|
//! | `models` | The model endpoint, recordings, the chat subject and judges |
//! | `harbor` | Tasks in Harbor's format, and `models` |
//! | `json-schema` | The `json_schema` scorer |
//! | `host` | Reading and resuming saved runs, statistics and reports. [`Host`] itself needs no feature. |
//! | `schemars` | JSON Schema for the protocol's types |

mod context;
mod dataset;
mod eval;
#[cfg(feature = "harbor")]
pub mod harbor;
mod local_executor;
#[cfg(not(feature = "models"))]
mod missing_feature;
#[cfg(feature = "models")]
mod models;
mod panic;
mod registry;
mod runner;
pub mod scorer;
#[cfg(feature = "sidecar")]
#[doc(hidden)]
pub mod sidecar;
mod study;
pub mod subject;
mod template;
mod trial_limits;
mod workspace;

pub use async_trait::async_trait;
pub use mira_derive::eval;
pub use serde_json;

pub use mira_protocol::failure::is_rate_limited;
pub use mira_protocol::key::{case_key, file_name, params_suffix, trial_suffix};
pub use mira_protocol::workspace::{FileChange, WorkspaceChanges, WorkspaceSpec};
pub use mira_protocol::{
    Document, ErrorKind, FailureCode, KNOWN_FAILURE, MUST_PASS, Message, Metadata, Params, Part, Price, Recorder, Role,
    RunResult, Sample, Score, Source, Target, Timing, ToolInvocation, Trajectory, Transcript, TrialId, Unobserved,
    Usage, content, metadata_display, rpc as protocol, trajectory,
};
#[cfg(feature = "host")]
pub use mira_report as report;
pub use mira_runner::host::{Host, Launch};
pub use mira_runner::rules::{Counts, Exit, RunSummary, TrialAggregate, Verdict, aggregate_trials, glob_match};
pub use mira_runner::store::{RunMeta, new_run_id, new_run_id_at, now_unix};
pub use mira_runner::{engine, host, rules, store};

pub use mira_system::sandbox::{Sandbox, SandboxConfig};

pub use context::{RunCx, Trial};
pub use dataset::{Dataset, DatasetError};
pub use eval::{Eval, EvalBuilder};
pub use local_executor::LocalExecutor;
#[cfg(feature = "models")]
pub use mira_proxy::tools::stdio_wrapper::run_mcp_wrapper_if_requested;
#[cfg(feature = "models")]
pub use models::{Chat, Endpoint, Include, LlmJudge, SimulatedUser, ToolError};
pub use registry::{Registration, registered_evals};
pub use runner::{CaseOutcome, RunReport, Runner};
pub use scorer::Scorer;
pub use study::Study;
#[cfg(feature = "models")]
pub use subject::{ClaudeCode, Codex};
pub use subject::{
    CliSubject, ImportedSubject, Reply, Responder, Subject, TranscriptSource, blocking_subject_fn, subject_fn,
};
pub use workspace::SharedFixture;

/// Items used by macro expansions. Not part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use inventory;

    pub use crate::registry::IntoEval;

    /// Serves the wrapper command of a stdio MCP server, if the `models` feature is enabled and this process is one.
    pub fn run_mcp_wrapper_if_requested() {
        #[cfg(feature = "models")]
        crate::run_mcp_wrapper_if_requested();
    }
}
