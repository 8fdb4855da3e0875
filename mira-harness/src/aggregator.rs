//! Maps the driver's events to test results. The driver decides all verdicts.

use std::collections::HashMap;

use mira::Verdict;
use mira::engine::{Event, StopReason};
use mira::protocol::EvalInfo;
use mira::rules::{Case, Cell, Plan, Row};
use mira_protocol::text::sanitize_line;
use mira_runner::driver::RunEvent;

use crate::message::{FailureDetails, FailureFormatter, GateFailures};
use crate::output::TestResult;
use crate::suite::{EvalSuite, EvalTest, EvalTestKind};
use crate::test_status::TestStatusTracker;

pub struct TestAggregator<'a> {
    suite: &'a EvalSuite,
    /// The plan's evals, without their samples.
    evals: Vec<EvalInfo>,
    formatter: FailureFormatter,
    test_index_by_case: HashMap<Case, usize>,
    /// The trials that did not pass, of the cases that have not finished.
    trial_failures: HashMap<Case, Vec<FailureDetails>>,
    /// By eval index and target index.
    cells: HashMap<(usize, usize), PendingCell>,
    only_snapshots_failed: bool,
    tracker: TestStatusTracker,
}

#[derive(Default)]
struct PendingCell {
    failures: GateFailures,
    /// Tests that fail if the cell is inconclusive: every N/A must-pass test, and one that represents the other causes.
    deferred_tests: Vec<(usize, Verdict, FailureDetails)>,
}

impl<'a> TestAggregator<'a> {
    pub fn new(plan: &Plan, suite: &'a EvalSuite, run: String, mut tracker: TestStatusTracker) -> Self {
        let formatter = FailureFormatter { run };
        let mut test_index_by_case = HashMap::with_capacity(plan.cases.len());
        for (index, test) in suite.tests.iter().enumerate() {
            test_index_by_case.extend(test.cases().iter().map(|&case| (case, index)));
            if let EvalTestKind::CannotRun(problem) = &test.kind {
                let message = formatter.format_cannot_run(&plan.evals[test.eval].info, problem);
                tracker.finish_test(index, TestResult::Failed(message));
            }
        }
        Self {
            suite,
            evals: plan.evals.iter().map(|eval| eval.info.without_samples()).collect(),
            formatter,
            test_index_by_case,
            trial_failures: HashMap::new(),
            cells: HashMap::new(),
            only_snapshots_failed: plan.problems.is_empty(),
            tracker,
        }
    }

    /// Updates the tests that `event` concerns. Returns an error, which stops the run, once stdout is closed.
    pub fn handle_event(&mut self, plan: &Plan, event: RunEvent<'_>) -> Result<(), StopReason> {
        match event {
            RunEvent::Progress(Event::Started(trial)) => self.tracker.start_test(self.test_index_by_case[&trial.case]),
            RunEvent::Progress(Event::Slow { trial_index, elapsed }) => {
                let key = plan.key(trial_index.case);
                eprintln!("{} has been running for over {} seconds", sanitize_line(&key), elapsed.as_secs());
            }
            RunEvent::TrialSaved { trial_index, result, row } if row.verdict != Verdict::Pass => {
                let details = self.formatter.describe_trial(result, row);
                self.trial_failures.entry(trial_index.case).or_default().push(details);
            }
            RunEvent::CaseFinished { case, verdict, rows } => self.finish_case(case, verdict, rows),
            RunEvent::CellFinished { last_case, cell } => self.finish_cell(last_case, cell),
            _ => {}
        }
        if self.tracker.output_closed { Err(StopReason::Interrupted) } else { Ok(()) }
    }

    fn finish_case(&mut self, case: Case, verdict: Verdict, rows: &[Row]) {
        let (eval, test) = (&self.evals[case.eval], self.test_index_by_case[&case]);
        let failures = self.trial_failures.remove(&case).unwrap_or_default();
        let pending = self.cells.entry((case.eval, case.target)).or_default();
        self.tracker.update_end_time(test);
        self.only_snapshots_failed &= verdict != Verdict::Fail || failures.iter().all(FailureDetails::is_snapshot_only);

        let has_outage = rows.iter().any(|row| row.outage);
        let shown_verdict = if verdict == Verdict::Pass && has_outage { Verdict::Na } else { verdict };
        let details = FailureDetails::from_case_trials(eval, shown_verdict, rows, failures);
        let may_be_inconclusive = rows[0].must_pass || (has_outage && pending.deferred_tests.is_empty());
        match details {
            details if matches!(self.suite.tests[test].kind, EvalTestKind::Gate(_)) => pending.failures.extend(details),
            Some(details) if verdict == Verdict::Fail => {
                self.tracker.finish_test(test, TestResult::Failed(details.format_failure(eval)));
            }
            Some(details) if shown_verdict == Verdict::Na && may_be_inconclusive => {
                pending.deferred_tests.push((test, verdict, details));
            }
            Some(details) if verdict != Verdict::Pass => self.tracker.ignore_test(test, &details, eval),
            _ => self.tracker.finish_test(test, TestResult::Passed),
        }
    }

    fn finish_cell(&mut self, last_case: Case, cell: &Cell) {
        let (eval, last_test) = (&self.evals[last_case.eval], self.test_index_by_case[&last_case]);
        let pending = self.cells.remove(&(last_case.eval, last_case.target)).unwrap_or_default();
        let inconclusive_reason = cell.get_inconclusive_reason();
        self.only_snapshots_failed &= inconclusive_reason.is_none() && cell.outage_trial_count == 0;
        for (test, verdict, details) in pending.deferred_tests {
            match &inconclusive_reason {
                Some(reason) => {
                    self.tracker.finish_test(test, TestResult::Failed(details.format_inconclusive(eval, reason)));
                }
                None if verdict == Verdict::Pass => self.tracker.finish_test(test, TestResult::Passed),
                None => self.tracker.ignore_test(test, &details, eval),
            }
        }
        if !matches!(self.suite.tests[last_test].kind, EvalTestKind::Gate(_)) {
            return;
        }
        let failure = cell.get_failure_reason().map(|reason| ("failed", reason));
        match (failure.or(inconclusive_reason.map(|reason| ("is inconclusive", reason))), pending.failures.first()) {
            (Some((status, reason)), _) => {
                let message = pending.failures.format_gate_message(eval, cell, status, &reason);
                self.tracker.finish_test(last_test, TestResult::Failed(message));
            }
            (None, Some(details)) if cell.cases.scored() == 0 => self.tracker.ignore_test(last_test, details, eval),
            (None, _) => self.tracker.finish_test(last_test, TestResult::Passed),
        }
    }

    /// Finishes the tests left incomplete by `stop`. Returns whether all failures, if any, are snapshot mismatches.
    pub fn close(mut self, stop: Option<&StopReason>) -> bool {
        let Some(stop) = stop else { return self.only_snapshots_failed };
        let cause = sanitize_line(&format!("the run ended early: {stop}")).into_owned();
        // The failure that stopped the run may belong to a test that has not finished.
        let no_failure_reported = !self.tracker.any_failed;
        for (index, test) in self.suite.tests.iter().enumerate() {
            if !self.tracker.has_ended(index) {
                let test_result = match self.find_failure(test).filter(|_| no_failure_reported) {
                    Some(details) => TestResult::Failed(details.format_failure(&self.evals[test.eval])),
                    None if *stop == StopReason::FailedFast => TestResult::Ignored(cause.clone()),
                    None => TestResult::Failed(cause.clone()),
                };
                self.tracker.finish_test(index, test_result);
            }
        }
        false
    }

    fn find_failure(&self, test: &EvalTest) -> Option<&FailureDetails> {
        let cell = test.cases().first().and_then(|case| self.cells.get(&(case.eval, case.target)));
        let trial_failures = test.cases().iter().filter_map(|case| self.trial_failures.get(case)).flatten();
        cell.and_then(|cell| cell.failures.first())
            .into_iter()
            .chain(trial_failures)
            .find(|details| details.is_failure())
    }
}
