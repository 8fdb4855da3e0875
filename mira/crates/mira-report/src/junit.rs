//! JUnit XML: a suite for each eval on each target, and a test case for each case.
//!
//! CI systems fail on any `<failure>` or `<error>`, so the report has one exactly when the run's exit code is not 0.
//! A failure that a gate tolerates is therefore `<skipped>`, with its cause, as are N/A and skipped cases.

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::causes::{collect_case_causes, collect_run_level_problems, summarize_causes};
use mira_protocol::key::params_suffix;
use mira_protocol::text::{sanitize_line, sanitize_text, truncate_text};
use mira_runner::rules::{CaseOutcome, Cell, Outcome, Problem};
use mira_runner::rules::{Exit, Verdict};
use mira_runner::store::SavedRun;

const MAX_CAUSE_LENGTH: usize = 4_000;
const PROBLEM_SUITE_NAME: &str = "mira";

type XmlWriter<'a> = Writer<&'a mut dyn Write>;

/// The number of test cases in a suite, in total and by status.
#[derive(Clone, Copy, Default)]
struct SuiteCounts {
    tests: usize,
    skipped: usize,
    failures: usize,
    errors: usize,
}

/// The child element of a test case that did not pass.
struct TestStatus {
    element: &'static str,
    kind: &'static str,
    message_prefix: &'static str,
    causes: Vec<String>,
}

/// Writes the JUnit report of `run`. Problems other than failed cases are in a final suite named `mira`.
pub fn write_junit(run: &SavedRun, out: &mut dyn Write) -> io::Result<()> {
    let (outcome, problems) = (&run.outcome, collect_run_level_problems(run));
    let cell_counts: Vec<_> = outcome.cells.iter().map(|cell| SuiteCounts::from_cell(outcome, cell)).collect();
    let problem_counts = SuiteCounts::from_problems(&problems);
    let total_counts = cell_counts.iter().fold(problem_counts, SuiteCounts::add_counts);

    let mut writer = Writer::new_with_indent(out, ' ', 4);
    writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    write_element(&mut writer, "testsuites", total_counts.build_attributes(&run.meta.study), |writer| {
        outcome.cells.iter().zip(cell_counts).try_for_each(|(cell, counts)| write_cell(writer, run, cell, counts))?;
        if problems.is_empty() {
            return Ok(());
        }
        write_element(writer, "testsuite", problem_counts.build_attributes(PROBLEM_SUITE_NAME), |writer| {
            problems.iter().try_for_each(|problem| write_problem(writer, problem))
        })
    })?;
    writeln!(writer.into_inner())
}

impl SuiteCounts {
    fn from_cell(outcome: &Outcome, cell: &Cell) -> Self {
        let (tests, failures) =
            (cell.cases.total(), if tolerates_failures(outcome, cell) { 0 } else { cell.cases.failed });
        Self { tests, skipped: tests - cell.cases.passed - failures, failures, errors: 0 }
    }

    fn from_problems(problems: &[Problem]) -> Self {
        let failures = problems.iter().filter(|problem| problem.exit == Exit::Failed).count();
        Self { tests: problems.len(), skipped: 0, failures, errors: problems.len() - failures }
    }

    fn add_counts(self, other: &Self) -> Self {
        Self {
            tests: self.tests + other.tests,
            skipped: self.skipped + other.skipped,
            failures: self.failures + other.failures,
            errors: self.errors + other.errors,
        }
    }

    fn build_attributes(self, name: &str) -> Vec<(&'static str, String)> {
        let counts =
            [("tests", self.tests), ("skipped", self.skipped), ("failures", self.failures), ("errors", self.errors)];
        [("name", sanitize_name(name))].into_iter().chain(counts.map(|(key, count)| (key, count.to_string()))).collect()
    }
}

/// Returns whether the run can succeed despite the failed cases of `cell`.
fn tolerates_failures(outcome: &Outcome, cell: &Cell) -> bool {
    let mut baseline_problems = outcome.baseline.iter().flat_map(|baseline| &baseline.objections);
    cell.get_failure_reason().is_none() && !baseline_problems.any(|problem| problem.exit == Exit::Failed)
}

fn write_cell(writer: &mut XmlWriter, run: &SavedRun, cell: &Cell, counts: SuiteCounts) -> io::Result<()> {
    let (outcome, is_tolerated) = (&run.outcome, tolerates_failures(&run.outcome, cell));
    let mut cases = cell.case_indexes.iter().map(|index| &outcome.cases[*index]);
    let mut attributes = counts.build_attributes(&format!("{}@{}", cell.eval, cell.target));
    attributes.push(("time", format_total_seconds(outcome, cases.clone())));
    write_element(writer, "testsuite", attributes, |writer| {
        cases.try_for_each(|case| write_case(writer, run, case, is_tolerated))
    })
}

fn write_case(writer: &mut XmlWriter, run: &SavedRun, case: &CaseOutcome, is_tolerated: bool) -> io::Result<()> {
    let row = &run.outcome.rows[case.rows.start];
    let attributes = vec![
        ("name", sanitize_name(&format!("{}@{}{}", row.sample, row.target, params_suffix(&row.params)))),
        ("classname", sanitize_name(&row.eval)),
        ("time", format_total_seconds(&run.outcome, [case])),
    ];
    let (element, kind, message_prefix) = match case.verdict {
        Verdict::Pass => {
            return writer
                .create_element("testcase")
                .with_attributes(borrow_pairs(&attributes))
                .write_empty()
                .map(drop);
        }
        Verdict::Fail if is_tolerated => ("skipped", "tolerated", "failed, within the gate: "),
        Verdict::Fail => ("failure", "failed", ""),
        Verdict::Na => ("skipped", "n/a", "n/a: "),
        Verdict::Skip => ("skipped", "skipped", ""),
    };
    let status = TestStatus { element, kind, message_prefix, causes: collect_case_causes(run, case)? };
    write_element(writer, "testcase", attributes, |writer| write_status(writer, &status))
}

fn write_problem(writer: &mut XmlWriter, problem: &Problem) -> io::Result<()> {
    let (element, kind) = match problem.exit {
        Exit::Failed => ("failure", "gate"),
        Exit::Inconclusive => ("error", "inconclusive"),
        _ => ("error", "error"),
    };
    let status = TestStatus { element, kind, message_prefix: "", causes: vec![problem.message.clone()] };
    let attributes = vec![("name", sanitize_name(&problem.name)), ("classname", PROBLEM_SUITE_NAME.to_owned())];
    write_element(writer, "testcase", attributes, |writer| write_status(writer, &status))
}

fn write_status(writer: &mut XmlWriter, status: &TestStatus) -> io::Result<()> {
    let message = sanitize_name(&format!("{}{}", status.message_prefix, summarize_causes(&status.causes)));
    let causes: Vec<_> = status.causes.iter().map(|cause| truncate_text(cause, MAX_CAUSE_LENGTH)).collect();
    let description = replace_noncharacters(&sanitize_text(&causes.join("\n")));
    let element =
        writer.create_element(status.element).with_attributes([("message", &*message), ("type", status.kind)]);
    element.write_text_content(BytesText::new(&description)).map(drop)
}

fn write_element<'a>(
    writer: &mut XmlWriter<'a>,
    name: &str,
    attributes: Vec<(&str, String)>,
    write_children: impl FnOnce(&mut XmlWriter<'a>) -> io::Result<()>,
) -> io::Result<()> {
    writer.create_element(name).with_attributes(borrow_pairs(&attributes)).write_inner_content(write_children).map(drop)
}

fn borrow_pairs<'a>(pairs: &'a [(&'a str, String)]) -> impl Iterator<Item = (&'a str, &'a str)> {
    pairs.iter().map(|(key, value)| (*key, value.as_str()))
}

fn format_total_seconds<'a>(outcome: &Outcome, cases: impl IntoIterator<Item = &'a CaseOutcome>) -> String {
    let rows = cases.into_iter().flat_map(|case| outcome.get_trials(case));
    format!("{:.3}", rows.map(|row| row.duration_ms as f64).sum::<f64>() / 1_000.0)
}

fn sanitize_name(name: &str) -> String {
    replace_noncharacters(&sanitize_line(name))
}

/// Replaces U+FFFE and U+FFFF, which XML forbids in addition to control characters.
fn replace_noncharacters(text: &str) -> String {
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
