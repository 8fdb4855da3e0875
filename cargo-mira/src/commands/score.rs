//! `cargo mira score`: applies the current scorers to saved transcripts, as a new run. No subject is called.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mira::Exit;
use mira::protocol::Mode;
use mira::rules::TrialIndex;
use mira_protocol::text::{pluralize, sanitize_line};
use mira_runner::driver::{RescoreError, RescorePlan, ScoringSource, VerdictChange};

use crate::cli::Verbosity;
use crate::console;
use crate::error::{CommandError, Result};
use crate::limits::Limits;
use crate::project::Project;
use crate::run_context::{RunContext, RunOutputArgs};
use crate::run_spec::RunSpec;
use crate::saved_runs::{self, LATEST, RunSearchScope};
use crate::studies::StudyArgs;

/// Maximum number of changed verdicts listed; the rest are counted.
const MAX_LISTED_CHANGES: usize = 50;

#[derive(Debug, clap::Args)]
pub struct ScoreArgs {
    /// A run id or id prefix, a directory, a git branch, or `latest` (the default); omit it with --artifacts
    run: Option<String>,
    /// Only cases whose key contains this string
    #[arg(conflicts_with = "artifacts")]
    filter: Option<String>,
    /// Score the transcripts that `run --execute-only` wrote to this directory
    #[arg(long, value_name = "DIR")]
    artifacts: Option<PathBuf>,
    #[command(flatten)]
    studies: StudyArgs,
    #[command(flatten)]
    limits: Limits,
    /// Replay judge responses from tests/recordings; the default if the run was replayed
    #[arg(long, help_heading = "How")]
    replay: bool,
    /// Call judges even if the run was replayed
    #[arg(long, conflicts_with_all = ["replay", "dry_run"], help_heading = "How")]
    live: bool,
    #[command(flatten)]
    end: RunOutputArgs,
}

impl CommandError for RescoreError {
    fn exit_code(&self) -> Exit {
        self.exit_status()
    }
}

pub fn run(args: ScoreArgs, verbosity: Verbosity) -> Result<Exit> {
    let project = Project::find(args.studies.manifest_path.as_deref())?;
    let context = RunContext::new(&project, &args.end, verbosity)?;
    let (source, filter) = match &args.artifacts {
        Some(directory) => (ScoringSource::from_artifacts(directory)?, args.run.clone()),
        None => {
            let directory =
                saved_runs::find_run(&project, args.run.as_deref().unwrap_or(LATEST), RunSearchScope::Results)?;
            (ScoringSource::from_run(directory)?, args.filter.clone())
        }
    };
    let source_run = source.get_run_directory().map(|_| source.meta.clone());

    let mut spec = RunSpec::new(&context, &source.meta, false, &args.studies, &args.limits)?;
    context.load_baseline(&mut spec.config.gates, source.meta.mode, None)?;
    // Never `Record`, which would overwrite a recording with only the judges' calls.
    let replays = args.replay || args.end.dry_run || (source.meta.mode == Mode::Replay && !args.live);
    spec.config.mode = if replays { Mode::Replay } else { Mode::Live };
    spec.config.gates.requires_evidence |= args.replay;
    let (session, studies, config) = spec.start_studies(&spec.build_launches()?)?;
    let mut rescore_plan = RescorePlan::new(studies, config, source, filter.clone())?;
    context.check_baseline(rescore_plan.plan())?;
    spec.config.gates.check_scopes(rescore_plan.plan(), false)?;
    if rescore_plan.unmatched_count > 0 && filter.is_none() {
        let trials = pluralize(rescore_plan.unmatched_count, "saved trial");
        console::print_note(format!("leaving out {trials} that the studies do not list"));
    }

    let (directory, mut changes) = (context.create_run_directory(&mut rescore_plan.meta)?, BTreeMap::new());
    let mut run = session.run_trials(rescore_plan.prepare_run(&directory, &mut changes)?).into_saved_run(directory);
    let mut notes = Vec::new();
    if let Some(source_run) = source_run {
        notes = format_verdict_changes(&changes, &source_run.run_id);
        if !source_run.has_full_transcripts() && !changes.is_empty() {
            notes
                .push("the host that saved it kept only summaries, so scorers found no trajectory and no files".into());
        }
    }
    context.report_run_with_notes(&mut run, &notes)
}

fn format_verdict_changes(changes: &BTreeMap<TrialIndex, VerdictChange>, run_id: &str) -> Vec<String> {
    let heading = format!("{} changed since {run_id}", pluralize(changes.len(), "verdict"));
    let lines = changes.values().take(MAX_LISTED_CHANGES).map(|VerdictChange { key, previous, current }| {
        format!("  {} → {}  {}", previous.label(), current.label(), sanitize_line(key))
    });
    let more =
        (changes.len() > MAX_LISTED_CHANGES).then(|| format!("  … and {} more", changes.len() - MAX_LISTED_CHANGES));
    [heading].into_iter().chain(lines).chain(more).collect()
}
