//! The line number of each row of a dataset file, for errors that are found after the file is read.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use crate::Sample;

#[derive(Clone, Debug)]
pub(super) struct RowLocations {
    path: Option<PathBuf>,
    /// The hash of each row's id, and its line number. Ids remain valid when users filter or reorder the samples.
    lines: Vec<(u64, usize)>,
}

impl RowLocations {
    pub fn new(path: Option<&Path>, samples: &[Sample], line_numbers: Vec<usize>) -> Self {
        let lines = samples.iter().map(|sample| hash_id(&sample.id)).zip(line_numbers).collect();
        Self { path: path.map(Path::to_owned), lines }
    }

    /// Returns the path and line number of the row with `id`, if this file has one.
    pub fn describe_row(&self, id: &str) -> Option<String> {
        let id_hash = hash_id(id);
        let (_, line) = self.lines.iter().find(|(hash, _)| *hash == id_hash)?;
        Some(format!("{}, line {line}", self.path.as_ref().map_or("the dataset".into(), |path| path.to_string_lossy())))
    }
}

fn hash_id(id: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id)
}
