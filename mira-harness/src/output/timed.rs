//! Prints libtest's `--report-time` format, which libtest-mimic does not support.

use std::io::{self, Write};
use std::sync::mpsc::Receiver;
use std::time::Instant;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use libtest_mimic::ColorSetting;
use mira_protocol::text::pluralize;

use super::{LibtestReporter, TestCounts, TestResult, TestUpdate};

const GREEN: Style = AnsiColor::Green.on_default();
const RED: Style = AnsiColor::Red.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();

pub fn print_results(reporter: &LibtestReporter, updates: Receiver<TestUpdate>) -> io::Result<bool> {
    let choice = match reporter.color.unwrap_or_default() {
        ColorSetting::Auto => ColorChoice::Auto,
        ColorSetting::Always => ColorChoice::Always,
        ColorSetting::Never => ColorChoice::Never,
    };
    let mut out = AutoStream::new(io::stdout(), choice);
    let (start_time, mut totals, mut failures) = (Instant::now(), TestCounts::default(), Vec::new());
    writeln!(out, "\nrunning {}", pluralize(reporter.tests.len(), "test"))?;
    for update in updates {
        let TestUpdate::Ended(test, test_result, duration) = update else { continue };
        let (name, seconds) = (&reporter.tests[test].0, duration.as_secs_f64());
        totals.add(&test_result);
        match test_result {
            TestResult::Passed => writeln!(out, "test {name} ... {GREEN}ok{GREEN:#} <{seconds:.3}s>")?,
            TestResult::Ignored(reason) => writeln!(out, "test {name} ... {YELLOW}ignored ({reason}){YELLOW:#}")?,
            TestResult::Failed(message) => {
                writeln!(out, "test {name} ... {RED}FAILED{RED:#} <{seconds:.3}s>")?;
                failures.push((name, message));
            }
        }
    }
    if !failures.is_empty() {
        writeln!(out, "\nfailures:\n")?;
        failures.iter().try_for_each(|(name, message)| writeln!(out, "---- {name} ----\n{message}\n"))?;
        writeln!(out, "\nfailures:")?;
        failures.iter().try_for_each(|(name, _)| writeln!(out, "    {name}"))?;
    }
    let TestCounts { passed, failed, ignored } = totals;
    let success = passed + ignored == reporter.tests.len();
    let (style, status) = if success { (GREEN, "ok") } else { (RED, "FAILED") };
    writeln!(
        out,
        "\ntest result: {style}{status}{style:#}. {passed} passed; {failed} failed; {ignored} ignored; 0 measured; \
         {} filtered out; finished in {:.2}s\n",
        reporter.filtered_out,
        start_time.elapsed().as_secs_f64()
    )?;
    Ok(success)
}
