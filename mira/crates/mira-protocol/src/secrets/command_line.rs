//! Finds the credentials in a command line: `NAME=VALUE`, `--name VALUE` and `Bearer VALUE`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::names::{NameKind, classify_name};
use super::{is_credential, is_masked, mask, register_secrets};

/// Minimum length of a value whose option may also be an ordinary setting, as in `--sort-key name`.
const MIN_AMBIGUOUS_LENGTH: usize = 12;

/// Returns `line` with its credentials masked, and registers them so that they are masked everywhere else too.
pub fn mask_command_line(line: &str) -> String {
    let (mut masked, mut end) = (String::new(), 0);
    for (name, range) in find_credentials(line) {
        let name = name.trim_start_matches('-');
        let variable_name = if name == "Bearer" { "token" } else { name };
        register_secrets(&[(variable_name.into(), line[range.clone()].into())]);
        masked += &format!("{}[masked:{variable_name}]", &line[end..range.start]);
        end = range.end;
    }
    mask(&(masked + &line[end..])).into_owned()
}

fn find_credentials(line: &str) -> Vec<(&str, Range<usize>)> {
    static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?:(--[A-Za-z0-9_-]+|Bearer) +|([A-Za-z0-9_.-]+)=)(?:"([^"]*)"|'([^']*)'|([^ \t\n"']+))"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let (mut found, mut start) = (Vec::new(), 0);
    while let Some(captures) = ARGUMENT.captures_at(line, start) {
        let mut groups = captures.iter().skip(1).flatten();
        let (Some(name), Some(value)) = (groups.next(), groups.next()) else { break };
        start = value.start();
        if is_credential_argument(name.as_str(), value.as_str()) {
            found.push((name.as_str(), value.range()));
            start = value.end();
        }
    }
    found
}

fn is_credential_argument(name: &str, value: &str) -> bool {
    if value.is_empty() || value.starts_with(['-', '$']) || is_masked(value) || name.starts_with("--no-") {
        return false;
    }
    let uppercase = name.to_ascii_uppercase().replace('-', "_");
    let is_unambiguous = ["API_KEY", "PASSWORD", "SECRET", "_PASS"].iter().any(|suffix| uppercase.ends_with(suffix));
    let is_named = name == "Bearer" || (classify_name(name) != NameKind::Ordinary && is_credential(name, value));
    is_named && (is_unambiguous || value.len() >= MIN_AMBIGUOUS_LENGTH)
}
