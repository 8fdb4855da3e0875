//! The report formats supported for comparisons.

use std::io::{self, Write};

use mira::report::{self, ComparedRuns};

use crate::error::{CommandError, Result};
use crate::output::{OutputArgs, ReportFormat};

#[derive(Debug, thiserror::Error)]
#[error("that format lists the cases of a run; for a comparison, choose json, csv, md or html")]
struct UnsupportedFormatError;

impl CommandError for UnsupportedFormatError {}

/// Writes a comparison in one format.
pub type ComparisonWriter = fn(&ComparedRuns<'_>, &mut dyn Write) -> io::Result<()>;

/// Returns the writer for the requested format. Called first, so that an unsupported format fails early.
pub fn select_writer(output: &OutputArgs) -> Result<ComparisonWriter> {
    match output.format() {
        None | Some(ReportFormat::Json) => Ok(report::write_comparison_json),
        Some(ReportFormat::Csv) => Ok(report::write_comparison_csv),
        Some(ReportFormat::Md) => Ok(report::write_comparison_markdown),
        Some(ReportFormat::Html) => Ok(report::write_comparison_html),
        Some(ReportFormat::Jsonl | ReportFormat::Junit) => Err(UnsupportedFormatError.into()),
    }
}
