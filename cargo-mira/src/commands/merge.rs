//! `cargo mira merge`: combines the partitions of one plan into a new run, and applies the gates to it.

use mira::Exit;
use mira_runner::driver::{MergeError, PartitionSet};

use crate::cli::Verbosity;
use crate::error::{CommandError, Result};
use crate::project::Project;
use crate::run_context::{RunContext, RunOutputArgs};
use crate::saved_runs::{self, RunSearchScope};

#[derive(Debug, clap::Args)]
pub struct MergeArgs {
    /// The partitions, each as a run id, an id prefix or a directory
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
    #[command(flatten)]
    end: RunOutputArgs,
}

impl CommandError for MergeError {
    fn exit_code(&self) -> Exit {
        self.exit_status()
    }
}

pub fn run(args: MergeArgs, verbosity: Verbosity) -> Result<Exit> {
    let project = Project::find(None)?;
    let context = RunContext::new(&project, &args.end, verbosity)?;
    let runs = args.runs.iter().map(|run| {
        let directory = saved_runs::find_run(&project, run, RunSearchScope::Results)?;
        Ok((saved_runs::format_run_argument(&project, &directory), directory))
    });
    let mut partitions = PartitionSet::open(runs.collect::<Result<_>>()?)?;
    let meta = &mut partitions.meta;
    meta.gates = context.resolve_gates(meta.gates.clone())?;
    context.load_baseline(&mut meta.gates, meta.mode, None)?;
    meta.group_by = args.end.output.group_by.clone().or(meta.group_by.take());
    context.report_run(&mut partitions.merge_results(|meta| context.create_run_directory(meta))?)
}
