//! Tracks each test's state and duration, and sends updates to the reporter thread.

use std::sync::mpsc::Sender;
use std::time::Instant;

use mira::protocol::EvalInfo;

use crate::message::FailureDetails;
use crate::output::{TestResult, TestUpdate};

#[derive(Clone, Copy)]
enum TestState {
    Pending,
    /// The start time of the test's first trial and the end time of its most recent case.
    Running(Instant, Instant),
    Ended,
}

pub struct TestStatusTracker {
    states: Vec<TestState>,
    pub any_failed: bool,
    /// Whether the reporter has exited, for example because stdout was closed.
    pub output_closed: bool,
    fail_ignored: bool,
    updates: Sender<TestUpdate>,
}

impl TestStatusTracker {
    /// If `fail_ignored` is true, a test that would be ignored fails instead, since nextest would show it as passed.
    pub fn new(test_count: usize, fail_ignored: bool, updates: Sender<TestUpdate>) -> Self {
        Self {
            states: vec![TestState::Pending; test_count],
            any_failed: false,
            output_closed: false,
            fail_ignored,
            updates,
        }
    }

    pub fn has_ended(&self, test_index: usize) -> bool {
        matches!(self.states[test_index], TestState::Ended)
    }

    pub fn start_test(&mut self, test_index: usize) {
        if let TestState::Pending = self.states[test_index] {
            let now = Instant::now();
            self.states[test_index] = TestState::Running(now, now);
            self.send_update(TestUpdate::Started(test_index));
        }
    }

    pub fn update_end_time(&mut self, test_index: usize) {
        if let TestState::Running(_, end_time) = &mut self.states[test_index] {
            *end_time = Instant::now();
        }
    }

    pub fn ignore_test(&mut self, test_index: usize, failure: &FailureDetails, eval: &EvalInfo) {
        let test_result = if self.fail_ignored {
            TestResult::Failed(
                failure.format_inconclusive(eval, "it gave no result, which nextest would show as a pass"),
            )
        } else {
            TestResult::Ignored(failure.format_ignore_reason())
        };
        self.finish_test(test_index, test_result);
    }

    pub fn finish_test(&mut self, test_index: usize, test_result: TestResult) {
        self.start_test(test_index);
        self.any_failed |= matches!(test_result, TestResult::Failed(_));
        if let TestState::Running(start_time, end_time) =
            std::mem::replace(&mut self.states[test_index], TestState::Ended)
        {
            self.send_update(TestUpdate::Ended(test_index, test_result, end_time - start_time));
        }
    }

    fn send_update(&mut self, update: TestUpdate) {
        self.output_closed |= self.updates.send(update).is_err();
    }
}
