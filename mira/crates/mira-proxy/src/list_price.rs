//! Looks up list prices, in the user's price file or else in the `genai-prices` crate.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use genai_prices::{Calculator, PriceRequest, Usage, UsageKey};

use crate::route::Route;
use crate::wire::ProviderUsage;
use mira_protocol::sync::lock;

const MAX_PRICE_FILE_MIB: u64 = 64;

/// The loaded price file and its path. A process serves one run, so it has one price file.
static PRICE_FILE: Mutex<Option<(PathBuf, Arc<Calculator>)>> = Mutex::new(None);

/// An error from loading a price file.
#[derive(Debug, thiserror::Error)]
pub enum PriceFileError {
    /// The file cannot be read.
    #[error("cannot read the price file {}: {cause}; correct `price_file` in mira.toml", path.display())]
    Read {
        /// The file's path.
        path: PathBuf,
        /// The I/O error.
        cause: std::io::Error,
    },
    /// The file is not in the format of `genai-prices`.
    #[error("the price file {} is invalid: {cause}; download {}", path.display(), genai_prices::REMOTE_DATA_URL)]
    Invalid {
        /// The file's path.
        path: PathBuf,
        /// The decoding error.
        cause: genai_prices::Error,
    },
}

/// Loads the `genai-prices` data file at `path`. Its prices take precedence over the bundled ones in this process.
pub fn load_price_file(path: &Path) -> Result<(), PriceFileError> {
    let mut loaded = lock(&PRICE_FILE);
    if loaded.as_ref().is_none_or(|(loaded_path, _)| loaded_path != path) {
        let json = mira_system::disk::read_bounded_text(path, MAX_PRICE_FILE_MIB)
            .map_err(|cause| PriceFileError::Read { path: path.into(), cause })?;
        let calculator = Calculator::from_json(json.trim_start_matches('\u{feff}'));
        let calculator = calculator.map_err(|cause| PriceFileError::Invalid { path: path.into(), cause })?;
        *loaded = Some((path.into(), Arc::new(calculator)));
    }
    Ok(())
}

/// Returns the list price of `provider_usage` on `model` in US dollars, or `None` unless all of it has a price.
pub(crate) fn compute_list_cost(route: &Route, model: &str, provider_usage: &ProviderUsage) -> Option<f64> {
    if provider_usage.has_unreported_charge || model.is_empty() {
        return None;
    }
    let token_counts = [
        (UsageKey::INPUT_TOKENS, provider_usage.input),
        (UsageKey::OUTPUT_TOKENS, provider_usage.output),
        (UsageKey::CACHE_READ_TOKENS, provider_usage.cache_read),
        (UsageKey::CACHE_WRITE_TOKENS, provider_usage.cache_write),
    ];
    let token_counts = token_counts.into_iter().filter(|(_, count)| *count > 0).map(|(key, count)| (key, count as f64));
    let usage: Usage = token_counts.chain(provider_usage.units.iter().cloned()).collect();
    let price_file = lock(&PRICE_FILE).as_ref().map(|(_, calculator)| calculator.clone());
    let calculate = |request: PriceRequest<'_>| {
        let request = match &provider_usage.service_tier {
            Some(tier) => request.with_price_context("service_tier", tier),
            None => request,
        };
        let price = price_file.as_ref().and_then(|calculator| calculator.calculate(&request).ok());
        Some(price.or_else(|| genai_prices::calculate(&request).ok())?.total_price)
    };
    let build_request = || PriceRequest::new(model, &usage).with_provider_id(&route.target.provider);
    let calculate_by_url = || calculate(PriceRequest::new(model, &usage).with_provider_api_url(route.get_base_url()?));
    let cost = calculate(build_request()).or_else(calculate_by_url)?;
    if provider_usage.is_fast_mode {
        // The price data lists fast mode only under OpenRouter, which passes on Anthropic's price.
        let fast_model = format_openrouter_fast_model(model);
        return calculate(PriceRequest::new(&fast_model, &usage).with_provider_id("openrouter"))
            .filter(|fast_cost| *fast_cost > cost);
    }
    // A model that is priced by the token has no price for a call that is measured in characters or seconds.
    let has_tokens = provider_usage.input > 0 || provider_usage.output > 0;
    (cost > 0.0 || has_tokens || usage.is_empty()).then_some(cost)
}

/// Converts a name such as `claude-opus-4-8` to `anthropic/claude-opus-4.8-fast`.
fn format_openrouter_fast_model(model: &str) -> String {
    match model.rsplit_once('-') {
        Some((major, minor)) if major.ends_with(|c: char| c.is_ascii_digit()) => {
            format!("anthropic/{major}.{minor}-fast")
        }
        _ => format!("anthropic/{model}-fast"),
    }
}
