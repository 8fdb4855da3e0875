//! Subjects backed by a closure.

use async_trait::async_trait;

use super::Subject;
use crate::{RunCx, Sample, Transcript};

/// Creates a subject from `run`, a closure that returns a future.
///
/// ```
/// let subject = mira::subject_fn(|sample, _cx| async move {
///     mira::Transcript::response(sample.prompt().to_uppercase())
/// });
/// ```
pub fn subject_fn<F, Fut>(run: F) -> impl Subject
where
    F: Fn(Sample, RunCx) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Transcript> + Send,
{
    ClosureSubject(run)
}

/// Creates a subject from `run`, a synchronous closure that may block or start its own async runtime.
pub fn blocking_subject_fn<F>(run: F) -> impl Subject
where
    F: Fn(Sample, RunCx) -> Transcript + Send + Sync + 'static,
{
    // `block_in_place` exits the runtime context, which blocking HTTP clients require.
    subject_fn(move |sample, cx| std::future::ready(tokio::task::block_in_place(|| run(sample, cx))))
}

struct ClosureSubject<F>(F);

#[async_trait]
impl<F, Fut> Subject for ClosureSubject<F>
where
    F: Fn(Sample, RunCx) -> Fut + Send + Sync,
    Fut: Future<Output = Transcript> + Send,
{
    async fn run(&self, sample: &Sample, cx: &RunCx) -> Transcript {
        (self.0)(sample.clone(), cx.clone()).await
    }
}
