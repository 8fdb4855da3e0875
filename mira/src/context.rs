//! The per-trial context passed to subjects and scorers.

use std::any::Any;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::{Message, Params, Price, Target, Transcript};
use mira_protocol::Settings;
use mira_protocol::TrialId;
use mira_protocol::sync::lock;

/// Default for [`EvalBuilder::max_turns`](crate::EvalBuilder::max_turns).
pub(crate) const DEFAULT_MAX_TURNS: usize = 12;

/// Identifies one repetition of a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trial {
    /// Zero-based index of this trial.
    pub index: usize,
    /// Total number of trials of the case.
    pub count: usize,
    /// The eval's seed plus `index`, or `None` if no seed is set.
    pub seed: Option<u64>,
}

/// Callback that receives the messages passed to [`RunCx::log`].
pub(crate) type LogCallback = Arc<dyn Fn(String) + Send + Sync>;

/// State shared by all turns and scorers of one attempt.
pub(crate) struct AttemptScope {
    pub id: TrialId,
    pub settings: Arc<Settings>,
    pub log: Option<LogCallback>,
    /// The proxy through which the attempt's model calls pass.
    #[cfg(feature = "models")]
    pub proxy: mira_proxy::TrialProxy,
}

impl fmt::Debug for AttemptScope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(formatter)
    }
}

/// The context of one trial, passed to subjects, scorers and responders.
#[derive(Clone, Debug)]
pub struct RunCx {
    /// The model or agent under evaluation.
    pub target: Target,
    /// The maximum number of turns that the subject should take.
    pub max_turns: usize,
    /// The case's value for each axis, keyed by axis name.
    pub params: Params,
    /// The index, count and seed of this trial.
    pub trial: Trial,
    /// The messages so far, ending with the latest user message. Empty unless the eval has a responder.
    pub conversation: Vec<Message>,
    pub(crate) scope: Arc<AttemptScope>,
    pub(crate) states: Arc<Mutex<Vec<Arc<dyn Any + Send + Sync>>>>,
}

impl RunCx {
    /// Creates a context that belongs to no run, for calling a subject or scorer directly, as in a unit test.
    pub fn new(target: Target) -> Self {
        Self::new_detached(target, Settings::default())
    }

    pub(crate) fn new_detached(target: Target, settings: Settings) -> Self {
        let id = TrialId { target: target.label.clone(), ..TrialId::default() };
        let settings = Arc::new(settings);
        let scope = AttemptScope {
            #[cfg(feature = "models")]
            proxy: mira_proxy::TrialProxy::new(mira_proxy::TrialConfig {
                id: id.clone(),
                target: target.clone(),
                settings: settings.clone(),
                ..Default::default()
            }),
            id,
            settings,
            log: None,
        };
        Self::from_scope(target, DEFAULT_MAX_TURNS, scope)
    }

    pub(crate) fn from_scope(target: Target, max_turns: usize, scope: AttemptScope) -> Self {
        let id = &scope.id;
        let trial = Trial { index: id.trial, count: id.trials.max(1), seed: id.seed };
        Self {
            target,
            max_turns,
            params: id.params.clone(),
            trial,
            conversation: Vec::new(),
            states: Arc::default(),
            scope: Arc::new(scope),
        }
    }

    /// Returns the model or agent under evaluation.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Returns the case's value for the axis `name`, or `None` if the eval has no such axis.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params.get(name).map(String::as_str)
    }

    /// Returns this trial's seed, or `None` if no seed is set.
    pub fn seed(&self) -> Option<u64> {
        self.trial.seed
    }

    /// Returns the target's token price, or `None` if it is unknown.
    ///
    /// A price in `mira.toml` takes precedence over the target's own. A free target with neither has a price of 0.
    pub fn price(&self) -> Option<Price> {
        let free_price =
            (!self.target.is_paid()).then_some(Price { input: 0.0, output: 0.0, cache_read: None, cache_write: None });
        self.scope.settings.prices.get(&self.target.label).copied().or(self.target.price).or(free_price)
    }

    /// Returns the identifier of this trial.
    pub fn id(&self) -> &TrialId {
        &self.scope.id
    }

    /// Returns this trial's key, such as `greet/hi@sim#0`.
    pub fn key(&self) -> String {
        self.scope.id.key()
    }

    /// Returns the trial's shared instance of `T`, creating it with `T::default()` on first use.
    ///
    /// All turns of the trial get the same instance. Use it for state such as an agent session in a `Mutex`.
    pub fn state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut states = lock(&self.states);
        states.iter().find_map(|state| state.clone().downcast().ok()).unwrap_or_else(|| {
            let state = Arc::<T>::default();
            states.push(state.clone());
            state
        })
    }

    /// Sends `message` to the host. `cargo mira -v` prints it next to the trial's key.
    pub fn log(&self, message: impl Into<String>) {
        if let Some(log) = &self.scope.log {
            log(message.into());
        }
    }
}

/// The operations of the proxy that subjects use with or without the `models` feature.
#[cfg_attr(not(feature = "models"), allow(unused_variables))]
impl RunCx {
    /// Returns `text` with the eval's request masks applied, and in a recorded trial also with placeholders for
    /// UUIDs and today's date.
    #[doc(hidden)]
    pub fn mask_varying_values(&self, text: &str) -> String {
        #[cfg(feature = "models")]
        return self.scope.proxy.mask_varying_values(text);
        #[cfg(not(feature = "models"))]
        text.to_owned()
    }

    /// Returns whether the run's model calls are live, recorded or replayed.
    pub fn get_mode(&self) -> mira_protocol::Mode {
        self.scope.settings.mode
    }

    /// Adds the model calls made since the previous invocation to `transcript`.
    pub(crate) async fn add_calls_to_transcript(&self, transcript: &mut Transcript) {
        #[cfg(feature = "models")]
        self.scope.proxy.add_calls_to_transcript(transcript).await;
    }

    /// Returns the environment variables that route a child process's model calls to the proxy. `None` unsets one.
    pub(crate) fn build_child_environment(&self, work_directory: &Path) -> Vec<(String, Option<String>)> {
        #[cfg(feature = "models")]
        return self.scope.proxy.build_child_environment(work_directory);
        #[cfg(not(feature = "models"))]
        Vec::new()
    }
}
