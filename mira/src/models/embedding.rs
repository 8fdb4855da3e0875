//! The embedding similarity scorer.

use super::judge::LlmJudge;
use super::model_scorer::{Grader, JudgeError, ModelScorer};
use crate::scorer::{SampleError, get_expected_text, get_whole_response, require_fraction};
use crate::{RunCx, Sample, Score, Scorer, Target, Transcript};
use mira_protocol::secrets::mask;

/// Passes if the cosine similarity of the response's and the expected answer's embeddings is at least `threshold`.
///
/// `target` is an embedding model of OpenAI, Gemini or an OpenAI-compatible server. Its calls are recorded and billed
/// like a judge's. A negative similarity has the value 0. Requires the `models` feature.
///
/// ```
/// use mira::{Target, scorer::embedding_similarity};
///
/// let similar = embedding_similarity(Target::openai("text-embedding-3-small"), 0.8);
/// ```
pub fn embedding_similarity(target: Target, threshold: f64) -> Box<dyn Scorer> {
    let name = format!("embedding_similarity({}/{}, {threshold})", target.provider, target.model);
    Box::new(ModelScorer { name, judge: LlmJudge::new(target), grader: EmbeddingGrader { threshold } })
}

struct EmbeddingGrader {
    threshold: f64,
}

impl Grader for EmbeddingGrader {
    async fn grade(
        &self,
        scorer: &ModelScorer<Self>,
        sample: &Sample,
        transcript: &Transcript,
        cx: &RunCx,
    ) -> Result<Score, JudgeError> {
        let ModelScorer { name, judge, .. } = scorer;
        let expected = get_expected_text(sample).map_err(JudgeError::MissingData)?;
        let response = get_whole_response(transcript).map_err(JudgeError::MissingData)?.trim();
        if response.is_empty() {
            return Ok(Score::fail(name, "the response is empty"));
        }
        let target = judge.resolve_target(cx);
        let embeddings = cx.scope.proxy.request_embeddings(&target, &[&mask(&expected), &mask(response)]).await;
        let embeddings = embeddings.map_err(JudgeError::Request)?;
        let similarity = compute_cosine_similarity(&embeddings[0], &embeddings[1])
            .ok_or_else(|| JudgeError::InvalidReply("embeddings of different lengths, or a zero vector".to_owned()))?;
        let reason = format!("expected a cosine similarity of at least {}, found {similarity:.4}", self.threshold);
        Ok(Score::graded(name, similarity, self.threshold, reason))
    }

    fn check_settings(&self, judge: &LlmJudge) -> Result<(), String> {
        match judge.target.provider.as_str() {
            "anthropic" => Err("Anthropic has no embeddings API; use another provider".to_owned()),
            _ => require_fraction(self.threshold).map(drop),
        }
    }

    fn check_samples(&self, scorer: &dyn Scorer, samples: &[Sample], _: &[&str]) -> Result<(), SampleError> {
        SampleError::require_expected(scorer, samples)
    }
}

/// Rounds to 12 decimals, so that equal vectors have a similarity of exactly 1.
fn compute_cosine_similarity(a: &[f64], b: &[f64]) -> Option<f64> {
    let compute_dot_product = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let similarity = compute_dot_product(a, b) / (compute_dot_product(a, a) * compute_dot_product(b, b)).sqrt();
    (a.len() == b.len() && similarity.is_finite()).then(|| (similarity * 1e12).round() / 1e12)
}
