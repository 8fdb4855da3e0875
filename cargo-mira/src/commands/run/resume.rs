//! `--resume`: has the driver continue a saved run.

use mira::Exit;
use mira::store::{Derivation, RunDirectory, SavedRun};
use mira_protocol::text::pluralize;
use mira_runner::driver::{ResumeError, ResumeRequest, check_resumable};

use super::RunArgs;
use crate::console;
use crate::error::{CommandError, Result};
use crate::run_context::RunContext;
use crate::run_spec::PlannedRun;
use crate::saved_runs::{self, RunSearchScope};

impl CommandError for ResumeError {
    fn exit_code(&self) -> Exit {
        self.exit_status()
    }
}

pub fn resume_run(args: &RunArgs, directory: RunDirectory, context: &RunContext) -> Result<SavedRun> {
    let RunContext { project, verbosity, .. } = *context;
    let directory = directory.acquire_lock()?;
    let previous = directory.read_meta()?;
    let mut spec = args.build_spec(context, &previous, Some(&directory))?;
    if let Some(round) = &args.round {
        (spec.config.env, spec.is_env_stored) = (round.env.clone(), false);
    }
    check_resumable(&previous, &spec.config)?;
    let PlannedRun { session, driver, meta, sources } = spec.plan_run(&spec.build_launches()?)?;
    let monitor = args.build_monitor(context, &driver.plan, &meta, &previous)?;
    let request = ResumeRequest {
        directory: &directory,
        previous: &previous,
        sources,
        allow_changes: args.allow_changes || args.round.is_some(),
        has_explicit_studies: !args.studies.is_unset(),
    };
    let mut run = driver.prepare_resume(meta, request)?;
    if let Some(Derivation::Failed(source_run)) = previous.derived.as_ref().filter(|_| !previous.is_complete())
        && let Ok(source_run) = saved_runs::find_run(project, source_run, RunSearchScope::Results)
    {
        run.carry_over_passes(&SavedRun::open(source_run)?, &directory)?;
    }
    monitor.into_iter().for_each(|monitor| run.set_stopping_rule(monitor));
    if !verbosity.quiet && args.round.is_none() {
        let (kept, pending_count) = (pluralize(run.count_kept_trials(), "trial"), run.count_pending_trials());
        console::print_note(format!("resuming {}: {kept} kept, {pending_count} to run", previous.run_id));
    }
    Ok(session.run_trials(run).into_saved_run(directory))
}
