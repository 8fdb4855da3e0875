//! Datasets, which are lists of samples, and their file formats.

mod cells;
mod error;
mod header;
mod ids;
mod json;
mod location;
mod row;
mod source;
mod table;

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;

pub use error::DatasetError;
pub(crate) use header::is_same_name;
use location::RowLocations;
use row::RowReader;
use source::DatasetSource;

use crate::Sample;

/// The samples of an eval.
///
/// Each row of a dataset file has the fields of a [`Sample`]. Only `input` is required, and unknown fields become
/// metadata. A row without an `id` gets one derived from its content. To read rows with a different schema, use the
/// format's `_with` function, such as [`Dataset::jsonl_with`].
///
/// Relative paths are resolved against the current directory, which in a test is the package root.
///
/// If a file cannot be read or parsed, the returned [`io::Error`] wraps a [`DatasetError`].
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    /// The samples, in the order in which they run and are reported.
    pub samples: Vec<Sample>,
    /// The line numbers of the rows of each file that the samples came from.
    locations: Vec<RowLocations>,
}

impl PartialEq for Dataset {
    fn eq(&self, other: &Self) -> bool {
        self.samples == other.samples
    }
}

impl Dataset {
    /// Creates a dataset of `samples`.
    pub fn new(samples: Vec<Sample>) -> Self {
        Self { samples, locations: Vec::new() }
    }

    /// Reads a JSON Lines file, which has one JSON object per line.
    pub fn jsonl(path: impl AsRef<Path>) -> io::Result<Self> {
        let mut reader = RowReader::default();
        DatasetSource::from_file(path.as_ref())?
            .parse_with(|text| json::parse_lines(text, |row| reader.read_sample(row)))
    }

    /// Parses JSON Lines from `text`, such as the result of `include_str!`.
    pub fn from_jsonl_str(text: &str) -> io::Result<Self> {
        let mut reader = RowReader::default();
        DatasetSource::text(text).parse_with(|text| json::parse_lines(text, |row| reader.read_sample(row)))
    }

    /// Reads a file that contains one JSON array of objects.
    pub fn json(path: impl AsRef<Path>) -> io::Result<Self> {
        let mut reader = RowReader::default();
        DatasetSource::from_file(path.as_ref())?
            .parse_with(|text| json::parse_array(text, |row| reader.read_sample(row)))
    }

    /// Reads a CSV file with a header row, such as a spreadsheet export.
    ///
    /// The separator is detected, and may be a comma, semicolon, tab or `|`. Title rows above the header and empty rows
    /// are skipped. Cells are read as text, except that `files`, `metadata` and `attachments` are parsed as JSON. An
    /// empty cell is an absent field.
    pub fn csv(path: impl AsRef<Path>) -> io::Result<Self> {
        DatasetSource::from_file(path.as_ref())?.parse_with(|text| cells::parse_samples(text, b','))
    }

    /// Like [`csv`](Self::csv), but the default separator is a tab, so commas in a single-column file are literal.
    pub fn tsv(path: impl AsRef<Path>) -> io::Result<Self> {
        DatasetSource::from_file(path.as_ref())?.parse_with(|text| cells::parse_samples(text, b'\t'))
    }

    /// Deserializes each line of a JSON Lines file as `T`, and converts it to a sample with `map`.
    ///
    /// A sample with an empty id gets one derived from its content.
    ///
    /// ```no_run
    /// use mira::{Dataset, Sample};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Problem {
    ///     question: String,
    ///     answer: String,
    /// }
    ///
    /// let problems = Dataset::jsonl_with("problems.jsonl", |row: Problem| {
    ///     Sample::new("", row.question).expected(row.answer)
    /// })?;
    /// # std::io::Result::Ok(())
    /// ```
    pub fn jsonl_with<T: DeserializeOwned>(
        path: impl AsRef<Path>,
        mut map: impl FnMut(T) -> Sample,
    ) -> io::Result<Self> {
        DatasetSource::from_file(path.as_ref())?.parse_with(|text| json::parse_lines(text, |row| Ok(map(row))))
    }

    /// Like [`jsonl_with`](Self::jsonl_with), but reads the elements of a JSON array.
    pub fn json_with<T: DeserializeOwned>(
        path: impl AsRef<Path>,
        mut map: impl FnMut(T) -> Sample,
    ) -> io::Result<Self> {
        DatasetSource::from_file(path.as_ref())?.parse_with(|text| json::parse_array(text, |row| Ok(map(row))))
    }

    /// Like [`jsonl_with`](Self::jsonl_with), but reads the rows of a CSV file.
    ///
    /// Columns are matched to the fields of `T` by name, ignoring case, spaces, hyphens and underscores.
    pub fn csv_with<T: DeserializeOwned>(path: impl AsRef<Path>, map: impl FnMut(T) -> Sample) -> io::Result<Self> {
        DatasetSource::from_file(path.as_ref())?.parse_with(|text| cells::parse_mapped_samples(text, b',', map))
    }

    /// Like [`csv_with`](Self::csv_with), but with a tab as the default separator, as in [`tsv`](Self::tsv).
    pub fn tsv_with<T: DeserializeOwned>(path: impl AsRef<Path>, map: impl FnMut(T) -> Sample) -> io::Result<Self> {
        DatasetSource::from_file(path.as_ref())?.parse_with(|text| cells::parse_mapped_samples(text, b'\t', map))
    }

    /// Appends the samples of `other`.
    pub(crate) fn append(&mut self, mut other: Self) {
        if self.samples.is_empty() {
            self.samples = other.samples;
        } else {
            self.samples.append(&mut other.samples);
        }
        self.locations.append(&mut other.locations);
    }

    /// Describes the sample at `index` for an error message: its id, and its file and line if it was read from one.
    pub(crate) fn describe_sample(&self, index: usize) -> String {
        let id = &self.samples[index].id;
        let location = self.locations.iter().find_map(|locations| locations.describe_row(id));
        let name = format!("the sample {:?}", mira_protocol::text::truncate_text(id, 100));
        location.map_or_else(|| name.clone(), |location| format!("{location}, {name}"))
    }

    /// Returns the number of samples.
    pub fn len(&self) -> usize {
        self.samples.len()
    }

    /// Returns `true` if the dataset has no samples.
    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }
}

impl From<Vec<Sample>> for Dataset {
    fn from(samples: Vec<Sample>) -> Self {
        Self::new(samples)
    }
}

impl FromIterator<Sample> for Dataset {
    fn from_iter<I: IntoIterator<Item = Sample>>(samples: I) -> Self {
        Vec::from_iter(samples).into()
    }
}
