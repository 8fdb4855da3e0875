//! Prints libtest's JSON events without delay, since editors time a test from its `started` event.

use std::io::{self, Write};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{LibtestReporter, TestCounts, TestResult, TestUpdate};

/// Maximum number of failure messages in an eval function's event. Further failures are listed by name.
const MAX_DETAILED_FAILURES: usize = 10;

/// The aggregated results of one eval function's tests.
#[derive(Clone, Default)]
struct FunctionResults {
    start_time: Option<Instant>,
    remaining_tests: usize,
    totals: TestCounts,
    failures: String,
    ignore_reason: String,
}

pub fn print_results(reporter: &LibtestReporter, updates: Receiver<TestUpdate>) -> io::Result<bool> {
    let (suite_start_time, mut totals) = (Instant::now(), TestCounts::default());
    let mut functions = vec![FunctionResults::default(); reporter.functions.len()];
    reporter.tests.iter().for_each(|(_, function)| functions[*function].remaining_tests += 1);
    writeln!(io::stdout(), r#"{{ "type": "suite", "event": "started", "test_count": {} }}"#, reporter.tests.len())?;
    for update in updates {
        let (TestUpdate::Started(test) | TestUpdate::Ended(test, ..)) = update;
        let (name, index) = &reporter.tests[test];
        let (function, path) = (&mut functions[*index], &reporter.functions[*index]);
        if reporter.report_functions && function.start_time.is_none() {
            function.start_time = Some(Instant::now());
            print_started_event(path)?;
        }
        let TestUpdate::Ended(_, test_result, duration) = update else {
            print_started_event(name)?;
            continue;
        };
        totals.add(&test_result);
        print_result_event(name, &test_result, duration)?;
        if let Some(start_time) = function.start_time
            && let Some(test_result) = function.add_result(name, test_result)
        {
            print_result_event(path, &test_result, start_time.elapsed())?;
        }
    }
    let TestCounts { passed, failed, ignored } = totals;
    let success = passed + ignored == reporter.tests.len();
    writeln!(
        io::stdout(),
        r#"{{ "type": "suite", "event": "{}", "passed": {passed}, "failed": {failed}, "ignored": {ignored}, "measured": 0, "filtered_out": {}, "exec_time": {} }}"#,
        if success { "ok" } else { "failed" },
        reporter.filtered_out,
        suite_start_time.elapsed().as_secs_f64()
    )?;
    Ok(success)
}

impl FunctionResults {
    /// Records a test's result. Returns the function's overall result if this was its last test.
    fn add_result(&mut self, name: &str, test_result: TestResult) -> Option<TestResult> {
        self.totals.add(&test_result);
        self.remaining_tests -= 1;
        match test_result {
            TestResult::Passed => {}
            TestResult::Failed(_) if self.totals.failed > MAX_DETAILED_FAILURES => {
                self.failures += &format!("{name} failed\n")
            }
            TestResult::Failed(message) => self.failures += &format!("---- {name} ----\n{message}\n\n"),
            TestResult::Ignored(reason) => self.ignore_reason = reason,
        }
        (self.remaining_tests == 0).then(|| match self.totals {
            TestCounts { failed: 1.., .. } => TestResult::Failed(self.failures.trim_end().to_owned()),
            TestCounts { passed: 1.., .. } => TestResult::Passed,
            _ => TestResult::Ignored(self.ignore_reason.clone()),
        })
    }
}

fn print_started_event(name: &str) -> io::Result<()> {
    writeln!(io::stdout(), r#"{{ "type": "test", "event": "started", "name": {} }}"#, Value::from(name))
}

fn print_result_event(name: &str, test_result: &TestResult, duration: Duration) -> io::Result<()> {
    let time = format!(r#""exec_time": {}"#, duration.as_secs_f64());
    let (event, fields) = match test_result {
        TestResult::Passed => ("ok", time),
        TestResult::Failed(message) => {
            ("failed", format!(r#"{time}, "stdout": {}"#, Value::from(format!("{message}\n"))))
        }
        TestResult::Ignored(reason) => ("ignored", format!(r#""message": {}"#, Value::from(reason.as_str()))),
    };
    writeln!(io::stdout(), r#"{{ "type": "test", "name": {}, "event": "{event}", {fields} }}"#, Value::from(name))
}
