//! Finds generated UUIDs in text, and pairs those of a recording with those of the current run.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

const UUID_LENGTH: usize = 36;
const HYPHEN_OFFSETS: [usize; 4] = [8, 13, 18, 23];
/// The versions that are random or time-based. Other UUIDs are deterministic, so they are compared literally.
const GENERATED_VERSIONS: &[u8] = b"1467";

/// Returns the byte range and value of each random or time-based UUID in `text`.
pub(super) fn find_uuids(text: &str) -> impl Iterator<Item = (Range<usize>, u128)> {
    let mut previous_end = 0;
    memchr::memchr_iter(b'-', text.as_bytes()).filter_map(move |hyphen| {
        let start = hyphen.checked_sub(HYPHEN_OFFSETS[0]).filter(|start| *start >= previous_end)?;
        let value = parse_uuid(text.as_bytes().get(start..start + UUID_LENGTH)?)?;
        previous_end = start + UUID_LENGTH;
        Some((start..previous_end, value))
    })
}

fn parse_uuid(bytes: &[u8]) -> Option<u128> {
    let has_layout = HYPHEN_OFFSETS.iter().all(|offset| bytes[*offset] == b'-');
    if !has_layout || !GENERATED_VERSIONS.contains(&bytes[14]) || !b"89abAB".contains(&bytes[19]) {
        return None;
    }
    let mut digits = bytes.iter().enumerate().filter(|(offset, _)| !HYPHEN_OFFSETS.contains(offset));
    digits.try_fold(0, |value, (_, digit)| Some(value << 4 | u128::from(char::from(*digit).to_digit(16)?)))
}

/// Formats `value` as a lowercase, hyphenated UUID.
pub(super) fn format_uuid(value: u128) -> String {
    let mut text = format!("{value:032x}");
    HYPHEN_OFFSETS.into_iter().for_each(|offset| text.insert(offset, '-'));
    text
}

/// A one-to-one mapping from recorded UUIDs to the UUIDs that the current run generated in their place.
#[derive(Default)]
pub(super) struct UuidBindings {
    /// The UUIDs that came from the sample or from a response. Each matches only itself.
    pub pinned: HashSet<u128>,
    actual_by_recorded: HashMap<u128, u128>,
    bound_actual: HashSet<u128>,
}

impl UuidBindings {
    /// Returns the UUID that `recorded` must match, or `None` if any fresh one does.
    pub fn get_expected(&self, recorded: u128) -> Option<u128> {
        self.actual_by_recorded.get(&recorded).or_else(|| self.pinned.get(&recorded)).copied()
    }

    /// Returns whether `actual` is neither pinned nor bound.
    pub fn is_fresh(&self, actual: u128) -> bool {
        !self.pinned.contains(&actual) && !self.bound_actual.contains(&actual)
    }

    /// Returns the new bindings that the `(recorded, actual)` pairs need, or `None` if they conflict.
    pub fn check_pairs(&self, pairs: impl Iterator<Item = (u128, u128)>) -> Option<Self> {
        let mut added = Self::default();
        for (recorded, actual) in pairs {
            match self.get_expected(recorded).or_else(|| added.get_expected(recorded)) {
                Some(expected) if expected == actual => {}
                None if self.is_fresh(actual) && added.bound_actual.insert(actual) => {
                    added.actual_by_recorded.insert(recorded, actual);
                }
                _ => return None,
            }
        }
        Some(added)
    }

    /// Adds the bindings that [`Self::check_pairs`] returned.
    pub fn extend(&mut self, added: Self) {
        self.actual_by_recorded.extend(added.actual_by_recorded);
        self.bound_actual.extend(added.bound_actual);
    }

    /// Returns whether any recorded UUID is bound to a different one.
    pub fn has_substitutions(&self) -> bool {
        self.actual_by_recorded.iter().any(|(recorded, actual)| recorded != actual)
    }

    /// Replaces each recorded UUID in `text` with the one that it is bound to.
    pub fn substitute_uuids<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut output = Cow::Borrowed(text);
        for (range, recorded) in find_uuids(text) {
            if let Some(actual) = self.get_expected(recorded).filter(|actual| *actual != recorded) {
                let mut actual = format_uuid(actual);
                if text[range.clone()].contains(char::is_uppercase) {
                    actual.make_ascii_uppercase();
                }
                output.to_mut().replace_range(range, &actual);
            }
        }
        output
    }
}
