//! A subject that returns the transcripts stored in its samples.

use async_trait::async_trait;
use mira_protocol::imported::TRANSCRIPT_KEY;

use super::Subject;
use crate::{RunCx, Sample, Transcript};

/// Returns the transcript that `cargo mira import` or `cargo mira export --format dataset` stored in each sample, so
/// that scorers grade production traffic. It calls no model, and the transcript's cost does not count as spend.
///
/// ```no_run
/// # fn main() -> std::io::Result<()> {
/// use mira::scorer::tool_not_called;
/// use mira::{Dataset, Eval, ImportedSubject};
///
/// let eval = Eval::new("production")
///     .dataset(Dataset::jsonl("evals/production.jsonl")?)
///     .subject(ImportedSubject)
///     .scorer(tool_not_called("delete_account"))
///     .build();
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct ImportedSubject;

#[async_trait]
impl Subject for ImportedSubject {
    async fn run(&self, sample: &Sample, _: &RunCx) -> Transcript {
        match sample.parse_imported_transcript() {
            Some(Ok(transcript)) => Transcript { replayed: true, ..transcript },
            Some(Err(error)) => {
                Transcript::failed(format!("the sample's `{TRANSCRIPT_KEY}` is invalid: {error}; import it again"))
            }
            None => Transcript::failed(format!(
                "the sample has no `{TRANSCRIPT_KEY}`; create the dataset with `cargo mira import`"
            )),
        }
    }
}
