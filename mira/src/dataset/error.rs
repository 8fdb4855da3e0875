//! Dataset errors and their locations.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::source::MAX_GIB;
use mira_protocol::size::MAX_VALUE_DEPTH;
use mira_protocol::text::{sanitize_line, truncate_text};

/// An error from reading or parsing a dataset. [`Dataset`](crate::Dataset)'s functions wrap it in an [`io::Error`].
pub struct DatasetError {
    pub(super) path: Option<PathBuf>,
    pub(super) line: Option<usize>,
    pub(super) kind: DatasetErrorKind,
}

impl DatasetError {
    /// Returns the file's path, or `None` if the dataset was parsed from a string.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Returns the 1-based line number, or `None` if the error applies to the entire file.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl fmt::Display for DatasetError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.path.as_ref().map_or("the dataset".into(), |path| path.to_string_lossy());
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        formatter.write_str(&sanitize_line(&format!("{file}{line}: {}", self.kind)))
    }
}

/// Delegates to `Display`, because `unwrap` and `expect` print the `Debug` output.
impl fmt::Debug for DatasetError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for DatasetError {}

impl From<DatasetError> for io::Error {
    fn from(error: DatasetError) -> Self {
        let kind = match &error.kind {
            DatasetErrorKind::Unreadable(cause) => cause.kind(),
            _ => io::ErrorKind::InvalidData,
        };
        Self::new(kind, error)
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum DatasetErrorKind {
    #[error(
        "cannot read the dataset: {0}; check the path, which if relative starts at the package's directory in a test"
    )]
    Unreadable(io::Error),
    #[error("the file is over the limit of {MAX_GIB} GiB; split it")]
    TooLarge,
    #[error("the text is not UTF-8; export it as \"CSV UTF-8\", or save it in the UTF-8 encoding")]
    NotUtf8,
    #[error("the file is {0}, not text; export it as \"CSV UTF-8\"")]
    BinaryFormat(&'static str),
    #[error(
        "the tags {0:?} could be one tag or several; separate several tags with commas, \
         or put a comma after a single tag that contains a space"
    )]
    AmbiguousTags(String),
    #[error("a value nests more than {MAX_VALUE_DEPTH} deep; flatten it")]
    TooDeep,
    #[error("not valid JSON at column {column} of {line:?}: {cause}; {advice}")]
    Syntax { cause: String, line: String, column: usize, advice: &'static str },
    #[error("{0}; correct the row, or read it as a type that fits, with the `Dataset::…_with` function of its format")]
    InvalidRow(String),
    #[error("the file is a JSON array, and not an object on each line; read it with `Dataset::json`")]
    NotJsonLines,
    #[error("the file is not a JSON array; make it one, or if it has an object on each line, use `Dataset::jsonl`")]
    NotArray,
    #[error(
        "there is no `input` among the fields found ({found}); add it, \
         or map other names with the `Dataset::…_with` function of this format"
    )]
    MissingInput { found: String },
    #[error("the input is empty; fill it in, or remove the row")]
    EmptyInput,
    #[error(
        "{name:?} looks like a misspelling of `{field}` (the fields found are {found}); \
         correct it, or give it a more distinct name to keep it as metadata"
    )]
    MisspelledField { name: String, field: &'static str, found: String },
    #[error(
        "the header has {expected} cells ({header}), and this row has {cells} ({found}); \
         give each row a cell for each column, and put quotes around a cell that contains the separator"
    )]
    CellCountMismatch { expected: usize, header: String, cells: usize, found: String },
    #[error(
        "the quotes of cell {column} are not closed, or do not enclose all of it; \
         put them right between the separators, and double each quote within"
    )]
    MalformedQuotes { column: usize },
    #[error("column {column} contains {cell:?} but has no name; name it in the header, or empty it")]
    UnnamedColumn { column: usize, cell: String },
    #[error("the id {id:?} is also on line {first_line}; use a unique id for each row, or omit the ids")]
    DuplicateId { id: String, first_line: usize },
}

impl DatasetErrorKind {
    pub fn at_line(self, line: usize) -> DatasetError {
        DatasetError { path: None, line: Some(line), kind: self }
    }
}

/// Formats field names as a quoted, length-limited list for an error message.
pub(super) fn format_names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("{:?}", truncate_text(name, 60))).collect();
    if names.is_empty() { "none".to_owned() } else { truncate_text(&names.join(", "), 400) }
}
