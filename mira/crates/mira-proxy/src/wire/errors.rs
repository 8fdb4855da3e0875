//! Parses and classifies providers' error responses.

use std::time::{Duration, SystemTime};

use hyper::HeaderMap;
use serde_json::Value;

use super::{as_array_or_empty, as_str_or_empty};
use mira_protocol::{FailureCode, metadata_display};

/// Maximum characters retained from a provider's message.
pub(crate) const MAX_MESSAGE_CHARS: usize = 1000;

/// Returns the error in a response body or an event, regardless of the HTTP status.
pub(crate) fn find_error(body: &Value) -> Option<&Value> {
    let nested = [
        &body["error"],
        &body["response"]["error"],
        &body["choices"][0]["error"],
        &body[0]["error"],
        &body["x_groq"]["error"],
    ];
    let error = nested
        .into_iter()
        .find(|error| error.as_object().is_some_and(|fields| !fields.is_empty()) || !as_str_or_empty(error).is_empty());
    let interaction_error = || body["errors"].get(0).filter(|_| body["status"] == "failed");
    error.or_else(interaction_error).or((body["type"] == "error" || body["object"] == "error").then_some(body))
}

/// Formats the codes and message of `error`.
pub(crate) fn describe_error(error: &Value) -> String {
    let mut codes: Vec<_> = iter_codes(error).map(metadata_display).collect();
    codes.dedup();
    let message = metadata_display(error.get("message").unwrap_or(error));
    if codes.is_empty() { message } else { format!("{}: {message}", codes.join(", ")) }
}

/// Returns the codes of `error`. Gemini identifies a rejected key and an exhausted quota only in `details`.
fn iter_codes(error: &Value) -> impl Iterator<Item = &Value> {
    let details = as_array_or_empty(&error["details"]).iter().flat_map(|detail| {
        let quota_ids = as_array_or_empty(&detail["violations"]).iter().map(|violation| &violation["quotaId"]);
        quota_ids.chain([&detail["reason"]])
    });
    let fields = [&error["type"], &error["code"], &error["status"], &error["details"]["error_code"]];
    fields.into_iter().chain(details).filter(|code| !code.is_null() && *code != "error")
}

/// Classifies a failed call by the codes in the provider's `error` object and the HTTP `status`.
///
/// A 2xx `status` denotes an error inside a stream or a body. `creates_reply` is set for a POST to a chat API.
pub(crate) fn classify_failure(status: u16, error: Option<&Value>, creates_reply: bool) -> FailureCode {
    let error = error.unwrap_or(&Value::Null);
    let codes: Vec<_> = iter_codes(error).filter_map(Value::as_str).map(str::to_ascii_lowercase).collect();
    if let Some(code) = codes.iter().find_map(|code| classify_specific_code(code)) {
        return code;
    }
    let embedded_status = ["status_code", "code", "status"].iter().find_map(|field| {
        metadata_display(&error[field]).parse().ok().filter(|status: &u16| (400..600).contains(status))
    });
    match Some(status).filter(|status| *status >= 300).or(embedded_status) {
        Some(400) => classify_account_message(as_str_or_empty(&error["message"])).unwrap_or(FailureCode::Request),
        // OpenRouter's moderation uses this status, and lists its reasons.
        Some(403) if error["metadata"]["reasons"].is_array() => FailureCode::Request,
        // On other paths, a key may lack only the permission for that path.
        Some(403) if !creates_reply => FailureCode::Unavailable,
        Some(401 | 403 | 407) => FailureCode::Authentication,
        Some(402) => FailureCode::Quota,
        Some(404) if creates_reply && !is_missing_input(error) => FailureCode::ModelNotFound,
        Some(429 | 498 | 529) => FailureCode::RateLimit,
        Some(408 | 409 | 499) => FailureCode::Unavailable,
        Some(400..500) => FailureCode::Request,
        Some(_) if codes.iter().any(|code| code == "overloaded_error") => FailureCode::RateLimit,
        Some(_) => FailureCode::Unavailable,
        // `invalid_request_error` is often only the type of an error with a more precise code.
        None => codes.iter().rev().find_map(|code| classify_generic_code(code)).unwrap_or(FailureCode::Unavailable),
    }
}

/// Classifies a lowercase `code` that has the same meaning under any HTTP status.
fn classify_specific_code(code: &str) -> Option<FailureCode> {
    Some(match code {
        "insufficient_quota"
        | "billing_error"
        | "billing_hard_limit_reached"
        | "billing_not_active"
        | "usage_limit_reached"
        | "enforced_spend_limit_reached" => FailureCode::Quota,
        "invalid_api_key"
        | "api_key_invalid"
        | "authentication_error"
        | "organization_on_hold"
        | "organization_restricted"
        | "account_deactivated"
        | "access_terminated" => FailureCode::Authentication,
        "model_not_found" | "deploymentnotfound" | "model_decommissioned" | "invalid_model" | "unknown_model" => {
            FailureCode::ModelNotFound
        }
        "context_length_exceeded"
        | "exceed_context_size_error"
        | "tool_use_failed"
        | "json_validate_failed"
        | "output_parse_failed"
        | "content_filter"
        | "moderation_blocked"
        | "invalid_prompt" => FailureCode::Request,
        _ if code.ends_with("_policy") || code.ends_with("_policy_violation") => FailureCode::Request,
        // Gemini's daily and per-minute limits differ only in the quota id.
        _ if code.contains("perday") => FailureCode::Quota,
        _ => return None,
    })
}

/// Classifies a lowercase `code` that stands in for the HTTP status of an error inside a stream.
fn classify_generic_code(code: &str) -> Option<FailureCode> {
    Some(match code {
        "rate_limit_exceeded"
        | "rate_limit_error"
        | "too_many_requests"
        | "resource_exhausted"
        | "overloaded_error"
        | "server_is_overloaded"
        | "slow_down" => FailureCode::RateLimit,
        "permission_error" | "permission_denied" | "unauthenticated" => FailureCode::Authentication,
        "server_error" | "api_error" | "timeout_error" => FailureCode::Unavailable,
        "request_too_large" | "data_residency_mismatch" | "badrequesterror" => FailureCode::Request,
        _ if code.starts_with("invalid_") || code.contains("image") => FailureCode::Request,
        _ => return None,
    })
}

/// Recognizes the account errors that Anthropic and Gemini send with status 400 and no code of their own.
fn classify_account_message(message: &str) -> Option<FailureCode> {
    const PHRASES: [(&str, FailureCode); 5] = [
        ("credit balance is too low", FailureCode::Quota),
        ("API usage limits", FailureCode::Quota),
        ("organization has been disabled", FailureCode::Authentication),
        ("API key not valid", FailureCode::Authentication),
        ("API key expired", FailureCode::Authentication),
    ];
    PHRASES.into_iter().find(|(phrase, _)| message.contains(phrase)).map(|(_, code)| code)
}

/// Returns whether a 404 `error` concerns a resource that the request refers to, rather than the model or the URL.
/// Anthropic and Gemini use one code for both, so the message is the only evidence.
fn is_missing_input(error: &Value) -> bool {
    const RESOURCES: [&str; 7] =
        ["file", "item", "container", "conversation", "cachedcontent", "interaction", "entity"];
    let message = as_str_or_empty(&error["message"]).to_ascii_lowercase();
    let names_resource = message.split(|c: char| !c.is_ascii_alphabetic()).any(|word| RESOURCES.contains(&word));
    error["param"].as_str().map_or(names_resource, |parameter| !matches!(parameter, "" | "model"))
}

/// Returns the cause, if the provider's stop `reason` reports its own failure rather than the model's.
pub(crate) fn classify_stop_reason(reason: &str) -> Option<FailureCode> {
    match reason.to_ascii_lowercase().as_str() {
        "error" | "failed" | "abort" | "network_error" | "insufficient_system_resource" | "server_timeout" => {
            Some(FailureCode::Unavailable)
        }
        "pup_limited_disabled" => Some(FailureCode::Authentication),
        _ => None,
    }
}

/// Returns whether the `x-should-retry` header forbids a retry. The official clients obey it.
pub(crate) fn is_retry_forbidden(headers: &HeaderMap) -> bool {
    headers.get("x-should-retry").is_some_and(|value| value == "false")
}

/// Parses the retry delay in the `retry-after-ms` or `retry-after` header.
pub(crate) fn parse_retry_after_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let until =
        |date| Some(httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    let exact = header("retry-after-ms").and_then(parse_seconds).map(|delay| delay / 1000);
    exact.or_else(|| header("retry-after").and_then(|delay| parse_seconds(delay).or_else(|| until(delay))))
}

/// Parses the retry delay that Gemini includes in `error`.
pub(crate) fn parse_retry_delay(error: &Value) -> Option<Duration> {
    as_array_or_empty(&error["details"])
        .iter()
        .find_map(|detail| parse_seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?))
}

fn parse_seconds(number: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(number.trim().parse().ok()?).ok()
}
