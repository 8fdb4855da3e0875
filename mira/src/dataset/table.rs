//! Splits CSV or TSV text into rows of cells under named columns.

use csv::StringRecord;

use super::error::{DatasetError, DatasetErrorKind, format_names};
use super::header::{TableHeader, create_csv_reader, is_blank};
use super::source::{ParsedRows, count_newlines};
use crate::Sample;
use mira_protocol::text::truncate_text;

pub(super) struct CsvTable<'a> {
    /// The text, starting at the header line.
    text: &'a str,
    header: TableHeader,
    /// The line number of the header in the file.
    pub line: usize,
    /// The non-empty column names, trimmed.
    pub names: Vec<String>,
    /// Whether each header cell has a name.
    is_named: Vec<bool>,
    /// Whether the header has spaces after its separators. If so, unquoted data cells are trimmed.
    is_padded: bool,
}

impl<'a> CsvTable<'a> {
    /// Locates the header in `text`. Returns `None` if `text` is blank.
    pub fn detect(text: &'a str, default_separator: u8, expected_names: &[&str]) -> Option<Self> {
        let header = TableHeader::detect(text, default_separator, expected_names)?;
        let rest = text[header.start..].trim_start_matches(['\n', '\r']);
        let line = 1 + count_newlines(&text.as_bytes()[..text.len() - rest.len()]);
        let names = || header.cells.iter().map(|cell| cell.trim().trim_matches('"'));
        Some(Self {
            text: rest,
            line,
            names: names().filter(|name| !name.is_empty()).map(str::to_owned).collect(),
            is_named: names().map(|name| !name.is_empty()).collect(),
            is_padded: header.cells.len() > 1 && header.cells.iter().skip(1).all(|cell| cell.starts_with(' ')),
            header,
        })
    }

    /// Calls `build_sample` with the cells of the named columns of each data row.
    pub fn parse_rows(
        &self,
        mut build_sample: impl FnMut(&StringRecord) -> Result<Sample, DatasetErrorKind>,
    ) -> Result<ParsedRows, DatasetError> {
        let mut reader = create_csv_reader(self.text, self.header.separator);
        let (mut record, mut cells) = (StringRecord::new(), StringRecord::new());
        let mut rows = ParsedRows::default();
        let (mut line, mut counted_offset, mut end) = (self.line, 0, 0);
        while reader
            .read_record(&mut record)
            .map_err(|error| DatasetErrorKind::InvalidRow(error.to_string()).at_line(line))?
        {
            let start = std::mem::replace(&mut end, reader.position().byte() as usize);
            let raw_text = self.text[start..end].trim_start_matches(['\n', '\r']);
            line += count_newlines(&self.text.as_bytes()[counted_offset..end - raw_text.len()]);
            counted_offset = end - raw_text.len();
            // Concatenated files repeat the header.
            let is_header = start == 0 || (record.len() > 1 && record == self.header.cells);
            if !is_header && !is_blank(&record) {
                rows.push(
                    line,
                    self.select_named_cells(&record, raw_text, &mut cells).and_then(|()| build_sample(&cells)),
                )?;
            }
        }
        Ok(rows)
    }

    fn select_named_cells(
        &self,
        record: &StringRecord,
        mut raw_text: &str,
        cells: &mut StringRecord,
    ) -> Result<(), DatasetErrorKind> {
        cells.clear();
        for (column, cell) in record.iter().enumerate() {
            let quoted = raw_text.starts_with('"');
            let rest = if quoted { strip_quoted_cell(raw_text, cell) } else { raw_text.get(cell.len()..) };
            let rest = rest.filter(|_| quoted || !self.is_padded || !cell.trim_start().starts_with('"'));
            raw_text =
                rest.ok_or(DatasetErrorKind::MalformedQuotes { column: column + 1 })?.get(1..).unwrap_or_default();
            match self.is_named.get(column) {
                Some(true) => cells.push_field(if self.is_padded && !quoted { cell.trim() } else { cell }),
                // Dataframes write the row index as an unnamed first column.
                Some(false) if column == 0 && cell.trim().bytes().all(|byte| byte.is_ascii_digit()) => {}
                Some(false) if !cell.trim().is_empty() => {
                    return Err(DatasetErrorKind::UnnamedColumn { column: column + 1, cell: truncate_text(cell, 60) });
                }
                _ => {}
            }
        }
        if cells.len() < self.names.len() || record.len() > self.is_named.len() {
            let (header, found) = (format_names(self.names.iter().map(String::as_str)), format_names(record));
            return Err(DatasetErrorKind::CellCountMismatch {
                expected: self.is_named.len(),
                header,
                cells: record.len(),
                found,
            });
        }
        Ok(())
    }
}

/// Returns the text after the quoted `cell` in `raw_text`, or `None` if the quoting is malformed.
///
/// The `csv` parser is lenient: an unclosed quote consumes the following rows, and the quotes in `"Hi" he said` are
/// dropped.
fn strip_quoted_cell<'a>(raw_text: &'a str, cell: &str) -> Option<&'a str> {
    cell.split('"').try_fold(raw_text, |rest, piece| rest.strip_prefix('"')?.strip_prefix(piece)?.strip_prefix('"'))
}
