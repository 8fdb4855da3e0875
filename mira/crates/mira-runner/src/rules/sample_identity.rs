//! Determines whether two runs used the same version of a sample. Tags and metadata are not part of a version.

use mira_protocol::RunResult;
use mira_protocol::key::stable_hash;
use mira_protocol::listing::SampleInfo;

/// Hashes of the parts of a sample. The value 0 means that a hash is not available.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleIdentity {
    /// Hash of the study's fingerprint, which covers the whole sample.
    whole: u64,
    /// Hash of the input and the expected answer.
    input: u64,
    /// Hash of the tags and the metadata.
    annotations: u64,
}

impl SampleIdentity {
    /// Returns the identity of the sample that produced `result`.
    pub fn from_result(result: &RunResult) -> Self {
        Self {
            whole: hash_fingerprint(&result.fingerprint),
            input: if result.input.is_empty() { 0 } else { stable_hash(&(&result.input, &result.expected)) },
            annotations: stable_hash(&(&result.tags, &result.metadata)),
        }
    }

    /// Returns the identity of a listed sample.
    pub fn from_listing(sample: &SampleInfo) -> Self {
        Self {
            whole: hash_fingerprint(&sample.fingerprint),
            input: u64::from_str_radix(&sample.input_fingerprint, 16).unwrap_or(0),
            annotations: stable_hash(&(&sample.tags, &sample.metadata)),
        }
    }

    /// Returns the hash of the input and the expected answer, if it is available.
    pub fn get_input_hash(self) -> Option<u64> {
        (self.input != 0).then_some(self.input)
    }

    /// Returns whether the samples differ in something other than their tags and metadata.
    pub fn differs_from(self, other: Self) -> bool {
        let differ = |one: u64, other: u64| one != 0 && other != 0 && one != other;
        if self.whole != 0 && self.whole == other.whole {
            return false;
        }
        differ(self.input, other.input) || (differ(self.whole, other.whole) && self.annotations == other.annotations)
    }
}

fn hash_fingerprint(fingerprint: &str) -> u64 {
    if fingerprint.is_empty() { 0 } else { stable_hash(&fingerprint) }
}
