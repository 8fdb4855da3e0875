//! Lenient parsing of JSON written by other programs.
//!
//! JavaScript and Python can split a string within a surrogate pair, and Python writes `NaN`.
//! Neither should invalidate a transcript that was already paid for.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::DeserializeOwned;

use crate::text::truncate_text;

/// Parses JSON, with a lone surrogate escape read as U+FFFD, and `NaN` or `Infinity` as `null`.
pub fn from_str<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(json).or_else(|error| match repair_json(json) {
        Cow::Owned(repaired) if repaired != json => serde_json::from_str(&repaired),
        _ => Err(error),
    })
}

/// Converts to or from a `Value` through JSON text. For cold paths, where `to_value` and `from_value` would
/// monomorphize a type's serde code again.
pub fn convert_via_text<T: DeserializeOwned>(value: &impl serde::Serialize) -> Option<T> {
    from_str(&serde_json::to_string(value).ok()?).ok()
}

/// Returns `json` with lone surrogate escapes replaced by U+FFFD, and `NaN` and `Infinity` by `null`.
pub fn repair_json(json: &str) -> Cow<'_, str> {
    // An unterminated string must match too; otherwise each escaped quote in it would start another full scan.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| compile_regex(r#""(?:[^"\\]|\\.)*"?|NaN|-?Infinity"#));
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(?<lone>\\u[dD][89a-fA-F][0-9a-fA-F]{2})|\\.")
    });
    TOKEN.replace_all(json, |token: &Captures| {
        if !token[0].starts_with('"') {
            return "null".to_owned();
        }
        let escape = |escape: &Captures| escape.name("lone").map_or(&escape[0], |_| r"\ufffd").to_owned();
        ESCAPE.replace_all(&token[0], escape).into_owned()
    })
}

/// Returns why `json` cannot be parsed as `T`, with the path of the invalid value. Returns `None` if it can.
pub fn describe_error<T: DeserializeOwned>(json: &str) -> Option<String> {
    if exceeds_parser_depth(json) {
        return Some("a value nests too deeply".to_owned());
    }
    deserialize_with_path::<T, _>(&mut serde_json::Deserializer::from_str(&repair_json(json))).err()
}

/// Deserializes `T`. An error message ends with the path of the invalid value, such as `scores[0].value`.
pub fn deserialize_with_path<'de, T: DeserializeOwned, D>(deserializer: D) -> Result<T, String>
where
    D: serde::Deserializer<'de, Error = serde_json::Error>,
{
    serde_path_to_error::deserialize(deserializer).map_err(|error| {
        let message = truncate_text(&format_error_without_position(error.inner()), 300);
        match error.path().iter().len() {
            0 => message,
            _ => format!("{message}, at `{}`", truncate_text(&error.path().to_string(), 100)),
        }
    })
}

/// Returns whether `json` nests deeper than `serde_json` parses, which it reports as an ordinary syntax error.
pub fn exceeds_parser_depth(json: &str) -> bool {
    const RECURSION_LIMIT: i64 = 128;
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| compile_regex(r#""(?:[^"\\]|\\.)*"?|[\[\]{}]"#));
    let mut depth = 0;
    TOKEN.find_iter(json).any(|token| {
        depth += i64::from(matches!(token.as_str(), "[" | "{")) - i64::from(matches!(token.as_str(), "]" | "}"));
        depth >= RECURSION_LIMIT
    })
}

/// Returns the message of `error` without its line and column, which are relative to the parsed fragment.
pub fn format_error_without_position(error: &serde_json::Error) -> String {
    let (message, position_suffix) =
        (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
    message.strip_suffix(&position_suffix).unwrap_or(&message).to_owned()
}

fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn lone_surrogates_and_nan_are_repaired_and_nothing_else() {
        let text = r#"["a\ud83d", "\udc00b", "\ud83d\ude00", "\\ud83d NaN", NaN, -Infinity]"#;
        let expected = json!(["a\u{fffd}", "\u{fffd}b", "😀", "\\ud83d NaN", null, null]);
        assert_eq!(super::from_str::<Value>(text).unwrap(), expected);
        assert!(super::from_str::<Value>("[NaN,").is_err());
    }

    #[test]
    fn an_unterminated_string_is_scanned_once() {
        let truncated = format!(r#"{{"output": "{}"#, r#"\"a\": NaN, "#.repeat(50_000));
        assert_eq!(super::repair_json(&truncated), truncated);
    }
}
