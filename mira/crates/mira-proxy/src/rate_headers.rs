//! Parses the rate-limit headers of OpenAI, of the servers that imitate it, and of Anthropic.

use std::time::{Duration, SystemTime};

use hyper::HeaderMap;

use crate::wire::ProviderUsage;
use mira_system::throttle::{LimitKind, LimitReport};

/// Anthropic's limits are per minute, so a longer reset time means that the clocks differ.
const ANTHROPIC_WINDOW: Duration = Duration::from_secs(60);

/// Returns the limits that `headers` report at the time `now`. `usage` is that of the same call.
pub(crate) fn parse_limit_reports(
    headers: &HeaderMap,
    usage: Option<&ProviderUsage>,
    now: SystemTime,
) -> Vec<LimitReport> {
    let read_header = |name: String| headers.get(name)?.to_str().ok().map(str::trim);
    let build_report = |kind, limit: Option<&str>, remaining: Option<&str>, reset| {
        let parse_count = |text: &str| text.parse().ok().filter(|count: &f64| count.is_finite() && *count >= 0.0);
        let consumed = usage.map(|usage| match kind {
            LimitKind::Requests => 1,
            LimitKind::Tokens => usage.input.saturating_add(usage.output),
            LimitKind::InputTokens => usage.input.saturating_sub(usage.cache_read),
            LimitKind::OutputTokens => usage.output,
        });
        let limit = parse_count(limit?).filter(|limit| *limit > 0.0)?;
        Some(LimitReport {
            kind,
            limit,
            remaining: parse_count(remaining?)?,
            reset,
            consumed: consumed.map(|count| count as f64),
        })
    };
    let openai =
        [(LimitKind::Requests, "requests"), (LimitKind::Tokens, "tokens")].into_iter().filter_map(|(kind, name)| {
            let [limit, remaining, reset] =
                ["limit", "remaining", "reset"].map(|field| read_header(format!("x-ratelimit-{field}-{name}")));
            build_report(kind, limit, remaining, parse_duration(reset?)?)
        });
    let anthropic_limits = [
        (LimitKind::Requests, "requests"),
        (LimitKind::InputTokens, "input-tokens"),
        (LimitKind::OutputTokens, "output-tokens"),
    ];
    let anthropic = anthropic_limits.into_iter().filter_map(|(kind, name)| {
        let [limit, remaining, reset] =
            ["limit", "remaining", "reset"].map(|field| read_header(format!("anthropic-ratelimit-{name}-{field}")));
        let reset_time = humantime::parse_rfc3339(reset?).ok()?;
        build_report(kind, limit, remaining, reset_time.duration_since(now).unwrap_or_default().min(ANTHROPIC_WINDOW))
    });
    openai.chain(anthropic).collect()
}

/// Parses a duration such as `6m0s`, `7.66s` or `20ms`, or a plain number of seconds.
fn parse_duration(text: &str) -> Option<Duration> {
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_headers(prefix: &str, fields: &[(&str, &str)]) -> Vec<(LimitKind, f64, f64, u128, Option<f64>)> {
        let headers =
            fields.iter().map(|(name, value)| (format!("{prefix}-{name}").parse().unwrap(), value.parse().unwrap()));
        let usage = ProviderUsage { input: 100, cache_read: 60, output: 10, ..ProviderUsage::default() };
        let reports = parse_limit_reports(&headers.collect(), Some(&usage), SystemTime::UNIX_EPOCH);
        reports
            .iter()
            .map(|report| (report.kind, report.limit, report.remaining, report.reset.as_millis(), report.consumed))
            .collect()
    }

    #[test]
    fn openai_reset_is_a_duration() {
        for (reset, expected_ms) in [("20ms", 20), ("6m0s", 360_000), ("2m59.56s", 179_560), ("1.5", 1500), ("0s", 0)] {
            let fields = [("limit-tokens", "1000"), ("remaining-tokens", "7"), ("reset-tokens", reset)];
            let expected = (LimitKind::Tokens, 1000.0, 7.0, expected_ms, Some(110.0));
            assert_eq!(parse_headers("x-ratelimit", &fields), [expected]);
        }
    }

    #[test]
    fn anthropic_reset_is_a_time_within_a_minute() {
        for (reset, expected_ms) in [("1970-01-01T00:00:12Z", 12_000), ("1970-01-01T05:00:00+00:00", 60_000)] {
            let fields =
                [("input-tokens-limit", "500"), ("input-tokens-remaining", "0"), ("input-tokens-reset", reset)];
            let expected = (LimitKind::InputTokens, 500.0, 0.0, expected_ms, Some(40.0));
            assert_eq!(parse_headers("anthropic-ratelimit", &fields), [expected]);
        }
    }

    #[test]
    fn incomplete_or_invalid_headers_are_ignored() {
        for [limit, remaining, reset] in [["-1", "-1", "0"], ["0", "0", "1s"], ["9", "NaN", "1s"], ["9", "1", "soon"]] {
            let fields = [("limit-requests", limit), ("remaining-requests", remaining), ("reset-requests", reset)];
            assert_eq!(parse_headers("x-ratelimit", &fields), []);
        }
        assert_eq!(parse_headers("x-ratelimit", &[("remaining-requests", "3")]), []);
    }
}
