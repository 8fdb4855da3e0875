//! Restricts the verdicts of two runs to the scorers that both have.

use std::borrow::Cow;

use serde::Serialize;

use super::formatting::format_name_list;
use crate::rules::{Outcome, Row, Verdict};
use mira_protocol::listing::EvalInfo;
use mira_protocol::text::truncate_text;

/// A scorer that an eval has on only one side of a comparison.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnsharedScorer {
    /// The eval's name.
    pub eval: String,
    /// The scorer's name.
    pub scorer: String,
}

/// The scorers that a comparison excludes.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct UnsharedScorers {
    /// The scorers that only side A has.
    pub only_a: Vec<UnsharedScorer>,
    /// The scorers that only side B has.
    pub only_b: Vec<UnsharedScorer>,
}

impl UnsharedScorers {
    /// Compares the scorer lists of the evals that both sides have.
    pub(super) fn from_evals(a: &[EvalInfo], b: &[EvalInfo]) -> Self {
        let subtract = |evals: &[EvalInfo], others: &[EvalInfo]| {
            let mut unshared = Vec::new();
            for eval in evals {
                // A run that lists no scorers does not say which it used.
                let other = others.iter().find(|other| other.name == eval.name && !other.scorers.is_empty());
                let names = eval.scorers.iter().filter(|name| other.is_some_and(|other| !other.scorers.contains(name)));
                unshared.extend(names.map(|name| UnsharedScorer { eval: eval.name.clone(), scorer: name.clone() }));
            }
            unshared
        };
        Self { only_a: subtract(a, b), only_b: subtract(b, a) }
    }

    /// Returns a sentence that names the excluded scorers, preceded by a space, or an empty string if there are none.
    pub(super) fn format_sentence(&self, a: &str, b: &str) -> String {
        let format_side = |(scorers, side): (&Vec<UnsharedScorer>, &str)| {
            let mut names: Vec<_> = scorers.iter().map(|one| format!("`{}`", truncate_text(&one.scorer, 80))).collect();
            names.sort();
            names.dedup();
            (!names.is_empty()).then(|| format!("{} (only in {side})", format_name_list(names.into_iter())))
        };
        let sides: Vec<_> = [(&self.only_a, a), (&self.only_b, b)].into_iter().filter_map(format_side).collect();
        if sides.is_empty() { String::new() } else { format!(" Scorers not compared: {}.", sides.join("; ")) }
    }
}

/// Returns `outcome` with the scores of `excluded` removed from its trials, and the trials' verdicts recomputed.
/// Case indexes are preserved; the verdicts of cases and cells are not updated.
pub(super) fn exclude_scorers<'a>(outcome: &'a Outcome, excluded: &[UnsharedScorer]) -> Cow<'a, Outcome> {
    if excluded.is_empty() {
        return Cow::Borrowed(outcome);
    }
    let mut restricted = outcome.clone();
    for rows in restricted.rows.chunk_by_mut(|one, next| one.eval == next.eval) {
        if let Some(eval) = outcome.evals.iter().find(|eval| *eval.name == *rows[0].eval) {
            rows.iter_mut().for_each(|row| exclude_scores(row, eval, excluded));
        }
    }
    Cow::Owned(restricted)
}

/// Removes the scores of `excluded` from `row`, a trial of `eval`, and recomputes its verdict and aggregate score.
pub(super) fn exclude_scores(row: &mut Row, eval: &EvalInfo, excluded: &[UnsharedScorer]) {
    let excluded: Vec<_> = excluded.iter().filter(|one| one.eval == eval.name).map(|one| &*one.scorer).collect();
    if excluded.is_empty() {
        return;
    }
    // The listed name of a composite scorer is its score's name followed by a description of its members.
    let is_excluded = |name: &str| {
        let is_listed = eval.scorers.iter().any(|listed| listed == name);
        excluded.iter().any(|listed| if is_listed { *listed == name } else { listed.starts_with(name) })
    };
    let measures = row.measures.iter().filter(|measure| measure.pass.is_none() || !is_excluded(&measure.name));
    row.measures = measures.cloned().collect();
    let scores = || row.measures.iter().filter(|measure| measure.pass.is_some() && !measure.advisory);
    let mean_score = scores().map(|score| score.value).sum::<f64>() / scores().count().max(1) as f64;
    row.aggregate = if row.subject_failed { 0.0 } else { mean_score };
    row.verdict = match row.verdict {
        Verdict::Skip | Verdict::Na => row.verdict,
        _ if row.subject_failed || scores().any(|score| score.pass == Some(false)) => Verdict::Fail,
        _ if row.scorer_unavailable || scores().next().is_none() => Verdict::Na,
        _ => Verdict::Pass,
    };
}
