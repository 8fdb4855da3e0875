//! Planning and gating rules, as pure functions without I/O.

mod baseline;
mod cell;
mod collector;
mod early_stop;
mod exit;
pub(crate) mod gate_check;
mod gate_rule;
pub(crate) mod gate_scope;
mod gates;
mod outcome;
mod partition;
mod plan;
mod planned_eval;
#[cfg(feature = "host")]
mod reuse;
mod sample_identity;
mod selection;
pub(crate) mod trials;
pub mod validation;

pub use baseline::BaselineResult;
pub use cell::Cell;
#[cfg(feature = "host")]
pub(crate) use cell::describe_outages;
pub use collector::{Measure, ResultCollector, Row};
pub use early_stop::{EarlyDecision, EarlyStop, RateEstimate, StoppedCell};
pub use exit::Exit;
pub use gate_check::{GateResult, GateStatus, find_scorer, format_number};
pub use gate_rule::{GateRule, GateRuleError, ScopedGate};
pub use gate_scope::GateScopeError;
pub use gates::Gates;
pub use mira_protocol::verdict::{Counts, Verdict};
pub use outcome::{CaseOutcome, Outcome, RunSummary};
pub use partition::{Partition, PartitionError};
pub use plan::{Case, Listing, Plan, Problem, TrialIndex};
pub use planned_eval::PlannedEval;
#[cfg(feature = "host")]
pub use reuse::{PlanIndex, PlanMatch};
pub use sample_identity::SampleIdentity;
pub use selection::{Selection, glob_match};
pub use trials::{TrialAggregate, aggregate_trials};
