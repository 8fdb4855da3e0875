//! Converts table rows to samples, either by `Sample` field names or through a user-defined type.

use csv::StringRecord;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::{DatasetError, DatasetErrorKind, format_names};
use super::header::{get_field_names, is_same_name};
use super::row::{RowReader, SAMPLE_FIELDS, build_sample};
use super::source::ParsedRows;
use super::table::CsvTable;
use crate::Sample;
use mira_protocol::text::truncate_text;

/// Parses a table whose columns are named after `Sample` fields. An empty cell is an absent field.
pub(super) fn parse_samples(text: &str, separator: u8) -> Result<ParsedRows, DatasetError> {
    let Some(table) = CsvTable::detect(text, separator, &SAMPLE_FIELDS) else { return Ok(ParsedRows::default()) };
    let fields =
        RowReader::default().resolve_fields(table.names.clone()).map_err(|kind| kind.at_line(table.line))?.to_vec();
    table.parse_rows(|cells| {
        let mut row = Vec::with_capacity(cells.len());
        for ((name, field), cell) in table.names.iter().zip(&fields).zip(cells) {
            if !cell.trim().is_empty() {
                row.push(((name.clone(), parse_cell(*field, cell)?), *field));
            }
        }
        build_sample(row)
    })
}

fn parse_cell(field: Option<&str>, cell: &str) -> Result<Value, DatasetErrorKind> {
    let json = |field| {
        mira_protocol::json::from_str(cell).map_err(|error| {
            DatasetErrorKind::InvalidRow(format!(
                "`{field}` must be JSON, but contains {:?} ({error})",
                truncate_text(cell, 60)
            ))
        })
    };
    match field {
        Some(field @ ("metadata" | "files" | "attachments")) => json(field),
        Some("tags") if cell.trim_start().starts_with('[') => json("tags"),
        Some("id") => Ok(cell.trim().into()),
        _ => Ok(cell.into()),
    }
}

/// Parses a table whose columns are named after the fields of `T`, and converts each row with `map`.
pub(super) fn parse_mapped_samples<T: DeserializeOwned>(
    text: &str,
    separator: u8,
    mut map: impl FnMut(T) -> Sample,
) -> Result<ParsedRows, DatasetError> {
    let fields = get_field_names::<T>();
    let Some(table) = CsvTable::detect(text, separator, fields) else { return Ok(ParsedRows::default()) };
    let has_exact_column = |field: &str| table.names.iter().any(|name| name == field);
    let field =
        |name: &String| fields.iter().copied().find(|field| is_same_name(name, field) && !has_exact_column(field));
    let renamed = table.names.iter().map(|name| field(name).filter(|_| !fields.contains(&&**name)).unwrap_or(name));
    let header: StringRecord = renamed.collect();
    table.parse_rows(|cells| {
        cells.deserialize(Some(&header)).map(&mut map).map_err(|error| convert_csv_error(&error, &table, cells))
    })
}

fn convert_csv_error(error: &csv::Error, table: &CsvTable, cells: &StringRecord) -> DatasetErrorKind {
    let csv::ErrorKind::Deserialize { err: error, .. } = error.kind() else {
        return DatasetErrorKind::InvalidRow(error.to_string());
    };
    let cause = truncate_text(&error.kind().to_string(), 300);
    let column = error.field().and_then(|index| table.names.get(index as usize).zip(cells.get(index as usize)));
    DatasetErrorKind::InvalidRow(match column {
        Some((name, cell)) => format!("the column {name:?} contains {:?}: {cause}", truncate_text(cell, 60)),
        None => format!("{cause} (the columns are {})", format_names(table.names.iter().map(String::as_str))),
    })
}
