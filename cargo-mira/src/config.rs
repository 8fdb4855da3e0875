//! The configuration reader, which the test harness shares, and the editing of TOML files.

pub use mira_runner::config::{Config, ConfigError, Preset, StudyProgram, TomlFile, format_suggestion, values};
use toml_edit::{DocumentMut, TomlError};

use crate::error::CommandError;

impl CommandError for ConfigError {}

/// Parses `file` into an editable, format-preserving document.
pub fn parse_document(file: &TomlFile) -> Result<DocumentMut, ConfigError> {
    file.text().parse().map_err(|error: TomlError| file.error_at_span(error.span(), error.message()))
}
