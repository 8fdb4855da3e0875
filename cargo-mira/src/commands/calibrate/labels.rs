//! Reads label files. The dataset readers handle encodings, separators, title rows and line numbers.

use std::io;
use std::path::{Path, PathBuf};

use mira::{Dataset, Sample};
use mira_runner::stats::calibration::Label;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::CommandError;

/// The version of the label format, which a row may state as `format`.
const FORMAT_VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum LabelFileError {
    #[error("--labels: {0}")]
    Unreadable(#[from] io::Error),
    #[error("--labels: {} has no labels; each row needs a `case_key` and a `pass`", .0.display())]
    Empty(PathBuf),
    #[error("--labels: {} has labels of format {format}; update cargo-mira to read them", path.display())]
    UnsupportedFormat { path: PathBuf, format: u32 },
}

impl CommandError for LabelFileError {}

#[derive(Deserialize)]
struct LabelRow {
    format: Option<u32>,
    case_key: String,
    #[serde(default, deserialize_with = "deserialize_trial")]
    trial: Option<usize>,
    /// `None` for a row that has not been labelled yet.
    #[serde(deserialize_with = "deserialize_verdict")]
    pass: Option<bool>,
    transcript_hash: Option<String>,
    note: Option<String>,
}

/// Reads the labels in `path`: CSV, TSV or a JSON array if that is its extension, and otherwise JSON Lines.
pub fn read_labels(path: &Path) -> Result<Vec<Label>, LabelFileError> {
    let (mut labels, mut format) = (Vec::new(), FORMAT_VERSION);
    let add_row = |row: LabelRow| {
        format = format.max(row.format.unwrap_or_default());
        labels.extend(row.pass.map(|pass| Label {
            case_key: row.case_key.trim().to_owned(),
            trial: row.trial,
            pass,
            transcript_hash: row.transcript_hash.map(|hash| hash.trim().to_owned()).filter(|hash| !hash.is_empty()),
            note: row.note.unwrap_or_default(),
        }));
        Sample::default()
    };
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("csv") => Dataset::csv_with(path, add_row),
        Some("tsv") => Dataset::tsv_with(path, add_row),
        Some("json") => Dataset::json_with(path, add_row),
        _ => Dataset::jsonl_with(path, add_row),
    }?;
    if format > FORMAT_VERSION {
        return Err(LabelFileError::UnsupportedFormat { path: path.to_owned(), format });
    }
    if labels.is_empty() { Err(LabelFileError::Empty(path.to_owned())) } else { Ok(labels) }
}

/// Deserializes a JSON value or a cell as text, which is empty for `null`.
fn deserialize_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::Null => String::new(),
        Value::String(text) => text,
        value => value.to_string(),
    })
}

/// Accepts `1.0` too, which a dataframe writes for an integer column with empty cells.
fn deserialize_trial<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    let text = deserialize_text(deserializer)?;
    match text.trim().parse::<f64>() {
        _ if text.trim().is_empty() => Ok(None),
        Ok(number) if number >= 0.0 && number.fract() == 0.0 => Ok(Some(number as usize)),
        _ => Err(D::Error::custom(format!("`trial` is {text:?}; write a whole number from 0"))),
    }
}

fn deserialize_verdict<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<bool>, D::Error> {
    let text = deserialize_text(deserializer)?;
    match text.trim().to_lowercase().as_str() {
        "" => Ok(None),
        "true" | "pass" | "yes" | "y" | "1" | "1.0" => Ok(Some(true)),
        "false" | "fail" | "no" | "n" | "0" | "0.0" => Ok(Some(false)),
        _ => Err(D::Error::custom(format!(
            "`pass` is {text:?}; write true or false, pass or fail, yes or no, or 1 or 0"
        ))),
    }
}
