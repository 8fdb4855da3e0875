//! A finished model call: its parsed outcome and its cost.

use std::sync::Arc;

use hyper::Method;

use super::billing::{find_requested_model, is_billable, measure_speech_input};
use super::exchange::{CallOutcome, HttpResponse, Outage};
use super::outcome::{ParsedResponse, has_generated_text, parse_response};
use super::price::{self, CallModels};
use super::request_store::StoredRequest;
use super::route::Route;
use super::wire::{ModelReply, ProviderUsage, RequestTurn};
use mira_protocol::transcript::to_millis;

/// The recorded metadata of a replayed call.
#[derive(Clone, Copy, Debug)]
pub struct ReplayMetadata {
    /// The call's index in the recording.
    pub index: usize,
    /// The recorded cost in US dollars, if a price was known.
    pub cost_usd: Option<f64>,
    /// The recorded time to first token.
    pub first_token_ms: Option<u64>,
}

/// The request side of a call.
#[derive(Clone)]
pub struct CallRequest {
    /// The target's route.
    pub route: Arc<Route>,
    /// The request as the caller sent it.
    pub request: StoredRequest,
    /// Whether a simulated user, rather than the subject, made the call.
    pub by_user: bool,
}

/// The origin of a response.
#[derive(Clone, Copy, Debug)]
pub enum ResponseSource {
    /// The provider sent it.
    Provider,
    /// The call was aborted after its request was sent, and `chunk_count` chunks of the response had arrived.
    Aborted { chunk_count: u64 },
    /// It was replayed from a recording.
    Recording(ReplayMetadata),
}

/// A finished call with its parsed outcome and cost.
pub struct CompletedCall {
    /// The target's route.
    pub route: Arc<Route>,
    /// The request as the caller sent it.
    pub request: StoredRequest,
    /// The raw response.
    pub response: HttpResponse,
    /// The parsed response.
    pub outcome: CallOutcome,
    /// The cost in US dollars; `None` if no price is known.
    pub cost_usd: Option<f64>,
    /// The time to first token, if the response is a model reply.
    pub first_token_ms: Option<u64>,
    /// Whether the response came from a recording.
    pub replayed: bool,
    /// Whether a simulated user, rather than the subject, made the call.
    pub by_user: bool,
}

impl CompletedCall {
    /// Parses and prices `response`.
    pub fn new(call: CallRequest, response: HttpResponse, source: ResponseSource) -> Self {
        let CallRequest { route, request: stored_request, by_user } = call;
        let (replay_metadata, aborted_chunk_count) = match source {
            ResponseSource::Provider => (None, None),
            ResponseSource::Aborted { chunk_count } => (None, Some(chunk_count)),
            ResponseSource::Recording(metadata) => (Some(metadata), None),
        };
        let request = stored_request.load();
        let ParsedResponse { mut outcome, is_unreadable } = parse_response(&route.target.provider, &request, &response);
        let is_charged_elsewhere = match &outcome {
            // A stored reply is one step and one charge, however often it is retrieved.
            CallOutcome::Reply(reply, _) => {
                !reply.is_pending && !route.register_reply(&reply.id) && request.method == Method::GET
            }
            // A retrieved resource, such as a batch, repeats the usage of earlier work.
            CallOutcome::Other(_) => !is_billable(&request),
            _ => false,
        };
        if is_charged_elsewhere {
            outcome = CallOutcome::Other(None);
        }
        let cost = |reported: &str, usage: Option<&ProviderUsage>| {
            let requested = find_requested_model(&request);
            price::compute_cost(&route, CallModels { requested: requested.as_deref(), reported }, usage)
        };
        let compute_cost = || match &outcome {
            // The retrieval of the finished reply is charged instead.
            CallOutcome::Reply(reply, _) if reply.is_pending => Some(0.0),
            CallOutcome::Reply(reply, _) => cost(&reply.model, reply.usage.as_ref()),
            CallOutcome::Other(Some((model, usage))) => cost(model, Some(usage)),
            _ if !is_billable(&request) => Some(0.0),
            CallOutcome::Other(None) => cost("", measure_speech_input(&request).as_ref()),
            CallOutcome::Rejected(_) if !has_generated_text(&request, &response) => Some(0.0),
            // Providers also charge for interrupted calls; ignoring them could let a run exceed its budget.
            _ if aborted_chunk_count.is_some() || response.has_started() => {
                let chunk_count = aborted_chunk_count.unwrap_or(response.chunk_arrivals.len() as u64);
                cost("", Some(&price::estimate_usage(&request.parse_json().unwrap_or_default(), chunk_count)))
            }
            _ if is_unreadable => cost("", None),
            CallOutcome::Rejected(_) | CallOutcome::Outage(_) => Some(0.0),
        };
        let cost_usd = replay_metadata.and_then(|metadata| metadata.cost_usd).or_else(compute_cost);
        let first_token_ms = match &outcome {
            CallOutcome::Reply(reply, first_token) if !reply.is_pending => {
                replay_metadata.map_or(Some(to_millis(*first_token)), |metadata| metadata.first_token_ms)
            }
            _ => None,
        };
        let replayed = replay_metadata.is_some();
        Self { route, request: stored_request, response, outcome, cost_usd, first_token_ms, replayed, by_user }
    }

    /// Parses the conversation in the request. It is not cached, because each request repeats all earlier turns.
    pub fn parse_turns(&self) -> Vec<RequestTurn> {
        let Some(api) = self.request.api() else { return Vec::new() };
        api.format().parse_turns(&self.request.load().parse_json().unwrap_or_default())
    }

    /// Returns the model's reply, if the call produced one.
    pub fn reply(&self) -> Option<&ModelReply> {
        match &self.outcome {
            CallOutcome::Reply(reply, _) => Some(reply),
            _ => None,
        }
    }

    /// Returns the outage, if the call ended in one.
    pub fn outage(&self) -> Option<&Outage> {
        match &self.outcome {
            CallOutcome::Outage(outage) => Some(outage),
            _ => None,
        }
    }

    /// Returns the provider-reported usage, if any.
    pub fn usage(&self) -> Option<&ProviderUsage> {
        match &self.outcome {
            CallOutcome::Reply(reply, _) => reply.usage.as_ref(),
            CallOutcome::Other(model_usage) => model_usage.as_ref().map(|(_, usage)| usage),
            _ => None,
        }
    }
}

/// Returns the index and outage of the last failed call that no later retry of the same request recovered from.
pub(super) fn find_unrecovered_outage(calls: &[Arc<CompletedCall>]) -> Option<(usize, &Outage)> {
    calls.iter().enumerate().rev().find_map(|(index, call)| {
        let outage = call.outage()?;
        let is_recovered = calls[index..].iter().any(|later| later.outage().is_none() && later.request == call.request);
        (!is_recovered).then_some((index, outage))
    })
}

#[cfg(test)]
mod tests;
