//! Truncates, escapes and formats user-supplied text for messages and terminals.

use std::borrow::Cow;

use crate::secrets::mask;

/// Truncates `text` to `limit` characters. Secrets are masked first, so that truncation cannot split one.
pub fn truncate_text(text: &str, limit: usize) -> String {
    let text = mask(text);
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}… ({} bytes in all)", &text[..end], text.len()),
        None => text.into_owned(),
    }
}

/// Returns the last `limit` characters of `text`, with secrets masked. Suits final answers and stderr.
pub fn truncate_to_tail(text: &str, limit: usize) -> String {
    let text = mask(text);
    match text.char_indices().nth_back(limit) {
        Some((start, first)) => format!("…{}", &text[start + first.len_utf8()..]),
        None => text.into_owned(),
    }
}

/// Masks secrets in `text`, and escapes control characters other than newline and tab.
pub fn sanitize_text(text: &str) -> Cow<'_, str> {
    escape_chars(mask(text), |c| is_control(c) && c != '\n' && c != '\t')
}

/// Like [`sanitize_text`], but also escapes newlines and tabs.
pub fn sanitize_line(text: &str) -> Cow<'_, str> {
    escape_chars(mask(text), is_control)
}

/// Quotes `word` as a single shell argument, masking secrets and escaping control characters.
pub fn quote_shell_word(word: &str) -> String {
    let word = mask(word);
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "/@._-:+".contains(c)) {
        return word.into_owned();
    }
    if sanitize_line(&word) == word {
        return format!("'{}'", word.replace('\'', r"'\''"));
    }
    format!("$'{}'", word.as_bytes().escape_ascii())
}

/// Returns up to three of `candidates` that are similar to `input`, the most similar first.
pub fn find_similar_names<'a>(input: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let input = input.to_lowercase();
    let similarity = |candidate: &'a str| (strsim::jaro_winkler(&input, &candidate.to_lowercase()), candidate);
    let mut matches: Vec<_> =
        candidates.into_iter().map(similarity).filter(|(similarity, _)| *similarity > 0.75).collect();
    matches.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    matches.dedup();
    matches.into_iter().take(3).map(|(_, candidate)| candidate).collect()
}

/// Formats `number` with `noun` in singular or plural: `1 case`, `2 cases`.
pub fn pluralize(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Includes bidirectional overrides, because they reorder terminal output.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape_chars(text: Cow<'_, str>, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&needs_escape) {
        return text;
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if needs_escape(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}
