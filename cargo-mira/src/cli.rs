//! Command-line parsing. The default subcommand is `run`.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{ColorChoice, CommandFactory, FromArgMatches, Parser, Subcommand};
use mira_protocol::command_name::{adapt_commands, get_command_name};
use mira_protocol::text::find_similar_names;

use crate::commands::{compare, completions, doctor, export, init, list, merge, report, run, score};

/// Commands of other tools, each with its equivalent. As filters they would match by accident, as `ls` does `tools`.
const FOREIGN_COMMANDS: [(&str, &str); 3] = [("ls", "list"), ("ps", "runs"), ("rm", "prune")];

/// Run, save, compare and report evals of models and agents.
#[derive(Debug, Parser)]
#[command(name = "cargo-mira", bin_name = "cargo mira", version, styles = clap_cargo::style::CLAP_STYLING)]
#[command(
    after_help = "With no command, `cargo mira [FILTER]...` is `cargo mira run`. A filter that selects a paid target needs `run`."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub verbosity: Verbosity,
    /// When to use color
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", help_heading = "Output")]
    pub color: ColorChoice,
}

#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Verbosity {
    /// Print only the matrix, the counts and the failures
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// Also print each retry, and the studies' events and logs
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    pub verbose: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Set up a Rust package, or a Python or TypeScript project, for evals
    Init(init::InitArgs),
    /// Run a study's cases as libtest does; only the SDKs start this
    #[command(hide = true)]
    Libtest(crate::commands::libtest::LibtestArgs),
    /// List the evals, and count the selected cases
    List(Box<list::ListArgs>),
    /// Run the selected cases, save them and report
    Run(Box<run::RunArgs>),
    /// Replay the affected evals whenever a file changes
    Watch(Box<crate::commands::watch::WatchArgs>),
    /// Show how behaviour differs between the recordings at a git ref and the working tree
    Diff(crate::commands::diff::DiffArgs),
    /// Print one case of a saved run: its input, steps, files and scores
    Show(crate::commands::show::ShowArgs),
    /// Compare two runs, targets or axis values
    Compare(Box<compare::CompareArgs>),
    /// Compare a judge with labels, and correct its pass rate
    Calibrate(Box<crate::commands::calibrate::CalibrateArgs>),
    /// Open a saved run in a browser
    View(crate::commands::view::ViewArgs),
    /// Render the report of a saved run, without starting a study
    Report(report::ReportArgs),
    /// Convert OpenTelemetry traces or ATIF trajectories to a dataset
    Import(crate::commands::import::ImportArgs),
    /// Write the trials of a saved run as ATIF trajectories, dataset rows or OpenTelemetry traces
    Export(export::ExportArgs),
    /// List the saved runs, newest first
    Runs,
    /// Show the pass rate, cost and latency over saved runs, and where they changed
    History(crate::commands::history::HistoryArgs),
    /// Delete older saved runs, except each branch's baseline
    Prune(crate::commands::prune::PruneArgs),
    /// Apply the current scorers to saved transcripts, as a new run
    Score(Box<score::ScoreArgs>),
    /// Merge the partitions of a run into a new run, and apply the gates
    Merge(merge::MergeArgs),
    /// Check the configuration, the studies and the saved runs
    Doctor(Box<doctor::DoctorArgs>),
    /// Serve the study that `--tasks` starts
    #[command(hide = true)]
    ServeTasks(crate::studies::TaskArgs),
    /// Serve a Python or TypeScript study; only the SDKs start this
    #[command(hide = true)]
    Sidecar(crate::commands::sidecar::SidecarArgs),
    /// Print a shell completion script for `mira`
    Completions(completions::CompletionsArgs),
}

impl Cli {
    /// Parses the arguments of `cargo mira`, `cargo-mira` or `mira`.
    pub fn from_args(mut args: Vec<OsString>) -> Self {
        if args.get(1).is_some_and(|first| first == "mira") {
            args.remove(1);
        }
        let command = Self::command();
        let is_command = |word: &OsString| word == "help" || command.find_subcommand(word).is_some();
        let is_top_level_flag = |word: &OsString| ["-h", "--help", "-V", "--version"].iter().any(|flag| word == flag);
        let is_global_argument = |word: &OsString| {
            let global =
                ["-q", "--quiet", "-v", "--verbose", "auto", "always", "never"].iter().any(|flag| word == flag);
            global || word.to_string_lossy().starts_with("--color")
        };
        let first = args.iter().skip(1).find(|word| !is_global_argument(word));
        if first.is_some_and(|word| is_command(word) || is_top_level_flag(word)) {
            return Self::parse_with_command_name(args);
        }
        let word = first.map(|word| word.to_string_lossy().into_owned()).filter(|word| !word.starts_with('-'));
        if let Some((alias, name)) = FOREIGN_COMMANDS.iter().find(|(alias, _)| word.as_deref() == Some(alias)) {
            let message = format!(
                "`{alias}` is not a command; did you mean `cargo mira {name}`? For a filter, use `cargo mira run {alias}`"
            );
            Self::command().error(ErrorKind::InvalidSubcommand, adapt_commands(&message)).exit();
        }
        args.insert(args.len().min(1), "run".into());
        let mut cli = Self::parse_with_command_name(args);
        if let Command::Run(run) = &mut cli.command {
            run.implicit_filter = word;
        }
        cli
    }

    /// Like `parse_from`, but the help and errors spell the command as the user types it.
    fn parse_with_command_name(args: Vec<OsString>) -> Self {
        let adapt_help = |command: clap::Command| match command.get_after_help().map(ToString::to_string) {
            Some(help) => command.after_help(adapt_commands(&help)),
            None => command,
        };
        let command = adapt_help(Self::command()).mut_subcommands(adapt_help).bin_name(get_command_name());
        Self::from_arg_matches(&command.get_matches_from(args)).unwrap_or_else(|error| error.exit())
    }

    /// Returns the subcommand that `word` may be a misspelling of. Unknown subcommands are parsed as filters.
    pub fn suggest_command(word: &str) -> Option<String> {
        let all = Self::command();
        find_similar_names(
            word,
            all.get_subcommands().filter(|command| !command.is_hide_set()).map(clap::Command::get_name),
        )
        .first()
        .map(|&name| name.to_owned())
    }
}
