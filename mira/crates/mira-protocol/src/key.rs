//! Case and trial keys, and the stable hashes used for change detection.

use serde::Serialize;
use xxhash_rust::xxh64::xxh64;

use super::Params;
use super::result::TrialId;
use crate::secrets::mask;

/// Returns the name of an eval in a run where another study also has an eval called `name`.
pub fn qualify_eval_name(study: &str, name: &str) -> String {
    format!("{study}::{name}")
}

/// Length in bytes at which a file name's readable prefix stops taking further parts.
pub const READABLE_PREFIX_BYTES: usize = 72;
/// Maximum characters of each part in a file name's readable prefix.
pub const MAX_PART_CHARS: usize = 32;

/// Returns a case's key: `eval/sample@target`, followed by `[k=v,…]` if `params` is not empty.
pub fn case_key(eval: &str, sample: &str, target: &str, params: &Params) -> String {
    [eval, "/", sample, "@", target, &params_suffix(params)].concat()
}

/// Returns `[k=v,…]` sorted by name, or an empty string if `params` is empty.
pub fn params_suffix(params: &Params) -> String {
    if params.is_empty() {
        return String::new();
    }
    let pairs: Vec<_> = params.iter().map(|(name, value)| format!("{name}={value}")).collect();
    format!("[{}]", pairs.join(","))
}

/// Returns `#<trial>` if `trials` is greater than 1, and otherwise an empty string.
pub fn trial_suffix(trial: usize, trials: usize) -> String {
    if trials > 1 { format!("#{trial}") } else { String::new() }
}

/// Hashes the JSON of `value`. The result is stable across machines and releases.
pub fn stable_hash(value: &impl Serialize) -> u64 {
    xxh64(&serde_json::to_vec(value).expect("the data types have only string keys"), 0)
}

/// Returns [`stable_hash`] in its stored form, 16 hexadecimal digits.
pub fn fingerprint(value: &impl Serialize) -> String {
    format!("{:016x}", stable_hash(value))
}

/// Returns a readable, bounded-length file name for a trial, unique even on case-insensitive file systems.
pub fn file_name(id: &TrialId) -> String {
    let parts = [&id.eval, &id.sample, &id.target].into_iter().chain(id.params.values());
    let mut name = String::with_capacity(96);
    for part in parts {
        let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        if name.len() < READABLE_PREFIX_BYTES {
            name.extend(mask(part).chars().take(MAX_PART_CHARS).map(safe));
            name.push('-');
        }
    }
    if id.trials > 1 {
        name += &format!("{}-", id.trial);
    }
    name + &fingerprint(&(&id.eval, &id.sample, &id.target, &id.params, id.trial))
}
