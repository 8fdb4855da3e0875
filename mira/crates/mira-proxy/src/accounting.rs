//! Adds the usage, trajectory and errors observed by the proxy to a trial's transcript and scores.

use std::sync::Arc;

use super::call::{CompletedCall, find_unrecovered_outage};
use super::exchange::CallOutcome;
use super::steps::{self, SeenTurns};
use super::wire::ProviderUsage;
use mira_protocol::trajectory::{Step, StepSource, Trajectory};
use mira_protocol::transcript::to_millis;
use mira_protocol::{ErrorKind, FailureCode, Mode, Score, Transcript, Usage};

const USER_COST_METRIC: &str = "simulated_user_cost_usd";

/// Totals over the completed calls of one attempt.
#[derive(Default)]
pub(crate) struct CallAccounts {
    /// The turns already converted to trajectory steps.
    seen_turns: SeenTurns,
    has_replayed_call: bool,
    /// The cost of the calls that were not replayed from a recording, in US dollars.
    spent_usd: f64,
    /// Whether a call that was not replayed had no known price.
    has_unpriced_call: bool,
    /// Whether a call of a judge or a simulated user had no known price.
    has_unpriced_auxiliary_call: bool,
    /// The cost of the simulated user's calls, in US dollars.
    user_cost_usd: f64,
}

impl CallAccounts {
    /// Fills the fields of `transcript` that the subject did not report from `calls`.
    pub fn add_subject_calls(&mut self, calls: &[Arc<CompletedCall>], transcript: &mut Transcript, mode: Mode) {
        self.add_to_totals(calls);
        let (user_calls, calls): (Vec<_>, Vec<_>) = calls.iter().cloned().partition(|call| call.by_user);
        self.user_cost_usd += user_calls.iter().filter_map(|call| call.cost_usd).sum::<f64>();
        self.has_unpriced_auxiliary_call |= user_calls.iter().any(|call| call.cost_usd.is_none() && !call.replayed);

        transcript.normalize();
        add_usage(transcript, &calls);
        if calls.iter().any(|call| call.reply().is_some()) {
            transcript.unobserved = Default::default();
        }
        if transcript.trajectory.is_none() {
            let trajectory = steps::build_trajectory(&calls, &mut self.seen_turns);
            transcript.trajectory = trajectory.map(|trajectory| append_final_response(trajectory, transcript));
        }
        // A `Reply::Outage` has no code, so take it from the simulated user's failed call.
        if let (Some(_), Some((_, outage))) = (transcript.outage(), find_unrecovered_outage(&user_calls)) {
            transcript.error_code = transcript.error_code.or(Some(outage.code));
        }
        add_failure(transcript, &calls, mode);
        super::incomplete::add_incomplete_replies(transcript, &calls);
    }

    /// Returns `score` with the cost of its scorer's `calls`.
    pub fn add_scorer_calls(&mut self, calls: &[Arc<CompletedCall>], score: Score) -> Score {
        self.add_to_totals(calls);
        let live_calls = || calls.iter().filter(|call| !call.replayed);
        let unpriced = live_calls().find(|call| call.cost_usd.is_none() && score.cost_usd == 0.0);
        let unpriced = unpriced.map(|call| call.route.target.label.clone());
        self.has_unpriced_auxiliary_call |= unpriced.is_some();
        let cost_usd = live_calls().filter_map(|call| call.cost_usd).fold(0.0, |sum, cost| sum + cost);
        Score { cost_usd: cost_usd.max(score.cost_usd), unpriced, ..score }
    }

    /// Adds the cost of the simulated user to `transcript`, after the budget scorers have read the subject's cost.
    pub fn add_auxiliary_costs(&self, transcript: &mut Transcript) {
        transcript.cost_unknown |= self.has_unpriced_auxiliary_call;
        if self.user_cost_usd > 0.0 {
            transcript.usage.cost_usd += self.user_cost_usd;
            transcript.record_metric(USER_COST_METRIC, self.user_cost_usd);
        }
    }

    /// Returns the transcript of an aborted attempt: the steps of its pending `calls`, and the cost of all its calls.
    pub fn build_partial_transcript(&mut self, calls: &[Arc<CompletedCall>]) -> Transcript {
        self.add_to_totals(calls);
        let mut transcript = Transcript {
            usage: sum_usage(calls),
            cost_unknown: self.has_unpriced_call,
            trajectory: steps::build_trajectory(calls, &mut self.seen_turns),
            ..Transcript::default()
        };
        transcript.project_trajectory();
        transcript.usage.cost_usd = self.spent_usd;
        Transcript { final_response: String::new(), replayed: self.has_replayed_call, ..transcript }
    }

    fn add_to_totals(&mut self, calls: &[Arc<CompletedCall>]) {
        for call in calls {
            match (call.replayed, call.cost_usd) {
                (true, _) => self.has_replayed_call = true,
                (false, Some(cost)) => self.spent_usd += cost,
                (false, None) => self.has_unpriced_call = true,
            }
        }
    }
}

fn sum_usage(calls: &[Arc<CompletedCall>]) -> Usage {
    let mut usage = Usage::default();
    for call in calls {
        usage += Usage {
            cost_usd: call.cost_usd.unwrap_or(0.0),
            ..call.usage().map(ProviderUsage::to_usage).unwrap_or_default()
        };
    }
    usage
}

fn add_usage(transcript: &mut Transcript, calls: &[Arc<CompletedCall>]) {
    let observed = sum_usage(calls);
    let usage = &mut transcript.usage;
    if usage.total_tokens() == 0 {
        *usage = Usage { cost_usd: usage.cost_usd, ..observed };
    }
    let was_served =
        |call: &Arc<CompletedCall>| call.reply().is_some() || call.usage().is_some() || call.cost_usd != Some(0.0);
    if usage.cost_usd == 0.0 && calls.iter().any(was_served) {
        usage.cost_usd = observed.cost_usd;
        transcript.cost_unknown = calls.iter().any(|call| call.cost_usd.is_none());
    }
    let first_token_ms = &mut transcript.timing.time_to_first_token_ms;
    *first_token_ms = first_token_ms.or_else(|| calls.iter().find_map(|call| call.first_token_ms));
}

/// Appends the subject's final response, even an empty one, if it differs from the model's last reply.
fn append_final_response(mut trajectory: Trajectory, transcript: &Transcript) -> Trajectory {
    let last = trajectory.steps.iter().rfind(|step| step.source == StepSource::Agent);
    let response = &transcript.final_response;
    if last.map(|step| step.message.text()).unwrap_or_default().trim() != response.trim() {
        let step = Step::new(trajectory.steps.len() as u64 + 1, StepSource::Agent, response);
        trajectory.steps.push(step.with_llm_call_count(0));
    }
    trajectory
}

fn add_failure(transcript: &mut Transcript, calls: &[Arc<CompletedCall>], mode: Mode) {
    if let Some((index, outage)) = find_unrecovered_outage(calls) {
        // An agent that fell back to another request has a valid result, but it cannot be replayed.
        let has_recovered = transcript.succeeded() && calls[index..].iter().any(|call| call.reply().is_some());
        let is_auxiliary_call = transcript.succeeded()
            && calls[index].request.api().is_none()
            && calls.iter().any(|call| call.reply().is_some());
        if !(has_recovered || is_auxiliary_call) || mode.is_recording() {
            transcript.error = Some(outage.message.clone());
            transcript.error_kind = ErrorKind::Infra;
            transcript.error_code = Some(outage.code);
            transcript.retry_after_ms = outage.retry_after.map(to_millis);
            return;
        }
    }
    if let (Some(error), Some(CallOutcome::Rejected(reason))) =
        (&mut transcript.error, calls.last().map(|call| &call.outcome))
    {
        if !error.contains(reason.as_str()) {
            *error = format!("{error}\nthe provider rejected the last call: {reason}");
        }
        transcript.error_code = transcript.error_code.or(Some(FailureCode::Request));
    }
}
