//! Finds one case in a run while reading as few files as possible.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{RunDirectory, RunMeta, SavedRun, StoreError};
use crate::rules::ResultCollector;
use mira_protocol::key::file_name;
use mira_protocol::key::{MAX_PART_CHARS, READABLE_PREFIX_BYTES};
use mira_protocol::text::find_similar_names;
use mira_protocol::{Params, RunResult, TrialId};

/// The search ends once this many cases match.
const MAX_MATCHES: usize = 10;
/// Maximum number of trial directories read when searching for suggestions.
const MAX_SUGGESTION_CANDIDATES: usize = 200;

/// The result of looking up a full or partial key in a run.
#[derive(Debug)]
pub enum CaseLookup {
    /// Exactly one case matches. The run contains only the requested trials.
    Found(Box<SavedRun>),
    /// Several cases match. Contains some of their keys.
    Ambiguous(Vec<String>),
    /// No case matches. Contains similar keys.
    NotFound(Vec<String>),
}

/// A trial's directory name and result.
type SavedTrial = (String, RunResult);

impl RunDirectory {
    /// Finds the case or trial whose key equals `query`, or else the only case whose key contains it.
    pub fn find_case(&self, query: &str) -> Result<CaseLookup, StoreError> {
        let meta = self.read_meta()?;
        let mut trials = self.read_trials(resolve_trial_ids(&meta, query).iter().map(file_name))?;
        if trials.is_empty() {
            let mut names = self.list_trial_names()?;
            let mut cases = self.find_cases_containing(query, &names, &meta)?;
            let exact = cases.iter().find(|(_, trials)| trials.iter().any(|(_, result)| has_key(&result.id(), query)));
            let only = exact.or(cases.first_key_value().filter(|_| cases.len() == 1)).map(|(key, _)| key.clone());
            trials = match only.and_then(|key| cases.remove(&key)) {
                Some(trials) => trials,
                None if cases.is_empty() => return self.find_similar_keys(query, &mut names).map(CaseLookup::NotFound),
                None => return Ok(CaseLookup::Ambiguous(cases.into_keys().collect())),
            };
        }
        let mut collector = ResultCollector::new(meta.evals.clone(), None);
        trials.iter().for_each(|(name, result)| _ = collector.add_result(result, name));
        let outcome = collector.into_outcome(&meta.gates, Vec::new());
        Ok(CaseLookup::Found(Box::new(SavedRun { directory: self.clone(), meta, outcome })))
    }

    /// Finds the cases whose key contains `query`. Candidates are prefiltered by directory name, unless `query` may
    /// be an axis name, which directory names omit.
    fn find_cases_containing(
        &self,
        query: &str,
        names: &[String],
        meta: &RunMeta,
    ) -> Result<BTreeMap<String, Vec<SavedTrial>>, StoreError> {
        let is_native_run = !meta.evals.is_empty();
        let head = query.split(['[', '#']).next().filter(|head| !head.contains(['=', ']'])).unwrap_or_default();
        let search_text = replace_non_alphanumeric(head);
        let candidates = names.iter().filter(|name| {
            if is_native_run {
                may_be_truncated(name) || name.replace('-', "_").contains(&search_text)
            } else {
                search_text.split('_').all(|word| name.contains(word))
            }
        });
        let mut cases: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut axes = meta.evals.iter().flat_map(|eval| &eval.axes);
        let matches_axis_name = axes.any(|axis| query.split(',').any(|piece| axis.name.contains(piece)));
        for name in if matches_axis_name { names.iter().collect() } else { candidates.collect::<Vec<_>>() } {
            for (name, result) in self.read_trials([name.clone()])? {
                if result.key().contains(query) {
                    cases.entry(result.case_key()).or_default().push((name, result));
                }
            }
            // In a native run, the direct lookup has already ruled out an exact match, so stopping early is safe.
            if is_native_run && cases.len() >= MAX_MATCHES {
                break;
            }
        }
        Ok(cases)
    }

    fn find_similar_keys(&self, query: &str, names: &mut [String]) -> Result<Vec<String>, StoreError> {
        let search_text = replace_non_alphanumeric(query).to_lowercase();
        names.sort_by_cached_key(|name| {
            let name = name.replace('-', "_").to_lowercase();
            let shared = (2..=search_text.len()).filter(|end| name.contains(&search_text[end - 2..*end])).count();
            (Reverse(shared), name.len())
        });
        let mut keys: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (_, result) in self.read_trials(names.iter().take(MAX_SUGGESTION_CANDIDATES).cloned())? {
            let key = result.case_key();
            for search_text in [key.clone(), result.sample] {
                keys.entry(search_text).or_default().insert(key.clone());
            }
        }
        let mut suggestions: Vec<String> = Vec::new();
        for key in
            find_similar_names(query, keys.keys().map(String::as_str)).into_iter().flat_map(|similar| &keys[similar])
        {
            if suggestions.len() < MAX_MATCHES && !suggestions.contains(key) {
                suggestions.push(key.clone());
            }
        }
        Ok(suggestions)
    }

    fn read_trials(&self, names: impl IntoIterator<Item = String>) -> Result<Vec<SavedTrial>, StoreError> {
        let read = names.into_iter().map(|name| self.read_result(&name).map(|result| (name, result)));
        read.filter(|trial| !trial.as_ref().is_err_and(StoreError::is_not_found)).collect()
    }
}

/// Returns the trial ids that `key` denotes. Components may contain `/`, `@` or `#`, so parsing needs `meta.evals`.
fn resolve_trial_ids(meta: &RunMeta, key: &str) -> Vec<TrialId> {
    let mut ids = Vec::new();
    for eval in &meta.evals {
        let Some(rest) = key.strip_prefix(&format!("{}/", eval.name)) else { continue };
        let mut combinations = vec![Params::new()];
        for axis in &eval.axes {
            let named = axis.values.iter().filter(|value| rest.contains(&format!("{}={value}", axis.name)));
            let with = |value: &String, params: &Params| {
                params.clone().into_iter().chain([(axis.name.clone(), value.clone())]).collect()
            };
            combinations = named.flat_map(|value| combinations.iter().map(move |params| with(value, params))).collect();
        }
        for (target, params) in eval.targets.iter().flat_map(|target| combinations.iter().map(move |p| (target, p))) {
            let tail = format!("@{}{}", target.label, mira_protocol::key::params_suffix(params));
            let Some((sample, _)) = rest.rsplit_once(&tail) else { continue };
            let id = |trial| TrialId {
                eval: eval.name.clone(),
                sample: sample.to_owned(),
                target: target.label.clone(),
                params: params.clone(),
                trial,
                trials: eval.trials,
                seed: None,
            };
            ids.extend((0..eval.trials.max(1)).map(id).filter(|id| has_key(id, key)));
        }
    }
    ids
}

fn has_key(id: &TrialId, key: &str) -> bool {
    id.case_key() == key || id.key() == key
}

fn replace_non_alphanumeric(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// Returns whether `name`, produced by `file_name`, may contain a truncated key.
fn may_be_truncated(name: &str) -> bool {
    let readable = name.rsplit_once('-').map_or(name, |(readable, _)| readable);
    readable.len() + 1 >= READABLE_PREFIX_BYTES || readable.split('-').any(|part| part.len() >= MAX_PART_CHARS)
}
