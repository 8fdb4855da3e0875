//! Detects changes to a project's files by polling, which also works on network and container mounts.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use walkdir::{DirEntry, WalkDir};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The ratio of the poll interval to the duration of a scan, which bounds the CPU use in a large project.
const INTERVAL_PER_SCAN_TIME: u32 = 10;
const IGNORED_DIRECTORIES: [&str; 3] = ["target", "node_modules", "__pycache__"];
/// A directory with one of these files is a build directory or a Python environment.
const GENERATED_DIRECTORY_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// The endings of pending snapshots, logs and editors' temporary files.
const IGNORED_SUFFIXES: [&str; 6] = [".snap.new", ".log", ".tmp", ".swp", "~", "#"];

pub struct FileWatcher {
    root: PathBuf,
    /// The command's own output paths.
    excluded_paths: Vec<PathBuf>,
    /// The modification time and size of each file at the last scan.
    files: HashMap<PathBuf, (SystemTime, u64)>,
    /// The files that changed during the previous run.
    changed_during_run: BTreeSet<PathBuf>,
    pending_changes: BTreeSet<PathBuf>,
}

impl FileWatcher {
    pub fn new(root: &Path, excluded_paths: Vec<PathBuf>) -> Self {
        let mut watcher = Self {
            root: root.to_owned(),
            excluded_paths,
            files: HashMap::new(),
            changed_during_run: BTreeSet::new(),
            pending_changes: BTreeSet::new(),
        };
        watcher.scan_for_changes();
        watcher
    }

    /// Handles the files that changed during a run. If `keeps_changes` is set, they start the next run, except for
    /// those that also changed during the previous one, which are the run's own output.
    pub fn finish_run(&mut self, keeps_changes: bool) {
        let changed = self.scan_for_changes();
        if keeps_changes {
            self.pending_changes = &changed - &self.changed_during_run;
        }
        self.changed_during_run = changed;
    }

    /// Returns the changed files once a poll finds no further change, or `None` after an `interrupt`.
    pub fn wait_for_changes(&mut self, interrupt: &Receiver<()>) -> Option<Vec<PathBuf>> {
        let mut interval = MIN_POLL_INTERVAL;
        while interrupt.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            let (started, known_count) = (Instant::now(), self.pending_changes.len());
            let changed = self.scan_for_changes();
            self.pending_changes.extend(changed);
            if known_count > 0 && self.pending_changes.len() == known_count {
                return Some(std::mem::take(&mut self.pending_changes).into_iter().collect());
            }
            interval = MIN_POLL_INTERVAL.max(started.elapsed() * INTERVAL_PER_SCAN_TIME);
        }
        None
    }

    /// Returns the files that were created, modified or deleted since the previous scan.
    fn scan_for_changes(&mut self) -> BTreeSet<PathBuf> {
        let entries =
            WalkDir::new(&self.root).into_iter().filter_entry(|entry| entry.depth() == 0 || !self.is_ignored(entry));
        let files = entries.flatten().filter_map(|entry| {
            let metadata = entry.path().metadata().ok().filter(|metadata| metadata.is_file())?;
            Some((entry.into_path(), (metadata.modified().ok()?, metadata.len())))
        });
        let files: HashMap<_, _> = files.collect();
        let previous = std::mem::replace(&mut self.files, files);
        previous
            .keys()
            .chain(self.files.keys())
            .filter(|path| previous.get(*path) != self.files.get(*path))
            .cloned()
            .collect()
    }

    fn is_ignored(&self, entry: &DirEntry) -> bool {
        let name = entry.file_name().to_string_lossy();
        let is_generated = if entry.file_type().is_dir() {
            IGNORED_DIRECTORIES.contains(&&*name)
                || GENERATED_DIRECTORY_MARKERS.iter().any(|marker| entry.path().join(marker).exists())
        } else {
            IGNORED_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        };
        is_generated
            || (name.starts_with('.') && name != ".env")
            || self.excluded_paths.iter().any(|path| path == entry.path())
    }
}
