//! The run driver behind `cargo mira`, the test harness and `Runner`.
//!
//! A host starts a [`StudySet`] and passes it to [`Driver::new`] with a [`RunConfig`]. One of the driver's `prepare_*`
//! methods validates the plan and returns a [`PreparedRun`], which runs the trials, saves them, evaluates the gates and
//! emits [`RunEvent`]s. Hosts display those events and the final [`Outcome`](crate::rules::Outcome), and decide nothing.

#[cfg(feature = "host")]
mod carry_over;
mod config;
mod error;
#[cfg(feature = "host")]
mod execute_only;
mod gate_evaluator;
#[cfg(feature = "host")]
mod masked_scores;
#[cfg(feature = "host")]
mod merge;
#[cfg(feature = "host")]
mod pairwise;
mod planning;
mod prepared_run;
#[cfg(feature = "host")]
mod rescore;
#[cfg(feature = "host")]
mod resume;
mod stopping_rule;
mod study_set;
#[cfg(all(test, feature = "host"))]
mod tests;
mod trial_store;

pub use config::{RunConfig, get_mode_from_env};
pub use error::DriverError;
#[cfg(feature = "host")]
pub use execute_only::ExecutionSummary;
#[cfg(feature = "host")]
pub use merge::{MergeError, PartitionSet};
#[cfg(feature = "host")]
pub use pairwise::{JudgedPair, PairwiseError, PairwiseResults};
pub use planning::Driver;
pub use prepared_run::{FinishedRun, PreparedRun, RunEvent};
#[cfg(feature = "host")]
pub use rescore::{RescoreError, RescorePlan, ScoringSource, VerdictChange};
#[cfg(feature = "host")]
pub use resume::{ResumeError, ResumeRequest, check_resumable};
pub use stopping_rule::StoppingRule;
pub use study_set::StudySet;
pub use trial_store::{MemoryStore, TrialStore};
