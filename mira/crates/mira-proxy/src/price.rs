//! Computes the cost of a call.

use serde_json::Value;

use super::list_price::compute_list_cost;
use super::route::Route;
use super::wire::ProviderUsage;

const BYTES_PER_TOKEN: usize = 4;
/// A longer string without whitespace is assumed to be encoded media, which is not priced by length.
const MAX_WORD_BYTES: usize = 10_000;

/// The model names in a call's request and response.
#[derive(Clone, Copy)]
pub(super) struct CallModels<'a> {
    pub requested: Option<&'a str>,
    pub reported: &'a str,
}

impl CallModels<'_> {
    /// Returns whether `model` names the requested model, possibly with a date or without a provider prefix.
    fn is_requested(&self, model: &str) -> bool {
        self.requested.is_some_and(|requested| model.contains(requested) || requested.contains(model))
    }
}

/// Returns the cost in US dollars: as the provider reported it, or else at the target's price or the list price.
pub(super) fn compute_cost(route: &Route, models: CallModels, provider_usage: Option<&ProviderUsage>) -> Option<f64> {
    let target = &route.target;
    let free_cost = (!target.is_paid() && target.price.is_none()).then_some(0.0);
    let Some(provider_usage) = provider_usage else { return free_cost };
    if let Some(cost) = provider_usage.cost_usd.filter(|cost| *cost >= 0.0).or(free_cost) {
        return Some(cost);
    }
    if !provider_usage.iterations.is_empty() {
        let compute_iteration_cost = |(model, usage): &(Option<String>, ProviderUsage)| {
            let other_model = model.as_deref().filter(|model| !models.is_requested(model));
            let reported = model.as_deref().unwrap_or(models.reported);
            compute_cost(route, CallModels { requested: other_model.or(models.requested), reported }, Some(usage))
        };
        return provider_usage.iterations.iter().map(compute_iteration_cost).sum();
    }
    let is_priced_by_token = provider_usage.to_usage().total_tokens() > 0 || provider_usage.units.is_empty();
    let target_price = target.price.filter(|_| is_priced_by_token);
    let target_cost = || target_price.map(|price| price.cost(&provider_usage.to_usage(), provider_usage.cache_write));
    let list_cost = || {
        // If a fallback model served the call, the requested model's price does not apply.
        let requested = models.requested.filter(|_| models.is_requested(models.reported));
        [models.reported].into_iter().chain(requested).find_map(|model| compute_list_cost(route, model, provider_usage))
    };
    // An agent may call other models, to which the target's price does not apply.
    if target.model.is_empty() || models.requested.is_none_or(|model| model == target.model) {
        target_cost().or_else(list_cost)
    } else {
        list_cost().or_else(target_cost)
    }
}

/// Estimates the usage of an interrupted call: input from the text length of `request`, and one token per chunk.
pub(super) fn estimate_usage(request: &Value, chunk_count: u64) -> ProviderUsage {
    ProviderUsage {
        input: count_text_bytes(request).div_ceil(BYTES_PER_TOKEN) as u64,
        output: chunk_count,
        ..ProviderUsage::default()
    }
}

fn count_text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) if text.len() <= MAX_WORD_BYTES || text.contains(char::is_whitespace) => text.len(),
        Value::Array(items) => items.iter().map(count_text_bytes).sum(),
        Value::Object(fields) => fields.values().map(count_text_bytes).sum(),
        _ => 0,
    }
}
