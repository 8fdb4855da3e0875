//! A value that is built once and shared by trials.

use std::convert::Infallible;

use tokio::sync::OnceCell;

use super::TrialResources;
use crate::RunCx;

/// A value that the first trial to need it builds, and that later trials reuse, such as a search index.
///
/// The time that a trial spends building it or waiting for it does not count as the subject's latency.
///
/// ```
/// use mira::{SharedFixture, Transcript, subject_fn};
///
/// static INDEX: SharedFixture<Vec<String>> = SharedFixture::new();
///
/// let subject = subject_fn(|_sample, cx| async move {
///     let index = INDEX.get_or_init(&cx, async { vec!["Oslo".to_owned()] }).await;
///     Transcript::response(&index[0])
/// });
/// ```
#[derive(Debug)]
pub struct SharedFixture<T>(OnceCell<T>);

impl<T> Default for SharedFixture<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> SharedFixture<T> {
    /// Creates a fixture that is not built yet.
    pub const fn new() -> Self {
        Self(OnceCell::const_new())
    }

    /// Returns the value. `build` is awaited only if no other trial has built the value or is building it.
    pub async fn get_or_init(&self, cx: &RunCx, build: impl Future<Output = T>) -> &T {
        let Ok(value) = self.get_or_try_init(cx, async { Ok::<_, Infallible>(build.await) }).await;
        value
    }

    /// Like [`get_or_init`](Self::get_or_init), but `build` may fail. The next trial then tries again.
    pub async fn get_or_try_init<E>(&self, cx: &RunCx, build: impl Future<Output = Result<T, E>>) -> Result<&T, E> {
        TrialResources::get(cx).exclude_from_latency(self.0.get_or_try_init(|| build)).await
    }
}
