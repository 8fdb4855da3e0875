//! The parameters of one trial attempt.

use std::sync::Arc;

use regex::Regex;

use crate::service_config::Service;
use mira_protocol::recording_status::RecordingStatus;
use mira_protocol::{Settings, Target, TrialId};

/// Receives diagnostic messages for the user.
pub type LogCallback = Arc<dyn Fn(String) + Send + Sync>;

/// The parameters of a [`TrialProxy`](crate::TrialProxy).
#[derive(Default)]
pub struct TrialConfig {
    /// The trial.
    pub id: TrialId,
    /// The target of the trial's subject.
    pub target: Target,
    /// The trial's limits, and the location of its journal.
    pub meter: mira_protocol::limits::MeterSettings,
    /// The run-wide settings.
    pub settings: Arc<Settings>,
    /// Which recordings exist for the trial's eval and target.
    pub recording_status: RecordingStatus,
    /// The eval's patterns that are masked in recorded requests.
    pub request_masks: Vec<Regex>,
    /// The eval's services.
    pub services: Vec<Service>,
    /// The sample's content and the axis values. The UUIDs in it are data, so they match only themselves.
    pub sample_text: String,
    /// Receives diagnostic messages.
    pub log: Option<LogCallback>,
}

impl TrialConfig {
    /// Sends `message` to the log callback, if there is one.
    pub(crate) fn log(&self, message: String) {
        if let Some(log) = &self.log {
            log(message);
        }
    }
}
