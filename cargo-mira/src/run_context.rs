//! The context shared by `run`, `score` and `merge`: gates, output directory, reports, hints and exit code.

use std::cell::OnceCell;

use mira::Exit;
use mira::protocol::Mode;
use mira::rules::{Gates, Outcome, Plan, Problem};
use mira::store::{RunDirectory, RunMeta, SavedRun};
use tempfile::TempDir;

use crate::baseline::Baseline;
use crate::cli::Verbosity;
use crate::error::{CommandError, Result, WriteError};
use crate::gates::GateArgs;
use crate::output::{self, OutputArgs};
use crate::project::Project;
use crate::{console, hints};

#[derive(Debug, thiserror::Error)]
#[error("{0} compares with a baseline; add --baseline RUN")]
struct MissingBaselineError(String);

impl CommandError for MissingBaselineError {}

/// The flags shared by all commands that create a run.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct RunOutputArgs {
    #[command(flatten)]
    pub gates: GateArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Do not save the run directory
    #[arg(long, help_heading = "Output")]
    pub no_save: bool,
    /// Like --no-save, but replays recordings, and fails if the run could cost money
    #[arg(long, help_heading = "Output")]
    pub dry_run: bool,
}

/// Determines how a run is gated, saved and reported.
pub struct RunContext<'a> {
    pub project: &'a Project,
    pub verbosity: Verbosity,
    pub args: &'a RunOutputArgs,
    /// The temporary directory of an unsaved run. Reports read from disk, so that a run need not fit in memory.
    temporary_directory: Option<TempDir>,
    baseline: OnceCell<Baseline>,
}

impl<'a> RunContext<'a> {
    /// Creates the context. Called before the run starts, so that an invalid flag incurs no cost.
    pub fn new(project: &'a Project, args: &'a RunOutputArgs, verbosity: Verbosity) -> Result<Self> {
        let temporary_directory = (args.no_save || args.dry_run)
            .then(tempfile::tempdir)
            .transpose()
            .map_err(|cause| WriteError { path: std::env::temp_dir(), cause })?;
        Ok(Self { project, verbosity, args, temporary_directory, baseline: OnceCell::new() })
    }

    /// Returns the `inherited` gates overridden by the flags and by the rules of `mira.toml`, if there is one.
    pub fn resolve_gates(&self, inherited: Gates) -> Result<Gates> {
        let mut gates = self.args.gates.merge_over(inherited);
        if self.project.has_config_file() {
            gates.configured.clone_from(&self.project.config.gates);
        }
        let change_rule =
            gates.rules.iter().find(|rule| rule.needs_baseline()).map(|rule| format!("the gate `{rule}`"));
        match gates.max_regressions.map(|_| "--max-regressions".to_owned()).or(change_rule) {
            Some(gate) if gates.baseline.is_none() => Err(MissingBaselineError(gate).into()),
            _ => Ok(gates),
        }
    }

    /// Loads the baseline of `gates`, if there is one, for transcripts produced in `mode`.
    pub fn load_baseline(&self, gates: &mut Gates, mode: Mode, resumed: Option<&RunDirectory>) -> Result<()> {
        if let Some(name) = &mut gates.baseline {
            let baseline = Baseline::load(self.project, name, mode, resumed)?;
            *name = self.baseline.get_or_init(|| baseline).get_stable_name(self.project)?;
        }
        Ok(())
    }

    /// Returns the baseline's results, if one is loaded.
    pub fn get_baseline(&self) -> Option<&Outcome> {
        self.baseline.get().map(Baseline::get_outcome)
    }

    /// Returns an error if no case of `plan` can be compared with the baseline.
    pub fn check_baseline(&self, plan: &Plan) -> Result<()> {
        self.baseline.get().map_or(Ok(()), |baseline| baseline.check_pairing(plan))
    }

    /// Applies the baseline gate and saves the reports. A failure to save is added to the run's problems.
    pub fn finalize_run(&self, run: &mut SavedRun) {
        let baseline_result = self.baseline.get().map_or(Ok(()), |baseline| baseline.evaluate_run(run));
        if self.is_persistent()
            && let Err(error) = baseline_result.and_then(|()| output::save_reports(run))
        {
            run.outcome.problems.push(Problem::for_run(&error, error.exit));
        }
    }

    /// Returns whether the run directory is kept after the command exits.
    pub fn is_persistent(&self) -> bool {
        self.temporary_directory.is_none()
    }

    /// Creates the directory of the run that `meta` describes.
    pub fn create_run_directory(&self, meta: &mut RunMeta) -> Result<RunDirectory> {
        Ok(match &self.temporary_directory {
            Some(temporary_directory) => RunDirectory::create(temporary_directory.path(), meta)?.with_flat_layout(),
            None => RunDirectory::create(&self.project.results_dir()?, meta)?,
        })
    }

    /// Finalizes and prints `run`, suggests the next command, and returns the exit code.
    pub fn report_run(&self, run: &mut SavedRun) -> Result<Exit> {
        self.report_run_with_notes(run, &[])
    }

    /// Like [`Self::report_run`], but also prints `notes` after the terminal report.
    pub fn report_run_with_notes(&self, run: &mut SavedRun, notes: &[String]) -> Result<Exit> {
        self.finalize_run(run);
        let write_result = self.args.output.write_run_report(run, self.verbosity);
        if !notes.is_empty() {
            console::print_note(format!("\n{}", notes.join("\n")));
        }
        if self.is_persistent() {
            console::print_note(hints::format_next_steps(self.project, run));
        }
        write_result?;
        Ok(run.outcome.exit_status())
    }
}
