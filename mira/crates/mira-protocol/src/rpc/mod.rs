//! The protocol between a host and a study: one JSON object per line on the study's stdin and stdout.

pub mod envelope;
mod messages;

pub use messages::*;

pub use crate::RunResult;
pub use crate::listing::{AxisInfo, EvalInfo, Origin, SampleInfo, TargetInfo};
pub use crate::pairwise::{CompareParams, TranscriptPair};
pub use crate::{Mode, Settings};

/// The protocol version implemented here. A peer is rejected only if its major version differs.
pub const VERSION: &str = "1.1";

/// Returns whether `version` has the same major version as [`VERSION`]. An empty `version` is compatible.
pub fn is_compatible(version: &str) -> bool {
    version.is_empty() || version.split('.').next() == VERSION.split('.').next()
}

/// The argument that makes a test binary built on `mira-harness` serve as a study.
pub const STUDY_FLAG: &str = "--mira-study";

/// Bytes that a test binary contains only if it supports [`STUDY_FLAG`]; the host starts no other test binary.
///
/// A constant is linked into an executable only if it is used, so only the harness's `main` may use this one.
pub const STUDY_MARKER: &str = "mira-harness:this-executable-serves-a-study:7c1e9b52";

/// The capabilities that a study may advertise in `initialize`.
pub mod capability {
    /// Evals may have axes.
    pub const AXES: &str = "axes";
    /// The study sends `event` notifications.
    pub const EVENTS: &str = "events";
    /// The study reports tokens and cost.
    pub const USAGE: &str = "usage";
    /// The study implements `execute`.
    pub const EXECUTE: &str = "execute";
    /// The study implements `score`.
    pub const SCORE: &str = "score";
    /// The study passes the trial index and seed to the subject.
    pub const TRIALS: &str = "trials";
    /// The study implements `cancel`.
    pub const CANCEL: &str = "cancel";
    /// The study implements `list_samples`.
    pub const PAGINATE: &str = "paginate";
    /// Transcripts may contain trajectories.
    pub const TRAJECTORY: &str = "trajectory";
    /// `run` with `full` returns the full transcript instead of a summary.
    pub const FULL_RUN: &str = "full_run";
    /// Every request starts as soon as it is read, so its timeout counts from when it is sent.
    pub const CONCURRENT: &str = "concurrent";
    /// The study honors `settings.mode`, so it incurs no cost in replay mode.
    pub const MODES: &str = "modes";
    /// The study writes recordings when `settings.mode` is `record`.
    pub const RECORD: &str = "record";
    /// The study applies the `meter` parameter to the model calls of its trials.
    pub const METER: &str = "meter";
    /// The study prices reported tokens before it scores them. Otherwise the host does, between `execute` and `score`.
    pub const PRICING: &str = "pricing";
}
