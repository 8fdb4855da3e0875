//! Checks that each recording is readable and still used by a case.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use mira::rules::{Plan, TrialIndex};
use mira::{Launch, TrialId};
use mira_protocol::text::pluralize;
use mira_proxy::recording_files;

use super::{Diagnostics, DoctorError};
use crate::error::{Result, WriteError};
use crate::project::Project;
use crate::saved_runs::format_path;

/// Maximum number of unused recordings listed per study.
const MAX_LISTED_RECORDINGS: usize = 20;

pub fn check_recordings(
    launches: &[Launch],
    study_name: &str,
    plan: &Plan,
    project: &Project,
    remove_unused: bool,
    diagnostics: &mut Diagnostics,
) -> Result<()> {
    for (study, launch) in launches.iter().enumerate() {
        let directory = find_sdk_recordings_directory(launch, study_name)
            .unwrap_or_else(|| get_recordings_directory(launch, project));
        let unused = check_study(&directory, plan, study, project, diagnostics);
        match unused.len() {
            0 => {}
            _ if remove_unused => remove_recordings(&unused, diagnostics)?,
            _ => report_unused(&unused, project, diagnostics),
        }
    }
    let manifests: BTreeSet<_> =
        launches.iter().filter_map(|launch| get_env_path(launch, "CARGO_MANIFEST_PATH")).collect();
    for manifest in manifests.iter().filter(|manifest| manifest.ends_with("Cargo.toml")) {
        check_package(manifest, project, diagnostics)?;
    }
    Ok(())
}

/// Reports the unreadable recordings in `directory`, and returns those that no case of `study` uses.
fn check_study(
    directory: &Path,
    plan: &Plan,
    study: usize,
    project: &Project,
    diagnostics: &mut Diagnostics,
) -> Vec<PathBuf> {
    let files = recording_files::list_study_recordings(directory);
    if files.is_empty() {
        return Vec::new();
    }
    let cases = plan.cases.iter().filter(|case| plan.evals[case.eval].study == study);
    let used = cases.map(|&case| {
        to_case_id(TrialId {
            eval: plan.evals[case.eval].name_in_study.clone(),
            ..plan.id(TrialIndex { case, trial: 0 })
        })
    });
    let used: HashSet<_> = used.collect();
    let compared_evals = plan.evals.iter().filter(|eval| eval.info.pairwise_judge.is_some());
    let pairwise_names: HashSet<_> =
        compared_evals.map(|eval| eval.name_in_study.clone() + mira_protocol::pairwise::RECORDING_SUFFIX).collect();
    // An eval that failed to load has no cases, and may be listed under its function's name.
    let all_loaded = plan.problems.is_empty() && plan.evals.iter().all(|eval| eval.info.error.is_none());
    let mut unused = Vec::new();
    for file in &files {
        match recording_files::read_trial_id(file).map(to_case_id) {
            Ok(case) if all_loaded && !used.contains(&case) && !pairwise_names.contains(&case.eval) => {
                unused.push(file.clone())
            }
            Ok(_) => {}
            Err(error) => diagnostics.report_error(DoctorError::InvalidRecording(error.into())),
        }
    }
    diagnostics.report_ok(format!("{} in {}", pluralize(files.len(), "recording"), format_path(project, directory)));
    unused
}

fn report_unused(files: &[PathBuf], project: &Project, diagnostics: &mut Diagnostics) {
    let mut lines: Vec<_> = files.iter().take(MAX_LISTED_RECORDINGS).map(|file| format_path(project, file)).collect();
    lines.extend((files.len() > lines.len()).then(|| format!("and {} more", files.len() - MAX_LISTED_RECORDINGS)));
    let count = pluralize(files.len(), "recording");
    diagnostics.report_warning(format!("no case uses {count}; --remove-unused deletes them:\n{}", lines.join("\n")));
}

fn remove_recordings(files: &[PathBuf], diagnostics: &mut Diagnostics) -> Result<()> {
    for file in files {
        fs::remove_file(file).map_err(|cause| WriteError { path: file.clone(), cause })?;
        // This fails until the directory is empty.
        let _ = file.parent().map(fs::remove_dir);
    }
    diagnostics.report_fixed(format!("removed {}", pluralize(files.len(), "unused recording")));
    Ok(())
}

/// Warns about recording directories that match no target. Renaming a test target orphans its recordings, and its
/// paid cases are then skipped without an error.
fn check_package(manifest: &Path, project: &Project, diagnostics: &mut Diagnostics) -> Result<()> {
    let Ok(directories) = fs::read_dir(manifest.with_file_name(recording_files::RECORDINGS_DIRECTORY)) else {
        return Ok(());
    };
    let metadata = project.metadata(manifest)?;
    let packages = metadata.packages.iter().filter(|package| package.manifest_path == manifest);
    let targets = packages.flat_map(|package| &package.targets);
    let names: HashSet<_> =
        targets.map(|target| recording_files::get_study_directory_name(Path::new(&target.name))).collect();
    let directories: BTreeSet<_> = directories.flatten().map(|entry| entry.path()).collect();
    for directory in directories.iter().filter(|directory| !names.iter().any(|name| directory.ends_with(name))) {
        if !recording_files::list_study_recordings(directory).is_empty() {
            let directory = format_path(project, directory);
            diagnostics
                .report_warning(format!("{directory} is named after no target of its package; rename or delete it"));
        }
    }
    Ok(())
}

/// Returns the recordings directory that the study uses. For a Cargo target this is derived from `launch.name`
/// (`package/target`), because `launch.program` may be a runner.
fn get_recordings_directory(launch: &Launch, project: &Project) -> PathBuf {
    let (package, program) = match get_env_path(launch, "CARGO_MANIFEST_DIR") {
        Some(package) => (package, Path::new(&launch.name)),
        None => {
            let inherited = std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from).or(launch.dir.clone());
            (inherited.unwrap_or_else(|| project.current_dir().to_owned()), Path::new(&launch.program))
        }
    };
    package.join(recording_files::RECORDINGS_DIRECTORY).join(recording_files::get_study_directory_name(program))
}

/// Returns the recordings directory of a Python or TypeScript study, by the SDKs' rule, or `None` for another study.
fn find_sdk_recordings_directory(launch: &Launch, study_name: &str) -> Option<PathBuf> {
    let mut files =
        launch.args.iter().filter_map(|argument| dunce::canonicalize(launch.dir.as_ref()?.join(argument)).ok());
    let (file, manifest) = files.find_map(|file| match file.extension()?.to_str()? {
        "py" => Some((file, "pyproject.toml")),
        "mjs" | "js" | "cjs" | "ts" | "mts" => Some((file, "package.json")),
        _ => None,
    })?;
    let is_root = |directory: &&Path| ["mira.toml", manifest, ".git"].iter().any(|name| directory.join(name).exists());
    let root = file.ancestors().skip(1).find(is_root).or(file.parent())?;
    Some(root.join(recording_files::RECORDINGS_DIRECTORY).join(study_name.replace(|c: char| !c.is_alphanumeric(), "_")))
}

fn get_env_path(launch: &Launch, name: &str) -> Option<PathBuf> {
    launch.env.iter().find(|(variable, _)| variable == name).map(|(_, value)| value.into())
}

/// Clears the trial fields of `id`, since `--trials` can request any trial of a case.
fn to_case_id(id: TrialId) -> TrialId {
    TrialId { trial: 0, trials: 0, seed: None, ..id }
}
