//! The origin of the evals that run as tests: this executable, or a study in any language that `mira` launches.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use mira::Launch;
use mira::rules::{Gates, Plan};
use mira_protocol::text::sanitize_line;

use crate::args::Args;
use crate::suite::EvalSuite;
use crate::{HarnessError, TestTarget, output, report_exit_code, run, snapshot};

/// A study that runs in its own program, for the SDKs' test runner integrations.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct LaunchedStudy {
    /// The command that starts the study.
    pub launch: Launch,
    /// The directory in which runs are saved and pruned.
    pub runs_directory: PathBuf,
    /// Whether to print the list of tests and an empty line first, so that one process serves to list and to run.
    pub lists_first: bool,
    /// Whether to run only the tests that are named on stdin, one per line.
    pub reads_test_names: bool,
}

impl LaunchedStudy {
    /// Runs the study's cases as tests, with libtest's `arguments`.
    pub fn run_tests(&self, arguments: &[String]) -> ExitCode {
        let args = Args::parse_from([&self.launch.name].into_iter().chain(arguments));
        report_exit_code(run::run_tests(TestSource::Launched(self), &args))
    }
}

#[derive(Clone, Copy)]
pub enum TestSource<'a> {
    Executable(TestTarget),
    Launched(&'a LaunchedStudy),
}

impl TestSource<'_> {
    pub fn study_name(self) -> String {
        match self {
            Self::Executable(target) => target.study_name(),
            Self::Launched(study) => study.launch.name.clone(),
        }
    }

    /// Returns the names of the only tests to run, if another test runner selects them from those of `plan`.
    pub fn read_test_names(self, plan: &Plan, args: &Args, gates: &Gates) -> io::Result<Option<HashSet<String>>> {
        let Self::Launched(study) = self else { return Ok(None) };
        if study.lists_first {
            output::print_test_list(&EvalSuite::select(&mut plan.clone(), args, gates, None));
            println!();
        }
        study.reads_test_names.then(|| io::stdin().lines().collect()).transpose()
    }

    /// Does the work that needs the whole plan, before tests are selected from it.
    pub fn prepare_plan(self, plan: &mut Plan) -> Result<(), HarnessError> {
        if let Self::Executable(_) = self {
            return Ok(snapshot::mark_snapshots_referenced(plan)?);
        }
        // Tests are named after functions, but an SDK's eval may have no function, or share one with other evals.
        for info in plan.evals.iter_mut().map(|eval| &mut eval.info) {
            if let Some(origin) = &mut info.origin {
                origin.function = sanitize_line(&info.name).into_owned();
            }
        }
        Ok(())
    }
}
