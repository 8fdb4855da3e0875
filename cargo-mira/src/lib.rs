//! The `cargo mira` command. The library exists so that its two binaries share one `main`.

mod baseline;
mod cli;
mod commands;
mod config;
mod console;
mod error;
mod experiment;
mod file_changes;
mod gates;
mod hints;
mod install;
mod limits;
mod logging;
mod output;
mod partition;
mod project;
mod provenance;
mod run_context;
mod run_spec;
mod saved_runs;
mod selection;
mod session;
mod source_snapshot;
mod studies;

use std::process::ExitCode;

use cli::{Cli, Command};
use mira::Exit;

/// Runs the command with this process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::from_args(std::env::args_os().collect());
    console::set_color(cli.color);
    let exit = logging::init_logging().and_then(|()| dispatch_command(cli)).unwrap_or_else(|error| {
        console::print_error(&error);
        error.exit
    });
    exit.into()
}

fn dispatch_command(Cli { command, verbosity, .. }: Cli) -> error::Result<Exit> {
    match command {
        Command::Init(args) => commands::init::run(args),
        Command::Libtest(args) => commands::libtest::run(args),
        Command::List(args) => commands::list::run(*args, verbosity),
        Command::Run(args) => commands::run::run(*args, verbosity),
        Command::Watch(args) => commands::watch::run(*args, verbosity),
        Command::Diff(args) => commands::diff::run(args),
        Command::Import(args) => commands::import::run(args),
        Command::Export(args) => commands::export::run(args),
        Command::Show(args) => commands::show::run(args),
        Command::Compare(args) => commands::compare::run(*args, verbosity),
        Command::Calibrate(args) => commands::calibrate::run(*args, verbosity),
        Command::Runs => commands::runs::run(),
        Command::History(args) => commands::history::run(args, verbosity),
        Command::Prune(args) => commands::prune::run(args),
        Command::Score(args) => commands::score::run(*args, verbosity),
        Command::Merge(args) => commands::merge::run(args, verbosity),
        Command::Doctor(args) => commands::doctor::run(*args, verbosity),
        Command::ServeTasks(args) => args.serve(),
        Command::Sidecar(args) => commands::sidecar::run(args),
        Command::Completions(args) => commands::completions::run(args),
        Command::View(args) => commands::view::run(args),
        Command::Report(args) => commands::report::run(args, verbosity),
    }
}
