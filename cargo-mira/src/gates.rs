//! The flags that determine whether a run passes.

use std::num::NonZeroUsize;

use mira::rules::{GateRule, Gates};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Gates")]
pub struct GateArgs {
    /// Pass each eval and target when this fraction (0 to 1) of its scored cases passes
    #[arg(long, value_name = "RATE", value_parser = parse_rate)]
    min_pass_rate: Option<f64>,
    /// Require RULE on each eval and target, e.g. 'mean(quality) >= 0.7' or 'change(mean(cost_usd)) <= 20%'
    #[arg(long, value_name = "RULE")]
    gate: Vec<GateRule>,
    /// Pass a case when this many of its trials pass
    #[arg(long, value_name = "N")]
    min_passing_trials: Option<NonZeroUsize>,
    /// Accept failures that also occurred in RUN, and fail on a significant drop from it
    #[arg(long, value_name = "RUN")]
    baseline: Option<String>,
    /// With a baseline, fail when more than N cases regress, instead of testing for a drop
    #[arg(long, value_name = "N")]
    max_regressions: Option<usize>,
    /// Exit with 5 if anything was skipped or N/A
    #[arg(long)]
    strict: bool,
}

impl GateArgs {
    /// Returns `gates` with each flag overriding the gate of the same name. Commands use
    /// [`RunContext::resolve_gates`](crate::run_context::RunContext::resolve_gates).
    pub fn merge_over(&self, gates: Gates) -> Gates {
        Gates {
            min_pass_rate: self.min_pass_rate.or(gates.min_pass_rate),
            min_passing_trials: self.min_passing_trials.map(NonZeroUsize::get).or(gates.min_passing_trials),
            baseline: self.baseline.clone().or(gates.baseline),
            max_regressions: self.max_regressions.or(gates.max_regressions),
            strict: self.strict || gates.strict,
            rules: if self.gate.is_empty() { gates.rules } else { self.gate.clone() },
            early_stop: None,
            ..gates
        }
    }
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.0..=1.0).contains(rate)).ok_or("write a fraction from 0 to 1, as in `0.9`")
}
