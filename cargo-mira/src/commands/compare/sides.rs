//! Resolves the arguments of `compare` to two runs, two targets or two axis values.

use std::collections::BTreeSet;

use mira::store::{RunDirectory, SavedRun};
use mira_runner::stats::CaseSubset;

use crate::config::format_suggestion;
use crate::error::{CommandError, Error, Result};
use crate::project::Project;
use crate::saved_runs::{self, LATEST, RunSearchScope};

#[derive(Debug, thiserror::Error)]
enum SideError {
    #[error("{0}\nThe latest run has no such target either.")]
    NeitherRunNorTarget(Error),
    #[error("`{0}` cannot be compared with `{1}`; name two runs, two targets, or two values of one axis")]
    RunAndSubset(String, String),
    #[error("`{0}` cannot be compared with `{1}`; name two targets, or two values of one axis")]
    DifferentSubsetKinds(String, String),
    #[error("--run requires two targets or axis values, as in `compare --run main a b`")]
    RunWithoutSubsets,
    #[error("the run {run} has no case on the target or axis value `{name}`; {hint}")]
    UnknownSubset { run: String, name: String, hint: String },
}

impl CommandError for SideError {}

#[derive(Debug, clap::Args)]
pub struct SideArgs {
    /// The baseline: a run, a target label, or AXIS=VALUE
    #[arg(required_unless_present = "within")]
    a: Option<String>,
    /// The candidate, of the same kind as A. If A is a run, the default is `latest`
    b: Option<String>,
    /// Compare two targets. They are read from run A if it is given, or one each from runs A and B
    #[arg(long, alias = "target", value_name = "A,B", group = "within", value_parser = parse_targets)]
    targets: Option<[CaseSubset; 2]>,
    /// Compare two values of an axis. Runs are selected as for --targets
    #[arg(long, value_name = "NAME=A,B", group = "within", value_parser = parse_axis)]
    axis: Option<[CaseSubset; 2]>,
    /// The run in which targets or axis values are compared [default: latest]
    #[arg(long, value_name = "RUN")]
    run: Option<String>,
}

/// The resolved sides of a comparison. Index 0 is A and index 1 is B.
pub struct ComparisonSides {
    pub directories: [RunDirectory; 2],
    pub parts: [CaseSubset; 2],
    /// The run names as given on the command line.
    pub run_arguments: [String; 2],
}

impl SideArgs {
    pub fn resolve_sides(self, project: &Project) -> Result<ComparisonSides> {
        let find = |run: &str| saved_runs::find_run(project, run, RunSearchScope::Results);
        let sides = |runs: [&str; 2], parts| {
            Ok(ComparisonSides {
                directories: [find(runs[0])?, find(runs[1])?],
                parts,
                run_arguments: runs.map(str::to_owned),
            })
        };
        let (a, b, run) = (self.a.as_deref(), self.b.as_deref(), self.run.as_deref());
        let whole = [CaseSubset::All, CaseSubset::All];
        match (self.targets.or(self.axis), a, b, run) {
            (Some(parts), None, _, run) | (Some(parts), run @ Some(_), None, None) => {
                sides([run.unwrap_or(LATEST); 2], parts)
            }
            (Some(parts), Some(a), Some(b), None) => sides([a, b], parts),
            (None, Some(a), None, None) => sides([a, LATEST], whole),
            (None, Some(a), Some(b), None) if find(a).is_ok() && find(b).is_ok() => sides([a, b], whole),
            (None, Some(a), Some(b), _) => {
                let known = list_subsets(&find(run.unwrap_or(LATEST))?)?;
                let part = |name| known.iter().find(|part| format_subset(part) == name).cloned();
                match (part(a), part(b)) {
                    (Some(a), Some(b)) => sides([run.unwrap_or(LATEST); 2], check_same_kind([a, b])?),
                    (None, None) if run.is_none() && !a.contains('=') => {
                        sides([a, b], whole).map_err(|error| SideError::NeitherRunNorTarget(error).into())
                    }
                    _ if run.is_none() && (find(a).is_ok() || find(b).is_ok()) => {
                        Err(SideError::RunAndSubset(a.to_owned(), b.to_owned()).into())
                    }
                    (None, _) => Err(build_unknown_subset_error(a, run.unwrap_or(LATEST), &known)),
                    (_, None) => Err(build_unknown_subset_error(b, run.unwrap_or(LATEST), &known)),
                }
            }
            _ => Err(SideError::RunWithoutSubsets.into()),
        }
    }
}

/// Returns the display name of each side, or an error if a run has no rows for its entry in `parts`.
pub fn get_display_names(
    runs: [&SavedRun; 2],
    parts: &[CaseSubset; 2],
    run_arguments: &[String; 2],
) -> Result<[String; 2]> {
    for (run, part) in runs.iter().zip(parts) {
        if *part != CaseSubset::All && !run.outcome.rows.iter().any(|row| part.contains(row)) {
            return Err(build_unknown_subset_error(
                &format_subset(part),
                &run.meta.run_id,
                &list_subsets(&run.directory)?,
            ));
        }
    }
    let ids = runs.map(|run| run.meta.run_id.as_str());
    let run_names = [0, 1].map(|side| {
        let branch = saved_runs::get_branch(&runs[side].meta).filter(|branch| *branch == run_arguments[side]);
        runs[side].meta.label.as_deref().or(branch).unwrap_or(ids[side])
    });
    let run_names = if run_names[0] == run_names[1] { ids } else { run_names };
    Ok([0, 1].map(|side| match &parts[side] {
        CaseSubset::All => run_names[side].to_owned(),
        part if ids[0] == ids[1] => format_subset(part),
        part => format!("{} in {}", format_subset(part), run_names[side]),
    }))
}

/// Returns the targets and axis values of a run. Reads the cases if `meta.json` lists no evals (another tool saved it).
fn list_subsets(directory: &RunDirectory) -> Result<BTreeSet<CaseSubset>> {
    let evals = directory.read_meta()?.evals;
    let value = |name: &String, value: &String| CaseSubset::Axis { name: name.clone(), value: value.clone() };
    let mut parts = BTreeSet::new();
    for eval in &evals {
        parts.extend(eval.targets.iter().map(|target| CaseSubset::Target(target.label.clone())));
        parts.extend(eval.axes.iter().flat_map(|axis| axis.values.iter().map(|each| value(&axis.name, each))));
    }
    if evals.is_empty() {
        for row in SavedRun::open(directory.clone())?.outcome.rows {
            parts.insert(CaseSubset::Target(row.target.to_string()));
            parts.extend(row.params.iter().map(|(name, each)| value(name, each)));
        }
    }
    Ok(parts)
}

fn format_subset(part: &CaseSubset) -> String {
    match part {
        CaseSubset::All => String::new(),
        CaseSubset::Target(label) => label.clone(),
        CaseSubset::Axis { name, value } => format!("{name}={value}"),
    }
}

fn build_unknown_subset_error(name: &str, run: &str, known: &BTreeSet<CaseSubset>) -> Error {
    let others: Vec<_> = known.iter().map(format_subset).filter(|other| other != name).collect();
    let hint = format_suggestion(name, others.iter().map(String::as_str));
    SideError::UnknownSubset { run: run.to_owned(), name: name.to_owned(), hint }.into()
}

fn check_same_kind(parts: [CaseSubset; 2]) -> Result<[CaseSubset; 2]> {
    match &parts {
        [CaseSubset::Target(_), CaseSubset::Target(_)] => Ok(parts),
        [CaseSubset::Axis { name: a, .. }, CaseSubset::Axis { name: b, .. }] if a == b => Ok(parts),
        [a, b] => Err(SideError::DifferentSubsetKinds(format_subset(a), format_subset(b)).into()),
    }
}

fn split_pair(list: &str) -> Option<[String; 2]> {
    list.split(',').map(|name| name.trim().to_owned()).collect::<Vec<_>>().try_into().ok()
}

fn parse_targets(text: &str) -> Result<[CaseSubset; 2], &'static str> {
    Ok(split_pair(text).ok_or("write two labels, as in `sim,openai/gpt-5`")?.map(CaseSubset::Target))
}

fn parse_axis(text: &str) -> Result<[CaseSubset; 2], &'static str> {
    let parts = text.split_once('=').and_then(|(name, values)| Some((name.trim(), split_pair(values)?)));
    Ok(match parts.ok_or("write the axis and two of its values, as in `effort=low,high`")? {
        ("target", labels) => labels.map(CaseSubset::Target),
        (name, values) => values.map(|value| CaseSubset::Axis { name: name.to_owned(), value }),
    })
}
