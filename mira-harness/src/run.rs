//! The test binary's main flow: select tests, run them, save the results and print them.

use std::pin::pin;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;

use libtest_mimic::FormatSetting;
use mira::engine::{Options, StopReason, listen_for_interrupt};
use mira::protocol::Mode;
use mira::rules::{Gates, Plan};
use mira::{Exit, Launch};
use mira_protocol::Settings;
use mira_runner::config::Config;
use mira_runner::driver::{Driver, RunConfig, get_mode_from_env};

use crate::aggregator::TestAggregator;
use crate::args::Args;
use crate::capture::CapturedOutput;
use crate::output::{self, LibtestReporter};
use crate::save::TestRunStore;
use crate::source::TestSource;
use crate::suite::{EvalSuite, EvalTestKind};
use crate::test_status::TestStatusTracker;
use crate::{HarnessError, session, snapshot};

/// libtest's exit code for failure.
pub const FAILURE_EXIT_CODE: u8 = 101;

pub fn run_tests(target: TestSource<'_>, args: &Args) -> Result<ExitCode, HarnessError> {
    if args.is_bench_only() {
        return finish_without_running(args, &Plan::default(), &EvalSuite::default());
    }
    // The worker thread communicates with the study while this thread blocks on disk I/O.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let _context = runtime.enter();
    let project_config = Config::find(&std::env::current_dir()?)?;
    let config = build_run_config(args, &project_config);
    let settings = project_config.apply_prices(Settings { mode: config.mode, ..Settings::default() });
    let (captured_output, mut interrupt) = (CapturedOutput::default(), pin!(listen_for_interrupt()?));
    let started = runtime.block_on(async {
        tokio::select! {
            started = session::start_study(target, args, settings, &captured_output) => Some(started),
            () = &mut interrupt => None,
        }
    });
    let Some(study) = started.transpose()? else { return Ok(Exit::Interrupted.into()) };
    let gates = config.gates.clone();
    let mut driver = Driver::new(study, config);
    target.prepare_plan(&mut driver.plan)?;
    let test_names = target.read_test_names(&driver.plan, args, &gates)?;
    let suite = EvalSuite::select(&mut driver.plan, args, &gates, test_names);
    if !suite.tests.iter().any(|test| matches!(test.kind, EvalTestKind::Gate(_))) {
        driver.remove_gate_rules();
    }
    if args.list || suite.tests.is_empty() {
        let plan = std::mem::take(&mut driver.plan);
        runtime.block_on(driver.close())?;
        return finish_without_running(args, &plan, &suite);
    }

    let (store, meta) = TestRunStore::create(target, args, &mut driver)?;
    let run_argument = store.format_run_argument(&meta);
    let run = driver.prepare_run(meta, store);
    let (reporter, (updates, receiver)) = (LibtestReporter::new(args, run.plan(), &suite), mpsc::channel());
    let reporter_thread = thread::spawn(|| reporter.print_results(receiver));
    let tracker = TestStatusTracker::new(suite.tests.len(), args.get_nextest_run_id().is_some(), updates);
    let mut aggregator = TestAggregator::new(run.plan(), &suite, run_argument.clone(), tracker);
    let finished = runtime.block_on(run.run(interrupt, |plan, event| aggregator.handle_event(plan, event)));
    if finished.stop_reason == Some(StopReason::Interrupted) {
        eprintln!(
            "\ninterrupted; `{} report {run_argument}` shows what finished",
            mira_protocol::command_name::get_command_name()
        );
        // Exit immediately, or the reporter would show the remaining tests as failed.
        std::process::exit(Exit::Interrupted.code().into());
    }

    let only_snapshots_failed = aggregator.close(finished.stop_reason.as_ref());
    let all_tests_passed = reporter_thread.join().unwrap_or(Ok(false))?;
    let has_passed = finished.outcome.exit_status() == Exit::Success;
    if let Some(section) = captured_output.take_section().filter(|_| !all_tests_passed || args.show_output) {
        if args.format() == FormatSetting::Json { eprintln!("{section}") } else { println!("{section}") }
    }
    if !all_tests_passed && get_mode_from_env() == Mode::Replay {
        print_withheld_keys();
    }
    match finished.stop_reason {
        Some(stop_reason) if stop_reason != StopReason::FailedFast => Err(stop_reason.into()),
        None if only_snapshots_failed && !all_tests_passed && snapshot::is_run_by_cargo_insta() => {
            Ok(ExitCode::SUCCESS)
        }
        // Under nextest, a test can also fail merely because it cannot be shown as ignored.
        _ if has_passed && all_tests_passed => Ok(ExitCode::SUCCESS),
        _ if all_tests_passed => Err(HarnessError::Verdict(finished.outcome.collect_problems().swap_remove(0))),
        _ => Ok(FAILURE_EXIT_CODE.into()),
    }
}

/// Lists the tests for `--list`, or else prints the summary of an empty run.
fn finish_without_running(args: &Args, plan: &Plan, suite: &EvalSuite) -> Result<ExitCode, HarnessError> {
    // nextest would show a test that matched nothing as passed.
    if args.get_nextest_run_id().is_some() {
        return Err(HarnessError::TestNotFound(args.filters.concat()));
    }
    if args.list {
        output::print_test_list(suite);
    } else {
        LibtestReporter::new(args, plan, suite).print_results(mpsc::channel().1)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Explains a failure that a placeholder may have caused, such as an authentication error.
fn print_withheld_keys() {
    let names: Vec<_> = Launch::default().build_key_placeholders().into_keys().collect();
    if !names.is_empty() {
        eprintln!(
            "note: tests get a placeholder for {}; MIRA_PASS_ENV=NAME passes one key, and MIRA_LIVE=1 all",
            names.join(", ")
        );
    }
}

fn build_run_config(args: &Args, project_config: &Config) -> RunConfig {
    let (defaults, gates) =
        (Options::default(), Gates { configured: project_config.gates.clone(), ..Gates::default() });
    let options = Options {
        max_concurrent: args.test_threads.map_or(defaults.max_concurrent, usize::from),
        fail_fast: args.fail_fast.then(|| gates.clone()),
        target_timeouts: project_config.collect_timeouts(),
        ..defaults
    };
    let mut config = RunConfig { mode: get_mode_from_env(), options, gates, ..RunConfig::default() };
    project_config.apply_default_limits(&mut config);
    config
}
