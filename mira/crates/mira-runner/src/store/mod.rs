//! The run directory: `meta.json`, and `cases/<name>/result.json` for each trial.

#[cfg(feature = "host")]
mod artifacts;
mod error;
mod files;
mod journal;
mod lock;
#[cfg(feature = "host")]
mod lookup;
mod meta;
#[cfg(feature = "host")]
pub(crate) mod original;
#[cfg(feature = "host")]
mod parallel;
#[cfg(feature = "host")]
mod reading;
#[cfg(feature = "host")]
mod report_file;
#[cfg(feature = "host")]
mod revision;
mod run;
mod run_directory;
mod settings;
#[cfg(feature = "host")]
mod sources;
#[cfg(feature = "host")]
mod superseded;
#[cfg(feature = "host")]
mod trials;

#[cfg(feature = "host")]
pub use artifacts::{Artifact, ArtifactDirectory, ExecutionMarker};
pub use error::StoreError;
pub use files::write_atomically;
pub(crate) use journal::remove_subject_journal;
#[cfg(feature = "host")]
pub use lookup::CaseLookup;
pub use meta::{Derivation, Environment, GitState, PartitionInfo, RunMeta, new_run_id, new_run_id_at, now_unix};
#[cfg(feature = "host")]
#[doc(hidden)]
pub use parallel::map_in_parallel;
#[cfg(feature = "host")]
#[doc(hidden)]
pub use report_file::ReportedRun;
pub use run::SavedRun;
pub use run_directory::RunDirectory;
pub use settings::{RunLimits, StudySelection, TaskSelection};
#[cfg(feature = "host")]
pub use sources::SourceSnapshot;

/// The directory, relative to Cargo's target directory, where the test harness saves its runs.
pub const TEST_RUNS_DIRECTORY: &str = "mira/runs";
