//! Reads the recordings that differ between a git ref and the working tree.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use mira_proxy::recording_files::RECORDINGS_DIRECTORY;

use crate::error::{CommandError, Result};

#[derive(Debug, thiserror::Error)]
enum GitError {
    #[error("cannot run git: {0}; check that it is installed")]
    Io(#[from] io::Error),
    #[error("`git {command}` failed: {stderr}")]
    Failed { command: String, stderr: String },
    #[error("{0:?} is not a commit, branch or tag of this repository; in a shallow clone, fetch it first")]
    UnknownRef(String),
    #[error("cannot read {path}: {cause}")]
    Read { path: String, cause: io::Error },
}

impl CommandError for GitError {}

/// Calls `visit` with the path of each recording that differs, its text at `git_ref`, and its text in the working
/// tree. A text is `None` if the file does not exist there.
pub fn visit_changed_recordings(
    git_ref: &str,
    mut visit: impl FnMut(&str, Option<String>, Option<String>) -> Result<()>,
) -> Result<()> {
    let root = run_git(Path::new("."), &["rev-parse", "--show-toplevel"])?;
    let root = Path::new(root.trim_end_matches(['\r', '\n']));
    let commit = run_git(root, &["rev-parse", "--verify", "--end-of-options", &format!("{git_ref}^{{commit}}")]);
    let commit = commit.map_err(|_| GitError::UnknownRef(git_ref.to_owned()))?;
    let (commit, pattern) = (commit.trim(), format!(":(glob)**/{RECORDINGS_DIRECTORY}/*/*/*.json"));
    let changed = run_git(root, &["diff", "--name-only", "--no-renames", "-z", commit, "--", &pattern])?;
    let untracked = run_git(root, &["ls-files", "--others", "--exclude-standard", "-z", "--", &pattern])?;

    let mut command = Command::new("git");
    command.current_dir(root).args(["cat-file", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().map_err(GitError::Io)?;
    let (mut requests, responses) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let mut responses = BufReader::new(responses);
    for path in
        [&changed, &untracked].into_iter().flat_map(|paths| paths.split_terminator('\0')).collect::<BTreeSet<_>>()
    {
        let old = writeln!(requests, "{commit}:{path}").and_then(|()| read_object(&mut responses));
        let new = match std::fs::read_to_string(root.join(path)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            text => text.map(Some),
        };
        let to_read_error = |cause| GitError::Read { path: path.to_owned(), cause };
        visit(path, old.map_err(to_read_error)?, new.map_err(to_read_error)?)?;
    }
    drop(requests);
    child.wait().map_err(GitError::Io)?;
    Ok(())
}

/// Reads one response of `git cat-file --batch`: `OID blob SIZE` and the content, or `NAME missing`.
fn read_object(responses: &mut impl BufRead) -> io::Result<Option<String>> {
    let mut header = String::new();
    responses.read_line(&mut header)?;
    let Some(Ok(size)) = header.split_whitespace().next_back().map(str::parse::<u64>) else { return Ok(None) };
    // The content is followed by a line feed.
    io::read_to_string(responses.by_ref().take(size + 1)).map(Some)
}

fn run_git(directory: &Path, arguments: &[&str]) -> Result<String, GitError> {
    let output = Command::new("git").current_dir(directory).args(arguments).stdin(Stdio::null()).output()?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        return Err(GitError::Failed { command: arguments[0].to_owned(), stderr });
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
