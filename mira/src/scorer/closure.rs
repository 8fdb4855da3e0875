//! Scorers backed by a user-supplied function.

use std::future::ready;
use std::pin::Pin;

use async_trait::async_trait;

use super::Scorer;
use super::formatting::format_parameter;
use crate::{Sample, Score, Transcript};

/// An async function that grades a transcript against a rubric, usually by calling a model. See [`model_graded`].
pub type JudgeFn = Box<dyn Fn(String, Transcript) -> Pin<Box<dyn Future<Output = Score> + Send>> + Send + Sync>;

struct ClosureScorer<F> {
    name: String,
    grade: F,
    calls_model: bool,
}

#[async_trait]
impl<F, Grading> Scorer for ClosureScorer<F>
where
    F: Fn(&Sample, &Transcript) -> Grading + Send + Sync,
    Grading: Future<Output = Score> + Send,
{
    fn name(&self) -> String {
        self.name.clone()
    }

    async fn score(&self, sample: &Sample, transcript: &Transcript) -> Score {
        let score = (self.grade)(sample, transcript).await;
        if score.scorer.is_empty() { Score { scorer: self.name(), ..score } } else { score }
    }

    fn calls_model(&self) -> bool {
        self.calls_model
    }
}

/// Creates a scorer from the closure `grade`.
///
/// Change `name` whenever the closure's logic changes: `--resume` detects a changed scorer only by its name.
///
/// ```
/// use mira::{Score, scorer::scorer};
///
/// let brief = scorer("brief", |_sample, transcript| {
///     let words = transcript.final_response.split_whitespace().count();
///     Score::graded("brief", 50.0 / words.max(1) as f64, 1.0, format!("expected 50 words at most, found {words}"))
/// });
/// ```
pub fn scorer(
    name: impl Into<String>,
    grade: impl Fn(&Sample, &Transcript) -> Score + Send + Sync + 'static,
) -> Box<dyn Scorer> {
    let grade = move |sample: &Sample, transcript: &Transcript| ready(grade(sample, transcript));
    Box::new(ClosureScorer { name: name.into(), grade, calls_model: false })
}

/// Like [`scorer`], but `grade` returns a future and receives clones of the sample and the transcript.
///
/// If the trial times out while the future is pending, the score is an outage.
pub fn async_scorer<Grading>(
    name: impl Into<String>,
    grade: impl Fn(Sample, Transcript) -> Grading + Send + Sync + 'static,
) -> Box<dyn Scorer>
where
    Grading: Future<Output = Score> + Send + 'static,
{
    let grade = move |sample: &Sample, transcript: &Transcript| grade(sample.clone(), transcript.clone());
    Box::new(ClosureScorer { name: name.into(), grade, calls_model: true })
}

/// Creates a scorer that calls `judge` with `rubric` and the transcript.
///
/// If its model is unreachable, `judge` should return [`Score::outage`], so that the trial cannot pass ungraded.
pub fn model_graded(rubric: impl Into<String>, judge: JudgeFn) -> Box<dyn Scorer> {
    let rubric = rubric.into();
    let name = format!("model_graded({})", format_parameter(&rubric));
    let grade = move |_: &Sample, transcript: &Transcript| judge(rubric.clone(), transcript.clone());
    Box::new(ClosureScorer { name, grade, calls_model: true })
}
