//! The user's case selection. A selection can only filter the cases that the studies declare.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use mira_protocol::is_default;
use mira_protocol::listing::EvalInfo;
use mira_protocol::text::find_similar_names;

/// The cases to run and their trial count. An empty list matches everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// Substrings, one of which the case key must contain.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<String>,
    /// Globs for the eval's name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evals: Vec<String>,
    /// Globs for the sample's id.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<String>,
    /// Globs for the target's label.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    /// Tags, one of which the sample must have.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Globs for the values of each axis. Evals without that axis are not filtered.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub axes: BTreeMap<String, Vec<String>>,
    /// Maximum number of samples per eval, taken in order after filtering.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: Option<usize>,
    /// Overrides each eval's number of trials.
    #[serde(skip_serializing_if = "is_default")]
    pub trials: Option<usize>,
    /// Overrides each eval's seed.
    #[serde(skip_serializing_if = "is_default")]
    pub seed: Option<u64>,
}

impl Selection {
    /// Returns whether the selection can exclude any case.
    pub fn has_filters(&self) -> bool {
        *self != Self { trials: self.trials, seed: self.seed, ..Self::default() }
    }

    /// Returns whether the case `key` matches `filters`.
    pub(crate) fn matches_key(&self, key: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| key.contains(filter))
    }

    /// Returns a message, with suggestions, for each part of the selection that matches nothing in `evals`.
    pub(super) fn describe_unmatched_patterns<'a>(&self, evals: &[&'a EvalInfo]) -> Vec<String> {
        let samples = || evals.iter().flat_map(|eval| &eval.samples);
        let axes = || evals.iter().flat_map(|eval| &eval.axes);
        let names: Vec<&'a str> = evals.iter().map(|eval| eval.name.as_str()).collect();
        let ids: Vec<_> = samples().map(|sample| sample.id.as_str()).collect();
        let tags: Vec<_> = samples().flat_map(|sample| &sample.tags).map(String::as_str).collect();
        let labels: Vec<_> = evals.iter().flat_map(|eval| &eval.targets).map(|target| target.label.as_str()).collect();
        let axis_names: Vec<_> = axes().map(|axis| axis.name.as_str()).collect();

        let mut lines = Vec::new();
        let mut check = |kind: &str, patterns: &[String], known: &[&str]| {
            let globs = Globs::new(patterns);
            if !known.iter().any(|name| globs.matches(name)) {
                lines.extend(patterns.iter().map(|pattern| describe_unmatched_pattern(kind, pattern, known)));
            }
        };
        check("eval", &self.evals, &names);
        check("sample", &self.samples, &ids);
        check("target", &self.targets, &labels);
        check("tag", &self.tags, &tags);
        for (name, patterns) in &self.axes {
            let values: Vec<_> =
                axes().filter(|axis| axis.name == *name).flat_map(|axis| &axis.values).map(String::as_str).collect();
            if values.is_empty() {
                check("axis", std::slice::from_ref(name), &axis_names);
            } else {
                check(&format!("value of the axis `{name}`"), patterns, &values);
            }
        }
        if lines.is_empty() {
            let words = [names, ids, labels].concat();
            lines.extend(self.filters.iter().map(|filter| describe_unmatched_pattern("key", filter, &words)));
        }
        lines
    }
}

fn describe_unmatched_pattern(kind: &str, pattern: &str, known: &[&str]) -> String {
    let suggestions: Vec<_> =
        find_similar_names(pattern, known.iter().copied()).iter().map(|name| format!("`{name}`")).collect();
    if suggestions.is_empty() {
        return format!("no {kind} matches `{pattern}`; `cargo mira list` shows what there is");
    }
    format!("no {kind} matches `{pattern}`; did you mean {}?", suggestions.join(" or "))
}

/// Glob patterns: `*` matches any text, including `/`, and `?` matches one character. Other characters are literal.
pub(super) struct Globs(Vec<WildMatch>);

impl Globs {
    /// Splits each of `lists` on commas. The unsplit string is also a pattern, because an id may contain a comma.
    pub fn new(lists: &[String]) -> Self {
        let parts = lists.iter().filter(|list| list.contains(',')).flat_map(|list| list.split(',').map(str::trim));
        Self(lists.iter().map(String::as_str).chain(parts).map(WildMatch::new).collect())
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|glob| glob.matches(name))
    }
}

/// Returns whether `name` matches `pattern`, using the syntax of `--evals`, `--samples` and `--targets`.
pub fn glob_match(pattern: &str, name: &str) -> bool {
    Globs::new(&[pattern.to_owned()]).matches(name)
}
