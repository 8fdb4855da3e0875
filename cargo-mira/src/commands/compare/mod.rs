//! `cargo mira compare`: tests whether side B is better or worse than side A.

pub mod formats;
mod pairwise;
mod sides;

use mira::Exit;
use mira::report::{ComparedRuns, render_comparison_terminal};
use mira::store::{RunDirectory, SavedRun};
use mira_runner::stats::{Comparison, ComparisonSide, Finding};

use self::sides::{ComparisonSides, SideArgs};
use crate::cli::Verbosity;
use crate::console;
use crate::error::Result;
use crate::output::OutputArgs;
use crate::project::Project;

const EXAMPLES: &str = "\
Examples:
  cargo mira compare main latest                    two runs
  cargo mira compare sim openai/gpt-6-luna          two targets of the latest run
  cargo mira compare effort=low effort=high         two values of an axis
  cargo mira compare main --axis effort=low,high    the same, in another run
  cargo mira compare main latest --pairwise         a judge chooses between the responses";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct CompareArgs {
    #[command(flatten)]
    sides: SideArgs,
    /// Exit with 1 if B is worse, overall or on any eval and target
    #[arg(long, help_heading = "Gates")]
    fail_if_worse: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    pairwise: pairwise::PairwiseArgs,
}

pub fn run(args: CompareArgs, verbosity: Verbosity) -> Result<Exit> {
    let write = formats::select_writer(&args.output)?;
    let project = Project::find(args.pairwise.studies.manifest_path.as_deref())?;
    let ComparisonSides { directories, parts, run_arguments } = args.sides.resolve_sides(&project)?;
    let (a, other) = read_runs(directories, args.output.group_by.as_ref())?;
    let b = other.as_ref().unwrap_or(&a);
    for run in [&a].into_iter().chain(&other) {
        run.outcome
            .problems
            .iter()
            .for_each(|problem| console::print_note(format!("note: {}: {problem}", run.meta.run_id)));
    }
    args.output.check_group_key(b)?;
    let [name_a, name_b] = sides::get_display_names([&a, b], &parts, &run_arguments)?;
    let side_a = ComparisonSide { name: &name_a, outcome: &a.outcome, subset: &parts[0] };
    let side_b = ComparisonSide { name: &name_b, outcome: &b.outcome, subset: &parts[1] };
    if other.is_none() && parts[0] == parts[1] {
        console::print_note(format!("note: both sides are {name_a}"));
    }
    if args.pairwise.pairwise {
        let sides = [side_a, side_b];
        return args.pairwise.run_comparison(&project, [&a, b], sides, &args.output, args.fail_if_worse, verbosity);
    }
    let compared = ComparedRuns { a: &a, b, comparison: Comparison::compute(side_a, side_b)? };
    args.output.write_outputs(
        |out| render_comparison_terminal(&compared, !verbosity.quiet, out),
        |_, out| write(&compared, out),
    )?;

    let Comparison { overall, cells, .. } = &compared.comparison;
    let is_worse = cells.iter().chain([overall]).any(|contrast| contrast.difference.finding == Finding::Worse);
    Ok(if args.fail_if_worse && is_worse { Exit::Failed } else { Exit::Success })
}

/// Reads both runs in parallel. The second is `None` if `a` and `b` are the same directory.
fn read_runs([a, b]: [RunDirectory; 2], group_by: Option<&String>) -> Result<(SavedRun, Option<SavedRun>)> {
    let read = |directory: RunDirectory| {
        let mut meta = directory.read_meta()?;
        meta.group_by = group_by.cloned().or(meta.group_by);
        SavedRun::read(directory, meta, None)
    };
    std::thread::scope(|scope| {
        let other = (b != a).then(|| scope.spawn(|| read(b)));
        let first = read(a)?;
        let joined = other.map(|reader| reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok((first, joined.transpose()?))
    })
}
