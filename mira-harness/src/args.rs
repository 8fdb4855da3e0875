//! Parses libtest's command line and the related environment variables.
//!
//! Cargo passes the same arguments to every test target, so flags that have no effect here are still accepted.

use std::env;
use std::num::NonZeroUsize;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use libtest_mimic::{ColorSetting, FormatSetting};

/// Runs evals as tests. Without MIRA_LIVE=1, only sim, free targets and recordings run, and provider keys are withheld.
#[derive(Debug, Parser)]
#[command(args_override_self = true, long_about = None)]
pub struct Args {
    /// An eval function's path, or a substring of a test name or a case key
    pub filters: Vec<String>,
    /// Match filters exactly instead of by substring
    #[arg(long)]
    pub exact: bool,
    /// Skip the tests that match FILTER; may be repeated
    #[arg(long, value_name = "FILTER", allow_hyphen_values = true)]
    pub skip: Vec<String>,
    /// List the tests
    #[arg(long)]
    pub list: bool,
    /// Run only the ignored tests, to print the reasons
    #[arg(long)]
    pub ignored: bool,
    /// Accepted for compatibility; it does not enable paid targets
    #[arg(long, conflicts_with = "ignored")]
    include_ignored: bool,
    /// Print the evals' output immediately instead of capturing it
    #[arg(long, visible_alias = "nocapture")]
    pub no_capture: bool,
    /// Print the captured output even if all tests pass
    #[arg(long)]
    pub show_output: bool,
    /// Maximum number of concurrent trials [default: RUST_TEST_THREADS, or 8]
    #[arg(long, value_name = "N")]
    pub test_threads: Option<NonZeroUsize>,
    /// Start no new trial after the first failure
    #[arg(long)]
    pub fail_fast: bool,
    /// Run the cases in this process, as under a debugger
    #[arg(long)]
    pub force_run_in_process: bool,
    /// Print one character per test instead of one line
    #[arg(short, long)]
    quiet: bool,
    /// Output format
    #[arg(long, value_name = "pretty|terse|json", hide_possible_values = true)]
    format: Option<FormatSetting>,
    /// When to use color
    #[arg(long, value_name = "auto|always|never", hide_possible_values = true)]
    pub color: Option<ColorSetting>,
    /// Print the duration of each test
    #[arg(long, alias = "ensure-time")]
    pub report_time: bool,
    #[arg(long, hide = true)]
    bench: bool,
    #[arg(long, hide = true)]
    test: bool,
    #[arg(long, hide = true, alias = "exclude-should-panic")]
    shuffle: bool,
    #[arg(short = 'Z', long, hide = true, aliases = ["shuffle-seed", "logfile"])]
    unstable: Vec<String>,
}

impl Args {
    /// Parses the arguments and environment variables. Exits the process if any is invalid.
    pub fn parse_with_env() -> Self {
        let mut args = Self::parse();
        args.no_capture |= is_env_flag_set("RUST_TEST_NOCAPTURE");
        args.force_run_in_process |= is_env_flag_set("MIRA_IN_PROCESS");
        args.test_threads = args.test_threads.or_else(|| {
            let threads = env::var("RUST_TEST_THREADS").ok()?;
            let error_message = || format!("RUST_TEST_THREADS is {threads:?}; expected a positive integer");
            Some(
                threads
                    .parse()
                    .unwrap_or_else(|_| Self::command().error(ErrorKind::InvalidValue, error_message()).exit()),
            )
        });
        args
    }

    pub fn format(&self) -> FormatSetting {
        self.format.unwrap_or(if self.quiet { FormatSetting::Terse } else { FormatSetting::Pretty })
    }

    /// Returns whether only benchmarks are requested, as by `cargo bench`. This harness has none.
    pub fn is_bench_only(&self) -> bool {
        self.bench && !self.test
    }

    /// Returns the nextest run id, if nextest started this process to run a single test.
    pub fn get_nextest_run_id(&self) -> Option<String> {
        let [name] = &self.filters[..] else { return None };
        // A `cargo test` nested in another test inherits that test's environment variables.
        let is_current_test = env::var("NEXTEST_TEST_NAME").ok().is_none_or(|test_name| test_name == *name);
        env::var("NEXTEST_RUN_ID").ok().filter(|_| self.exact && !self.list && is_current_test)
    }
}

fn is_env_flag_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0")
}
