//! `cargo mira export`: the trials of a saved run as ATIF documents, dataset rows or OpenTelemetry traces.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mira::rules::Row;
use mira::store::{SavedRun, write_atomically};
use mira::{Exit, Trajectory, Verdict, report};
use mira_protocol::secrets;
use mira_protocol::text::pluralize;

use crate::console;
use crate::error::{CommandError, Result, WriteError};
use crate::output::{write_new_dataset, write_to_path};
use crate::project::Project;
use crate::saved_runs::{self, LATEST, RunSearchScope};

#[derive(Debug, clap::Args)]
pub struct ExportArgs {
    /// A run id or id prefix, a directory, a git branch, or `latest`
    #[arg(default_value = LATEST)]
    run: String,
    /// Only trials whose key contains this string
    filter: Option<String>,
    /// Only trials that failed
    #[arg(long)]
    failed: bool,
    /// An ATIF document per trial, a JSON Lines row per case, or an OTLP JSON trace per trial
    #[arg(long, default_value = "atif")]
    format: ExportFormat,
    /// The output file, for ATIF a directory, or `-` for one document per line on stdout
    /// [default: stdout; for ATIF, atif/ in the run directory]
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum ExportFormat {
    Atif,
    Dataset,
    Otlp,
}

#[derive(Debug, thiserror::Error)]
#[error("no trial of the run {run_id}{condition}; see `cargo mira report {run_id}`")]
struct NothingToExportError {
    run_id: String,
    condition: String,
}

impl CommandError for NothingToExportError {
    fn exit_code(&self) -> Exit {
        Exit::NothingSelected
    }
}

pub fn run(ExportArgs { run, filter, failed, format, out }: ExportArgs) -> Result<Exit> {
    let project = Project::find(None)?;
    let directory = saved_runs::find_run(&project, &run, RunSearchScope::Results)?;
    let meta = directory.read_meta()?;
    let run = SavedRun::read(directory, meta, filter.as_deref())?;
    let is_selected = |row: &&Row| if failed { row.verdict == Verdict::Fail } else { row.verdict != Verdict::Skip };
    let rows: Vec<_> = run.outcome.rows.iter().filter(is_selected).collect();
    if rows.is_empty() {
        let matching = filter.map(|filter| format!(" matches `{filter}` and")).unwrap_or_default();
        let condition = matching + if failed { " failed" } else { " ran" };
        return Err(NothingToExportError { run_id: run.meta.run_id, condition }.into());
    }
    for problem in &run.outcome.problems {
        console::print_note(format!("warning: {problem}"));
    }
    let path = out
        .unwrap_or_else(|| if format == ExportFormat::Atif { run.directory.path().join("atif") } else { "-".into() });
    let (is_stdout, mut description) = (path.as_os_str() == "-", pluralize(rows.len(), "trial"));
    match format {
        ExportFormat::Atif if is_stdout => write_to_path(&path, |out| write_atif_lines(&run, &rows, out))?,
        ExportFormat::Atif => write_atif_files(&run, &rows, &path)?,
        ExportFormat::Otlp => write_to_path(&path, |out| report::write_otlp_traces(&run, &rows, out))?,
        ExportFormat::Dataset => write_new_dataset(&path, |out| {
            report::write_dataset_rows(&run, &rows, out).inspect(|count| description = pluralize(*count, "case"))
        })?,
    }
    if !is_stdout {
        console::print_note(format!("exported {description} to {}", saved_runs::format_path(&project, &path)));
    }
    Ok(Exit::Success)
}

fn write_atif_lines(run: &SavedRun, rows: &[&Row], out: &mut dyn Write) -> io::Result<()> {
    rows.iter().try_for_each(|row| {
        writeln!(out, "{}", secrets::to_json(&Trajectory::from_result(&run.read_full_result(row)?)))
    })
}

fn write_atif_files(run: &SavedRun, rows: &[&Row], directory: &Path) -> Result<()> {
    std::fs::create_dir_all(directory).map_err(|cause| WriteError { path: directory.to_owned(), cause })?;
    for row in rows {
        let document = secrets::to_json_pretty(&Trajectory::from_result(&run.read_full_result(row)?));
        // ATIF tools find documents in a directory by this suffix.
        write_atomically(&directory.join(format!("{}.trajectory.json", row.directory_name)), |out| {
            writeln!(out, "{document}")
        })?;
    }
    Ok(())
}
