//! `cargo mira compare --pairwise`: a judge chooses between the two sides' responses, in both orders.

use mira::Exit;
use mira::protocol::Mode;
use mira::report::PairwiseReport;
use mira::store::SavedRun;
use mira_runner::driver::{Driver, PairwiseError, PairwiseResults};
use mira_runner::stats::{ComparisonSide, Finding, pair_trials};

use crate::cli::Verbosity;
use crate::console;
use crate::error::{CommandError, Result};
use crate::limits::Limits;
use crate::output::{OutputArgs, ReportFormat};
use crate::project::Project;
use crate::run_context::{RunContext, RunOutputArgs};
use crate::run_spec::RunSpec;
use crate::studies::StudyArgs;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Pairwise")]
pub struct PairwiseArgs {
    /// Have each eval's pairwise judge choose between the two sides' responses, in both orders
    #[arg(long)]
    pub pairwise: bool,
    /// Call the judge, and save its responses in tests/recordings
    #[arg(long, requires = "pairwise", group = "judge_mode")]
    record: bool,
    /// Replay the judge's responses from tests/recordings; the default if B was replayed
    #[arg(long, requires = "pairwise", group = "judge_mode")]
    replay: bool,
    /// Call the judge even if B was replayed
    #[arg(long, requires = "pairwise", group = "judge_mode")]
    live: bool,
    #[command(flatten)]
    pub studies: StudyArgs,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Debug, thiserror::Error)]
#[error("a pairwise comparison has no report in that format; choose json or md")]
struct UnsupportedFormatError;

impl CommandError for UnsupportedFormatError {}

impl CommandError for PairwiseError {
    fn exit_code(&self) -> Exit {
        self.exit_status()
    }
}

impl PairwiseArgs {
    /// Judges the trials that the `sides` of the two `runs` share, and prints the report.
    pub fn run_comparison(
        &self,
        project: &Project,
        runs: [&SavedRun; 2],
        sides: [ComparisonSide<'_>; 2],
        output: &OutputArgs,
        fail_if_worse: bool,
        verbosity: Verbosity,
    ) -> Result<Exit> {
        if !matches!(output.format(), None | Some(ReportFormat::Json | ReportFormat::Md)) {
            return Err(UnsupportedFormatError.into());
        }
        let run_args = RunOutputArgs::default();
        let context = RunContext::new(project, &run_args, verbosity)?;
        // The judge's limits are those of this command, and no gate applies.
        let previous = mira::RunMeta { gates: Default::default(), limits: Default::default(), ..runs[1].meta.clone() };
        let mut spec = RunSpec::new(&context, &previous, false, &self.studies, &self.limits)?;
        let replays = self.replay || (previous.mode == Mode::Replay && !self.live);
        spec.config.mode = if self.record {
            Mode::Record
        } else if replays {
            Mode::Replay
        } else {
            Mode::Live
        };
        let (session, studies, config) = spec.start_studies(&spec.build_launches()?)?;

        let (pairs, mut results) = (pair_trials(sides[0], sides[1]), PairwiseResults::default());
        let finished = session.run_trials(Driver::prepare_pairwise(studies, config, runs, pairs, &mut results)?);
        let report = PairwiseReport::new(sides.map(|side| side.name), &results);
        output.write_outputs(
            |out| report.render_terminal(out),
            |format, out| if format == ReportFormat::Md { report.write_markdown(out) } else { report.write_json(out) },
        )?;
        if let Some(stop_reason) = finished.stop_reason {
            console::print_note(format!(
                "the comparison stopped: {stop_reason}\nrepeat the command to judge the remaining pairs"
            ));
            return Ok(stop_reason.exit_status());
        }
        if report.count_unjudged() > 0 && spec.config.mode == Mode::Replay {
            console::print_note("to call the judge, add --record or --live");
        }
        Ok(match &report.overall {
            Some(overall) if fail_if_worse && overall.finding == Finding::Worse => Exit::Failed,
            Some(_) if report.count_unjudged() == 0 => Exit::Success,
            _ => Exit::Inconclusive,
        })
    }
}
