//! Matches requests against recorded calls, in any order.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::dates::DateMatcher;
use super::delta::RequestWindow;
use super::miss_report::MissReport;
use super::normalize::{Variable, normalize_request};
use super::uuids::{UuidBindings, find_uuids};
use super::{Masks, RecordedCall, RecordedRequest};
use crate::call::ReplayMetadata;
use crate::compute_hash;
use crate::exchange::{HttpRequest, HttpResponse};
use crate::recording_files::RecordingError;
use crate::route::Route;

/// Replays the recorded calls of a subject or of its scorers.
pub struct Replayer {
    path: PathBuf,
    calls: Vec<RecordedCall>,
    replayed: Vec<bool>,
    /// Whether a call may be replayed more than once.
    pub(super) allows_repeats: bool,
    pub(super) uuids: UuidBindings,
    /// Built on the first call, because a subject may add masks until then.
    index: Option<RequestIndex>,
}

struct RequestIndex {
    /// The value of [`Masks::count_request_rules`] for which the index is valid.
    rule_count: usize,
    dates: DateMatcher,
    /// Each call's index and variables, keyed by the hash of its canonical request.
    candidates: HashMap<u64, Vec<(usize, Vec<Variable>)>>,
    /// Whether any request contains a masked secret, which matches by wildcard and not by hash.
    has_secrets: bool,
}

impl Replayer {
    /// Creates a replayer for `calls`, which were loaded from `path`. Fails if a call continues a later one.
    pub fn new(path: &Path, calls: Vec<RecordedCall>) -> Result<Self, RecordingError> {
        let continues_later_call = |(index, call): (usize, &RecordedCall)| {
            call.request.continues.as_ref().is_some_and(|base| base.call >= index)
        };
        let corrupt_index = calls.iter().enumerate().position(continues_later_call);
        let replayer = Self {
            path: path.into(),
            replayed: vec![false; calls.len()],
            calls,
            allows_repeats: false,
            uuids: UuidBindings::default(),
            index: None,
        };
        match corrupt_index {
            Some(index) => Err(replayer.build_corrupt_error(index)),
            None => Ok(replayer),
        }
    }

    /// Makes each UUID in `text`, such as a serialized sample, match only itself.
    pub fn pin_uuids(&mut self, text: &str) {
        self.uuids.pinned.extend(find_uuids(text).map(|(_, uuid)| uuid));
    }

    /// Returns the first unused response that matches `request`, or `None` if there is none.
    pub fn try_replay_call(
        &mut self,
        route: &Route,
        request: &HttpRequest,
        masks: &Masks,
    ) -> Option<(HttpResponse, ReplayMetadata)> {
        if !self.replayed.contains(&false) {
            return None;
        }
        self.find_response(&RecordedRequest::from_model_request(route, request, masks), masks).ok().flatten()
    }

    /// Like [`Self::try_replay_call`], but returns a description of the mismatch as the error.
    pub fn replay_call(
        &mut self,
        route: &Route,
        request: &HttpRequest,
        masks: &Masks,
    ) -> Result<(HttpResponse, ReplayMetadata), String> {
        self.replay_request(&RecordedRequest::from_model_request(route, request, masks), masks)
    }

    pub(super) fn replay_request(
        &mut self,
        request: &RecordedRequest,
        masks: &Masks,
    ) -> Result<(HttpResponse, ReplayMetadata), String> {
        let response = self.find_response(request, masks).map_err(|error| error.to_string())?;
        response.ok_or_else(|| self.describe_miss(request, masks))
    }

    /// Returns each recorded call, and whether it has been replayed.
    pub fn list_calls(&self) -> impl Iterator<Item = (&RecordedCall, bool)> {
        self.calls.iter().zip(self.replayed.iter().copied())
    }

    pub(super) fn into_calls(self) -> Vec<RecordedCall> {
        self.calls
    }

    /// Returns whether the calls were recorded in version 1 of the format.
    pub fn is_format_1(&self) -> bool {
        self.calls.first().is_some_and(RecordedCall::is_format_1)
    }

    pub(super) fn find_response(
        &mut self,
        request: &RecordedRequest,
        masks: &Masks,
    ) -> Result<Option<(HttpResponse, ReplayMetadata)>, RecordingError> {
        if self.index.as_ref().is_none_or(|index| index.rule_count != masks.count_request_rules()) {
            self.index = Some(self.build_index(masks)?);
        }
        let Some((index, bindings)) = self.find_match(request, masks)? else { return Ok(None) };
        self.replayed[index] = true;
        self.uuids.extend(bindings);
        let RecordedCall { request, response } = &self.calls[index];
        let metadata = ReplayMetadata { index, cost_usd: response.cost_usd, first_token_ms: response.first_token_ms };
        let response = response.restore_with_uuids(request.get_api(), masks, &self.uuids);
        Ok(Some((response.ok_or_else(|| self.build_corrupt_error(index))?, metadata)))
    }

    fn build_index(&mut self, masks: &Masks) -> Result<RequestIndex, RecordingError> {
        let dates = masks.create_date_matcher(self.calls.iter().flat_map(RecordedCall::parse_dates).collect());
        let mut candidates: HashMap<_, Vec<_>> = HashMap::new();
        let (mut request_uuids, mut response_uuids, mut has_secrets) = (HashSet::new(), Vec::new(), false);
        self.visit_requests(masks, |index, line, body| {
            let (canonical, variables) = normalize_request(&line, body, &dates);
            has_secrets = has_secrets || Masks::contains_secret(&canonical);
            request_uuids.extend(variables.iter().filter_map(Variable::as_uuid));
            let response = &self.calls[index].response;
            let texts = response.headers.iter().map(|(_, value)| value).chain([&response.body]);
            let uuids = texts.flat_map(|text| find_uuids(text)).map(|(_, uuid)| uuid);
            response_uuids.extend(uuids.filter(|uuid| !request_uuids.contains(uuid)));
            candidates.entry(compute_hash(&canonical)).or_default().push((index, variables));
        })?;
        self.uuids.pinned.extend(response_uuids);
        Ok(RequestIndex { rule_count: masks.count_request_rules(), dates, candidates, has_secrets })
    }

    /// Returns the index of the call that matches `request`, and the UUID bindings that the match adds.
    fn find_match(
        &self,
        request: &RecordedRequest,
        masks: &Masks,
    ) -> Result<Option<(usize, UuidBindings)>, RecordingError> {
        let RequestIndex { dates, candidates, has_secrets, .. } = self.index.as_ref().expect("the caller built it");
        let (canonical, actual) = normalize_request(&request.format_line(), request.body.clone(), dates);
        let select_match = |candidates: &[(usize, Vec<Variable>)]| {
            let matches = candidates.iter().filter_map(|(index, recorded)| {
                let call = &self.calls[*index];
                if (self.replayed[*index] && !self.allows_repeats) || has_other_server(&call.request, request, masks) {
                    return None;
                }
                let bindings = self.match_variables(call, recorded, &actual, dates)?;
                // Unused calls come first, and among them those with identical variables. A repeat gets the last response.
                let repeat_rank = self.replayed[*index].then_some(std::cmp::Reverse(*index));
                Some(((repeat_rank, *recorded != actual), (*index, bindings)))
            });
            matches.min_by_key(|(rank, _)| *rank).map(|(_, found)| found)
        };
        let found = candidates.get(&compute_hash(&canonical)).and_then(|candidates| select_match(candidates));
        if found.is_some() || !has_secrets {
            return Ok(found);
        }
        let mut candidates = Vec::new();
        self.visit_requests(masks, |index, line, body| {
            if !self.replayed[index] || self.allows_repeats {
                let (recorded, variables) = normalize_request(&line, body, dates);
                candidates.extend(Masks::matches_with_secrets(&recorded, &canonical).then_some((index, variables)));
            }
        })?;
        Ok(select_match(&candidates))
    }

    fn match_variables(
        &self,
        call: &RecordedCall,
        recorded: &[Variable],
        actual: &[Variable],
        dates: &DateMatcher,
    ) -> Option<UuidBindings> {
        let pairs = || recorded.iter().zip(actual);
        let dates_match = pairs().all(|pair| match pair {
            (Variable::Date(recorded), Variable::Date(actual)) => {
                recorded == actual || dates.is_equivalent(recorded, &call.parse_dates(), actual)
            }
            (recorded, actual) => recorded.as_uuid().is_some() && actual.as_uuid().is_some(),
        });
        let uuid_pairs = pairs().filter_map(|(recorded, actual)| recorded.as_uuid().zip(actual.as_uuid()));
        self.uuids.check_pairs(uuid_pairs).filter(|_| dates_match && recorded.len() == actual.len())
    }

    fn describe_miss(&self, request: &RecordedRequest, masks: &Masks) -> String {
        let dates = &self.index.as_ref().expect("a lookup precedes each miss").dates;
        let mut report = MissReport::new(request, dates, &self.uuids);
        let _ = self.visit_requests(masks, |index, line, body| {
            let recorded = &self.calls[index].request;
            if recorded.is_model_call() == request.is_model_call() {
                let other_server = recorded.server.clone().filter(|_| has_other_server(recorded, request, masks));
                report.add_candidate(line, body, self.replayed[index] && !self.allows_repeats, other_server);
            }
        });
        report.describe_miss(&self.path)
    }

    /// Calls `visit` with each call's index, line and decoded body, with the masks that were added after recording.
    fn visit_requests(&self, masks: &Masks, mut visit: impl FnMut(usize, String, Value)) -> Result<(), RecordingError> {
        let mut window = RequestWindow::default();
        for (index, call) in self.calls.iter().enumerate() {
            let request = &call.request;
            let mut body = request.decode_body(&mut window).ok_or_else(|| self.build_corrupt_error(index))?;
            if call.is_format_1() {
                // Version 1 did not mask credentials by shape.
                masks.mask_request_value(&mut body);
            } else {
                masks.apply_request_rules(&mut body);
            }
            let path = masks.mask_patterns(request.path.clone());
            visit(index, request.format_line_with_path(&path), body);
        }
        Ok(())
    }

    fn build_corrupt_error(&self, index: usize) -> RecordingError {
        RecordingError::Corrupt { path: self.path.clone(), cause: format!("call {index} cannot be decoded") }
    }
}

/// Returns whether both requests name a server, and the servers differ. A replay may run without a base URL.
fn has_other_server(recorded: &RecordedRequest, actual: &RecordedRequest, masks: &Masks) -> bool {
    recorded.server.as_ref().zip(actual.server.as_ref()).is_some_and(|(recorded, actual)| {
        recorded != actual
            && !Masks::matches_with_secrets(&masks.mask_patterns(recorded.clone()).into(), &actual.as_str().into())
    })
}
