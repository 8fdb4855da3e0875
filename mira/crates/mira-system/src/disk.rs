//! File reads with a size limit, and atomic replacement, so that a crash never leaves a partially written file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

/// Extension of the temporary file that [`replace_atomically`] writes before renaming it.
pub const TEMPORARY_EXTENSION: &str = "tmp";

/// Calls `write` on a temporary file, then renames that file to `path`.
///
/// Does not use `tempfile`, whose files are readable only by their owner.
pub fn replace_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut temporary_path = path.as_os_str().to_owned();
    temporary_path.push(format!(".{:08x}.{TEMPORARY_EXTENSION}", fastrand::u32(..)));
    let written = File::create(&temporary_path).and_then(|file| {
        let mut file = BufWriter::with_capacity(64 << 10, file);
        write(&mut file)?;
        drop(file.into_inner()?);
        fs::rename(&temporary_path, path)
    });
    written.inspect_err(|_| drop(fs::remove_file(&temporary_path)))
}

/// Reads the file at `path`. Fails with [`io::ErrorKind::FileTooLarge`] if it has more than `max_mib` MiB.
pub fn read_bounded(path: &Path, max_mib: u64) -> io::Result<Vec<u8>> {
    let (file, max_bytes) = (File::open(path)?, max_mib << 20);
    let size = file.metadata()?.len();
    if size <= max_bytes {
        let mut bytes = Vec::with_capacity(size as usize);
        // Limit the read as well, because a pipe does not report its size.
        if file.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 <= max_bytes {
            return Ok(bytes);
        }
    }
    Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("the file exceeds the limit of {max_mib} MiB")))
}

/// Like [`read_bounded`], for a file in UTF-8.
pub fn read_bounded_text(path: &Path, max_mib: u64) -> io::Result<String> {
    String::from_utf8(read_bounded(path, max_mib)?).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_or_device_beyond_the_limit_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 20).unwrap();
        assert_eq!(read_bounded(file.path(), 1).unwrap().len(), 1 << 20);
        file.as_file().set_len((1 << 20) + 1).unwrap();
        for path in [file.path()].into_iter().chain(cfg!(unix).then_some(Path::new("/dev/zero"))) {
            assert_eq!(read_bounded(path, 1).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
        }
    }
}
