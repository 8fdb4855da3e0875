//! Checks that saved runs are complete, and applies the repairs that cannot lose data.

use std::fs;

use mira::Exit;
use mira::store::{RunDirectory, SavedRun, StoreError};
use mira_protocol::text::pluralize;

use super::{Diagnostics, DoctorError};
use crate::error::Result;
use crate::project::Project;
use crate::{output, saved_runs};

pub fn check_runs(project: &Project, fix: bool, diagnostics: &mut Diagnostics) -> Result<()> {
    let results = project.results_dir()?;
    if results.exists() && !results.is_dir() {
        return Err(DoctorError::ResultsNotDirectory(results).into());
    }
    let mut runs = RunDirectory::list_runs(&results);
    runs.sort_by(|a, b| a.path().cmp(b.path()));
    diagnostics.report_ok(format!(
        "{} in {}",
        pluralize(runs.len(), "run"),
        saved_runs::format_path(project, &results)
    ));
    for directory in runs {
        diagnostics.run_check(|diagnostics| check_run(directory, fix, diagnostics));
    }
    Ok(())
}

fn check_run(directory: RunDirectory, fix: bool, diagnostics: &mut Diagnostics) -> Result<()> {
    let id = saved_runs::get_run_id(&directory).to_owned();
    // Skip a run that is in progress: its temporary files are not stale.
    let directory = match directory.acquire_lock() {
        Err(StoreError::Locked { .. }) => {
            diagnostics.report_ok(format!("{id} is running"));
            return Ok(());
        }
        directory => directory?,
    };
    let stale = directory.list_temporary_files()?;
    if !stale.is_empty() && fix {
        for path in &stale {
            fs::remove_file(path).map_err(|cause| StoreError::Write { path: path.clone(), cause })?;
        }
        diagnostics.report_fixed(format!("{id}: removed {}", pluralize(stale.len(), "temporary file")));
    } else if !stale.is_empty() {
        diagnostics
            .report_warning(format!("{id} has {}; --fix removes them", pluralize(stale.len(), "stale temporary file")));
    }

    let run = SavedRun::open(directory)?;
    let resume = format!("`cargo mira run --resume {id}`");
    let mut load_problems = run.outcome.problems.iter().filter(|problem| !run.meta.problems.contains(problem));
    match load_problems.next() {
        Some(corruption) if corruption.exit == Exit::Usage => {
            return Err(DoctorError::CorruptTrial { problem: corruption.message.clone(), run_id: id }.into());
        }
        Some(incomplete) => diagnostics.report_warning(format!("{id}: {}; go on with {resume}", incomplete.message)),
        None if run.meta.finished_unix.is_none() => {
            diagnostics.report_warning(format!("{id} never ended; end it with {resume}"))
        }
        None => {}
    }

    let mut missing = RunDirectory::REPORT_FILES.to_vec();
    missing.retain(|name| run.meta.finished_unix.is_some() && !run.directory.path().join(name).exists());
    if !missing.is_empty() && fix {
        output::save_reports(&run)?;
        diagnostics.report_fixed(format!("{id}: rendered {}", missing.join(" and ")));
    } else if !missing.is_empty() {
        diagnostics.report_warning(format!("{id} lacks {}; --fix renders that", missing.join(" and ")));
    }
    Ok(())
}
