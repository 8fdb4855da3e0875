//! The configuration of a run, independent of any command line.

use std::collections::BTreeMap;

use mira_protocol::Mode;

use crate::engine::Options;
use crate::rules::{Gates, Partition, Selection};
use crate::store::{Environment, RunLimits, RunMeta, StudySelection};

/// The inputs of a run other than its studies.
#[derive(Clone, Debug, Default)]
pub struct RunConfig {
    /// The cases to run.
    pub selection: Selection,
    /// The partition of the selected cases to run; `None` runs all of them.
    pub partition: Option<Partition>,
    /// The source of model responses. It must match the mode that the studies were started in.
    pub mode: Mode,
    /// The run-level pass criteria.
    pub gates: Gates,
    /// Whether only the subjects run, so that no gate applies.
    pub execute_only: bool,
    /// The effective concurrency, retry, timeout and cost limits.
    pub options: Options,
    /// The limits that the user specified, which a resumed run inherits.
    pub limits: RunLimits,
    /// How the studies were found and built, which a resumed run inherits.
    pub studies: Option<StudySelection>,
    /// The key that reports group results by.
    pub group_by: Option<String>,
    /// The treatment's name, in an experiment.
    pub label: Option<String>,
    /// The environment variables that the studies were given in addition to the host's own.
    pub env: BTreeMap<String, String>,
    /// The machine and checkout of the run.
    pub environment: Option<Environment>,
}

impl RunConfig {
    /// Returns the settings saved in `meta`, with default `options` and no `environment`.
    pub fn from_meta(meta: &RunMeta) -> Self {
        Self {
            selection: meta.selection.clone(),
            partition: meta.partition.as_ref().map(|info| info.partition),
            mode: meta.mode,
            gates: meta.gates.clone(),
            execute_only: false,
            options: Options::default(),
            limits: meta.limits.clone(),
            studies: meta.studies.clone(),
            group_by: meta.group_by.clone(),
            label: meta.label.clone(),
            env: meta.env.clone(),
            environment: None,
        }
    }
}

/// Returns the mode of a host that runs as a test: [`Mode::Live`], which can cost money, only if `MIRA_LIVE` is `1`.
pub fn get_mode_from_env() -> Mode {
    if std::env::var_os("MIRA_LIVE").is_some_and(|live| live == "1") { Mode::Live } else { Mode::Replay }
}
