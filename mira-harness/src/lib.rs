//! Runs Mira evals under `cargo test`, nextest and editors.
//!
//! Set `harness = false` on a test target and end its file with [`main!`]. Each case of each `#[eval]` function is
//! then a test, and `cargo mira` runs the same binary as a study. [`snapshot()`] stores transcripts as insta snapshots.

mod aggregator;
mod args;
mod capture;
mod filter;
mod message;
mod names;
mod output;
mod run;
mod save;
mod scope;
mod session;
mod snapshot;
mod source;
mod suite;
mod test_status;

use std::process::ExitCode;

use mira::protocol::{STUDY_FLAG, STUDY_MARKER};

#[doc(hidden)]
pub use insta;
#[doc(hidden)]
pub use mira_derive::require_custom_harness;
pub use snapshot::{Snapshot, snapshot};
#[doc(hidden)]
pub use source::LaunchedStudy;

/// Defines the `main` of a test target that has `harness = false`.
///
/// ```no_run
/// use mira::scorer::contains;
/// use mira::{Eval, Transcript, eval, subject_fn};
///
/// #[eval]
/// fn greet() -> Eval {
///     Eval::new("greet")
///         .sample("hi", "What is six times seven?")
///         .subject(subject_fn(|_, _| async { Transcript::response("42") }))
///         .scorer(contains("42"))
///         .build()
/// }
///
/// mira_harness::main!();
/// ```
#[macro_export]
macro_rules! main {
    () => {
        fn main() -> ::std::process::ExitCode {
            $crate::TestTarget {
                package: ::core::env!("CARGO_PKG_NAME"),
                name: ::core::env!("CARGO_CRATE_NAME"),
                manifest_dir: ::core::env!("CARGO_MANIFEST_DIR"),
                // Expanded here, because insta takes the workspace and the source file from the call site.
                assert_snapshot: |name, text| $crate::insta::assert_snapshot!(name, text),
            }
            .main()
        }

        $crate::require_custom_harness!();
    };
}

/// The test target that calls [`main!`].
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct TestTarget {
    /// The Cargo package name.
    pub package: &'static str,
    /// The test target's crate name.
    pub name: &'static str,
    /// The package's manifest directory at compile time.
    pub manifest_dir: &'static str,
    /// Asserts that a text matches the insta snapshot of a name.
    pub assert_snapshot: fn(&str, &str),
}

impl TestTarget {
    /// Serves the evals as a study if the first argument is `STUDY_FLAG`, and otherwise runs them as tests.
    pub fn main(self) -> ExitCode {
        std::hint::black_box(STUDY_MARKER);
        mira::__private::run_mcp_wrapper_if_requested();
        snapshot::set_test_target(self.name, self.assert_snapshot);
        let mut args = std::env::args_os().skip(1);
        let result = if args.next().is_some_and(|first| first == STUDY_FLAG) {
            let scope = scope::LoadScope::from_args(args);
            let served = scope.build_study().named(self.study_name()).serve_blocking();
            served.map(|()| ExitCode::SUCCESS).map_err(HarnessError::from)
        } else {
            run::run_tests(source::TestSource::Executable(self), &args::Args::parse_with_env())
        };
        report_exit_code(result)
    }

    fn study_name(self) -> String {
        format!("{}/{}", self.package, self.name)
    }
}

/// Returns the exit code of `result`, after printing its error if it has one.
fn report_exit_code(result: Result<ExitCode, HarnessError>) -> ExitCode {
    result.unwrap_or_else(|error| {
        eprintln!("error: {}", mira_protocol::text::sanitize_text(&error.to_string()));
        run::FAILURE_EXIT_CODE.into()
    })
}

/// An error that prevents tests from running.
#[derive(Debug, thiserror::Error)]
enum HarnessError {
    #[error(transparent)]
    Config(#[from] mira_runner::config::ConfigError),
    #[error(transparent)]
    Driver(#[from] mira_runner::driver::DriverError),
    #[error("{0}")]
    Verdict(mira::rules::Problem),
    #[error(transparent)]
    Study(#[from] mira::host::StudyError),
    #[error("the run cannot be saved: {0}")]
    Store(#[from] mira::store::StoreError),
    #[error(transparent)]
    Stop(#[from] mira::engine::StopReason),
    #[error(
        "nextest listed `{0}`, but no test has that name in this process; use sample ids that are stable across processes"
    )]
    TestNotFound(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
