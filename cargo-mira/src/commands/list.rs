//! `cargo mira list`: prints the selected evals and cases without running them.

use std::io::{self, Write};

use anstyle::Style;
use mira::Exit;
use mira::rules::{Case, Plan};
use mira_protocol::text::{pluralize, sanitize_line};

use crate::cli::Verbosity;
use crate::error::Result;
use crate::project::Project;
use crate::selection::SelectionArgs;
use crate::session::load_plan;
use crate::studies::{self, StudyArgs};
use crate::{console, output};

/// Maximum number of samples listed per eval; the rest are counted. `-v` lists every case.
const MAX_LISTED_SAMPLES: usize = 20;

#[derive(Debug, clap::Args)]
pub struct ListArgs {
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    studies: StudyArgs,
}

pub fn run(args: ListArgs, verbosity: Verbosity) -> Result<Exit> {
    let project = Project::find(args.studies.manifest_path.as_deref())?;
    let selection = args.selection.resolve_selection(&project.config)?;
    let launches = studies::build_launches(&args.studies, &project, verbosity.quiet)?;
    let plan = &load_plan(&launches, &project, &selection, verbosity)?;
    output::write_to_stream(anstream::stdout(), |out| {
        for cases in plan.cases.chunk_by(|a, b| a.eval == b.eval) {
            write_eval(plan, cases, verbosity.verbose, out)?;
        }
        writeln!(out, "{} selected, in {}", pluralize(plan.cases.len(), "case"), pluralize(plan.trial_count(), "trial"))
    })?;
    // Unavailable targets are already shown in the list, and are not an error for this command.
    let problems: Vec<_> =
        plan.collect_problems(&selection).into_iter().filter(|problem| problem.exit != Exit::Inconclusive).collect();
    problems.iter().for_each(console::print_error);
    Ok(problems.iter().map(|problem| problem.exit).max().unwrap_or_default())
}

fn write_eval(plan: &Plan, cases: &[Case], list_cases: bool, out: &mut dyn Write) -> io::Result<()> {
    let (eval, bold) = (plan.eval(cases[0]), Style::new().bold());
    let description =
        if eval.description.is_empty() { String::new() } else { format!(" — {}", sanitize_line(&eval.description)) };
    writeln!(out, "{bold}{}{bold:#} ({}){description}", sanitize_line(&eval.name), pluralize(cases.len(), "case"))?;
    let mut line = |label: &str, items: Vec<String>| writeln!(out, "  {label:<8} {}", sanitize_line(&items.join(", ")));

    let samples: Vec<_> = cases.chunk_by(|a, b| a.sample == b.sample).map(|cases| plan.sample(cases[0])).collect();
    let more = (samples.len() > MAX_LISTED_SAMPLES).then(|| format!("and {} more", samples.len() - MAX_LISTED_SAMPLES));
    line("samples:", samples.iter().take(MAX_LISTED_SAMPLES).map(|sample| sample.id.clone()).chain(more).collect())?;
    line("scorers:", eval.scorers.clone())?;
    let targets = eval.targets.iter().enumerate().filter(|(index, _)| cases.iter().any(|case| case.target == *index));
    let targets = targets.map(|(_, target)| match (target.available, &target.skip_reason) {
        (true, _) => target.label.clone(),
        (false, reason) => format!("{} (unavailable: {})", target.label, reason.as_deref().unwrap_or("it is skipped")),
    });
    line("targets:", targets.collect())?;
    if !eval.axes.is_empty() {
        line("axes:", eval.axes.iter().map(|axis| format!("{}={}", axis.name, axis.values.join("|"))).collect())?;
    }
    if eval.trials > 1 {
        line("trials:", vec![eval.trials.to_string()])?;
    }
    for &case in cases.iter().filter(|_| list_cases) {
        line("case:", vec![plan.key(case)])?;
    }
    writeln!(out)
}
