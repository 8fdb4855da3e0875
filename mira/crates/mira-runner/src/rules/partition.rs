//! Splits a plan across machines without any coordination between them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Plan;
use mira_protocol::key::stable_hash;

/// One of several partitions of a plan, written `K/N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Partition {
    /// The one-based partition index.
    pub index: u32,
    /// Total number of partitions.
    pub count: u32,
}

/// The error returned when a string is not a valid `K/N` partition.
#[derive(Debug, thiserror::Error)]
#[error("write which share this is, from 1, and how many there are, as in `2/4`")]
pub struct PartitionError;

impl Partition {
    /// Returns whether the case with `case_key` is in this partition. The result is independent of all other cases.
    pub fn contains(self, case_key: &str) -> bool {
        stable_hash(&case_key)
            .checked_rem(self.count.into())
            .is_some_and(|remainder| remainder + 1 == u64::from(self.index))
    }
}

impl FromStr for Partition {
    type Err = PartitionError;

    fn from_str(text: &str) -> Result<Self, PartitionError> {
        let numbers = text.split_once('/').and_then(|(k, n)| Some((k.trim().parse().ok()?, n.trim().parse().ok()?)));
        let valid = numbers.filter(|(index, count)| (1..=*count).contains(index));
        valid.map(|(index, count)| Self { index, count }).ok_or(PartitionError)
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.index, self.count)
    }
}

impl Plan {
    /// Retains only the cases in `partition`.
    pub fn retain_partition(&mut self, partition: Partition) {
        self.cases = self.cases.iter().copied().filter(|&case| partition.contains(&self.key(case))).collect();
    }

    /// Returns a hash of every case, its content and its scoring settings. Available API keys do not affect it.
    pub fn compute_digest(&self) -> String {
        let hashes = self.cases.iter().map(|&case| {
            let (eval, sample) = (self.eval(case), self.sample(case));
            let settings = (eval.trials, eval.seed, eval.min_pass_rate, eval.min_passing_trials);
            stable_hash(&(self.key(case), &sample.fingerprint, &sample.tags, self.get_setup_hash(case), settings))
        });
        format!("{:016x}", hashes.fold(0, u64::wrapping_add))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_in_exactly_one_partition() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let key: String = (0..random.usize(..20)).map(|_| random.char(..)).collect();
            let count = random.u32(1..20);
            assert_eq!((1..=count).filter(|&index| Partition { index, count }.contains(&key)).count(), 1, "{key:?}");
        }
    }

    #[test]
    fn parse_rejects_invalid_partitions() {
        assert_eq!("2/4".parse::<Partition>().unwrap().to_string(), "2/4");
        for text in ["0/4", "5/4", "1/0", "2", "-1/4", "a/b", "1/2/3", ""] {
            assert!(text.parse::<Partition>().is_err(), "{text}");
        }
    }
}
