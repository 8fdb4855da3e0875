//! The builder methods that limit the spend of one trial.

use crate::EvalBuilder;

impl EvalBuilder {
    /// Fails a trial whose subject costs more than `usd` US dollars. Through the endpoint, it makes no further call.
    ///
    /// `--max-trial-cost` overrides this limit, which overrides `max_trial_cost` in `mira.toml`.
    pub fn max_trial_cost(mut self, usd: f64) -> Self {
        if usd.is_finite() && usd > 0.0 {
            self.0.trial_limits.max_cost_usd = Some(usd);
        } else {
            self.0.load_error = Some(format!("`max_trial_cost` is {usd}; expected an amount of US dollars above 0"));
        }
        self
    }

    /// Like [`max_trial_cost`](Self::max_trial_cost), but limits the sum of input and output tokens.
    pub fn max_trial_tokens(mut self, token_count: u64) -> Self {
        self.0.trial_limits.max_tokens = Some(token_count);
        self
    }

    /// Like [`max_trial_cost`](Self::max_trial_cost), but limits the calls through the endpoint. The default is 1,000.
    pub fn max_trial_calls(mut self, call_count: u64) -> Self {
        self.0.trial_limits.max_calls = Some(call_count);
        self
    }
}
