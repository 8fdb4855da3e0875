//! Selects the process in which cases run.
//!
//! By default this is a child process of the same executable, so a subject that exits, aborts or hangs fails one case
//! and cannot end the test run with success. Under a debugger, which follows only this process, cases run in-process.

use std::env;
use std::sync::Arc;

use dbg_breakpoint::{DebuggerPresence, is_debugger_present};
use mira::Launch;
use mira::LocalExecutor;
use mira::host::{HostOptions, withhold_keys_in_process};
use mira::protocol::{Mode, STUDY_FLAG, Settings};
use mira_runner::driver::StudySet;

use crate::HarnessError;
use crate::args::Args;
use crate::capture::CapturedOutput;
use crate::scope::LoadScope;
use crate::source::TestSource;

/// Loads the evals that `args` may select, with `settings`.
pub async fn start_study(
    target: TestSource<'_>,
    args: &Args,
    settings: Settings,
    captured_output: &CapturedOutput,
) -> Result<StudySet, HarnessError> {
    let scope = LoadScope::from_filters(args);
    let has_debugger = matches!(is_debugger_present(), Some(DebuggerPresence::Detected));
    // Tools parse `--list` output, so it must not contain anything that eval functions print.
    if (has_debugger || args.force_run_in_process) && !args.list && matches!(target, TestSource::Executable(_)) {
        let load_evals = || scope.create_loaders().map(|load| load()).collect();
        let evals = if settings.mode == Mode::Replay { withhold_keys_in_process(load_evals) } else { load_evals() };
        let executor = LocalExecutor::new(evals, settings);
        let listing = executor.listing();
        return Ok(StudySet::in_process(Arc::new(executor), listing));
    }
    let launch = match target {
        TestSource::Launched(study) => study.launch.clone(),
        TestSource::Executable(target) => {
            let (name, program) = (target.study_name(), env::current_exe()?.into());
            let args = [STUDY_FLAG].into_iter().chain(scope.to_args()).map(Into::into).collect();
            Launch { name, program, args, ..Launch::default() }.with_quiet_insta()
        }
    };
    let options = HostOptions { settings, events: false, listener: captured_output.create_listener(!args.no_capture) };
    Ok(StudySet::start(vec![launch], options).await?)
}
