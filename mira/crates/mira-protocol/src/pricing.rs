//! Prices the tokens that a subject reports without a cost.

use crate::Transcript;
use crate::listing::TargetInfo;
use crate::target::Price;

/// The price of a target's tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TokenPricing {
    /// Tokens cost nothing.
    #[default]
    Free,
    /// Tokens have this price.
    Priced(Price),
    /// Tokens cost an unknown amount.
    Unknown,
}

impl TargetInfo {
    /// Returns the price of this target's tokens.
    pub fn get_token_pricing(&self) -> TokenPricing {
        match self.price {
            Some(price) => TokenPricing::Priced(price),
            None if self.is_paid() => TokenPricing::Unknown,
            None => TokenPricing::Free,
        }
    }
}

impl TokenPricing {
    /// Sets the cost of a normalized `transcript` that has tokens and no cost, or marks that cost as unknown.
    pub fn apply_to(self, transcript: &mut Transcript) {
        // A gateway reports an explicit cost of 0 for a free model.
        let has_explicit_cost = || {
            let steps = transcript.trajectory.iter().flat_map(|trajectory| &trajectory.steps);
            steps.filter_map(|step| step.metrics.as_ref()).any(|metrics| metrics.cost_usd.is_some())
        };
        if !has_tokens_without_cost(transcript) || transcript.cost_unknown || has_explicit_cost() {
            return;
        }
        match self {
            Self::Free => {}
            Self::Priced(price) => transcript.usage.cost_usd = price.cost(&transcript.usage, 0),
            Self::Unknown => transcript.cost_unknown = true,
        }
    }

    /// Returns the cost of a saved `transcript` whose cost was unknown, if this pricing now determines it.
    pub fn compute_missing_cost(self, transcript: &Transcript) -> Option<f64> {
        let Self::Priced(price) = self else { return None };
        let is_missing = transcript.cost_unknown && has_tokens_without_cost(transcript);
        Some(price.cost(&transcript.usage, 0)).filter(|cost_usd| is_missing && *cost_usd > 0.0)
    }

    /// Like [`Self::apply_to`], but also prices a saved `transcript` whose cost was unknown.
    pub fn apply_to_saved(self, transcript: &mut Transcript) {
        if let Some(cost_usd) = self.compute_missing_cost(transcript) {
            (transcript.usage.cost_usd, transcript.cost_unknown) = (cost_usd, false);
        }
        self.apply_to(transcript);
    }
}

fn has_tokens_without_cost(transcript: &Transcript) -> bool {
    transcript.usage.cost_usd == 0.0 && transcript.usage.total_tokens() > 0
}
