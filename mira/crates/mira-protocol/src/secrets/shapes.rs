//! Finds credentials by their format: API keys with a known prefix, passwords in URLs, and private keys.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// The SDKs have the same pattern. It finds candidates, and [`find_shapes`] checks each one.
const CANDIDATE_PATTERN: &str = concat!(
    r"(?:sk-|[sr]k_live_|[sr]k_test_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|xai-|gsk_|hf_|npm_|AIza|AKIA|ASIA)",
    r"[A-Za-z0-9_-]+",
    r"|hooks\.slack\.com/services/[A-Za-z0-9/]+",
    r#"|://[A-Za-z0-9._~%+-]*:[A-Za-z0-9._~%+=!$&*^#?@:;-]+@"#,
    r"|-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----",
    r"(?:(?:[A-Za-z0-9+/= \t\r\n\\:,]|-[A-Za-z0-9])+-----END [A-Z ]*-----|(?:(?:[ \t\r\n]|\\+[nr])+[A-Za-z0-9+/=]{16,})+)",
);
/// Passwords that documentation and development setups use.
const EXAMPLE_PASSWORDS: [&str; 6] = ["password", "pass", "passwd", "pwd", "secret", "postgres"];

/// The kind of a credential that is recognized by its format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    ApiKey,
    PrivateKey,
    Password,
    /// A common word, which is not masked in text.
    ExamplePassword,
}

impl Shape {
    /// Returns the name in the placeholder of `secret`. The FNV-1a hash keeps different secrets distinct. A password
    /// may be guessable, so only 8 bits of its hash are shown.
    pub fn format_mask_name(self, secret: &str) -> String {
        let hash =
            secret.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        match self {
            Self::ApiKey => format!("api-key-{hash:08x}"),
            Self::PrivateKey => format!("private-key-{hash:08x}"),
            Self::Password | Self::ExamplePassword => format!("password-{:02x}", hash >> 24),
        }
    }
}

/// Returns the byte range and the kind of each credential in `text`, in order.
pub(super) fn find_shapes(text: &str) -> impl Iterator<Item = (Range<usize>, Shape)> {
    static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| Regex::new(CANDIDATE_PATTERN).expect("the pattern is valid"));
    may_contain_shape(text).then(|| CANDIDATE.find_iter(text)).into_iter().flatten().filter_map(|found| {
        let candidate = found.as_str();
        if let Some(user_info) = candidate.strip_prefix("://") {
            let (_, password) = user_info.strip_suffix('@')?.split_once(':')?;
            let is_example = EXAMPLE_PASSWORDS.contains(&password.to_ascii_lowercase().as_str());
            let shape = if is_example { Shape::ExamplePassword } else { Shape::Password };
            is_real_password(password).then(|| (found.end() - 1 - password.len()..found.end() - 1, shape))
        } else if candidate.starts_with("-----") {
            (count_longest_run(candidate) >= 16).then(|| (found.range(), Shape::PrivateKey))
        } else {
            (is_token_boundary(&text[..found.start()]) && is_api_key(candidate)).then(|| (found.range(), Shape::ApiKey))
        }
    })
}

/// Returns `false` if `text` cannot match the pattern. Tests build `regex` without optimization, while the standard
/// library's search for a character is precompiled, so most text is never passed to the pattern.
fn may_contain_shape(text: &str) -> bool {
    let has_anchor = |anchor: char, is_match: fn(&[u8], &[u8]) -> bool| {
        text.match_indices(anchor).any(|(index, _)| is_match(&text.as_bytes()[..index], &text.as_bytes()[index..]))
    };
    has_anchor('-', |before, after| {
        matches!(before, [.., b's', b'k'] | [.., b'p', b'a', b't'] | [.., b'x', b'a', b'i'] | [.., b'x', b'o', b'x', _])
            || matches!(after, [b'-', b'B', b'E', b'G', b'I', b'N', ..])
    }) || has_anchor('_', |before, _| {
        matches!(
            before,
            [.., b's' | b'r', b'k']
                | [.., b'g', b'h', _]
                | [.., b'h', b'u', b'b']
                | [.., b'h', b'f']
                | [.., b'n', b'p', b'm']
        )
    }) || has_anchor('A', |_, after| matches!(after, [_, b'K' | b'S', b'I', b'A', ..] | [_, b'I', b'z', b'a', ..]))
        || has_anchor('/', |before, _| matches!(before, [.., b'c', b'k', b'.', b'c', b'o', b'm']))
        || (text.contains('@') && has_anchor('/', |before, _| matches!(before, [.., b':', b'/'])))
}

/// Returns whether a token can start after `before`. A JSON escape such as `\n` also ends the previous token.
fn is_token_boundary(before: &str) -> bool {
    match before.as_bytes() {
        [] | [.., b'\\', b'n' | b'r' | b't'] => true,
        [.., last] => !last.is_ascii_alphanumeric() && !matches!(last, b'-' | b'_'),
    }
}

/// Distinguishes a generated key from an identifier with the same prefix, such as `hf_hub_download`.
fn is_api_key(candidate: &str) -> bool {
    let contains = |class: fn(&u8) -> bool| candidate.as_bytes().iter().any(class);
    match &candidate[..4] {
        "AKIA" | "ASIA" => candidate.len() == 20 && candidate.bytes().all(|c| matches!(c, b'A'..=b'Z' | b'0'..=b'9')),
        "AIza" => candidate.len() == 39,
        _ => {
            let is_mixed = contains(u8::is_ascii_uppercase) && contains(u8::is_ascii_digit);
            candidate.len() >= 20 && count_longest_run(candidate) >= if is_mixed { 10 } else { 16 }
        }
    }
}

/// Returns `false` for a placeholder, a variable reference, and a port followed by a query that contains `@`.
fn is_real_password(password: &str) -> bool {
    let after_port = password.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_variable =
        password.strip_prefix('$').is_some_and(|name| name.bytes().all(|c| matches!(c, b'A'..=b'Z' | b'_')));
    !is_variable && !after_port.starts_with('?') && password.bytes().any(|c| c.is_ascii_alphanumeric())
}

/// Returns the length of the longest run of ASCII letters and digits.
fn count_longest_run(text: &str) -> usize {
    text.split(|c: char| !c.is_ascii_alphanumeric()).map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_prefix_is_found() {
        let prefixes =
            "sk- sk_live_ rk_test_ ghp_ ghs_ github_pat_ glpat- xoxb- xai- gsk_ hf_ npm_ hooks.slack.com/services/";
        let keys = prefixes.split(' ').map(|prefix| format!("{prefix}0123456789abcdefghij"));
        for key in keys.chain(["AKIA", "ASIA"].map(|prefix| format!("{prefix}0123456789ABCDEF"))) {
            assert_eq!(find_shapes(&key).collect::<Vec<_>>(), [(0..key.len(), Shape::ApiKey)], "{key}");
        }
    }
}
