//! A trial's snapshot file. insta controls when it is written, so its settings and `cargo insta` work as usual.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};
use std::{env, fmt};

use mira::rules::Plan;
use mira::{TrialId, file_name};

const SNAPSHOT_DIRECTORY: &str = "tests/snapshots";

/// Resolved at run time, since a nextest archive may run in a different checkout than it was built in.
static PACKAGE_DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from).or_else(|| env::current_dir().ok()).unwrap_or_default()
});
static TEST_TARGET: OnceLock<(&str, AssertSnapshot)> = OnceLock::new();

/// Calls `insta::assert_snapshot!` with a name and a text.
type AssertSnapshot = fn(&str, &str);

/// Sets the test target name that prefixes file names, as in insta, since two targets may have equal case keys.
pub fn set_test_target(test_target: &'static str, assert_snapshot: AssertSnapshot) {
    TEST_TARGET.get_or_init(|| (test_target, assert_snapshot));
}

/// Returns whether `cargo insta test` determines the exit code. It fails while snapshots are pending, and offers no
/// review if a test has failed.
pub fn is_run_by_cargo_insta() -> bool {
    ["INSTA_CARGO_INSTA", "INSTA_FORCE_PASS"].iter().all(|name| env::var_os(name).is_some_and(|value| value == "1"))
}

/// Prevents `cargo insta test --unreferenced=delete` from deleting snapshots of cases with a skip or an outage.
pub fn mark_snapshots_referenced(plan: &Plan) -> io::Result<()> {
    let Some(path) = env::var_os("INSTA_SNAPSHOT_REFERENCES_FILE") else { return Ok(()) };
    let mut references = BufWriter::new(File::options().append(true).create(true).open(path)?);
    for slot in
        plan.slots().filter(|slot| plan.eval(slot.case).scorers.iter().any(|name| name.contains(super::SCORER_NAME)))
    {
        for tool_calls_only in [false, true] {
            // Other processes append to the same file, so a line must not be split across writes.
            let line = format!("{}\n", SnapshotFile::for_trial(&plan.id(slot), tool_calls_only).path().display());
            references.write_all(line.as_bytes())?;
        }
    }
    references.flush()
}

pub enum SnapshotStatus {
    Matches,
    New,
    /// Contains the accepted text.
    Differs(String),
    /// The file exists, but insta cannot parse it.
    Invalid,
}

pub struct SnapshotFile {
    case: String,
    trial: usize,
}

impl SnapshotFile {
    pub fn for_trial(id: &TrialId, tool_calls_only: bool) -> Self {
        let target = TEST_TARGET.get().map(|(name, _)| format!("{name}__")).unwrap_or_default();
        let suffix = if tool_calls_only { "-calls" } else { "" };
        Self {
            case: format!("{target}{}{suffix}", file_name(&TrialId { trial: 0, trials: 0, ..id.clone() })),
            trial: id.trial,
        }
    }

    /// Each trial has its own file, since trials that shared one would delete each other's pending snapshot.
    fn name(&self) -> String {
        if self.trial == 0 { self.case.clone() } else { format!("{}-trial{}", self.case, self.trial) }
    }

    fn path(&self) -> PathBuf {
        PACKAGE_DIRECTORY.join(self.to_string())
    }

    pub fn is_pending(&self) -> bool {
        self.path().with_extension("snap.new").exists()
    }

    /// Compares `text` with the file. insta writes the pending or updated snapshot.
    pub fn compare_text(&self, text: &str, key: &str) -> SnapshotStatus {
        // insta applies the same normalization.
        let contents = text.trim_end().replace("\r\n", "\n");
        let first = Self { case: self.case.clone(), trial: 0 };
        // Additional trials need no snapshot file while they match the first trial's.
        if self.trial > 0 && !self.path().exists() && first.read_accepted().is_some_and(|first| first == contents) {
            let _ = std::fs::remove_file(self.path().with_extension("snap.new"));
            return SnapshotStatus::Matches;
        }

        // insta starts `cargo metadata` in each process, and has nothing to do for a match unless updates are forced.
        let is_forced = ["INSTA_UPDATE", "INSTA_CARGO_INSTA"].iter().any(|name| env::var_os(name).is_some());
        if !is_forced && !self.is_pending() && self.read_accepted().is_some_and(|accepted| accepted == contents) {
            return SnapshotStatus::Matches;
        }

        let mut settings = insta::Settings::new();
        settings.set_snapshot_path(PACKAGE_DIRECTORY.join(SNAPSHOT_DIRECTORY));
        settings.set_prepend_module_to_snapshot(false);
        settings.set_description(mira_protocol::text::sanitize_line(key));
        settings.set_omit_expression(true);
        // A study that has no `main!` uses the workspace of this crate for insta's configuration.
        let assert_here: AssertSnapshot = |name, text| insta::assert_snapshot!(name, text);
        let assert_snapshot = TEST_TARGET.get().map_or(assert_here, |(_, assert_snapshot)| *assert_snapshot);
        let asserted = catch_unwind(AssertUnwindSafe(|| settings.bind(|| assert_snapshot(&self.name(), text))));
        // Under `cargo insta test` a mismatch does not panic, so compare with the file's contents afterwards.
        match self.read_accepted() {
            Some(accepted) if asserted.is_ok() && accepted == contents => SnapshotStatus::Matches,
            Some(accepted) => SnapshotStatus::Differs(accepted),
            None if self.path().exists() => SnapshotStatus::Invalid,
            None => first.read_accepted().map_or(SnapshotStatus::New, SnapshotStatus::Differs),
        }
    }

    pub fn read_accepted(&self) -> Option<String> {
        Some(insta::Snapshot::from_file(&self.path()).ok()?.as_text()?.to_string())
    }
}

/// Formats the path relative to the package directory.
impl fmt::Display for SnapshotFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{SNAPSHOT_DIRECTORY}/{}.snap", self.name())
    }
}
