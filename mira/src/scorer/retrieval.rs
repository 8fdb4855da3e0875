//! Scorers for a ranked list of retrieved documents. The definitions are those of `trec_eval`.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::check::{build_validated_scorer, require_fraction, with_sample_check};
use super::formatting::{format_json, format_list, quote_text};
use super::json::{decode_json_string, find_json};
use super::response::get_whole_response;
use super::similarity::apply_threshold;
use super::{SampleError, Scorer};
use crate::{Sample, Transcript, metadata_display};

/// The sample field that lists the relevant documents. Without it, the expected answer does.
const RELEVANT_FIELD: &str = "relevant";

/// The relevance grade of each relevant document, keyed by id. All grades are positive.
type RelevanceGrades = BTreeMap<String, f64>;

/// Passes if at least the fraction `threshold` of the first `k` ranks have a relevant document.
///
/// The ranking is [`Transcript::retrieved`](crate::Transcript::retrieved), or else the response as a JSON list of ids.
/// The relevant ids are the sample's `relevant` field, or else its expected answer: a list of ids, or an object from id
/// to relevance grade. A repeated document counts only at its first rank.
pub fn precision_at_k(k: usize, threshold: f64) -> Box<dyn Scorer> {
    build_retrieval_scorer("precision_at_k", k, threshold, |gains, _, k| count_hits(gains) / k as f64)
}

/// Passes if at least the fraction `threshold` of the relevant documents are in the first `k`. See [`precision_at_k`].
pub fn recall_at_k(k: usize, threshold: f64) -> Box<dyn Scorer> {
    build_retrieval_scorer("recall_at_k", k, threshold, |gains, grades, _| count_hits(gains) / grades.len() as f64)
}

/// Passes if 1 / the rank of the first relevant document is at least `threshold`. The value is 0 if that rank is
/// greater than `k`, and its mean over a run is the mean reciprocal rank. See [`precision_at_k`].
pub fn reciprocal_rank_at_k(k: usize, threshold: f64) -> Box<dyn Scorer> {
    build_retrieval_scorer("reciprocal_rank_at_k", k, threshold, |gains, _, _| {
        gains.iter().position(|gain| *gain > 0.0).map_or(0.0, |index| 1.0 / (index + 1) as f64)
    })
}

/// Passes if the normalized discounted cumulative gain of the first `k` documents is at least `threshold`.
/// A document's gain is its relevance grade. See [`precision_at_k`].
pub fn ndcg_at_k(k: usize, threshold: f64) -> Box<dyn Scorer> {
    build_retrieval_scorer("ndcg_at_k", k, threshold, |gains, grades, k| {
        let mut ideal_gains: Vec<_> = grades.values().copied().collect();
        ideal_gains.sort_by(|a, b| b.total_cmp(a));
        ideal_gains.truncate(k);
        compute_discounted_gain(gains) / compute_discounted_gain(&ideal_gains)
    })
}

fn count_hits(gains: &[f64]) -> f64 {
    gains.iter().filter(|gain| **gain > 0.0).count() as f64
}

fn compute_discounted_gain(gains: &[f64]) -> f64 {
    gains.iter().zip(2_u32..).fold(0.0, |sum, (gain, position)| sum + gain / f64::from(position).log2())
}

/// `measure` takes the gain at each of the first `k` ranks, all relevance grades, and `k`.
fn build_retrieval_scorer(
    kind: &str,
    k: usize,
    threshold: f64,
    measure: fn(&[f64], &RelevanceGrades, usize) -> f64,
) -> Box<dyn Scorer> {
    let validation =
        if k == 0 { Err("`k` is 0, but must be at least 1".to_owned()) } else { require_fraction(threshold) };
    let scorer =
        build_validated_scorer(format!("{kind}({k}, {threshold})"), validation, move |_, sample, transcript| {
            let (grades, mut ranking) = (read_relevance_grades(sample)?, read_ranking(transcript)?);
            ranking.truncate(k);
            let mut seen_ids = HashSet::new();
            let get_gain = |id| grades.get(id).filter(|_| seen_ids.insert(id)).copied().unwrap_or(0.0);
            let gains: Vec<_> = ranking.iter().map(get_gain).collect();
            Ok(apply_threshold(measure(&gains, &grades, k), threshold, || {
                format!(
                    "the relevant documents are {}, and the first {k} are {}",
                    format_list(grades.keys()),
                    format_list(&ranking)
                )
            }))
        });
    with_sample_check(scorer, |scorer, samples| {
        SampleError::check_each(scorer, samples, |sample| read_relevance_grades(sample).map(drop))
    })
}

fn read_relevance_grades(sample: &Sample) -> Result<RelevanceGrades, String> {
    let field = super::get_sample_field(sample, RELEVANT_FIELD).or(sample.expected.as_ref()).ok_or_else(|| {
        format!("the sample lists no relevant documents; add a `{RELEVANT_FIELD}` field with their ids")
    })?;
    let grades: Option<Vec<_>> = match &*decode_json_string(field) {
        Value::Object(grades) => grades.iter().map(|(id, grade)| Some((id.clone(), grade.as_f64()?))).collect(),
        Value::Array(ids) => ids.iter().map(|id| Some((read_id(id)?, 1.0))).collect(),
        Value::String(ids) if ids.trim_start().starts_with(['[', '{']) => None,
        _ if field.is_string() || field.is_number() => {
            let ids = metadata_display(field);
            Some(ids.split([',', ';', '|', '\n']).map(|id| (id.trim().to_owned(), 1.0)).collect())
        }
        _ => None,
    };
    let grades: RelevanceGrades =
        grades.into_iter().flatten().filter(|(id, grade)| !id.is_empty() && *grade > 0.0).collect();
    if grades.is_empty() {
        let found = format_json(field);
        return Err(format!(
            "expected a list of relevant ids, or an object from id to a positive grade, found {found}"
        ));
    }
    Ok(grades)
}

fn read_ranking(transcript: &Transcript) -> Result<Vec<String>, String> {
    if !transcript.retrieved.is_empty() {
        return Ok(transcript.retrieved.iter().map(|document| document.id.clone()).collect());
    }
    let response = get_whole_response(transcript)?;
    let ids = find_json(response).and_then(|json| serde_json::from_str::<Vec<Value>>(json).ok());
    ids.and_then(|ids| ids.iter().map(read_id).collect()).ok_or_else(|| {
        format!(
            "the subject reported no retrieved documents, and the response {} is not a JSON list of ids; \
             use `Transcript::with_retrieved`",
            quote_text(response)
        )
    })
}

fn read_id(id: &Value) -> Option<String> {
    (id.is_string() || id.is_number()).then(|| metadata_display(id))
}
