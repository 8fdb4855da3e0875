//! The spend ledger: an append-only file of JSON lines that every process of a run shares.
//!
//! The endpoint reserves budget before each call and settles it afterwards, and the engine adds the costs that subjects
//! report themselves. A file lock orders the entries, so one cap holds across studies and nextest processes. Entries
//! are written as they happen, so the spend survives a crash.

mod state;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use state::{
    CapError, Charge, CostStatistics, LedgerState, MAX_SPECULATIVE_RESERVATION_USD, PlannedCall,
    compute_speculative_reservation,
};
use state::{LedgerEntry, Reservation};
pub use tempfile::TempDir;

/// The ledger's file name, which includes the version of its format.
const LEDGER_FILE: &str = "spend.v1.jsonl";
/// Longer than a study takes to exit after its host has.
const OWNER_EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// The calls that a journal file contains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JournalPhase {
    /// The calls of the subject and of a simulated user.
    Subject,
    /// The calls of the scorers.
    Scorers,
}

impl JournalPhase {
    /// Returns the suffix of this phase's file names, which includes the version of their format.
    pub fn get_file_suffix(self) -> &'static str {
        match self {
            Self::Subject => ".subject.v1.jsonl",
            Self::Scorers => ".scorers.v1.jsonl",
        }
    }

    /// Returns the path of this phase's journal for the trial `trial_name`.
    pub fn get_path(self, journal_directory: &Path, trial_name: &str) -> PathBuf {
        journal_directory.join([trial_name, self.get_file_suffix()].concat())
    }
}

/// Creates a private temporary directory for the journal of a run that is not saved. It is removed on drop.
pub fn create_temporary_directory() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("mira-journal-").tempdir()
}

/// Identifies a reserved call.
#[derive(Debug)]
pub struct ReservationId(String);

/// A handle to a run's ledger. The file is created by the first entry.
///
/// If the file cannot be used, as when a study runs on another machine, the handle keeps its own totals in memory.
#[derive(Debug)]
pub struct Ledger {
    directory: Option<PathBuf>,
    file: Option<File>,
    /// The length of the file's prefix that `state` includes.
    offset: u64,
    state: LedgerState,
    owner: String,
    /// Locked for as long as this handle exists, so that other processes can tell whether its calls were abandoned.
    owner_lock: Option<File>,
    call_count: u64,
}

impl Ledger {
    /// Creates a handle to the ledger in `directory`, or to an in-memory ledger if it is `None`.
    pub fn new(directory: Option<PathBuf>) -> Self {
        let (state, owner) = (LedgerState::default(), format!("{:016x}", fastrand::u64(..)));
        Self { directory, file: None, offset: 0, state, owner, owner_lock: None, call_count: 0 }
    }

    /// Returns the totals, including the entries that other processes have written.
    pub fn read_state(&mut self) -> &LedgerState {
        if self.open_file(false) {
            self.read_new_entries();
        }
        &self.state
    }

    /// Reserves budget for `call` under `cap_usd`. Returns `None` if it must wait until another call is settled.
    pub fn reserve(&mut self, call: &PlannedCall, cap_usd: Option<f64>) -> Result<Option<ReservationId>, CapError> {
        self.lock_owner();
        self.call_count += 1;
        let (owner, id) = (self.owner.clone(), format!("{}-{}", self.owner, self.call_count));
        self.append_entry(|state| {
            let reserved_usd = match cap_usd.map_or(Ok(Some(0.0)), |cap_usd| state.compute_reservation(call, cap_usd)) {
                Ok(Some(reserved_usd)) => reserved_usd,
                other => return (None, other.map(|_| None)),
            };
            let (trial, model, estimate_usd) = (call.trial.clone(), call.model.clone(), state.estimate_cost(call));
            let reservation = Reservation { call: id.clone(), owner, trial, model, reserved_usd, estimate_usd };
            (Some(LedgerEntry::Reserve(reservation)), Ok(Some(ReservationId(id))))
        })
    }

    /// Replaces the reservation `id` with the call's `charge`.
    pub fn settle(&mut self, id: ReservationId, charge: Charge) {
        self.append_entry(|_| (Some(LedgerEntry::Settle { call: id.0, charge }), ()));
    }

    /// Charges an estimate for each call whose process ended before the call did.
    pub fn settle_abandoned_calls(&mut self) {
        let owners: HashSet<_> = self.read_state().reservations.values().map(|call| call.owner.clone()).collect();
        for owner in owners {
            let Some(lock_path) = self.get_lock_path(&owner).filter(|_| owner != self.owner) else { continue };
            let has_ended = match File::open(&lock_path) {
                Ok(file) => file.try_lock().is_ok(),
                Err(error) => error.kind() == io::ErrorKind::NotFound,
            };
            if has_ended {
                let calls = self.state.reservations.values().filter(|call| call.owner == owner);
                for id in calls.map(|call| ReservationId(call.call.clone())).collect::<Vec<_>>() {
                    self.settle(id, Charge::Estimated { cost_usd: 0.0 });
                }
                let _ = fs::remove_file(lock_path);
            }
        }
    }

    /// Records that the current attempt of `trial` reused a journalled call that had cost `cost_usd`.
    pub fn record_reuse(&mut self, trial: &str, cost_usd: f64) {
        self.append_entry(|_| (Some(LedgerEntry::Reuse { trial: trial.to_owned(), cost_usd }), ()));
    }

    /// Ends an attempt of `trial` whose result reports the cost `reported_usd`. Returns the US dollars spent on the
    /// trial since its last attempt that was `is_final`.
    pub fn end_attempt(&mut self, trial: &str, reported_usd: f64, is_final: bool) -> f64 {
        let state = self.read_state();
        if state.reservations.values().any(|call| call.trial == trial) {
            self.settle_abandoned_calls();
        }
        if reported_usd == 0.0 && !self.state.trials.contains_key(trial) {
            return 0.0;
        }
        self.append_entry(|state| {
            let entry = LedgerEntry::EndAttempt { trial: trial.to_owned(), reported_usd, is_final };
            (Some(entry), state.compute_spend_after_attempt(trial, reported_usd))
        })
    }

    /// Records that the run is resumed, and returns its spend so far, which is at least `saved_spend_usd`.
    pub fn record_resume(&mut self, saved_spend_usd: f64) -> f64 {
        self.wait_for_other_owners();
        self.settle_abandoned_calls();
        if self.file.is_some() || saved_spend_usd > 0.0 {
            self.append_entry(|_| (Some(LedgerEntry::Resume { saved_spend_usd }), ()));
        }
        self.state.get_spent_usd()
    }

    /// Waits for the studies of a killed host, which briefly outlive it and may still journal calls.
    fn wait_for_other_owners(&self) {
        let deadline = Instant::now() + OWNER_EXIT_TIMEOUT;
        let entries = self.directory.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        for path in entries.filter(|path| path.extension().is_some_and(|extension| extension == "lock")) {
            let is_locked =
                || File::open(&path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)));
            while is_locked() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(10));
            }
            if !is_locked() {
                let _ = fs::remove_file(&path);
            }
        }
    }

    /// Calls `decide` with the current totals and appends the entry that it returns, as one atomic step.
    fn append_entry<T>(&mut self, decide: impl FnOnce(&LedgerState) -> (Option<LedgerEntry>, T)) -> T {
        let is_open = self.open_file(true);
        // Without a lock the entries are still appended whole, so the totals remain correct.
        let _ = self.file.as_ref().map(File::lock);
        let has_torn_line = is_open && self.read_new_entries();
        let (entry, result) = decide(&self.state);
        if let (Some(entry), Some(file)) = (&entry, &mut self.file) {
            let json = serde_json::to_string(entry).expect("an entry has only strings and numbers");
            let line = format!("{}{json}\n", if has_torn_line { "\n" } else { "" });
            match file.write_all(line.as_bytes()) {
                Ok(()) => _ = self.read_new_entries(),
                Err(error) => self.detach_file(&error),
            }
        }
        match (&self.file, entry) {
            (Some(file), _) => _ = file.unlock(),
            (None, Some(entry)) => self.state.apply_entry(entry),
            (None, None) => {}
        }
        result
    }

    /// Applies the complete lines after `offset`. Returns whether an incomplete line follows them.
    fn read_new_entries(&mut self) -> bool {
        let Some(file) = &mut self.file else { return false };
        let mut bytes = Vec::new();
        if let Err(error) = file.seek(SeekFrom::Start(self.offset)).and_then(|_| file.read_to_end(&mut bytes)) {
            self.detach_file(&error);
            return false;
        }
        let complete_length = memchr::memrchr(b'\n', &bytes).map_or(0, |index| index + 1);
        self.offset += complete_length as u64;
        let lines = bytes[..complete_length].split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
        // A line that does not parse was torn by a full disk.
        lines.filter_map(|line| serde_json::from_slice(line).ok()).for_each(|entry| self.state.apply_entry(entry));
        complete_length < bytes.len()
    }

    /// Opens the file if necessary, creating it if `for_writing` is set. Returns whether it is open.
    fn open_file(&mut self, for_writing: bool) -> bool {
        if let (None, Some(directory)) = (&self.file, &self.directory) {
            let path = directory.join(LEDGER_FILE);
            let created = if for_writing { fs::create_dir_all(directory) } else { Ok(()) };
            match created.and_then(|()| File::options().read(true).append(true).create(for_writing).open(&path)) {
                Ok(file) => self.file = Some(file),
                Err(error) if for_writing => self.detach_file(&error),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                // A saved run may be read-only.
                Err(_) => self.file = File::open(path).ok(),
            }
        }
        self.file.is_some()
    }

    fn lock_owner(&mut self) {
        if self.owner_lock.is_none() && self.open_file(true) {
            self.owner_lock = self.get_lock_path(&self.owner).and_then(|path| File::create(path).ok());
            let _ = self.owner_lock.as_ref().map(File::lock);
        }
    }

    fn get_lock_path(&self, owner: &str) -> Option<PathBuf> {
        // `owner` is read from the file, so it must not be able to name another path.
        let directory = self.directory.as_ref().filter(|_| owner.chars().all(|digit| digit.is_ascii_hexdigit()));
        directory.map(|directory| directory.join(format!("{owner}.lock")))
    }

    fn detach_file(&mut self, error: &io::Error) {
        tracing::warn!(directory = ?self.directory, %error, "cannot use the spend ledger; keeping the totals in memory");
        (self.directory, self.file) = (None, None);
    }
}
