//! The default spend limits in `mira.toml`.

use mira_protocol::Mode;
use mira_protocol::limits::TrialLimits;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Config, values};
use crate::driver::RunConfig;

impl Config {
    /// Sets each limit that `run` lacks to its default from this file. A replay spends nothing, so it gets no cap.
    pub fn apply_default_limits(&self, run: &mut RunConfig) {
        let default_cap = self.max_cost.filter(|_| run.mode != Mode::Replay);
        run.options.max_cost_usd = run.options.max_cost_usd.or(default_cap);
        run.limits.max_cost = run.options.max_cost_usd;
        run.options.idle_timeout = run.options.idle_timeout.or(self.idle_timeout);
        run.options.default_trial_limits = TrialLimits {
            max_cost_usd: self.max_trial_cost,
            max_tokens: self.max_trial_tokens,
            max_calls: self.max_trial_calls,
        };
    }
}

pub(super) fn deserialize_cost<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let usd = values::to_number(&Value::deserialize(deserializer)?).filter(|usd| *usd > 0.0);
    usd.map(Some).ok_or_else(|| Error::custom("expected an amount of US dollars above 0, such as `2.50`"))
}

pub(super) fn deserialize_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(values::count(deserializer)?.map(|count| count.get() as u64))
}
