//! `cargo mira calibrate`: compares a judge with labels, and corrects its pass rate.

mod labels;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use mira::protocol::Mode;
use mira::store::{RunMeta, SavedRun};
use mira::{Exit, report};
use mira_runner::driver::{RescorePlan, ScoringSource};
use mira_runner::stats::calibration::{Calibration, CalibrationError, MatchedLabels};

use crate::cli::Verbosity;
use crate::error::{CommandError, Result};
use crate::limits::Limits;
use crate::output::{OutputArgs, ReportFormat};
use crate::project::Project;
use crate::run_context::{RunContext, RunOutputArgs};
use crate::run_spec::RunSpec;
use crate::saved_runs::{self, LATEST, RunSearchScope};
use crate::studies::StudyArgs;
use crate::{console, hints};

#[derive(Debug, clap::Args)]
pub struct CalibrateArgs {
    /// A run id or id prefix, a directory, a git branch, or `latest`
    #[arg(default_value = LATEST)]
    run: String,
    /// The labels: JSON Lines as the viewer exports them, or CSV with the columns `case_key` and `pass`
    #[arg(long, value_name = "FILE")]
    labels: PathBuf,
    /// The judge's name; `judge` also matches a single `judge(…)`
    #[arg(long, value_name = "NAME")]
    scorer: String,
    /// Exit with 1 if Cohen's kappa is below this value
    #[arg(long, value_name = "KAPPA", value_parser = parse_kappa, help_heading = "Gates")]
    min_kappa: Option<f64>,
    /// First apply the current scorers to the labelled transcripts, as a new run, and compare the two judges
    #[arg(long)]
    rescore: bool,
    #[command(flatten)]
    studies: StudyArgs,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, thiserror::Error)]
enum CalibrateError {
    #[error("that format lists the cases of a run; for a calibration, choose json, md or html")]
    UnsupportedFormat,
    #[error("{0}; not every labelled transcript was scored again")]
    IncompleteRescore(mira::rules::Problem),
}

impl CommandError for CalibrateError {
    fn exit_code(&self) -> Exit {
        if let Self::IncompleteRescore(problem) = self { problem.exit } else { Exit::Usage }
    }
}

impl CommandError for CalibrationError {
    fn exit_code(&self) -> Exit {
        self.exit_status()
    }
}

pub fn run(args: CalibrateArgs, verbosity: Verbosity) -> Result<Exit> {
    if !matches!(args.output.format(), None | Some(ReportFormat::Json | ReportFormat::Md | ReportFormat::Html)) {
        return Err(CalibrateError::UnsupportedFormat.into());
    }
    let project = Project::find(args.studies.manifest_path.as_deref())?;
    let labels = labels::read_labels(&args.labels)?;
    let mut run = SavedRun::open(saved_runs::find_run(&project, &args.run, RunSearchScope::ResultsAndTests)?)?;
    let matched = MatchedLabels::new(&run, &labels)?;
    let calibration = Calibration::compute(&run, &matched, &args.scorer);
    let mut calibration = if args.rescore && !matched.by_row_index.is_empty() {
        let rescored = rescore_labelled_trials(&args, &project, &run, &matched, verbosity)?;
        let mut current = Calibration::compute(&rescored, &matched.transfer(&run, &rescored), &args.scorer)?;
        (current.previous, run) = (calibration.ok().map(Box::new), rescored);
        current
    } else {
        calibration?
    };
    calibration.min_kappa = args.min_kappa;
    args.output.write_outputs(
        |out| report::render_calibration_terminal(&calibration, !verbosity.quiet, out),
        |format, out| match format {
            ReportFormat::Md => report::write_calibration_markdown(&calibration, out),
            ReportFormat::Html => report::write_calibration_html(&calibration, &run, out),
            _ => report::write_calibration_json(&calibration, out),
        },
    )?;
    Ok(calibration.exit_status())
}

/// Applies the current scorers to the labelled trials of `run`, and saves them as a new run.
fn rescore_labelled_trials(
    args: &CalibrateArgs,
    project: &Project,
    run: &SavedRun,
    labels: &MatchedLabels<'_>,
    verbosity: Verbosity,
) -> Result<SavedRun> {
    let output_args = RunOutputArgs::default();
    let context = RunContext::new(project, &output_args, verbosity)?;
    let names: HashSet<_> = labels.by_row_index.keys().map(|index| &*run.outcome.rows[*index].directory_name).collect();
    let mut source = ScoringSource::from_run(run.directory.clone())?;
    source.retain_trials(|name| names.contains(name));
    let previous = RunMeta { gates: Default::default(), ..source.meta.clone() };
    let mut spec = RunSpec::new(&context, &previous, false, &args.studies, &args.limits)?;
    spec.config.mode = Mode::Live;
    // The rules of `mira.toml` are about whole runs.
    spec.config.gates.configured.clear();
    let (session, studies, config) = spec.start_studies(&spec.build_launches()?)?;
    let mut plan = RescorePlan::new(studies, config, source, None)?;
    plan.meta.gates.rates_deferred = true;
    let (directory, mut changes) = (context.create_run_directory(&mut plan.meta)?, BTreeMap::new());
    let mut rescored = session.run_trials(plan.prepare_run(&directory, &mut changes)?).into_saved_run(directory);
    context.finalize_run(&mut rescored);
    console::print_note(hints::format_run_location(project, &rescored));
    console::print_note(format!(
        "to score every trial: cargo mira score {}",
        saved_runs::format_run_argument(project, &run.directory)
    ));
    match rescored.outcome.problems.first() {
        Some(problem) => Err(CalibrateError::IncompleteRescore(problem.clone()).into()),
        None => Ok(rescored),
    }
}

fn parse_kappa(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|kappa| (0.0..=1.0).contains(kappa)).ok_or("write a number from 0 to 1, as in `0.6`")
}
