//! Deduplicated storage of request bodies.
//!
//! Each request of a conversation repeats all earlier turns, so storing bodies separately would take memory quadratic
//! in the number of turns. Bodies are instead split at content-defined boundaries, and equal chunks are stored once.

use std::collections::HashMap;
use std::sync::Arc;

use xxhash_rust::xxh64::xxh64;

use crate::exchange::HttpRequest;
use crate::wire::Api;

/// A chunk ends at the first `}` after this many bytes, so an insertion shifts only the boundaries near it.
const MIN_CHUNK_BYTES: usize = 2048;

/// The distinct chunks of one trial's request bodies, keyed by hash.
#[derive(Default)]
pub(crate) struct RequestStore(HashMap<u64, Arc<[u8]>>);

/// A request whose body shares its chunks with the trial's other requests.
#[derive(Clone, Debug)]
pub struct StoredRequest {
    /// The request with an empty body.
    head: HttpRequest,
    chunks: Arc<[Arc<[u8]>]>,
}

impl RequestStore {
    pub fn store_request(&mut self, request: &HttpRequest) -> StoredRequest {
        let (mut chunks, mut remainder) = (Vec::new(), &request.body[..]);
        while !remainder.is_empty() {
            let boundary = remainder.get(MIN_CHUNK_BYTES..).and_then(|tail| memchr::memchr(b'}', tail));
            let (chunk, tail) = remainder.split_at(boundary.map_or(remainder.len(), |index| MIN_CHUNK_BYTES + index));
            let stored = self.0.entry(xxh64(chunk, 0)).or_insert_with(|| chunk.into());
            chunks.push(if **stored == *chunk { stored.clone() } else { chunk.into() });
            remainder = tail;
        }
        StoredRequest { head: HttpRequest { body: Default::default(), ..request.clone() }, chunks: chunks.into() }
    }
}

impl StoredRequest {
    /// Rebuilds the request. Drop the result promptly, because it has its own copy of the body.
    pub fn load(&self) -> HttpRequest {
        HttpRequest { body: self.chunks.concat().into(), ..self.head.clone() }
    }

    /// Returns whether the method is POST.
    pub fn is_post(&self) -> bool {
        self.head.method == hyper::Method::POST
    }

    /// Returns the chat API that the request targets, if any.
    pub fn api(&self) -> Option<Api> {
        self.head.api()
    }
}

impl PartialEq for StoredRequest {
    fn eq(&self, other: &Self) -> bool {
        self.head.path == other.head.path && self.chunks == other.chunks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversation_round_trips_and_is_stored_in_linear_space() {
        let (mut random, mut store, mut messages) = (fastrand::Rng::with_seed(16), RequestStore::default(), Vec::new());
        let mut last_length = 0;
        for turn in 0..100 {
            let text: String = (0..random.usize(..6000)).map(|_| random.alphanumeric()).collect();
            messages.push(format!(r#"{{"content":"{text}"}}"#));
            let body = format!(r#"{{"turn":{turn},"messages":[{}],"model":"m"}}"#, messages.join(","));
            last_length = body.len();
            let request = HttpRequest {
                method: hyper::Method::POST,
                path: "/chat/completions".to_owned(),
                content_type: String::new(),
                body: body.into(),
            };
            assert_eq!(store.store_request(&request).load().body, request.body);
        }
        let stored_length: usize = store.0.values().map(|chunk| chunk.len()).sum();
        assert!(stored_length < 5 * last_length, "{stored_length} bytes stored for {last_length}");
    }
}
