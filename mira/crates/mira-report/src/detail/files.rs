//! Compares the files that a subject produced with its input files.

use std::time::Duration;

use serde::Serialize;
use similar::TextDiff;

use super::{Text, TextTruncator};
use mira_protocol::Transcript;
use mira_protocol::secrets::mask;

/// After this timeout, the diff algorithm returns a non-minimal diff.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Serialize)]
pub(crate) struct FileDetail<'a> {
    pub path: Text<'a>,
    #[serde(flatten)]
    pub change: FileChangeDetail<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FileChangeDetail<'a> {
    /// The hunks of a unified diff.
    Changed(Text<'a>),
    /// The content of a file that is not known to have existed before.
    Written(Text<'a>),
    /// The content before deletion.
    Deleted(Text<'a>),
    /// The file's content.
    Unchanged(Text<'a>),
}

/// Returns the change of every file, with unchanged files last.
pub(super) fn collect_file_changes<'a>(transcript: &'a Transcript, truncator: &TextTruncator) -> Vec<FileDetail<'a>> {
    let present = transcript.files.iter().map(|(path, text)| {
        let change = match transcript.seeded_files.get(path) {
            None => FileChangeDetail::Written(truncator.truncate(text)),
            Some(None) => FileChangeDetail::Unchanged(truncator.truncate(text)),
            Some(Some(before)) => FileChangeDetail::Changed(truncator.truncate(render_diff(before, text))),
        };
        (path, change)
    });
    let missing = transcript.seeded_files.iter().filter(|(path, _)| !transcript.files.contains_key(*path));
    let deleted = missing
        .filter_map(|(path, before)| Some((path, FileChangeDetail::Deleted(truncator.truncate(before.as_ref()?)))));
    let mut files: Vec<_> =
        present.chain(deleted).map(|(path, change)| FileDetail { path: truncator.truncate(path), change }).collect();
    files.sort_by_key(|file| matches!(file.change, FileChangeDetail::Unchanged(_)));
    files
}

fn render_diff(before: &str, after: &str) -> String {
    let (before, after) = (mask(before), mask(after));
    TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*before, &*after).unified_diff().to_string()
}
