//! `cargo mira run`: plan, run, save and report.

mod args;
mod execute;
mod resume;

use std::collections::BTreeMap;

use mira::Exit;
use mira::rules::{Case, Plan};
use mira::store::{RunMeta, SavedRun};

pub use self::args::{ExperimentRound, RunArgs};
pub use self::resume::resume_run;
use crate::cli::Verbosity;
use crate::error::{CommandError, Error, Result};
use crate::project::Project;
use crate::run_context::RunContext;
use crate::run_spec::PlannedRun;
use crate::saved_runs::{self, RunSearchScope};
use crate::{experiment, session};

#[derive(Debug, thiserror::Error)]
#[error(
    "--dry-run runs every case and only omits saving, and the target `{0}` could cost money; \
     use `cargo mira list` to see what would run, or --no-save to run it"
)]
struct PaidDryRunError(String);

impl CommandError for PaidDryRunError {}

/// The settings that distinguish one run of an experiment from the others.
#[derive(Clone, Debug, Default)]
pub struct Treatment {
    pub label: Option<String>,
    /// Environment variables for the studies.
    pub env: BTreeMap<String, String>,
    pub guard: experiment::TreatmentGuard,
}

pub fn run(args: RunArgs, verbosity: Verbosity) -> Result<Exit> {
    if let Some(plan) = args.experiment.clone() {
        return experiment::run_experiment(&plan, args, verbosity);
    }
    let project = Project::find(args.studies.manifest_path.as_deref())?;
    let context = RunContext::new(&project, &args.end, verbosity)?;
    if let Some(directory) = &args.artifacts {
        return execute::execute_subjects(&args, directory, &context);
    }
    let mut run = match &args.resume {
        Some(run) => resume_run(&args, saved_runs::find_run(&project, run, RunSearchScope::Results)?, &context)?,
        None => execute_run(&args, Treatment::default(), &context)?,
    };
    context.report_run(&mut run)
}

/// Executes and saves a new run as specified by `args`. Does not report it.
pub fn execute_run(
    args: &RunArgs,
    Treatment { label, env, guard }: Treatment,
    context: &RunContext,
) -> Result<SavedRun> {
    let RunContext { project, verbosity, .. } = *context;
    let open =
        |run: &String| Ok::<_, Error>(SavedRun::open(saved_runs::find_run(project, run, RunSearchScope::Results)?)?);
    let previous = args.failed.as_ref().map(open).transpose()?;
    let default_meta = RunMeta { label, env, ..RunMeta::default() };
    let mut spec =
        args.build_spec(context, previous.as_ref().map_or(&default_meta, |previous| &previous.meta), None)?;
    spec.is_env_stored = previous.is_some();
    let mut launches = spec.build_launches()?;
    args.changes.iter().for_each(|changes| changes.retain_affected(&mut launches));
    launches.iter_mut().for_each(|launch| launch.withhold_keys = args.end.dry_run);
    let PlannedRun { session, mut driver, mut meta, sources } = spec.plan_run(&launches)?;
    if args.end.dry_run {
        let live_plan = session::load_plan(&launches, project, &spec.config.selection, verbosity)?;
        check_no_paid_targets(&live_plan, &driver.plan)?;
    }
    guard.check_study(&meta.study)?;
    if let Some(previous) = &previous {
        driver.derive_from_run(previous, &mut meta)?;
    }
    let monitor = args.build_monitor(context, &driver.plan, &meta, &default_meta)?;
    let directory = context.create_run_directory(&mut meta)?;
    directory.write_sources(&sources)?;
    let mut run = driver.prepare_run(meta, directory.clone());
    if let Some(previous) = previous {
        run.carry_over_passes(&previous, &directory)?;
    }
    monitor.into_iter().for_each(|monitor| run.set_stopping_rule(monitor));
    Ok(session.run_trials(run).into_saved_run(directory))
}

/// Returns an error if a target runs in `live_plan` but not in `replay_plan`. Users expect `--dry-run` to be free.
fn check_no_paid_targets(live_plan: &Plan, replay_plan: &Plan) -> Result<(), PaidDryRunError> {
    let is_available_live = |case: &Case| {
        let target = live_plan.evals.get(case.eval).and_then(|eval| eval.info.targets.get(case.target));
        target.is_some_and(|target| target.available)
    };
    match replay_plan.cases.iter().find(|case| !replay_plan.target(**case).available && is_available_live(case)) {
        Some(&case) => Err(PaidDryRunError(replay_plan.target(case).label.clone())),
        None => Ok(()),
    }
}
