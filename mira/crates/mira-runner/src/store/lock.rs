//! A lock that prevents two processes from writing the same run. It is released on exit and leaves no file behind.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use super::StoreError;
use super::files::to_write_error;

/// Acquisition is retried, because a process that checks whether a run is live holds the lock briefly.
const MAX_LOCK_ATTEMPTS: usize = 10;
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(20);

/// An exclusive lock on a run directory, released on drop.
#[derive(Debug)]
pub(super) struct RunLock {
    _file: File,
}

impl RunLock {
    pub fn acquire(directory: &Path) -> Result<Self, StoreError> {
        let file = open_lock_file(directory).map_err(to_write_error(directory))?;
        for _ in 0..MAX_LOCK_ATTEMPTS {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => sleep(LOCK_RETRY_DELAY),
                // If the file system does not support locking, proceed without a lock.
                Ok(()) | Err(TryLockError::Error(_)) => return Ok(Self { _file: file }),
            }
        }
        Err(StoreError::Locked { path: directory.to_owned() })
    }

    pub fn is_held(directory: &Path) -> bool {
        open_lock_file(directory).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

#[cfg(not(windows))]
fn open_lock_file(directory: &Path) -> io::Result<File> {
    File::open(directory)
}

/// Windows cannot lock directories, so this opens a lock file that is deleted when its last handle closes.
#[cfg(windows)]
fn open_lock_file(directory: &Path) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;

    const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
    let mut options = File::options();
    options
        .write(true)
        .create(true)
        .truncate(false)
        .custom_flags(FILE_FLAG_DELETE_ON_CLOSE)
        .open(directory.join(".lock"))
}
