//! Report formats and output destinations.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{ArgMatches, FromArgMatches, ValueEnum};
use mira::store::{RunDirectory, SavedRun, StoreError, write_atomically};
use mira::{Exit, Verdict, report};
use mira_protocol::text::sanitize_line;

use crate::cli::Verbosity;
use crate::error::{CommandError, Result, WriteError};

#[derive(Debug, thiserror::Error)]
enum OutputError {
    #[error(
        "--group-by: no trial of the run {run_id} has the key `{key}`; regroup it with \
         `cargo mira report --group-by KEY`, where KEY is one of: {known_keys}"
    )]
    UnknownGroupKey { run_id: String, key: String, known_keys: String },
    #[error("--out: {} exists; name a new file, or append with `--out - >> FILE`", .0.display())]
    DatasetExists(PathBuf),
    #[error("cannot print the report: {0}")]
    Print(io::Error),
}

impl CommandError for OutputError {
    fn exit_code(&self) -> Exit {
        if matches!(self, Self::Print(_)) { Exit::Broken } else { Exit::Usage }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum ReportFormat {
    Json,
    Jsonl,
    Csv,
    Junit,
    #[value(alias = "markdown")]
    Md,
    Html,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    #[command(flatten)]
    destination: ReportDestination,
    /// Group the pass rate by `tag`, an axis, or a key of the sample's, target's or transcript's metadata
    #[arg(long, value_name = "KEY")]
    pub group_by: Option<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
struct DestinationArgs {
    /// Write a report in this format to --out, or to stdout by default
    #[arg(long)]
    format: Option<ReportFormat>,
    /// The report's output file; without --format, its extension determines the format
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(check_writable))]
    out: Option<PathBuf>,
}

/// `--format` and `--out`, with the format inferred during argument parsing, before any cost is incurred.
#[derive(Clone, Debug, Default)]
pub struct ReportDestination(DestinationArgs);

impl clap::Args for ReportDestination {
    fn augment_args(command: clap::Command) -> clap::Command {
        DestinationArgs::augment_args(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        DestinationArgs::augment_args_for_update(command)
    }
}

impl FromArgMatches for ReportDestination {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let mut args = DestinationArgs::from_arg_matches(matches)?;
        if let (None, Some(path)) = (args.format, &args.out) {
            args.format = Some(ReportFormat::from_extension(path).ok_or_else(|| {
                let message = format!(
                    "cannot infer a report format from --out {}; add --format (such as `--format json`), or use the \
                     extension .json, .jsonl, .csv, .xml, .md or .html",
                    sanitize_line(&path.to_string_lossy())
                );
                clap::Error::raw(clap::error::ErrorKind::InvalidValue, message)
            })?);
        }
        Ok(Self(args))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}

impl OutputArgs {
    /// Returns the path given to `--out`.
    pub fn get_output_file(&self) -> Option<&std::path::Path> {
        self.destination.get_output_file()
    }

    /// Prints the terminal summary of `run`, and writes the requested report.
    pub fn write_run_report(&self, run: &SavedRun, verbosity: Verbosity) -> Result<()> {
        self.write_outputs(
            |out| report::render_terminal(run, !verbosity.quiet, out),
            |format, out| match format {
                ReportFormat::Json => report::write_json(run, out),
                ReportFormat::Jsonl => report::write_jsonl(run, out),
                ReportFormat::Csv => report::write_csv(run, out),
                ReportFormat::Junit => report::write_junit(run, out),
                ReportFormat::Md => report::write_markdown(run, out),
                ReportFormat::Html => report::write_html(run, out),
            },
        )?;
        self.check_group_key(run)
    }

    /// Returns an error if `--group-by` names a key that no trial of `run` has. A transcript can supply the key, so
    /// this is known only after the run, and only if a trial was scored. A partition may lack a valid key.
    pub fn check_group_key(&self, run: &SavedRun) -> Result<()> {
        let rows = &run.outcome.rows;
        let scored_row = rows.iter().find(|row| matches!(row.verdict, Verdict::Pass | Verdict::Fail));
        let (Some(key), Some(row)) = (&self.group_by, scored_row) else { return Ok(()) };
        if run.meta.partition.is_some() || rows.iter().any(|row| row.has_group()) {
            return Ok(());
        }
        let result = run.read_result(row)?;
        let target_keys =
            run.meta.evals.iter().flat_map(|eval| &eval.targets).flat_map(|target| target.metadata.keys());
        let keys = result.params.keys().chain(result.metadata.keys()).chain(result.transcript.metadata.keys());
        let keys = keys.chain(target_keys).map(String::as_str).filter(|key| !key.starts_with("mira."));
        let keys: BTreeSet<_> = keys.chain(["eval", "target"]).chain(result.tags.first().map(|_| "tag")).collect();
        let known_keys = Vec::from_iter(keys).join(", ");
        Err(OutputError::UnknownGroupKey { run_id: run.meta.run_id.clone(), key: key.clone(), known_keys }.into())
    }

    /// Returns the requested report format, or `None` if no report was requested.
    pub fn format(&self) -> Option<ReportFormat> {
        self.destination.get_format()
    }

    /// See [`ReportDestination::write_outputs`].
    pub fn write_outputs(
        &self,
        terminal: impl FnOnce(&mut dyn Write) -> io::Result<()>,
        report: impl FnOnce(ReportFormat, &mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        self.destination.write_outputs(terminal, report)
    }
}

impl ReportDestination {
    pub fn get_format(&self) -> Option<ReportFormat> {
        self.0.format
    }

    pub fn get_output_file(&self) -> Option<&Path> {
        self.0.out.as_deref()
    }

    /// Calls `terminal` and `report` with their output streams. If the report uses stdout, `terminal` gets stderr.
    pub fn write_outputs(
        &self,
        terminal: impl FnOnce(&mut dyn Write) -> io::Result<()>,
        report: impl FnOnce(ReportFormat, &mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let Some(format) = self.0.format else { return write_to_stream(anstream::stdout(), terminal) };
        let Some(path) = self.0.out.as_ref().filter(|path| path.as_os_str() != "-") else {
            write_to_stream(anstream::stderr(), terminal)?;
            return write_to_stream(io::stdout().lock(), |out| report(format, out));
        };
        write_to_stream(anstream::stdout(), terminal)?;
        write_to_path(path, |out| report(format, out))
    }
}

impl ReportFormat {
    /// Returns `None` for an unknown extension. A path without one, such as `-`, gets JSON.
    fn from_extension(path: &Path) -> Option<Self> {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "" => Some(Self::Json),
            "xml" => Some(Self::Junit),
            "htm" => Some(Self::Html),
            "ndjson" => Some(Self::Jsonl),
            extension => Self::from_str(extension, false).ok(),
        }
    }
}

/// Checks that `--out` is writable during argument parsing, before any cost is incurred. Leaves no file behind.
fn check_writable(path: PathBuf) -> std::result::Result<PathBuf, String> {
    if path.is_dir() || path.as_os_str().to_string_lossy().ends_with(std::path::is_separator) {
        return Err("it is a directory; name a file".to_owned());
    }
    let probe = || match std::path::absolute(&path)?.ancestors().enumerate().find(|(_, ancestor)| ancestor.exists()) {
        Some((0, file)) if file.is_file() => File::options().append(true).open(file).map(drop),
        Some((1.., directory)) if path.as_os_str() != "-" => tempfile::tempfile_in(directory).map(drop),
        // Opening a pipe or a device could block, or signal EOF to its reader.
        _ => Ok(()),
    };
    probe().map_err(|error| format!("it cannot be written ({}); choose another path", error.kind()))?;
    Ok(path)
}

/// Writes the JSON and HTML reports, and the summary that `history` reads, to the run directory.
pub fn save_reports(run: &SavedRun) -> Result<()> {
    report::save_history_summary(run)?;
    let [json, html] = RunDirectory::REPORT_FILES.map(|name| run.directory.path().join(name));
    Ok(write_atomically(&html, |html| {
        write_atomically(&json, |json| report::write_json_and_html(run, json, html)).map_err(|error| match error {
            // Unwrap the cause, since the outer call adds the directory and the suggested fix.
            StoreError::Write { cause, .. } => cause,
            other => other.into(),
        })
    })?)
}

/// Writes to the file `path`, creating its directory, or to stdout if `path` is `-`.
pub fn write_to_path(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if path.as_os_str() == "-" {
        return write_to_stream(io::stdout().lock(), write);
    }
    let directory = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = directory.and_then(|()| write_buffered(File::create(path)?, write));
    written.map_err(|cause| WriteError { path: path.to_owned(), cause }.into())
}

/// Like [`write_to_path`], but never replaces a file, since datasets are edited by hand. `write` returns the number
/// of rows. No file remains if it fails or writes none.
pub fn write_new_dataset(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<usize>) -> Result<()> {
    let (is_new_file, mut row_count) = (path.as_os_str() != "-" && !path.exists(), 0);
    if path.as_os_str() != "-" && path.is_file() {
        return Err(OutputError::DatasetExists(path.to_owned()).into());
    }
    let written = write_to_path(path, |out| write(out).map(|count| row_count = count));
    if is_new_file && (written.is_err() || row_count == 0) {
        let _ = fs::remove_file(path);
    }
    written
}

/// Writes to a standard stream. A broken pipe (e.g. from `head`) is ignored, so it does not change the exit code.
pub fn write_to_stream(stream: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    match write_buffered(stream, write) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(OutputError::Print(error).into()),
        _ => Ok(()),
    }
}

fn write_buffered(stream: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut stream = BufWriter::with_capacity(64 << 10, stream);
    write(&mut stream)?;
    stream.flush()
}
