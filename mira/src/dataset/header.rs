//! Detects the separator and the header row of a table.

use std::cmp::Reverse;

use csv::{Position, ReaderBuilder, StringRecord};
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Maximum number of title or note rows above the header.
const MAX_TITLE_ROWS: usize = 50;

pub(super) struct TableHeader {
    pub separator: u8,
    /// The byte offset of the header line in the text.
    pub start: usize,
    pub cells: StringRecord,
}

impl TableHeader {
    /// Returns the first row that contains one of `expected_names`, or else the first row that is not a title.
    /// Returns `None` if `text` is blank.
    ///
    /// Selects the separator that matches the most names, or else the one that produces the most cells.
    pub fn detect(text: &str, default_separator: u8, expected_names: &[&str]) -> Option<Self> {
        let separators = std::iter::once(default_separator)
            .chain(SEPARATORS.into_iter().filter(|other| *other != default_separator));
        let header = separators
            .filter_map(|separator| Self::detect_with_separator(separator, text, expected_names))
            .min_by_key(|header| {
                let match_count = header.count_matching_names(expected_names);
                if match_count > 0 {
                    (header.start, Reverse(match_count))
                } else {
                    (usize::MAX, Reverse(header.cells.len()))
                }
            })?;
        // Treat separator-only text as blank, although a different separator would parse it as one cell.
        text.contains(|c: char| !c.is_whitespace() && !SEPARATORS.map(char::from).contains(&c)).then_some(header)
    }

    fn detect_with_separator(separator: u8, text: &str, expected_names: &[&str]) -> Option<Self> {
        let records =
            create_csv_reader(text, separator).into_records().map_while(Result::ok).filter(|cells| !is_blank(cells));
        let mut previous_rows: Vec<Self> = Vec::new();
        for cells in records.take(MAX_TITLE_ROWS + 1) {
            let row = Self { separator, start: cells.position().map_or(0, Position::byte) as usize, cells };
            if row.count_matching_names(expected_names) > 0 {
                // If an earlier row has at least as many non-empty cells, it is the header and this match is data.
                return previous_rows
                    .into_iter()
                    .find(|earlier| earlier.count_non_empty_cells() >= row.count_non_empty_cells().max(2))
                    .or(Some(row));
            }
            previous_rows.push(row);
        }
        // Spreadsheets pad a title row with as many separators as any other row.
        let header = previous_rows.iter().position(|row| row.count_non_empty_cells() > 1 || row.cells.len() == 1);
        previous_rows.into_iter().nth(header.unwrap_or(0))
    }

    fn count_matching_names(&self, expected_names: &[&str]) -> usize {
        expected_names.iter().filter(|name| self.cells.iter().any(|cell| is_same_name(cell, name))).count()
    }

    fn count_non_empty_cells(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

pub(super) fn create_csv_reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

pub(super) fn is_blank(cells: &StringRecord) -> bool {
    cells.as_slice().trim_start().is_empty()
}

/// Compares names ignoring case, whitespace, `_` and `-`, so `Expected Answer` matches `expected_answer`.
pub(crate) fn is_same_name(cell: &str, field: &str) -> bool {
    fn normalize_name(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).flat_map(char::to_lowercase)
    }
    normalize_name(cell).eq(normalize_name(field))
}

/// Returns the field names that `T` passes to `deserialize_struct`. Empty for a map or a tuple.
pub(super) fn get_field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut names: &[&str] = &[];
    // Deserialization always fails after the names are captured.
    let _ = T::deserialize(FieldNameCollector(&mut names));
    names
}

struct FieldNameCollector<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for FieldNameCollector<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("only the field names are collected"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
