//! Scorers for the files in the subject's work directory.

use std::borrow::Cow;
use std::path::Path;

use super::Scorer;
use super::check::{CheckOutcome, check};
use super::formatting::{format_list, format_parameter, quote_text};
use super::text::check_contains;
use crate::workspace::{CheckDirectoryError, list_seed_sources};
use crate::{Sample, Transcript, metadata_display};
use mira_protocol::workspace::{FileChange, WorkspaceChanges};
use mira_system::process::{OMITTED_FILES_KEY, split_captured_file};

/// Passes if the work directory has a file at the relative `path` after the subject has ended.
///
/// A program needs [`CliSubject::capture_files`](crate::CliSubject::capture_files), a sandbox or a directory fixture.
pub fn file_exists(path: impl Into<String>) -> Box<dyn Scorer> {
    let path = path.into();
    check(format!("file_exists({})", format_parameter(&path)), move |sample, transcript| {
        Ok(match find_file(sample, transcript, &path)? {
            Some(_) => CheckOutcome::pass("found the file"),
            None => CheckOutcome::fail(format_missing_file(transcript, &path)),
        })
    })
}

/// Passes if the work directory has a file at `path` that contains `needle`. See [`file_exists`].
pub fn file_contains(path: impl Into<String>, needle: impl Into<String>) -> Box<dyn Scorer> {
    let (path, needle) = (path.into(), needle.into());
    let name = format!("file_contains({}, {})", format_parameter(&path), format_parameter(&needle));
    check(name, move |sample, transcript| {
        let parts = match find_file(sample, transcript, &path)?.ok_or_else(|| format_missing_file(transcript, &path))? {
            FileContent::Complete(text) => return Ok(check_contains(&text, &needle)),
            FileContent::Partial(parts) => parts,
        };
        let matching_part = parts.into_iter().find(|part| part.contains(&needle));
        matching_part.map(|part| check_contains(part, &needle)).ok_or_else(|| {
            format!("expected {}, and the file is binary or too long to have been captured whole", quote_text(&needle))
        })
    })
}

enum FileContent<'a> {
    Complete(Cow<'a, str>),
    /// The start and end of a long file. Both are empty for a binary file or a symbolic link.
    Partial([&'a str; 2]),
}

/// Returns the file's content, or `None` if it does not exist. Returns `Err` if the transcript cannot tell.
fn find_file<'a>(
    sample: &'a Sample,
    transcript: &'a Transcript,
    path: &str,
) -> Result<Option<FileContent<'a>>, String> {
    let name = path.trim_start_matches("./");
    if let Some((name, text)) = transcript.files.get_key_value(path).or_else(|| transcript.files.get_key_value(name)) {
        let parts = split_captured_file(transcript, name);
        return Ok(Some(parts.map_or(FileContent::Complete(text.into()), FileContent::Partial)));
    }
    let contains_file = |directory: &str| directory == "." || Path::new(name).starts_with(directory);
    let omitted = transcript.metadata.get(OMITTED_FILES_KEY).and_then(|paths| paths.as_object());
    if let Some((path, reason)) = omitted.into_iter().flatten().find(|(path, _)| contains_file(path)) {
        return Err(format!("{} was not captured ({})", quote_text(path), metadata_display(reason)));
    }
    match &transcript.workspace {
        Some(changes) if let Some(path) = changes.unsaved.iter().find(|path| contains_file(path)) => {
            Err(format!("{} changed and was not captured", quote_text(path)))
        }
        Some(changes) => find_unlisted_file(sample, changes, name),
        None if transcript.files.is_empty() => Err(CheckDirectoryError::NoFiles.to_string()),
        None => Ok(None),
    }
}

/// Finds a file that is not among the transcript's text files. If the subject did not change it, it is the sample's.
fn find_unlisted_file<'a>(
    sample: &'a Sample,
    changes: &WorkspaceChanges,
    name: &str,
) -> Result<Option<FileContent<'a>>, String> {
    if let Some(change) = changes.files.get(name) {
        return Ok((*change != FileChange::Deleted).then_some(FileContent::Partial(["", ""])));
    }
    if !sample.workspace.setup.is_empty() {
        let cause = "the subject did not change it, and a setup command may have; add `CliSubject::capture_files`";
        return Err(format!("{} was not captured: {cause}", quote_text(name)));
    }
    if let Some((_, text)) = sample.files.iter().find(|(path, _)| path.trim_start_matches("./") == name) {
        return Ok(Some(FileContent::Complete(text.into())));
    }
    let sources = list_seed_sources(&sample.workspace, name).map_err(|error| error.to_string())?;
    let read = |path| {
        std::fs::read_to_string(path).map_or(FileContent::Partial(["", ""]), |text| FileContent::Complete(text.into()))
    };
    Ok(sources.into_iter().find(|path| path.is_file()).map(read))
}

fn format_missing_file(transcript: &Transcript, path: &str) -> String {
    format!("expected the file {}, found these files: {}", quote_text(path), format_list(transcript.files.keys()))
}
