//! Steps common to all dataset formats: reading the text, enforcing limits and adding the file path to errors.

use std::borrow::Cow;
use std::io;
use std::path::{self, Path};

use super::error::{DatasetError, DatasetErrorKind};
use super::location::RowLocations;
use super::{Dataset, ids};
use crate::Sample;

pub(super) const MAX_GIB: u64 = 2;
/// The file signatures that an encoding error names.
const BINARY_FORMATS: [(&[u8], &str); 3] = [
    (b"PK\x03\x04", "an Excel workbook or another ZIP file"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (b"PAR1", "a Parquet file"),
];

/// The samples of a file, and the line number at which each starts.
#[derive(Default)]
pub(super) struct ParsedRows {
    pub samples: Vec<Sample>,
    pub line_numbers: Vec<usize>,
}

impl ParsedRows {
    pub fn push(&mut self, line: usize, sample: Result<Sample, DatasetErrorKind>) -> Result<(), DatasetError> {
        let sample = sample.map_err(|kind| kind.at_line(line))?;
        if sample.is_too_deep() {
            return Err(DatasetErrorKind::TooDeep.at_line(line));
        }
        self.samples.push(sample);
        self.line_numbers.push(line);
        Ok(())
    }
}

pub(super) struct DatasetSource<'a> {
    path: Option<&'a Path>,
    text: Cow<'a, str>,
}

impl<'a> DatasetSource<'a> {
    pub fn text(text: &'a str) -> Self {
        Self { path: None, text: text.into() }
    }

    pub fn from_file(path: &'a Path) -> Result<Self, DatasetError> {
        let bytes = mira_system::disk::read_bounded(path, MAX_GIB << 10).map_err(|error| DatasetError {
            path: Some(path::absolute(path).unwrap_or_else(|_| path.to_owned())),
            line: None,
            kind: match error.kind() {
                io::ErrorKind::FileTooLarge => DatasetErrorKind::TooLarge,
                _ => DatasetErrorKind::Unreadable(error),
            },
        })?;
        // Reads UTF-16 if there is a byte-order mark for it.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            let error = match BINARY_FORMATS.iter().find(|(signature, _)| bytes.starts_with(signature)) {
                Some((_, format)) => {
                    DatasetError { path: None, line: None, kind: DatasetErrorKind::BinaryFormat(format) }
                }
                None => {
                    let valid_text = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
                    DatasetErrorKind::NotUtf8.at_line(1 + count_newlines(valid_text.as_bytes()))
                }
            };
            return Err(DatasetError { path: Some(path.to_owned()), ..error });
        }
        Ok(Self { path: Some(path), text: text.into_owned().into() })
    }

    /// Strips the byte-order mark, normalizes line endings to `\n`, and parses the text with `parse_rows`.
    pub fn parse_with(self, parse_rows: impl FnOnce(&str) -> Result<ParsedRows, DatasetError>) -> io::Result<Dataset> {
        let mut text = self.text;
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").into();
        }
        if !text.contains('\n') {
            text = text.replace('\r', "\n").into();
        }
        let add_path = |error| DatasetError { path: self.path.map(Path::to_owned), ..error };
        let ParsedRows { mut samples, line_numbers } =
            parse_rows(text.trim_start_matches('\u{feff}')).map_err(add_path)?;
        ids::assign_ids(&mut samples, &line_numbers).map_err(add_path)?;
        Ok(Dataset { locations: vec![RowLocations::new(self.path, &samples, line_numbers)], samples })
    }
}

pub(super) fn count_newlines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}
