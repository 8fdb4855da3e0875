//! `cargo mira watch`: reruns the affected studies whenever a project file changes.

mod file_watcher;

use std::sync::mpsc::{self, Receiver};
use std::time::SystemTime;

use mira::Exit;
use mira::engine::listen_for_interrupt;

use self::file_watcher::FileWatcher;
use super::run::{self, RunArgs};
use crate::cli::Verbosity;
use crate::error::{CommandError, Result};
use crate::file_changes::FileChanges;
use crate::project::Project;
use crate::{console, saved_runs};

#[derive(Debug, clap::Args)]
pub struct WatchArgs {
    /// Call the models and tools on each change, which costs money [default: replay the recordings]
    #[arg(long, conflicts_with_all = ["record", "replay", "dry_run"], help_heading = "How")]
    live: bool,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(Debug, thiserror::Error)]
enum WatchError {
    #[error("`watch` starts a new run on each change; omit --resume, --failed, --execute-only and --experiment")]
    UnsupportedFlag,
    #[error("cannot install the signal handler: {0}")]
    Signal(#[from] std::io::Error),
}

impl CommandError for WatchError {}

pub fn run(WatchArgs { live, run: mut args }: WatchArgs, verbosity: Verbosity) -> Result<Exit> {
    if args.resume.is_some() || args.failed.is_some() || args.artifacts.is_some() || args.experiment.is_some() {
        return Err(WatchError::UnsupportedFlag.into());
    }
    let is_free = !live && args.default_to_replay();
    // Only paid runs are saved; a replay on each change would fill the results directory.
    args.end.no_save |= is_free;
    let project = Project::find(args.studies.manifest_path.as_deref())?;
    let output_file = args.end.output.get_output_file().and_then(|path| std::path::absolute(path).ok());
    let mut watcher =
        FileWatcher::new(project.root()?, [project.results_dir()?].into_iter().chain(output_file).collect());
    let interrupt = spawn_interrupt_listener().map_err(WatchError::Signal)?;
    loop {
        let is_complete = match run::run(args.clone(), verbosity) {
            Ok(exit) => matches!(exit, Exit::Success | Exit::Failed),
            Err(error) => {
                console::print_error(&error);
                false
            }
        };
        // A file that a paid run wrote must not start another paid run.
        watcher.finish_run(is_free);
        console::print_note("\nwatching for changes; press Ctrl-C to stop");
        let Some(paths) = watcher.wait_for_changes(&interrupt) else { return Ok(Exit::Interrupted) };
        let others = if paths.len() > 1 { format!(" and {} more", paths.len() - 1) } else { String::new() };
        console::print_note(format!("\nchanged: {}{others}", saved_runs::format_path(&project, &paths[0])));
        // After an error, earlier changes are still untested. A selection may match only an unaffected study.
        let can_narrow = is_complete && args.selection.resolve_selection(&project.config)? == Default::default();
        args.changes = can_narrow.then(|| FileChanges { paths, detected_at: SystemTime::now() });
    }
}

/// Returns a receiver of Ctrl-C and SIGTERM. A run installs handlers that outlive it, so the default action is lost.
fn spawn_interrupt_listener() -> std::io::Result<Receiver<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let signal = runtime.block_on(async { listen_for_interrupt() })?;
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        runtime.block_on(signal);
        let _ = sender.send(());
    });
    Ok(receiver)
}
