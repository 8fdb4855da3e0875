//! Diagnostic logging to stderr, enabled by `MIRA_LOG`.

use std::io::{self, Write};

use tracing_subscriber::filter::{ParseError, Targets};
use tracing_subscriber::prelude::*;

use crate::console;
use crate::error::{CommandError, Result};

#[derive(Debug, thiserror::Error)]
#[error(
    "MIRA_LOG={value} is invalid: {cause}; use a level such as `debug`, or a list such as `mira_runner=trace,info`"
)]
struct InvalidFilterError {
    value: String,
    cause: ParseError,
}

impl CommandError for InvalidFilterError {}

/// Installs the subscriber if `MIRA_LOG` is set.
pub fn init_logging() -> Result<()> {
    let Some(value) = std::env::var("MIRA_LOG").ok().filter(|value| !value.is_empty()) else { return Ok(()) };
    let filter: Targets = value.parse().map_err(|cause| InvalidFilterError { value, cause })?;
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(|| MaskingWriter))
        .with(filter)
        .init();
    Ok(())
}

/// Prints each event with secrets masked. The formatter passes a whole event to one `write`.
struct MaskingWriter;

impl Write for MaskingWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        console::print_note(String::from_utf8_lossy(event).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
