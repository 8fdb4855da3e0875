//! The flags of `run`, and how they are merged with `mira.toml` and a previous run's settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mira::protocol::Mode;
use mira::rules::{Partition, Plan, Selection};
use mira::store::{RunDirectory, RunMeta};
use mira_runner::stats::{EarlyStopMonitor, EarlyStopOptions, MissingGateError, SampleLimit, generate_order_seed};

use crate::baseline::replays_models;
use crate::error::{CommandError, Result};
use crate::limits::Limits;
use crate::run_context::{RunContext, RunOutputArgs};
use crate::run_spec::RunSpec;
use crate::saved_runs::LATEST;
use crate::selection::SelectionArgs;
use crate::studies::StudyArgs;

/// The arguments that require scores, and therefore conflict with `--execute-only`.
const SCORING_ARGUMENTS: [&str; 14] = [
    "resume",
    "failed",
    "format",
    "out",
    "group_by",
    "no_save",
    "dry_run",
    "min_pass_rate",
    "min_passing_trials",
    "baseline",
    "max_regressions",
    "strict",
    "gate",
    "early_stop",
];

#[derive(Clone, Debug, clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub selection: SelectionArgs,
    /// Only the cases that did not pass in RUN; its passing cases are carried over [default: latest]
    #[arg(long, value_name = "RUN", num_args = 0..=1, default_missing_value = LATEST, help_heading = "Which cases")]
    pub failed: Option<String>,
    /// Only partition K of N, counted from 1, or `auto` in a job array; `cargo mira merge` combines the partitions
    #[arg(long, value_name = "K/N", value_parser = crate::partition::parse_partition, help_heading = "Which cases")]
    partition: Option<Partition>,
    #[command(flatten)]
    pub studies: StudyArgs,
    #[command(flatten)]
    pub limits: Limits,
    /// Record model and tool calls in tests/recordings; `missing` replays up to the first miss
    #[arg(long, value_name = "WHAT", num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    #[arg(conflicts_with = "replay", help_heading = "How")]
    record: Option<RecordScope>,
    /// Replay calls from tests/recordings; `tools` calls the models live, which costs money
    #[arg(long, value_name = "WHAT", num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    #[arg(help_heading = "How")]
    replay: Option<ReplayScope>,
    /// Resume a saved run: run the trials that are missing, ended in an outage or have changed
    #[arg(long, value_name = "RUN", conflicts_with_all = ["failed", "no_save", "dry_run"], help_heading = "How")]
    pub resume: Option<String>,
    /// With --resume, call subjects even if the code or a base URL has changed, and mark the run as mixed
    #[arg(long, requires = "resume", help_heading = "How")]
    pub allow_changes: bool,
    /// Run the subjects without scoring, and write the transcripts to --artifacts
    #[arg(long, requires = "artifacts", conflicts_with_all = SCORING_ARGUMENTS, help_heading = "How")]
    execute_only: bool,
    /// The output directory for --execute-only, which `cargo mira score --artifacts` reads
    #[arg(long, value_name = "DIR", requires = "execute_only", help_heading = "How")]
    pub artifacts: Option<PathBuf>,
    #[command(flatten)]
    pub end: RunOutputArgs,
    /// Run the samples in a random order, and stop each eval and target once its pass-rate or baseline gate is decided
    #[arg(long, conflicts_with_all = ["failed", "partition", "record"], help_heading = "Gates")]
    pub early_stop: bool,
    /// The current round, in an experiment with early stopping.
    #[arg(skip)]
    pub round: Option<ExperimentRound>,
    /// Run each treatment of this TOML plan, and compare it with the plan's baseline
    #[arg(long, value_name = "PLAN", conflicts_with_all = ["baseline", "record", "resume", "failed", "execute_only", "partition"], help_heading = "How")]
    pub experiment: Option<PathBuf>,
    /// Set by `watch`, to run only the studies that these changes affect.
    #[arg(skip)]
    pub changes: Option<crate::file_changes::FileChanges>,
    /// The first word of the command line, if it is not a command and was therefore parsed as a filter.
    #[arg(skip)]
    pub implicit_filter: Option<String>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum RecordScope {
    All,
    Missing,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ReplayScope {
    All,
    Tools,
}

/// The settings of one treatment in one round of an experiment.
#[derive(Clone, Debug)]
pub struct ExperimentRound {
    pub options: EarlyStopOptions,
    /// The treatment's environment variables. The saved run has them only with their secrets masked.
    pub env: BTreeMap<String, String>,
}

impl CommandError for MissingGateError {}

impl RunArgs {
    /// Selects `--replay` unless a flag selects another mode. Returns whether the run is then free of cost.
    pub fn default_to_replay(&mut self) -> bool {
        self.record.is_none() && matches!(self.replay.get_or_insert(ReplayScope::All), ReplayScope::All)
    }

    /// Builds the run specification. Each flag overrides the corresponding setting saved in `previous`.
    pub(super) fn build_spec<'a>(
        &self,
        context: &'a RunContext<'a>,
        previous: &RunMeta,
        resumed: Option<&RunDirectory>,
    ) -> Result<RunSpec<'a>> {
        let project = context.project;
        let limits = self.limits.with_preset_timeout(self.selection.preset(&project.config)?.timeout);
        let mut spec = RunSpec::new(context, previous, resumed.is_some(), &self.studies, &limits)?;
        spec.implicit_filter.clone_from(&self.implicit_filter);
        let config = &mut spec.config;
        config.selection =
            merge_selection(self.selection.resolve_selection(&project.config)?, config.selection.clone());
        config.partition = self.partition.or(config.partition);
        config.execute_only = self.execute_only;
        config.gates.requires_evidence |= self.record.is_some() || self.replay.is_some();
        // A dry run uses replay mode, so that judges cannot incur cost either.
        config.mode = match (self.record, self.replay) {
            _ if self.end.dry_run => Mode::Replay,
            (Some(RecordScope::All), _) => Mode::Record,
            (Some(RecordScope::Missing), _) => Mode::RecordMissing,
            (_, Some(ReplayScope::All)) => Mode::Replay,
            (_, Some(ReplayScope::Tools)) => Mode::ReplayTools,
            (None, None) => config.mode,
        };
        context.load_baseline(&mut spec.config.gates, spec.config.mode, resumed)?;
        Ok(spec)
    }

    /// Returns the monitor for `--early-stop`, if that flag is set. `meta` describes the run of `plan`.
    pub(super) fn build_monitor(
        &self,
        context: &RunContext,
        plan: &Plan,
        meta: &RunMeta,
        previous: &RunMeta,
    ) -> Result<Option<EarlyStopMonitor>> {
        let saved_seed = previous.gates.early_stop.as_ref().map(|early_stop| early_stop.seed);
        let seed = saved_seed.or(meta.selection.seed).unwrap_or_else(generate_order_seed);
        let options = self
            .round
            .as_ref()
            .map_or(EarlyStopOptions { seed, limit: SampleLimit::AtLeast(0) }, |round| round.options);
        let build =
            || EarlyStopMonitor::new(plan, &meta.gates, context.get_baseline(), replays_models(meta.mode), options);
        Ok(self.early_stop.then(build).transpose()?)
    }
}

fn merge_selection(flags: Selection, saved: Selection) -> Selection {
    let flag_or_saved = |flag: Vec<String>, saved| if flag.is_empty() { saved } else { flag };
    Selection {
        filters: flag_or_saved(flags.filters, saved.filters),
        evals: flag_or_saved(flags.evals, saved.evals),
        samples: flag_or_saved(flags.samples, saved.samples),
        targets: flag_or_saved(flags.targets, saved.targets),
        tags: flag_or_saved(flags.tags, saved.tags),
        axes: saved.axes.into_iter().chain(flags.axes).collect(),
        limit: flags.limit.or(saved.limit),
        trials: flags.trials.or(saved.trials),
        seed: flags.seed.or(saved.seed),
    }
}
