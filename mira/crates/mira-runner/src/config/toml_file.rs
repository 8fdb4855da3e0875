//! Deserializes TOML files, with errors that include the line number and suggestions for misspelled keys.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use mira_protocol::text::{find_similar_names, sanitize_line, truncate_text};
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use super::ConfigError;

pub(super) const MAX_MIB: u64 = 4;

/// The text of a TOML file, retained so that later validation errors can include a line number.
pub struct TomlFile {
    path: PathBuf,
    text: String,
}

impl TomlFile {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let bytes = mira_system::disk::read_bounded(path, MAX_MIB).map_err(|cause| match cause.kind() {
            ErrorKind::FileTooLarge => ConfigError::TooLarge(path.to_owned()),
            _ => ConfigError::Unreadable { path: path.to_owned(), cause },
        })?;
        Ok(Self::new(path, String::from_utf8(bytes).map_err(|_| ConfigError::NotUtf8(path.to_owned()))?))
    }

    /// Wraps in-memory TOML `text`. Errors are reported as lines of `path`.
    pub fn new(path: &Path, text: String) -> Self {
        Self { path: path.to_owned(), text }
    }

    /// Deserializes the file. Misspelled keys are reported if `T` and its tables use `#[serde(deny_unknown_fields)]`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        toml::from_str(&self.text).map_err(|error| {
            let message = format_unknown_key(error.message()).unwrap_or_else(|| error.message().to_owned());
            self.error_at_span(error.span(), &message)
        })
    }

    /// Returns the file's text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns an error located at the value with the key path `keys`.
    pub fn error_at(&self, keys: &[&str], message: &str) -> ConfigError {
        let root = DeTable::parse(&self.text).ok().map(|root| DeValue::Table(root.into_inner()));
        let span = root.as_ref().zip(keys.split_last()).and_then(|(root, (last, parents))| {
            let table = parents.iter().try_fold(root, |table, key| Some(table.get(*key)?.get_ref()))?;
            Some(table.get(*last)?.span())
        });
        self.error_at_span(span, message)
    }

    /// Returns an error located at the byte range `span`.
    pub fn error_at_span(&self, span: Option<Range<usize>>, message: &str) -> ConfigError {
        let (path, message) = (self.path.clone(), sanitize_line(message.trim()).into_owned());
        let Some(before) = span.and_then(|span| self.text.as_bytes().get(..span.start)) else {
            return ConfigError::InvalidFile { path, message };
        };
        let index = memchr::memchr_iter(b'\n', before).count();
        let line = truncate_text(self.text.lines().nth(index).unwrap_or_default().trim(), 200);
        ConfigError::InvalidLine { path, line_number: index + 1, line: sanitize_line(&line).into_owned(), message }
    }
}

/// Returns a hint for the unknown name `input`: the closest match in `known`, or else a list of all known names.
pub fn format_suggestion<'a>(input: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match find_similar_names(input, known.iter().copied()).first() {
        Some(closest) => format!("did you mean `{closest}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None => format!("choose from `{}`", known.join("`, `")),
    }
}

/// Rewords serde's ``unknown field `a`, expected one of `b`, `c` ``.
fn format_unknown_key(message: &str) -> Option<String> {
    let (key, expected) = message.strip_prefix("unknown field `")?.rsplit_once("`, expected ")?;
    Some(format!("unknown key `{key}`; {}", format_suggestion(key, expected.split('`').skip(1).step_by(2))))
}
