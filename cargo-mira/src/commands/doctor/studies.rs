//! Checks that the studies build, start and list runnable evals, and that `mira.toml` entries match those evals.

use std::collections::BTreeMap;

use mira::Exit;
use mira::rules::{Listing, Plan, Selection};
use mira_protocol::text::pluralize;

use super::Diagnostics;
use super::DoctorArgs;
use crate::cli::Verbosity;
use crate::config::{Config, format_suggestion};
use crate::error::Result;
use crate::project::Project;
use crate::selection::SelectionArgs;
use crate::session::load_named_plan;
use crate::studies;

pub fn check_studies(
    DoctorArgs { studies: args, remove_unused, .. }: &DoctorArgs,
    project: &Project,
    verbosity: Verbosity,
    diagnostics: &mut Diagnostics,
) -> Result<()> {
    let launches = match studies::build_launches(args, project, verbosity.quiet) {
        // Only a warning: the user may select studies with flags on every invocation.
        Err(error) if error.exit == Exit::NothingSelected && args.is_unset() => {
            diagnostics.report_warning(error);
            return Ok(());
        }
        launches => launches?,
    };
    let select_all = Selection::default();
    let (plan, study_name) = &load_named_plan(&launches, project, &select_all, verbosity)?;
    for (index, launch) in launches.iter().enumerate() {
        let evals = plan.evals.iter().filter(|eval| eval.study == index).count();
        let cases = plan.cases.iter().filter(|case| plan.evals[case.eval].study == index).count();
        diagnostics.report_ok(format!(
            "{} starts, with {} and {}",
            launch.name,
            pluralize(evals, "eval"),
            pluralize(cases, "case")
        ));
    }
    plan.collect_problems(&select_all).into_iter().for_each(|problem| diagnostics.report_error(problem));
    check_targets(plan, &project.config, diagnostics);
    check_presets(plan, &project.config, diagnostics)?;
    super::recordings::check_recordings(&launches, study_name, plan, project, *remove_unused, diagnostics)?;
    Ok(())
}

fn check_targets(plan: &Plan, config: &Config, diagnostics: &mut Diagnostics) {
    let targets = plan.evals.iter().flat_map(|eval| &eval.info.targets);
    let targets: BTreeMap<_, _> = targets.map(|target| (target.label.as_str(), target)).collect();
    for (label, target) in targets.iter().filter(|(_, target)| !target.available) {
        let reason = target.skip_reason.as_deref().unwrap_or("the target is unavailable");
        diagnostics.report_warning(format!("cases on {label} will be skipped: {reason}"));
    }
    for label in config.targets.keys().filter(|label| !targets.contains_key(label.as_str())) {
        let hint = format_suggestion(label, targets.keys().copied());
        diagnostics.report_warning(format!("[targets.\"{label}\"] is for a target that no eval here has; {hint}"));
    }
}

fn check_presets(plan: &Plan, config: &Config, diagnostics: &mut Diagnostics) -> Result<()> {
    for name in config.presets.keys() {
        let mut flags = SelectionArgs::default();
        flags.preset = Some(name.clone());
        let selection = flags.resolve_selection(config)?;
        let listing =
            Listing { evals: plan.evals.iter().map(|eval| eval.info.clone()).collect(), ..Listing::default() };
        let selected = Plan::new(vec![listing], &selection);
        if !selected.cases.is_empty() {
            diagnostics.report_ok(format!("[presets.{name}] selects {}", pluralize(selected.cases.len(), "case")));
        } else if let Some(problem) = selected.collect_problems(&selection).last() {
            diagnostics.report_warning(format!("[presets.{name}] selects no case here: {}", problem.message));
        }
    }
    Ok(())
}
