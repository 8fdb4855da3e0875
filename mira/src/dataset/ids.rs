//! Assigns a unique id to every row of a file.

use std::collections::HashMap;

use super::error::{DatasetError, DatasetErrorKind};
use crate::Sample;
use mira_protocol::key::fingerprint;
use mira_protocol::text::truncate_text;

const HASH_DIGITS: usize = 12;

/// Rejects duplicate ids and generates the missing ones.
///
/// A generated id depends only on the row's content, so saved runs and recordings remain valid when other rows are
/// added, removed or reordered. Identical rows get a numeric suffix; their order is irrelevant.
pub(super) fn assign_ids(samples: &mut [Sample], line_numbers: &[usize]) -> Result<(), DatasetError> {
    let mut explicit_ids = HashMap::with_capacity(samples.len());
    for (sample, line) in samples.iter().zip(line_numbers.iter().copied()).filter(|(sample, _)| !sample.id.is_empty()) {
        if let Some(first_line) = explicit_ids.insert(sample.id.as_str(), line) {
            return Err(DatasetErrorKind::DuplicateId { id: truncate_text(&sample.id, 100), first_line }.at_line(line));
        }
    }

    let mut duplicate_counts: HashMap<String, usize> = HashMap::with_capacity(samples.len() - explicit_ids.len());
    let generate_id = |sample: &Sample| {
        let base_id = ["row-", &fingerprint(sample)[..HASH_DIGITS]].concat();
        let duplicate_count = duplicate_counts.entry(base_id.clone()).or_default();
        loop {
            *duplicate_count += 1;
            let id = if *duplicate_count == 1 { base_id.clone() } else { format!("{base_id}-{duplicate_count}") };
            if !explicit_ids.contains_key(id.as_str()) {
                return id;
            }
        }
    };
    let generated_ids: Vec<_> = samples.iter().filter(|sample| sample.id.is_empty()).map(generate_id).collect();
    for (sample, id) in samples.iter_mut().filter(|sample| sample.id.is_empty()).zip(generated_ids) {
        sample.id = id;
    }
    Ok(())
}
