//! Writes the page's case index, which `data.js` reads. Entries are arrays, since there may be 100,000 cases.

use std::collections::HashMap;
use std::hash::Hash;
use std::io;

use super::page::{PageWriter, to_embedded_json};
use mira_protocol::key::params_suffix;
use mira_runner::rules::Row;

/// A case in the index.
pub(super) struct IndexEntry<'a> {
    /// The id of the case's first trial. The other trials have consecutive ids.
    pub first_id: usize,
    /// A key of `STATUSES` in `format.js`.
    pub status: &'static str,
    /// The trials of side A and side B. For a single run, side B is empty.
    pub sides: [&'a [Row]; 2],
}

/// Writes `entries` until they use half of the page's remaining capacity. Returns the number written.
pub(super) fn write_index<'a>(page: &mut PageWriter, entries: &[IndexEntry<'a>]) -> io::Result<usize> {
    let (mut contexts, mut scorers) = (Interner::default(), Interner::default());
    let (min_remaining_bytes, mut listed_count) = (page.remaining_bytes() / 2, 0);
    page.open_block("index")?;
    page.write("{\"cases\":[")?;
    for IndexEntry { first_id, status, sides } in entries {
        if page.remaining_bytes() < min_remaining_bytes {
            break;
        }
        let row = sides[1].first().unwrap_or_else(|| &sides[0][0]);
        let context_index = contexts.intern((&*row.eval, &*row.target, &*row.params, row.group.as_deref()));
        let [a, b] = sides.map(|rows| {
            let trial = |row: &'a Row| {
                let &Row { trial, verdict, aggregate, tokens, cost_usd, duration_ms, ref measures, .. } = row;
                let failed = measures.iter().filter(|measure| measure.pass == Some(false));
                let failed: Vec<_> = failed.map(|measure| scorers.intern(&*measure.name)).collect();
                let cost_usd = (!row.cost_unknown).then_some(cost_usd as f32);
                (trial, verdict, aggregate as f32, tokens, cost_usd, duration_ms, failed)
            };
            rows.iter().map(trial).collect::<Vec<_>>()
        });
        page.write(if listed_count == 0 { "\n" } else { ",\n" })?;
        page.write(&to_embedded_json(&(first_id, status, context_index, &row.sample, a, b)))?;
        listed_count += 1;
    }
    let contexts =
        contexts.values.iter().map(|(eval, target, params, group)| (eval, target, params_suffix(params), group));
    let (contexts, scorers) = (to_embedded_json(&contexts.collect::<Vec<_>>()), to_embedded_json(&scorers.values));
    page.write(&format!("],\n\"contexts\":{contexts},\n\"scorers\":{scorers}}}"))?;
    page.close_block()?;
    Ok(listed_count)
}

/// Assigns each distinct value an index, in order of first occurrence.
struct Interner<T> {
    indices: HashMap<T, usize>,
    values: Vec<T>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { indices: HashMap::new(), values: Vec::new() }
    }
}

impl<T: Copy + Eq + Hash> Interner<T> {
    fn intern(&mut self, value: T) -> usize {
        *self.indices.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() - 1
        })
    }
}
