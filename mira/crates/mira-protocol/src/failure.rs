//! Typed causes of failed calls, and the classification of error messages that have no code.

use serde::{Deserialize, Deserializer, Serialize};

/// The cause of a failed call, which determines whether and when it is retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureCode {
    /// The provider is rate limiting or overloaded. The call is retried at a lower rate.
    RateLimit,
    /// The provider rejected the API key or the account. No further trial of that provider starts.
    Authentication,
    /// The account's credit or daily quota is exhausted. No further trial of that provider starts.
    Quota,
    /// The provider does not serve the target's model. No further trial of that target starts.
    ModelNotFound,
    /// The provider was unreachable or failed. The call is retried after a delay.
    Unavailable,
    /// This request cannot succeed, so it is not retried.
    Request,
    /// The run's cost cap prevented the call. The trial continues when the run is resumed.
    Budget,
}

impl FailureCode {
    /// Classifies an infrastructure error that has only a `message`, such as one from `Transcript::infra_error`.
    pub fn from_message(message: &str) -> Self {
        let transient_code = if is_rate_limited(message) { Self::RateLimit } else { Self::Unavailable };
        find_permanent_code(message).unwrap_or(transient_code)
    }
}

/// Deserializes an optional code. A code from a newer protocol version is read as `None`.
pub(crate) fn deserialize_known_code<'de, D: Deserializer<'de>>(field: D) -> Result<Option<FailureCode>, D::Error> {
    Ok(FailureCode::deserialize(serde_json::Value::deserialize(field)?).ok())
}

/// Returns whether `message` indicates status 429 or 529, a rate limit or overload.
pub fn is_rate_limited(message: &str) -> bool {
    const PHRASES: [&str; 7] =
        ["rate limit", "ratelimit", "too many requests", "overload", "resource exhausted", "throttl", "quota"];
    let normalized = normalize_message(message);
    contains_status_code(&normalized, "429")
        || contains_status_code(&normalized, "529")
        || PHRASES.iter().any(|phrase| normalized.contains(phrase))
}

/// Returns the code for a `message` that indicates a rejected API key or exhausted credit.
fn find_permanent_code(message: &str) -> Option<FailureCode> {
    const NO_CREDIT: [&str; 6] = [
        "insufficient quota",
        "exceeded your current quota",
        "quota exhausted",
        "exhausted quota",
        "credit balance",
        "api usage limits",
    ];
    const BAD_KEY: [&str; 6] = [
        "unauthorized",
        "invalid api key",
        "invalid x api key",
        "api key not valid",
        "api key expired",
        "authentication error",
    ];
    let normalized = normalize_message(message);
    // Gemini reports its per-minute limit as an exhausted quota, with a retry delay.
    let is_transient =
        ["retry in", "retrydelay", "per minute", "perminute"].iter().any(|phrase| normalized.contains(phrase));
    let no_credit =
        contains_status_code(&normalized, "402") || NO_CREDIT.iter().any(|phrase| normalized.contains(phrase));
    let bad_key = contains_status_code(&normalized, "401") || BAD_KEY.iter().any(|phrase| normalized.contains(phrase));
    // Its daily limit has the same wording, and differs only in the quota id.
    if normalized.contains("perday") || (no_credit && !is_transient) {
        return Some(FailureCode::Quota);
    }
    (bad_key && !is_transient && !is_rate_limited(message)).then_some(FailureCode::Authentication)
}

fn normalize_message(message: &str) -> String {
    message.to_lowercase().replace(['_', '-'], " ")
}

/// Returns whether `status` occurs as a standalone number that is not a file position, a port or a quantity.
fn contains_status_code(normalized: &str, status: &str) -> bool {
    normalized.match_indices(status).any(|(offset, _)| {
        let (before, after) = (&normalized[..offset], &normalized[offset + status.len()..]);
        let is_embedded = before.ends_with(|c: char| c.is_alphanumeric() || c == '.' || c == '/')
            || after.starts_with(char::is_alphanumeric);
        let is_position = ["line ", "column ", "port ", "byte ", "row "].iter().any(|word| before.ends_with(word));
        let is_quantity = [" ms", " tokens", " bytes"].iter().any(|unit| after.starts_with(unit));
        !is_embedded && !is_position && !is_quantity
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn message_without_a_code_is_classified_by_its_text() {
        let cases = [
            ("HTTP 429", FailureCode::RateLimit),
            ("rate_limit_error", FailureCode::RateLimit),
            ("Overloaded", FailureCode::RateLimit),
            ("Too Many Requests", FailureCode::RateLimit),
            ("status=429: slow down", FailureCode::RateLimit),
            ("429: You exceeded your current quota. Please retry in 12.5s", FailureCode::RateLimit),
            ("429 rate limit: Limit 500, Used 401", FailureCode::RateLimit),
            ("connection reset after 14290 bytes", FailureCode::Unavailable),
            ("bad JSON at line 429", FailureCode::Unavailable),
            ("HTTP 500", FailureCode::Unavailable),
            ("timed out in 401 ms", FailureCode::Unavailable),
            ("HTTP 401: Incorrect API key provided", FailureCode::Authentication),
            ("429 insufficient_quota: You exceeded your current quota", FailureCode::Quota),
        ];
        for (message, expected) in cases {
            assert_eq!(FailureCode::from_message(message), expected, "{message}");
        }
    }

    #[test]
    fn code_overrides_the_message_unless_it_is_unknown() {
        let read_code = |code: &str| {
            let json = format!(r#"{{"error": "401 unauthorized", "error_kind": "infra", "error_code": {code}}}"#);
            serde_json::from_str::<crate::Transcript>(&json).unwrap().classify_outage()
        };
        assert_eq!(read_code(r#""unavailable""#), Some(FailureCode::Unavailable));
        assert_eq!(read_code(r#""added_later""#), Some(FailureCode::Authentication));
        assert_eq!(read_code("null"), Some(FailureCode::Authentication));
    }
}
