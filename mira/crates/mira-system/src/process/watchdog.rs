//! Cleans up after this process if it is killed or aborts before its destructors run.
//!
//! One shell, started on first use, blocks on a pipe until this process exits. It then reads an unlinked
//! registry file listing the live process groups, containers and work directories. The shell does no work per case.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard};

use super::work_directory::{TEMPORARY_ROOT, WORK_DIRECTORY_PREFIX};
use mira_protocol::sync::lock;

/// Receives the registry as stdout. Kills process groups first, so that no directory is written to during removal.
const CLEANUP_SCRIPT: &str = r#"
trap '' HUP INT TERM
exec 3<&1 >/dev/null
read -r _
read -r live <&3
end() {
    for child in $(cat /proc/"$1"/task/*/children); do end "$child"; done
    kill -s KILL -- "-$1" "$1"
}
for entry in $live; do case $entry in [1-9]*) end "$entry" ;; esac; done
for entry in $live; do case $entry in *:*) "${entry%:*}" rm --force --volumes "${entry#*:}" ;; esac; done
for entry in $live; do case $entry in "$1"*) rm -rf "$entry" || { chmod -R u+rwx "$entry"; rm -rf "$entry"; } ;; esac; done
"#;

/// Each registry entry is padded to this many bytes, so that one write sets or clears it.
const ENTRY_BYTES: usize = 32;

/// `None` if the shell cannot start. Commands still run, and are cleaned up unless this process is killed or aborts.
static WATCHDOG: LazyLock<Option<Watchdog>> = LazyLock::new(|| Watchdog::start().ok());

struct Watchdog {
    registry: File,
    used_slots: Mutex<Vec<bool>>,
    /// Keeps the pipe open.
    _shell: Child,
}

impl Watchdog {
    fn start() -> io::Result<Self> {
        let registry = tempfile::tempfile()?;
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", CLEANUP_SCRIPT, "mira-watchdog", WORK_DIRECTORY_PREFIX])
            .current_dir(&*TEMPORARY_ROOT)
            .process_group(0);
        let shell = shell.stdin(Stdio::piped()).stdout(registry.try_clone()?).stderr(Stdio::null()).spawn()?;
        Ok(Self { registry, used_slots: Mutex::default(), _shell: shell })
    }

    fn used_slots(&self) -> MutexGuard<'_, Vec<bool>> {
        lock(&self.used_slots)
    }

    fn add_entry(&self, entry: &str) -> usize {
        let mut used_slots = self.used_slots();
        let slot = used_slots.iter().position(|used_slots| !used_slots).unwrap_or(used_slots.len());
        match used_slots.get_mut(slot) {
            Some(free) => *free = true,
            None => used_slots.push(true),
        }
        drop(used_slots);
        self.write_entry(slot, entry);
        slot
    }

    fn remove_entry(&self, slot: usize) {
        self.write_entry(slot, "");
        self.used_slots()[slot] = false;
    }

    fn write_entry(&self, slot: usize, entry: &str) {
        let _ = self.registry.write_all_at(format!("{entry:ENTRY_BYTES$}").as_bytes(), (slot * ENTRY_BYTES) as u64);
    }
}

/// Starts the watchdog, if it is not running yet.
pub(super) fn start() {
    LazyLock::force(&WATCHDOG);
}

/// Registers a process group, container or directory for cleanup by the watchdog, until dropped.
#[derive(Debug)]
pub(crate) struct WatchdogGuard {
    slot: Option<usize>,
}

impl WatchdogGuard {
    pub fn for_process_group(leader: u32) -> Self {
        Self::register_entry(&leader.to_string())
    }

    pub fn for_container(engine: &str, name: &str) -> Self {
        Self::register_entry(&format!("{engine}:{name}"))
    }

    pub fn for_directory(path: &Path) -> Self {
        Self::register_entry(&path.file_name().unwrap_or_default().to_string_lossy())
    }

    fn register_entry(entry: &str) -> Self {
        Self { slot: WATCHDOG.as_ref().map(|watchdog| watchdog.add_entry(entry)) }
    }
}

impl Drop for WatchdogGuard {
    fn drop(&mut self) {
        if let Some((watchdog, slot)) = WATCHDOG.as_ref().zip(self.slot) {
            watchdog.remove_entry(slot);
        }
    }
}
