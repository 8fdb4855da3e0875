//! An index that finds the candidate matches for an expected call without comparing every pair.
//!
//! A matching call has every scalar of the expected arguments at the same JSON path. Therefore only the calls that
//! contain the rarest of those scalars need to be compared.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};

use serde_json::Value;

use crate::ToolInvocation;

/// Indices of the actual calls, bucketed by the hash of the tool name and by the hash of each scalar with its path.
pub(super) struct ToolCallIndex {
    hasher: RandomState,
    buckets: HashMap<u64, Vec<usize>>,
}

impl ToolCallIndex {
    pub fn new(actual_calls: &[ToolInvocation]) -> Self {
        let mut candidates = Self { hasher: RandomState::new(), buckets: HashMap::new() };
        for (index, call) in actual_calls.iter().enumerate() {
            for bucket_key in candidates.compute_keys(call.name, call.arguments) {
                candidates.buckets.entry(bucket_key).or_default().push(index);
            }
        }
        candidates
    }

    /// Returns the key of the smallest bucket for `name` and `arguments`, and its call indices in ascending order.
    pub fn find_candidates(&self, name: &str, arguments: Option<&Value>) -> (u64, &[usize]) {
        let get_bucket = |bucket_key| (bucket_key, self.buckets.get(&bucket_key).map_or(&[][..], Vec::as_slice));
        self.compute_keys(name, arguments)
            .into_iter()
            .map(get_bucket)
            .min_by_key(|(_, calls)| calls.len())
            .unwrap_or_default()
    }

    fn compute_keys(&self, name: &str, arguments: Option<&Value>) -> Vec<u64> {
        let tool = self.hash_value(name);
        let (mut keys, mut stack) = (vec![tool], Vec::from_iter(arguments.map(|arguments| (tool, arguments))));
        while let Some((path_hash, value)) = stack.pop() {
            match value {
                Value::Object(fields) => {
                    stack.extend(fields.iter().map(|(key, it)| (self.hash_value((path_hash, key)), it)))
                }
                Value::Array(items) => {
                    stack.extend((0..).zip(items).map(|(index, it)| (self.hash_value((path_hash, index)), it)))
                }
                // Hash as `f64` so that `3` equals `3.0`. Adding 0.0 normalizes `-0.0` to `0.0`.
                Value::Number(number) => {
                    keys.push(self.hash_value((path_hash, number.as_f64().map(|it| (it + 0.0).to_bits()))))
                }
                scalar => keys.push(self.hash_value((path_hash, scalar))),
            }
        }
        keys
    }

    fn hash_value(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }
}
