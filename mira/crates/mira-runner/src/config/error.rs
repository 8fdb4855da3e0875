//! Errors in `mira.toml` and other TOML files.

use std::path::PathBuf;

use super::Config;
use super::toml_file::MAX_MIB;

/// The reason why a TOML file or a name in it cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message describes its fields")]
pub enum ConfigError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("cannot read {}: it is larger than {MAX_MIB} MiB", .0.display())]
    TooLarge(PathBuf),
    #[error("cannot read {}: it is not UTF-8; save it in that encoding", .0.display())]
    NotUtf8(PathBuf),
    #[error("{}: {message}", path.display())]
    InvalidFile { path: PathBuf, message: String },
    #[error("{}:{line_number}: {message}\n    {line}", path.display())]
    InvalidLine { path: PathBuf, line_number: usize, line: String, message: String },
    #[error("there is no [{section}.{name}] in {}; {hint}", Config::FILE_NAME)]
    MissingTable { section: &'static str, name: String, hint: String },
}
