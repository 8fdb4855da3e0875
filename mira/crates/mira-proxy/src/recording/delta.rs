//! Delta-encodes a request against an earlier one, so that a recording stores each conversation once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::compute_hash;

/// The number of earlier calls that a delta may refer to, and so of conversations that may interleave.
const WINDOW_SIZE: usize = 16;

/// The parts that a request has in common with an earlier one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct DeltaBase {
    /// The zero-based index of the earlier call, among the model calls.
    pub call: usize,
    /// The names of the fields with equal values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    same: Vec<String>,
    /// The length of the common prefix of each array field.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    first: BTreeMap<String, usize>,
}

/// A top-level field of a request, whose value or array items are represented by `T`.
#[derive(Clone, PartialEq)]
enum Field<T> {
    Single(T),
    Array(Vec<T>),
}

type Fields<T> = BTreeMap<String, Field<T>>;

/// A sliding window of the most recent requests.
///
/// An encoder keeps only hashes, and a decoder shares the values among its requests, because each request repeats
/// the whole conversation.
pub(super) struct RequestWindow<T = Arc<Value>> {
    requests: VecDeque<Fields<T>>,
    /// The number of requests evicted from the window.
    evicted_count: usize,
}

impl<T> Default for RequestWindow<T> {
    fn default() -> Self {
        Self { requests: VecDeque::new(), evicted_count: 0 }
    }
}

impl<T> RequestWindow<T> {
    fn push_request(&mut self, request: Fields<T>) {
        if self.requests.len() == WINDOW_SIZE {
            self.requests.pop_front();
            self.evicted_count += 1;
        }
        self.requests.push_back(request);
    }
}

impl RequestWindow<u64> {
    /// Encodes `request` against the most similar request in the window. Returns the base and the remaining fields.
    pub fn encode_request(&mut self, mut request: Value) -> (Option<DeltaBase>, Value) {
        let hashes = convert_fields(&request, |value| compute_hash(value.to_string()));
        let candidates = self.requests.iter().zip(self.evicted_count..);
        let candidates = candidates.map(|(earlier, call)| find_common_parts(earlier, &hashes, call));
        let best =
            candidates.filter(|(common_count, _)| *common_count > 0).max_by_key(|(common_count, _)| *common_count);
        if let (Some((_, continues)), Some(fields)) = (&best, request.as_object_mut()) {
            fields.retain(|name, _| !continues.same.contains(name));
            for (name, count) in &continues.first {
                fields[name].as_array_mut().expect("only arrays have a common prefix").drain(..*count);
            }
        }
        self.push_request(hashes);
        (best.map(|(_, continues)| continues), request)
    }
}

impl RequestWindow {
    /// Decodes the next request, or returns `None` if `continues` refers to missing data.
    pub fn decode_request(&mut self, continues: Option<&DeltaBase>, request: &Value) -> Option<Value> {
        let mut fields = convert_fields(request, |value| Arc::new(value.clone()));
        let Some(continues) = continues else {
            self.push_request(fields);
            return Some(request.clone());
        };
        let earlier = self.requests.get(continues.call.checked_sub(self.evicted_count)?)?;
        for name in &continues.same {
            fields.insert(name.clone(), earlier.get(name)?.clone());
        }
        for (name, count) in &continues.first {
            let (Field::Array(prefix), Field::Array(items)) = (earlier.get(name)?, fields.get_mut(name)?) else {
                return None;
            };
            items.splice(..0, prefix.get(..*count)?.iter().cloned());
        }
        let decoded = fields.iter().map(|(name, field)| match field {
            Field::Single(value) => (name.clone(), Value::clone(value)),
            Field::Array(items) => (name.clone(), items.iter().map(|item| Value::clone(item)).collect()),
        });
        let decoded = decoded.collect::<Map<_, _>>().into();
        self.push_request(fields);
        Some(decoded)
    }
}

fn convert_fields<T>(request: &Value, convert: impl Fn(&Value) -> T) -> Fields<T> {
    let fields = request.as_object().into_iter().flatten().map(|(name, value)| match value {
        Value::Array(items) => (name.clone(), Field::Array(items.iter().map(&convert).collect())),
        _ => (name.clone(), Field::Single(convert(value))),
    });
    fields.collect()
}

/// Returns the number of fields and items that `earlier` and `request` have in common, and their description.
fn find_common_parts(earlier: &Fields<u64>, request: &Fields<u64>, call: usize) -> (usize, DeltaBase) {
    let mut continues = DeltaBase { call, ..DeltaBase::default() };
    let mut common_count = 0;
    for (name, field) in request {
        match (earlier.get(name), field) {
            (Some(before), _) if before == field => {
                common_count += if let Field::Array(items) = field { items.len().max(1) } else { 1 };
                continues.same.push(name.clone());
            }
            (Some(Field::Array(before)), Field::Array(items)) => {
                let count = before.iter().zip(items).take_while(|(before, item)| before == item).count();
                common_count += count;
                continues.first.extend((count > 0).then(|| (name.clone(), count)));
            }
            _ => {}
        }
    }
    (common_count, continues)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn random_requests_round_trip() {
        let mut random = fastrand::Rng::with_seed(6);
        let (mut writer, mut reader) = (RequestWindow::<u64>::default(), <RequestWindow>::default());
        for _ in 0..2000 {
            let mut request = json!({});
            for name in ["a", "b", "c"] {
                match random.u8(..7) {
                    0 => {}
                    1 | 2 => request[name] = random.choice(list_scalar_values()).unwrap(),
                    _ => request[name] = (0..random.u8(..5)).map(|_| random.u8(..2)).collect(),
                }
            }
            let request = if random.u8(..20) == 0 { json!("not an object") } else { request };
            let (continues, rest) = writer.encode_request(request.clone());
            assert_eq!(reader.decode_request(continues.as_ref(), &rest), Some(request));
        }
    }

    fn list_scalar_values() -> [Value; 7] {
        [json!(0), json!(0.0), json!(-1), json!(u64::MAX), json!(null), json!(false), json!("")]
    }
}
