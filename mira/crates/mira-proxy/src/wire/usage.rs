//! Parses the usage that providers report. They disagree on which counts include which.

use genai_prices::UsageKey;
use serde_json::Value;

use super::{as_array_or_empty, as_non_empty_str, as_str_or_empty, as_u64_or_zero};
use mira_protocol::Usage;

/// xAI reports cost as an integer number of ticks.
const TICKS_PER_USD: f64 = 1e10;

/// The provider-reported usage of a call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProviderUsage {
    /// Input tokens, including cached tokens.
    pub input: u64,
    /// Output tokens, including reasoning tokens.
    pub output: u64,
    /// Input tokens read from the cache.
    pub cache_read: u64,
    /// Input tokens written to the cache.
    pub cache_write: u64,
    /// Output tokens used for reasoning.
    pub reasoning: u64,
    /// Other quantities with list prices of their own, such as image tokens and web searches.
    pub units: Vec<(UsageKey, f64)>,
    /// The service tier, which affects the price.
    pub service_tier: Option<String>,
    /// Whether Anthropic's fast mode served the call, at a higher price.
    pub is_fast_mode: bool,
    /// Whether a hosted tool incurred a charge that the reply does not quantify.
    pub has_unreported_charge: bool,
    /// The inferences that the token counts sum, if there were several, each with its model if that is reported.
    pub iterations: Vec<(Option<String>, ProviderUsage)>,
    /// The cost in US dollars, which gateways such as OpenRouter report.
    pub cost_usd: Option<f64>,
}

impl ProviderUsage {
    /// Converts the token counts to [`Usage`], with a cost of 0.
    pub fn to_usage(&self) -> Usage {
        Usage {
            input_tokens: self.input,
            output_tokens: self.output,
            cache_read_tokens: self.cache_read,
            reasoning_tokens: self.reasoning,
            cost_usd: 0.0,
        }
    }

    /// Adds `quantity` of the unit `key`.
    pub(crate) fn add_unit(&mut self, key: impl Into<UsageKey>, quantity: f64) {
        let key = key.into();
        match self.units.iter_mut().find(|(existing, _)| *existing == key) {
            Some((_, total)) => *total += quantity,
            None if quantity > 0.0 => self.units.push((key, quantity)),
            None => {}
        }
    }

    /// Adds Gemini's lists of token counts by modality, for the input, the output and the cache.
    fn add_modalities(&mut self, [input, output, cached]: [&Value; 3], count_field: &str) {
        for (prefix, suffix, counts) in [("input", "", input), ("output", "", output), ("cache", "_read", cached)] {
            for count in as_array_or_empty(counts) {
                let modality = match as_str_or_empty(&count["modality"]).to_ascii_lowercase().as_str() {
                    "image" | "document" => "image",
                    "audio" => "audio",
                    "video" => "video",
                    _ => continue,
                };
                self.add_unit(format!("{prefix}_{modality}{suffix}_tokens"), as_f64_or_zero(&count[count_field]));
            }
        }
    }
}

/// Parses the usage in a response of an API other than chat, such as embeddings.
pub(crate) fn parse_non_chat_usage(body: &Value) -> Option<ProviderUsage> {
    let mut usage = parse_openai_usage(body).or_else(|| parse_gemini_usage(body))?;
    // Without a breakdown, the output of an image generation is all image tokens.
    let is_image = body["b64_json"].is_string() || body["data"][0]["b64_json"].is_string();
    if is_image && body["usage"]["output_tokens_details"].is_null() {
        usage.add_unit(UsageKey::OUTPUT_IMAGE_TOKENS, usage.output as f64);
    }
    Some(usage)
}

/// Parses the usage in a response of any OpenAI or OpenAI-compatible API.
pub(super) fn parse_openai_usage(body: &Value) -> Option<ProviderUsage> {
    let usage = [&body["usage"], &body["x_groq"]["usage"]].into_iter().find(|usage| usage.is_object())?;
    let find_field =
        |names: &[&str]| names.iter().map(|name| &usage[name]).find(|it| !it.is_null()).unwrap_or(&Value::Null);
    let input_details = find_field(&["prompt_tokens_details", "input_tokens_details", "input_token_details"]);
    let output_details = find_field(&["completion_tokens_details", "output_tokens_details"]);
    let mut parsed = ProviderUsage {
        service_tier: body["service_tier"].as_str().map(str::to_owned),
        cost_usd: parse_reported_cost(usage),
        ..ProviderUsage::default()
    };
    let Some(input) = find_field(&["prompt_tokens", "input_tokens"]).as_u64() else {
        // Transcriptions are billed by duration.
        parsed.add_unit(UsageKey::AUDIO_SECONDS, as_f64_or_zero(&usage["seconds"]));
        parsed.add_unit(UsageKey::INPUT_AUDIO_SECONDS, as_f64_or_zero(&usage["seconds"]));
        return (parsed.cost_usd.is_some() || !parsed.units.is_empty()).then_some(parsed);
    };
    let completion = as_u64_or_zero(find_field(&["completion_tokens", "output_tokens"]));
    let reasoning = as_u64_or_zero(output_details.get("reasoning_tokens").unwrap_or(&usage["reasoning_tokens"]));
    // xAI and Gemini's compatible API count reasoning in `total_tokens`, but not in `completion_tokens`.
    let uncounted = match usage["total_tokens"].as_u64() {
        Some(total) => total.saturating_sub(input).saturating_sub(completion),
        None if reasoning > completion => reasoning,
        None => 0,
    };
    // Mistral, DeepSeek and Moonshot have their own names for cached tokens.
    let other_cached = find_field(&["num_cached_tokens", "prompt_cache_hit_tokens", "cached_tokens"]);
    parsed.input = input;
    parsed.output = completion.saturating_add(uncounted);
    parsed.reasoning = if reasoning > 0 { reasoning } else { uncounted };
    parsed.cache_read = as_u64_or_zero(&input_details["cached_tokens"]).max(as_u64_or_zero(other_cached));
    parsed.cache_write =
        as_u64_or_zero(&input_details["cache_write_tokens"]).max(as_u64_or_zero(&usage["cache_creation_input_tokens"]));
    for (direction, details) in [("input", input_details), ("output", output_details)] {
        for field in ["audio_tokens", "image_tokens"] {
            parsed.add_unit(format!("{direction}_{field}"), as_f64_or_zero(&details[field]));
        }
    }
    for item in as_array_or_empty(&body["output"]) {
        match as_str_or_empty(&item["type"]) {
            "web_search_call" => parsed.add_unit(UsageKey::WEB_SEARCHES, 1.0),
            "file_search_call" => parsed.add_unit(UsageKey::STORAGE_SEARCHES, 1.0),
            "image_generation_call" | "code_interpreter_call" => parsed.has_unreported_charge = true,
            _ => {}
        }
    }
    Some(parsed)
}

/// Parses the cost that a gateway reports in `usage`.
fn parse_reported_cost(usage: &Value) -> Option<f64> {
    let cost = usage["cost"].as_f64().or(usage["cost"]["total_cost"].as_f64());
    if usage["is_byok"] == true {
        // With the user's own provider key, `cost` is only OpenRouter's fee.
        return Some(cost? + usage["cost_details"]["upstream_inference_cost"].as_f64()?);
    }
    cost.or_else(|| Some(usage["cost_in_usd_ticks"].as_f64()? / TICKS_PER_USD))
}

/// Parses the `usage` of Anthropic's Messages API.
pub(super) fn parse_anthropic_usage(usage: &Value) -> Option<ProviderUsage> {
    let is_fast_mode = usage["speed"] == "fast";
    let parse_counts = |counts: &Value| {
        let cache_read = as_u64_or_zero(&counts["cache_read_input_tokens"]);
        let cache_write = as_u64_or_zero(&counts["cache_creation_input_tokens"]);
        let mut parsed = ProviderUsage {
            // Unlike the other APIs, this one excludes cached tokens from `input_tokens`.
            input: counts["input_tokens"].as_u64()?.saturating_add(cache_read).saturating_add(cache_write),
            output: as_u64_or_zero(&counts["output_tokens"]),
            cache_read,
            cache_write,
            is_fast_mode: is_fast_mode && counts["type"] != "advisor_message",
            ..ProviderUsage::default()
        };
        let hour_tokens = as_f64_or_zero(&counts["cache_creation"]["ephemeral_1h_input_tokens"]);
        parsed.add_unit(UsageKey::CACHE_WRITE_1H_TOKENS, hour_tokens);
        Some(parsed)
    };
    let mut total = parse_counts(usage)?;

    // The top-level counts omit compactions, advisors and the attempts before a fallback.
    let entries = as_array_or_empty(&usage["iterations"]);
    if entries.iter().any(|entry| entry["type"] != "message") {
        let parse_entry = |entry: &Value| Some((entry["model"].as_str().map(str::to_owned), parse_counts(entry)?));
        let mut iterations: Vec<_> = entries.iter().map(parse_entry).collect::<Option<_>>()?;
        if !entries.iter().any(|entry| entry["type"] == "message" || entry["type"] == "fallback_message") {
            iterations.push((None, total));
        }
        let sum = |get_count: fn(&ProviderUsage) -> u64| {
            iterations.iter().fold(0, |sum: u64, (_, iteration)| sum.saturating_add(get_count(iteration)))
        };
        total = ProviderUsage {
            input: sum(|usage| usage.input),
            output: sum(|usage| usage.output),
            cache_read: sum(|usage| usage.cache_read),
            cache_write: sum(|usage| usage.cache_write),
            iterations,
            ..ProviderUsage::default()
        };
    }
    let search_count = as_f64_or_zero(&usage["server_tool_use"]["web_search_requests"]);
    match total.iterations.last_mut() {
        Some((_, last)) => last.add_unit(UsageKey::WEB_SEARCHES, search_count),
        None => total.add_unit(UsageKey::WEB_SEARCHES, search_count),
    }
    let reasoning = as_u64_or_zero(&usage["output_tokens_details"]["thinking_tokens"]);
    Some(ProviderUsage { reasoning, cost_usd: parse_reported_cost(usage), ..total })
}

/// Parses the usage in a response of Gemini's `generateContent` API.
pub(super) fn parse_gemini_usage(body: &Value) -> Option<ProviderUsage> {
    let usage = &body["usageMetadata"];
    let reasoning = as_u64_or_zero(&usage["thoughtsTokenCount"]);
    let mut parsed = ProviderUsage {
        input: usage["promptTokenCount"].as_u64()?.saturating_add(as_u64_or_zero(&usage["toolUsePromptTokenCount"])),
        // Gemini excludes reasoning tokens from its output count.
        output: as_u64_or_zero(&usage["candidatesTokenCount"]).saturating_add(reasoning),
        cache_read: as_u64_or_zero(&usage["cachedContentTokenCount"]),
        reasoning,
        service_tier: as_non_empty_str(&usage["serviceTier"]).map(str::to_ascii_lowercase),
        ..ProviderUsage::default()
    };
    let details = ["promptTokensDetails", "candidatesTokensDetails", "cacheTokensDetails"];
    parsed.add_modalities(details.map(|field| &usage[field]), "tokenCount");
    let query_count = as_array_or_empty(&body["candidates"][0]["groundingMetadata"]["webSearchQueries"]).len();
    parsed.add_unit(UsageKey::WEB_SEARCHES, count_billed_searches(&body["modelVersion"], query_count as f64));
    Some(parsed)
}

/// Parses the usage in a response of Gemini's Interactions API.
pub(super) fn parse_interaction_usage(body: &Value) -> Option<ProviderUsage> {
    let usage = &body["usage"];
    let reasoning = as_u64_or_zero(&usage["total_thought_tokens"]);
    let mut parsed = ProviderUsage {
        input: usage["total_input_tokens"].as_u64()?.saturating_add(as_u64_or_zero(&usage["total_tool_use_tokens"])),
        output: as_u64_or_zero(&usage["total_output_tokens"]).saturating_add(reasoning),
        cache_read: as_u64_or_zero(&usage["total_cached_tokens"]),
        reasoning,
        service_tier: body["service_tier"].as_str().map(str::to_owned),
        ..ProviderUsage::default()
    };
    let details = ["input_tokens_by_modality", "output_tokens_by_modality", "cached_tokens_by_modality"];
    parsed.add_modalities(details.map(|field| &usage[field]), "tokens");
    for tool in as_array_or_empty(&usage["grounding_tool_count"]) {
        let count = as_f64_or_zero(&tool["count"]);
        if tool["type"] == "google_search" {
            parsed.add_unit(UsageKey::WEB_SEARCHES, count_billed_searches(&body["model"], count));
        } else {
            parsed.has_unreported_charge |= count > 0.0;
        }
    }
    Some(parsed)
}

/// Gemini 2 bills grounding once per prompt, and later models once per query.
fn count_billed_searches(model: &Value, query_count: f64) -> f64 {
    if as_str_or_empty(model).contains("gemini-2") { query_count.min(1.0) } else { query_count }
}

fn as_f64_or_zero(value: &Value) -> f64 {
    value.as_f64().unwrap_or(0.0)
}
