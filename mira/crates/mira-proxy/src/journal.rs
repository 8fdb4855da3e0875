//! The call journal: each paid call of a trial, appended as it ends, so that no later attempt pays for it again.
//!
//! A journal file has one JSON object per line. Its calls are masked, encoded and matched like those of a recording.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::call::{CompletedCall, ReplayMetadata};
use crate::config::TrialConfig;
use crate::exchange::{HttpRequest, HttpResponse};
use crate::recording::{CallEncoder, Masks, RecordedCall, Replayer};
use crate::route::Route;
use mira_system::ledger::JournalPhase;

#[derive(Serialize, Deserialize)]
struct JournalLine {
    /// The call's index among those that one attempt appended. Requests are delta-encoded within an attempt.
    index: usize,
    call: RecordedCall,
}

/// The journal of one trial's subject, or of its scorers.
pub(crate) struct Journal {
    /// `None` if the run has no journal directory, or if a write has failed.
    path: Option<PathBuf>,
    /// One replayer for each earlier attempt. Loaded on the first paid call.
    replayers: Option<Vec<Replayer>>,
    encoder: CallEncoder,
    appended_count: usize,
}

/// Returns whether calls to `route` can have a cost, so that they are metered and journalled.
pub(crate) fn is_metered(route: &Route) -> bool {
    route.target.is_paid() || route.target.price.is_some()
}

impl Journal {
    pub fn new(config: &TrialConfig, phase: JournalPhase) -> Self {
        let directory = config.meter.journal_directory.as_ref();
        let path = directory.map(|directory| phase.get_path(directory, &config.meter.trial_name));
        Self { path, replayers: None, encoder: CallEncoder::default(), appended_count: 0 }
    }

    /// Returns the response of an earlier attempt's call that matches `request`. Each call is returned at most once.
    pub fn find_response(
        &mut self,
        config: &TrialConfig,
        route: &Route,
        request: &HttpRequest,
        masks: &Masks,
    ) -> Option<(HttpResponse, ReplayMetadata)> {
        let path = self.path.as_ref().filter(|_| is_metered(route))?;
        let replayers = self.replayers.get_or_insert_with(|| load_replayers(path, &config.sample_text));
        replayers.iter_mut().find_map(|replayer| replayer.try_replay_call(route, request, masks))
    }

    /// Appends `call`, which a provider answered, if another attempt could use its response.
    pub fn append_call(&mut self, call: &CompletedCall, masks: &Masks) {
        let Some(path) = self.path.as_ref().filter(|_| is_reusable(call)) else { return };
        let line = JournalLine { index: self.appended_count, call: self.encoder.encode_call(call, masks) };
        self.appended_count += 1;
        if let Err(error) = append_line(path, &line) {
            tracing::warn!(?path, %error, "cannot write the call journal; another attempt would repeat these calls");
            self.path = None;
        }
    }
}

fn is_reusable(call: &CompletedCall) -> bool {
    let was_charged = call.cost_usd != Some(0.0);
    // A free request that creates something, such as an upload, returns an id that later requests repeat.
    let created_resource = call.response.status < 300 && call.request.is_post();
    // An unusable message of a simulated user is an outage, which only a new call can end.
    let is_unusable =
        call.by_user && call.reply().is_none_or(|reply| reply.text.trim().is_empty() || reply.is_incomplete());
    is_metered(&call.route) && call.outage().is_none() && (was_charged || created_resource) && !is_unusable
}

fn append_line(path: &Path, line: &JournalLine) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = BufWriter::with_capacity(64 << 10, File::options().create(true).append(true).open(path)?);
    // The line break comes first, so that it also ends a line that a crash left incomplete.
    file.write_all(b"\n")?;
    serde_json::to_writer(&mut file, line)?;
    file.flush()
}

/// Loads the journal at `path`. An incomplete line is skipped, so its call is made again.
fn load_replayers(path: &Path, sample_text: &str) -> Vec<Replayer> {
    let Ok(file) = File::open(path) else { return Vec::new() };
    let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    let mut attempts: Vec<Vec<RecordedCall>> = Vec::new();
    for JournalLine { index, call } in lines.filter_map(|line| serde_json::from_slice(&line).ok()) {
        match attempts.last_mut() {
            _ if index == 0 => attempts.push(vec![call]),
            Some(calls) if calls.len() == index => calls.push(call),
            _ => {}
        }
    }
    tracing::debug!(?path, attempt_count = attempts.len(), "loaded the call journal");
    let mut replayers: Vec<_> = attempts.into_iter().filter_map(|calls| Replayer::new(path, calls).ok()).collect();
    replayers.iter_mut().for_each(|replayer| replayer.pin_uuids(sample_text));
    replayers
}
