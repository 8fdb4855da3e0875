//! `cargo mira view`: opens the HTML report of a saved run in a browser.

mod live_server;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use mira::store::{RunDirectory, SavedRun, write_atomically};
use mira::{Exit, report};
use mira_protocol::text::sanitize_line;

use self::live_server::LiveServer;
use crate::error::Result;
use crate::project::Project;
use crate::saved_runs::{self, LATEST, RunSearchScope};
use crate::{console, output};

#[derive(Debug, clap::Args)]
pub struct ViewArgs {
    /// A run id or id prefix, a directory, a git branch, or `latest`
    #[arg(default_value = LATEST)]
    run: String,
    /// Print the report's path or URL without opening it in $BROWSER or the default browser
    #[arg(long)]
    no_open: bool,
    /// Follow a run in progress, by serving its page on 127.0.0.1 until interrupted
    #[arg(long)]
    live: bool,
}

pub fn run(args: ViewArgs) -> Result<Exit> {
    let directory = saved_runs::find_run(&Project::find(None)?, &args.run, RunSearchScope::ResultsAndTests)?;
    if args.live {
        let (run_id, is_running) = (directory.read_meta()?.run_id, directory.is_live());
        let server = LiveServer::bind(directory)?;
        let state = if is_running { "following" } else { "no process is writing" };
        console::print_note(format!("{state} the run {run_id}; press Ctrl-C to stop the server"));
        show_location(server.url.as_ref(), &args)?;
        match server.serve()? {}
    }
    let [_, page] = RunDirectory::REPORT_FILES.map(|name| directory.path().join(name));
    if directory.read_meta()?.finished_unix.is_none() || !is_up_to_date(&page, &directory).unwrap_or(false) {
        let run = SavedRun::open(directory)?;
        write_atomically(&page, |out| report::write_html(&run, out))?;
    }
    show_location(std::path::absolute(&page).unwrap_or(page).as_os_str(), &args)?;
    Ok(Exit::Success)
}

/// Prints the path or URL `location`, and opens it unless `--no-open` is set.
fn show_location(location: &OsStr, args: &ViewArgs) -> Result<()> {
    output::write_to_stream(io::stdout(), |out| writeln!(out, "{}", sanitize_line(&location.to_string_lossy())))?;
    if !args.no_open
        && let Err(error) = open_in_browser(location)
    {
        console::print_note(format!("no browser could be started ({error}); open that location manually"));
    }
    Ok(())
}

/// Returns whether `page` was written by the current viewer version, after the run was last modified.
fn is_up_to_date(page: &Path, directory: &RunDirectory) -> io::Result<bool> {
    let written = fs::metadata(page)?.modified()?;
    for entry in fs::read_dir(directory.path())? {
        let entry = entry?;
        if !RunDirectory::REPORT_FILES.iter().chain(&[report::SUMMARY_FILE]).any(|name| entry.file_name() == *name)
            && entry.metadata()?.modified()? > written
        {
            return Ok(false);
        }
    }
    Ok(report::is_current_html(File::open(page)?))
}

fn open_in_browser(location: &OsStr) -> io::Result<()> {
    match std::env::var("BROWSER") {
        Ok(browser) if !browser.is_empty() => open::with_detached(location, browser),
        _ => open::that_detached(location),
    }
}
