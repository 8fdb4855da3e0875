//! File I/O helpers whose errors include the path.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::StoreError;
use mira_protocol::secrets;
use mira_system::disk::{self, TEMPORARY_EXTENSION};

/// Writes `path` atomically, through a temporary file whose name ends in `.tmp`.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), StoreError> {
    disk::replace_atomically(path, write).map_err(to_write_error(path))
}

/// Returns the temporary files that a killed writer left in `directory`.
pub(super) fn find_temporary_files(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == TEMPORARY_EXTENSION) && path.is_file())
}

pub(super) fn write_json(path: &Path, value: &impl Serialize) -> Result<(), StoreError> {
    write_atomically(path, |file| file.write_all((secrets::to_json_pretty(value) + "\n").as_bytes()))
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, StoreError> {
    fs::read_to_string(path).and_then(|text| Ok(mira_protocol::json::from_str(&text)?)).map_err(to_read_error(path))
}

pub(super) fn remove_if_exists(path: &Path) -> Result<(), StoreError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(to_write_error(path)),
    }
}

pub(super) fn create_directory(directory: &Path) -> Result<(), StoreError> {
    fs::create_dir_all(directory).map_err(to_write_error(directory))
}

pub(super) fn to_write_error(path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    |cause| StoreError::Write { path: path.to_owned(), cause }
}

pub(super) fn to_read_error(path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    |cause| StoreError::Read { path: path.to_owned(), cause }
}
