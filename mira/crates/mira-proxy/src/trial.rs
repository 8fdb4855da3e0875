//! The proxy's public interface for one trial attempt.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::config::TrialConfig;
use crate::error::ProxyError;
use crate::meter::set_outage;
use crate::recording::Masks;
use crate::route::Route;
use crate::server::EndpointLease;
use crate::session::ProxySession;
use crate::tools::ServiceLease;
use mira_protocol::sync::lock;
use mira_protocol::{FailureCode, RunResult, Score, Target, Transcript};

/// How long a subject may take to return after a limit has refused one of its calls. It is then cancelled.
const REFUSAL_GRACE_PERIOD: Duration = Duration::from_secs(2);

/// The proxy of one trial attempt. Clones share their state.
///
/// Call [`run_subject`](Self::run_subject), [`begin_scoring`](Self::begin_scoring), then
/// [`finish_score`](Self::finish_score) after each scorer, and finally [`finish`](Self::finish).
#[derive(Clone)]
pub struct TrialProxy {
    pub(crate) session: Arc<ProxySession>,
    leases: Arc<Mutex<Vec<EndpointLease>>>,
    pub(crate) service_leases: Arc<Mutex<Vec<ServiceLease>>>,
}

/// The loopback URL and placeholder API key through which a client reaches one target.
#[derive(Clone, Debug)]
pub struct EndpointAddress {
    /// The base URL for the provider's official client.
    pub url: String,
    /// The API key for the client. The proxy replaces it with the real key.
    pub key: String,
}

/// Closes a [`TrialProxy`] on drop, so that a cancelled or finished trial incurs no more cost.
pub struct CloseGuard(TrialProxy);

impl TrialProxy {
    /// Creates the proxy of one attempt, and loads the trial's recording if it has one.
    pub fn new(config: TrialConfig) -> Self {
        Self { session: Arc::new(ProxySession::new(config)), leases: Arc::default(), service_leases: Arc::default() }
    }

    /// Returns a guard that closes the proxy when it is dropped.
    pub fn close_on_drop(&self) -> CloseGuard {
        CloseGuard(self.clone())
    }

    /// Returns the trial's endpoint for `target`, opening it on first use.
    ///
    /// # Panics
    ///
    /// Panics if the process cannot listen on 127.0.0.1.
    pub fn open_endpoint(&self, target: &Target) -> EndpointAddress {
        let mut leases = lock(&self.leases);
        let index = leases.iter().position(|lease| lease.route.target == *target).unwrap_or_else(|| {
            let lease = EndpointLease::open(&self.session, Arc::new(Route::new(target)));
            // Mask both values, because an agent may send its environment to the model.
            self.update_masks(|masks| {
                masks.add_literal(&lease.url, &format!("endpoint of {}", target.provider));
                masks.add_literal(&lease.key, &format!("stand-in key of {}", target.provider));
            });
            leases.push(lease);
            leases.len() - 1
        });
        EndpointAddress { url: leases[index].url.clone(), key: leases[index].key.clone() }
    }

    /// Calls `update` with the masks that apply to the trial's recorded calls.
    pub fn update_masks(&self, update: impl FnOnce(&mut Masks)) {
        update(&mut self.session.lock_state().recorder.masks);
    }

    /// Stores `error` for the trial's result, and returns its message.
    pub fn record_error(&self, error: ProxyError) -> String {
        self.session.record_error(error)
    }

    /// Runs `subject` and adds its model calls to the transcript. In replay mode, a paid subject does not run if its
    /// recording is unusable.
    pub async fn run_subject(&self, subject: impl Future<Output = Transcript>) -> Transcript {
        if let Some(failure) = self.session.lock_state().recorder.begin_subject() {
            return failure;
        }
        let meter = &self.session.meter;
        let refusal = async {
            meter.wait_for_refusal().await;
            tokio::time::sleep(REFUSAL_GRACE_PERIOD).await;
        };
        let returned = tokio::select! {
            biased;
            transcript = subject => Some(transcript),
            () = refusal => None,
        };
        let mut transcript = match returned {
            Some(mut transcript) => {
                self.add_calls_to_transcript(&mut transcript).await;
                transcript
            }
            None => self.close_with_transcript(),
        };
        meter.finish_subject(&mut transcript);
        let mut state = self.session.lock_state();
        let error = state.error.take();
        state.recorder.finish_subject(transcript, error)
    }

    /// Fills the fields of `transcript` that the subject did not report, from the model calls made since the previous
    /// invocation, such as those of one turn.
    pub async fn add_calls_to_transcript(&self, transcript: &mut Transcript) {
        let calls = self.session.complete_pending_calls().await;
        let mut state = self.session.lock_state();
        if !calls.is_empty() {
            state.accounts.add_subject_calls(&calls, transcript, self.session.config.settings.mode);
            state.recorder.add_calls(&calls);
        }
        state.recorder.add_tool_steps(&calls, transcript);
    }

    /// Attributes further calls to the scorers. Returns `true` if the scorers should run.
    pub fn begin_scoring(&self, result: &mut RunResult) -> bool {
        let mut state = self.session.lock_state();
        state.begin_scorer_journal(&self.session.config);
        state.recorder.begin_scoring(result) && self.session.meter.begin_scoring()
    }

    /// Adds the cost of the scorer's model calls to `score`. A replay miss fails the score, regardless of what the
    /// scorer or a combinator returned.
    pub async fn finish_score(&self, score: Score) -> Score {
        let calls = self.session.complete_pending_calls().await;
        let mut state = self.session.lock_state();
        let error = state.error.take();
        state.recorder.add_calls(&calls);
        let outages = || calls.iter().filter_map(|call| call.outage());
        // If every call succeeded and there is still no score, the replies are unusable and must not be reused.
        state.journal_scorer_calls(!score.outage || outages().next().is_some());
        let score = match outages().find(|outage| outage.code == FailureCode::Budget) {
            Some(outage) if !score.advisory => Score::outage(score.scorer, &outage.message),
            _ => state.recorder.finish_score(score, error),
        };
        state.accounts.add_scorer_calls(&calls, score)
    }

    /// Adds the costs that are excluded from the subject's budget scorers, and saves the recording.
    pub fn finish(&self, result: &mut RunResult) {
        let mut state = self.session.lock_state();
        state.accounts.add_auxiliary_costs(&mut result.transcript);
        state.recorder.finish(result);
    }

    /// Aborts the trial's calls, even if its thread is blocked, and returns a transcript of its steps and cost.
    pub fn abort_calls(&self) -> Transcript {
        // Abandon the meter first: once its calls fail, the subject may return, and must not go on to be scored.
        let was_delayed = self.session.meter.abandon_attempt();
        let mut transcript = self.close_with_transcript();
        if was_delayed {
            set_outage(
                &mut transcript,
                FailureCode::RateLimit,
                "the trial waited for a rate limit or for budget".to_owned(),
            );
        }
        transcript
    }

    fn close_with_transcript(&self) -> Transcript {
        lock(&self.leases).clear();
        let calls = self.session.close();
        self.session.lock_state().accounts.build_partial_transcript(&calls)
    }
}

impl fmt::Debug for TrialProxy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("TrialProxy").field(&self.session.config.id).finish()
    }
}

impl Drop for CloseGuard {
    fn drop(&mut self) {
        lock(&self.0.leases).clear();
        lock(&self.0.service_leases).clear();
        self.0.session.close();
    }
}
