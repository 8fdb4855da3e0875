//! Groups the trials or cases that did not pass for the same cause, so that reports print the cause once.

use std::collections::HashMap;
use std::io;

use mira_protocol::key::stable_hash;
use mira_runner::rules::{Row, Verdict};
use mira_runner::store::SavedRun;

/// Smaller groups are listed individually.
const MIN_GROUP_SIZE: usize = 5;
/// Maximum number of items whose results are read for grouping. The remaining items are listed individually.
const MAX_GROUPED_ITEMS: usize = 2_000;
/// Number of a group's keys that a report lists.
pub(super) const MAX_LISTED_KEYS: usize = 3;

/// Partitions `items` into groups with equal causes on one eval and target, in order of first occurrence. An item that
/// is listed individually is a group of one. `get_trials` returns the trials of an item.
pub(super) fn group_by_cause<'a, T: Copy>(
    run: &SavedRun,
    items: &[T],
    get_trials: impl Fn(T) -> &'a [Row],
) -> io::Result<Vec<Vec<T>>> {
    let (mut signatures, mut groups) = (Vec::new(), HashMap::<u64, Vec<T>>::new());
    for (index, item) in items.iter().enumerate() {
        let rows = get_trials(*item).iter().filter(|row| matches!(row.verdict, Verdict::Fail | Verdict::Na));
        let rows = rows.filter(|_| index < MAX_GROUPED_ITEMS && items.len() >= MIN_GROUP_SIZE);
        let mut hashes = rows.map(|row| hash_causes(run, row)).collect::<io::Result<Vec<_>>>()?;
        hashes.sort_unstable();
        hashes.dedup();
        let signature = (!hashes.is_empty()).then(|| stable_hash(&hashes));
        if let Some(signature) = signature {
            groups.entry(signature).or_default().push(*item);
        }
        signatures.push(signature);
    }
    groups.retain(|_, group| group.len() >= MIN_GROUP_SIZE);
    let take_group = |(item, signature): (&T, Option<u64>)| match signature.and_then(|hash| groups.get_mut(&hash)) {
        Some(group) => (!group.is_empty()).then(|| std::mem::take(group)),
        None => Some(vec![*item]),
    };
    Ok(items.iter().zip(signatures).filter_map(take_group).collect())
}

/// Rewrites the commands in `cause` to select the whole eval of `row` instead of only its case.
pub(super) fn generalize_commands(cause: &str, row: &Row) -> String {
    let generalize = |line: &str| match line.split_once("mira run ") {
        Some((text, arguments)) => {
            format!("{text}mira run {}", arguments.replace(&row.case_key(), &format!("{}/", row.eval)))
        }
        None => line.to_owned(),
    };
    cause.split_inclusive('\n').map(generalize).collect()
}

/// Hashes the causes of `row` without the parts that vary between cases: the context lines of a diff, the case key,
/// and file names derived from the key.
fn hash_causes(run: &SavedRun, row: &Row) -> io::Result<u64> {
    let (key, causes) = (row.case_key(), run.read_result(row)?.causes());
    let key_hash = row.directory_name.rsplit('-').next().unwrap_or_default();
    let normalize_cause = |cause: &String| {
        let is_diff = cause.lines().skip(1).any(|line| line.starts_with(['-', '+']));
        let lines = cause.lines().filter(|line| !(is_diff && line.starts_with([' ', '@'])));
        let text = lines.collect::<Vec<_>>().join("\n").replace(&key, "");
        text.split_inclusive(char::is_whitespace).filter(|word| !word.contains(key_hash)).collect::<String>()
    };
    Ok(stable_hash(&(&*row.eval, &*row.target, row.verdict, causes.iter().map(normalize_cause).collect::<Vec<_>>())))
}
