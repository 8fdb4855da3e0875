//! Prints results in libtest's formats. libtest-mimic handles all formats except those with per-test durations.

mod json;
mod timed;

use std::io;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use libtest_mimic::{Arguments, ColorSetting, Completion, FormatSetting, Trial};
use mira::rules::Plan;

use crate::args::Args;
use crate::suite::{EvalSuite, get_function_path};

/// A state change of a test, identified by its index in the suite. Each test starts once and then ends once.
pub enum TestUpdate {
    Started(usize),
    Ended(usize, TestResult, Duration),
}

#[derive(Clone)]
pub enum TestResult {
    Passed,
    Failed(String),
    Ignored(String),
}

/// The number of tests with each result.
#[derive(Clone, Copy, Default)]
struct TestCounts {
    passed: usize,
    failed: usize,
    ignored: usize,
}

impl TestCounts {
    fn add(&mut self, test_result: &TestResult) {
        match test_result {
            TestResult::Passed => self.passed += 1,
            TestResult::Failed(_) => self.failed += 1,
            TestResult::Ignored(_) => self.ignored += 1,
        }
    }
}

pub fn print_test_list(suite: &EvalSuite) {
    let trials = suite.tests.iter().map(|test| Trial::test(&test.name, || unreachable!("a listing runs nothing")));
    let _ = libtest_mimic::run(&Arguments { list: true, ..Arguments::default() }, trials.collect());
}

/// The list of tests and the output options.
pub struct LibtestReporter {
    /// Each test's name, and its index in `functions`.
    tests: Vec<(String, usize)>,
    functions: Vec<String>,
    filtered_out: usize,
    format: FormatSetting,
    color: Option<ColorSetting>,
    report_time: bool,
    /// Whether to emit events for eval functions too. rust-analyzer's test explorer, the only client that requests
    /// JSON without capture, knows only the functions.
    report_functions: bool,
}

impl LibtestReporter {
    pub fn new(args: &Args, plan: &Plan, suite: &EvalSuite) -> Self {
        Self {
            tests: suite.tests.iter().map(|test| (test.name.clone(), test.eval)).collect(),
            functions: plan.evals.iter().map(|eval| get_function_path(&eval.info).to_owned()).collect(),
            filtered_out: suite.filtered_out,
            format: args.format(),
            color: args.color,
            report_time: args.report_time,
            report_functions: args.no_capture,
        }
    }

    /// Prints each test as its updates arrive. Returns whether no test failed.
    pub fn print_results(self, updates: Receiver<TestUpdate>) -> io::Result<bool> {
        match self.format {
            FormatSetting::Json => json::print_results(&self, updates),
            FormatSetting::Pretty if self.report_time => timed::print_results(&self, updates),
            _ => Ok(self.print_with_libtest_mimic(updates)),
        }
    }

    /// The engine runs independently and each libtest-mimic trial only waits for a result, so one thread is enough.
    fn print_with_libtest_mimic(self, updates: Receiver<TestUpdate>) -> bool {
        let buffer = Arc::new(Mutex::new(ResultBuffer { updates, results: vec![None; self.tests.len()] }));
        let selected = self.tests.into_iter().enumerate().map(|(index, (name, _))| {
            let buffer = buffer.clone();
            Trial::ignorable_test(name, move || {
                match buffer.lock().unwrap_or_else(PoisonError::into_inner).wait_for_result(index) {
                    TestResult::Passed => Ok(Completion::Completed),
                    TestResult::Failed(message) => Err(message.into()),
                    TestResult::Ignored(reason) => Ok(Completion::ignored_with(reason)),
                }
            })
        });
        // libtest-mimic counts only tests that it filters out itself, so add an unnamed, skipped trial for each.
        let filtered_out = (0..self.filtered_out).map(|_| Trial::test("", || unreachable!("it is skipped")));
        let arguments = Arguments {
            skip: vec![String::new()],
            exact: true,
            test_threads: Some(1),
            format: Some(self.format),
            color: self.color,
            ..Arguments::default()
        };
        !libtest_mimic::run(&arguments, selected.chain(filtered_out).collect()).has_failed()
    }
}

/// Buffers test results that arrive out of order.
struct ResultBuffer {
    updates: Receiver<TestUpdate>,
    results: Vec<Option<TestResult>>,
}

impl ResultBuffer {
    fn wait_for_result(&mut self, test: usize) -> TestResult {
        loop {
            if let Some(test_result) = self.results[test].take() {
                return test_result;
            }
            match self.updates.recv() {
                Ok(TestUpdate::Started(_)) => {}
                Ok(TestUpdate::Ended(test, test_result, _)) => self.results[test] = Some(test_result),
                Err(_) => return TestResult::Failed("the run ended without its result".to_owned()),
            }
        }
    }
}
