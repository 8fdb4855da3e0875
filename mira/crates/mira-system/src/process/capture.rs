//! Reading back the files that a command left in its work folder.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::clip::CUT;
use super::{Clip, WorkFolder};
use mira_protocol::map_of;

const FILE_LIMIT: usize = 1 << 20;
const TOTAL_LIMIT: usize = 16 << 20;
const MOST_ENTRIES: usize = 10_000;
/// Folders that tools fill. Others, such as cargo's `target`, say so with a `CACHEDIR.TAG`.
const TOOL_FOLDERS: [&str; 4] = [".git", ".venv", "__pycache__", "node_modules"];

/// Opens the text that stands for a binary file.
const BINARY: &str = "[binary, cut: ";
/// The key of [`Captured::left_out`] in a transcript's metadata.
pub const LEFT_OUT: &str = "files_left_out";

/// The files of a work folder, by relative path with `/` between its parts.
#[derive(Default)]
pub struct Captured {
    pub files: BTreeMap<String, String>,
    /// What is not among them, and why.
    pub left_out: BTreeMap<String, String>,
    bytes: usize,
}

impl WorkFolder {
    /// Reads the files nearest to the top first, so that the limits cost the deepest ones. Links are not followed.
    pub fn capture(&self) -> Captured {
        let mut captured = Captured::default();
        let mut queue = VecDeque::from([(".".to_owned(), self.path().to_owned())]);
        let mut room = MOST_ENTRIES;
        while let Some((name, path)) = queue.pop_front() {
            let top = name == ".";
            let reason = match fs::symlink_metadata(&path).map(|about| about.file_type()) {
                Ok(kind) if kind.is_file() => captured.read(&name, &path).err().map(|error| error.to_string()),
                Ok(kind) if kind.is_symlink() => Some("a link, which is not followed".to_owned()),
                Ok(kind) if !kind.is_dir() => Some("not a regular file".to_owned()),
                Ok(_) if !top && is_tool_folder(&path) => Some("a tool's own folder".to_owned()),
                Ok(_) => {
                    let mut entries: Vec<_> =
                        fs::read_dir(&path).into_iter().flatten().flatten().take(room + 1).collect();
                    let overflow = entries.drain(room.min(entries.len())..).next().is_some();
                    room -= entries.len();
                    entries.sort_by_key(fs::DirEntry::file_name);
                    let prefix = if top { String::new() } else { format!("{name}/") };
                    queue.extend(
                        entries.iter().map(|entry| (format!("{prefix}{}", entry.file_name().display()), entry.path())),
                    );
                    overflow.then(|| format!("cut: at most {MOST_ENTRIES} files and folders are read"))
                }
                Err(error) => Some(error.to_string()),
            };
            captured.left_out.extend(reason.map(|reason| (name, reason)));
        }
        captured
    }
}

impl Captured {
    /// The value of [`Transcript::seeded_files`](mira_protocol::Transcript::seeded_files). Of a file that was left out, nothing is known.
    pub fn seeded(&self, given: &BTreeMap<String, String>) -> BTreeMap<String, Option<String>> {
        let seeded = given.iter().filter_map(|(name, text)| {
            let name = name.split('/').filter(|part| !["", "."].contains(part)).collect::<Vec<_>>().join("/");
            let before = match self.files.get(&name) {
                Some(after) if after == text => None,
                Some(after) if pieces_if_cut(after).is_some() => return None,
                None if self.left_out.keys().any(|left| left == "." || Path::new(&name).starts_with(left)) => {
                    return None;
                }
                _ => Some(text.clone()),
            };
            Some((name, before))
        });
        map_of(seeded)
    }

    fn read(&mut self, name: &str, path: &Path) -> io::Result<()> {
        let clip = Clip::of_file(File::open(path)?, FILE_LIMIT.min(TOTAL_LIMIT.saturating_sub(self.bytes)))?;
        let text = if clip.is_binary() { format!("{BINARY}{} bytes in all]", clip.total()) } else { clip.into_text() };
        self.bytes += text.len();
        self.files.insert(name.to_owned(), text);
        Ok(())
    }
}

/// The pieces of a captured text that really were in the file, unless it is all there.
pub fn pieces_if_cut(text: &str) -> Option<[&str; 2]> {
    if text.starts_with(BINARY) {
        return Some(["", ""]);
    }
    let (start, rest) = text.split_once(CUT)?;
    Some([start, rest.split_once('\n')?.1])
}

fn is_tool_folder(path: &Path) -> bool {
    TOOL_FOLDERS.iter().any(|name| path.ends_with(name)) || path.join("CACHEDIR.TAG").exists()
}
