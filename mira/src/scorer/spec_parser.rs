//! Parses the text form of scorer descriptions, such as `not(contains("refund"))` or `contains: Paris`.

use std::str::FromStr;

use serde_json::{Value, json};

use super::formatting::quote_text;
use super::spec::{ScorerSpec, ScorerSpecError};

/// Maximum nesting of calls and lists.
const MAX_DEPTH: usize = 32;
/// Quotes that a spreadsheet substitutes for `"` while typing.
const TYPOGRAPHIC_QUOTES: [char; 3] = ['“', '”', '„'];

type ParseResult<T> = Result<T, ScorerSpecError>;

impl FromStr for ScorerSpec {
    type Err = ScorerSpecError;

    fn from_str(text: &str) -> ParseResult<Self> {
        let mut parser = SpecParser { rest: text, depth: 0 };
        let spec = parser.parse_spec()?;
        if parser.rest.trim().is_empty() { Ok(spec) } else { Err(parser.build_error("the end of the check")) }
    }
}

/// Parses descriptions that are separated by line breaks, commas or semicolons.
pub(super) fn parse_spec_list(text: &str) -> ParseResult<Vec<ScorerSpec>> {
    let (mut parser, mut specs) = (SpecParser { rest: text, depth: 0 }, Vec::new());
    loop {
        parser.rest = parser.rest.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, ',' | ';'));
        if parser.rest.is_empty() {
            return Ok(specs);
        }
        specs.push(parser.parse_spec()?);
    }
}

struct SpecParser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> SpecParser<'a> {
    fn build_error(&self, expected: &'static str) -> ScorerSpecError {
        ScorerSpecError::Syntax { expected, found: quote_text(self.rest) }
    }

    fn consume(&mut self, token: char) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn take_name(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let is_name_char = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        self.rest = if text.starts_with(char::is_alphabetic) { text.trim_start_matches(is_name_char) } else { text };
        &text[..text.len() - self.rest.len()]
    }

    /// Parses `name`, `name(arguments)`, or `name: text`, whose one argument is the rest of the line.
    fn parse_spec(&mut self) -> ParseResult<ScorerSpec> {
        let name = self.take_name().to_owned();
        if name.is_empty() {
            return Err(self.build_error("a scorer name"));
        }
        let arguments = if self.consume('(') {
            self.parse_items(')')?
        } else if self.consume(':') {
            let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            let mut line_parser = SpecParser { rest: line.trim(), depth: self.depth };
            if line_parser.rest.is_empty() {
                return Err(line_parser.build_error("an argument after the colon"));
            }
            let is_delimited =
                line_parser.rest.starts_with(|c| c == '"' || c == '{' || TYPOGRAPHIC_QUOTES.contains(&c));
            let value = is_delimited.then(|| line_parser.parse_value().ok()).flatten();
            self.rest = rest;
            vec![value.filter(|_| line_parser.rest.is_empty()).unwrap_or_else(|| line.trim().into())]
        } else {
            Vec::new()
        };
        Ok(ScorerSpec { name, arguments })
    }

    fn parse_items(&mut self, close: char) -> ParseResult<Vec<Value>> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.build_error("at most 32 levels of nesting"));
        }
        let mut items = Vec::new();
        while !self.consume(close) {
            items.push(self.parse_value()?);
            if !self.consume(',') && !self.rest.trim_start().starts_with(close) {
                return Err(self.build_error("a comma or a closing bracket"));
            }
        }
        self.depth -= 1;
        Ok(items)
    }

    /// Parses JSON, a nested call, a list, or a bare word or specially quoted text, which become strings.
    fn parse_value(&mut self) -> ParseResult<Value> {
        if self.consume('[') {
            return self.parse_items(']').map(Value::Array);
        }
        self.rest = self.rest.trim_start();
        let quoted = self.rest.strip_prefix(TYPOGRAPHIC_QUOTES).and_then(|text| text.split_once(TYPOGRAPHIC_QUOTES));
        if let Some((text, rest)) = quoted.or_else(|| self.rest.strip_prefix('\'')?.split_once('\'')) {
            self.rest = rest;
            return Ok(text.into());
        }
        let name = self.take_name();
        if !name.is_empty() {
            return Ok(match self.consume('(') {
                true => json!({"name": name, "arguments": self.parse_items(')')?}),
                false => serde_json::from_str(name).unwrap_or_else(|_| name.into()),
            });
        }
        // `serde_json` rejects a `)` directly after a number, so pass it only the number.
        let number_length = self.rest.len() - self.rest.trim_start_matches(|c| "0123456789+-.eE".contains(c)).len();
        let json = if number_length > 0 { &self.rest[..number_length] } else { self.rest };
        let mut values = serde_json::Deserializer::from_str(json).into_iter::<Value>();
        let value = values.next().and_then(Result::ok);
        let value = value.ok_or_else(|| self.build_error("a JSON value (in a string, write `\\` as `\\\\`)"))?;
        self.rest = &self.rest[values.byte_offset()..];
        Ok(value)
    }
}
