//! `--experiment`: runs every treatment of a plan, even if some fail, and compares each with the baseline.

mod guard;
mod plan;
mod race;

use std::path::Path;

use mira::Exit;
use mira::report::{self, ComparedRuns, Experiment};
use mira::rules::Problem;
use mira::store::{SavedRun, write_atomically};
use mira_protocol::secrets;
use mira_protocol::text::sanitize_line;
use mira_runner::stats::{Comparison, ComparisonSide, EarlyStopOptions, generate_order_seed};

pub use self::guard::TreatmentGuard;
use self::plan::{ExperimentPlan, PlannedTreatment};
use crate::cli::Verbosity;
use crate::commands::run::{ExperimentRound, RunArgs, Treatment, execute_run, resume_run};
use crate::error::{CommandError, Error, Result};
use crate::output::ReportFormat;
use crate::project::Project;
use crate::run_context::RunContext;
use crate::{console, hints};

/// The file name of the plan's copy in each run directory.
const PLAN_FILE_NAME: &str = "experiment.toml";

#[derive(Debug, thiserror::Error)]
enum ExperimentError {
    #[error("an experiment's report is json or md; `report` and `compare` write the others")]
    UnsupportedFormat,
    #[error("--early-stop resumes each treatment's saved run in every round; remove --no-save or --dry-run")]
    UnsavedRounds,
}

impl CommandError for ExperimentError {}

pub fn run_experiment(path: &Path, mut args: RunArgs, verbosity: Verbosity) -> Result<Exit> {
    let write = match args.end.output.format() {
        None | Some(ReportFormat::Json) => report::write_experiment_json,
        Some(ReportFormat::Md) => report::write_experiment_markdown,
        Some(_) => return Err(ExperimentError::UnsupportedFormat.into()),
    };
    if args.early_stop && (args.end.no_save || args.end.dry_run) {
        return Err(ExperimentError::UnsavedRounds.into());
    }
    let plan = ExperimentPlan::read(path)?;
    plan.apply_defaults(&mut args);
    // Each run saves the whole plan, so register the secrets of all treatments before the first one starts.
    let variables = plan.treatments.iter().flat_map(|treatment| &treatment.env);
    secrets::register_secrets(&variables.map(|(name, value)| (name.into(), value.into())).collect::<Vec<_>>());

    let project = Project::find(args.studies.manifest_path.as_deref())?;
    args.limits.max_cost = args.limits.max_cost.or(project.config.max_cost);
    let context = RunContext::new(&project, &args.end, verbosity)?;
    let guard = TreatmentGuard::new(plan.study_name())?;
    let runner = TreatmentRunner { plan: &plan, args: &args, context: &context, guard };
    let (runs, mut problems, dropped) = if args.early_stop {
        let seed = args.selection.resolve_selection(&project.config)?.seed.unwrap_or_else(generate_order_seed);
        let (mut runs, mut problems, dropped) = race::run_race(&runner, seed);
        problems.extend(runs.iter_mut().filter_map(|run| runner.finalize_run(run)));
        (runs, problems, dropped)
    } else {
        let (runs, problems) = runner.run_all_treatments();
        (runs, problems, Vec::new())
    };
    if runs.is_empty() && problems.iter().all(|problem| problem.message == problems[0].message) {
        return Err(Problem { name: path.display().to_string(), ..problems.remove(0) }.into());
    }
    let comparisons = compare_with_baseline(&runs, plan.baseline(), &mut problems);
    let experiment = Experiment { baseline: plan.baseline(), runs: &runs, comparisons, problems, dropped };
    let terminal =
        |out: &mut dyn std::io::Write| report::render_experiment_terminal(&experiment, !verbosity.quiet, out);
    args.end.output.write_outputs(terminal, |_, out| write(&experiment, out))?;
    if let Some(ComparedRuns { a, b, .. }) = experiment.comparisons.first().filter(|_| context.is_persistent()) {
        console::print_note(format!(
            "\nnext: cargo mira compare {} {} --out comparison.html",
            a.meta.run_id, b.meta.run_id
        ));
    }
    Ok(experiment.get_exit_status())
}

struct TreatmentRunner<'a> {
    plan: &'a ExperimentPlan,
    args: &'a RunArgs,
    context: &'a RunContext<'a>,
    guard: TreatmentGuard,
}

impl TreatmentRunner<'_> {
    /// Runs each treatment in full. Returns the saved runs, and a problem for each treatment that could not run.
    fn run_all_treatments(&self) -> (Vec<SavedRun>, Vec<Problem>) {
        let (mut runs, mut problems, treatments) = (Vec::new(), Vec::new(), &self.plan.treatments);
        for (number, treatment) in (1..).zip(treatments) {
            let note = format!("treatment {number} of {}: {}", treatments.len(), sanitize_line(&treatment.name));
            match self.run_treatment(treatment, &note, &runs, None) {
                Ok(mut run) => {
                    problems.extend(self.finalize_run(&mut run));
                    runs.push(run);
                }
                Err(error) => problems.push(to_problem(&treatment.name, error)),
            }
        }
        (runs, problems)
    }

    /// Prints `note` and starts `treatment`, or resumes it if it is among `runs`, the experiment's runs so far.
    fn run_treatment(
        &self,
        PlannedTreatment { name, env }: &PlannedTreatment,
        note: &str,
        runs: &[SavedRun],
        early_stop: Option<EarlyStopOptions>,
    ) -> Result<SavedRun> {
        self.guard.check_not_interrupted()?;
        let mut args = apply_remaining_budget(self.args, runs)?;
        args.round = early_stop.map(|options| ExperimentRound { options, env: env.clone() });
        console::print_note(note);
        let treatment = Treatment { label: Some(name.clone()), env: env.clone(), guard: self.guard.clone() };
        match runs.iter().find(|run| Experiment::get_treatment_name(run) == name) {
            Some(previous) => resume_run(&args, previous.directory.clone(), self.context),
            None => execute_run(&args, treatment, self.context),
        }
    }

    /// Saves the plan and the reports with `run`. Returns a problem if the plan cannot be saved.
    fn finalize_run(&self, run: &mut SavedRun) -> Option<Problem> {
        let write_plan = |out: &mut dyn std::io::Write| out.write_all(secrets::mask(&self.plan.text).as_bytes());
        let write_result = write_atomically(&run.directory.path().join(PLAN_FILE_NAME), write_plan);
        self.context.finalize_run(run);
        if self.context.is_persistent() {
            console::print_note(hints::format_run_location(self.context.project, run));
        }
        write_result.err().map(|error| to_problem(Experiment::get_treatment_name(run), error.into()))
    }
}

/// Returns `args` with `--max-cost` reduced by the cost of `previous_runs`. The budget covers the whole experiment.
fn apply_remaining_budget(args: &RunArgs, previous_runs: &[SavedRun]) -> Result<RunArgs> {
    let mut args = args.clone();
    if let Some(remaining_usd) = &mut args.limits.max_cost {
        let summaries = || previous_runs.iter().map(|run| &run.outcome.summary);
        *remaining_usd -= summaries().map(|summary| summary.spend_usd).sum::<f64>();
        if *remaining_usd <= 0.0 || summaries().any(|summary| summary.cost_unknown > summary.replayed) {
            let message = "earlier treatments used it up, or were of unknown cost; raise it to run this one".to_owned();
            return Err(Problem { name: "--max-cost".to_owned(), message, exit: Exit::Inconclusive }.into());
        }
    }
    Ok(args)
}

fn compare_with_baseline<'a>(
    runs: &'a [SavedRun],
    baseline: &str,
    problems: &mut Vec<Problem>,
) -> Vec<ComparedRuns<'a>> {
    let side = |run: &'a SavedRun| ComparisonSide::from_outcome(Experiment::get_treatment_name(run), &run.outcome);
    let Some(a) = runs.iter().find(|run| Experiment::get_treatment_name(run) == baseline) else { return Vec::new() };
    let compared = runs.iter().filter(|run| Experiment::get_treatment_name(run) != baseline).filter_map(|b| {
        match Comparison::compute_adjusted(runs.len() - 1, side(a), side(b)) {
            Ok(comparison) => return Some(ComparedRuns { a, b, comparison }),
            Err(error) => {
                let (name, message) = (Experiment::get_treatment_name(b).to_owned(), error.to_string());
                problems.push(Problem { name, message, exit: error.exit_status() });
            }
        }
        None
    });
    compared.collect()
}

fn to_problem(treatment: &str, error: Error) -> Problem {
    Problem { name: treatment.to_owned(), message: error.to_string(), exit: error.exit }
}
