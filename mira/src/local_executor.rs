//! The in-process trial executor.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::oneshot;

use crate::study::catalog::Catalog;
use crate::study::{trial, workers};
use crate::{Eval, RunResult};
use mira_protocol::rpc::{RpcError, Settings};
use mira_runner::engine::{Executor, Job, JobError};
use mira_runner::rules::Listing;

/// An [`Executor`] that runs trials on threads of the current process.
///
/// A panic or a blocked thread affects only its own trial, but a process exit ends the whole run.
pub struct LocalExecutor {
    catalog: Arc<Catalog>,
}

impl LocalExecutor {
    /// Loads and validates `evals`.
    pub fn new(evals: Vec<Eval>, settings: Settings) -> Self {
        Self { catalog: Arc::new(Catalog::new(evals, settings)) }
    }

    /// Returns the listing of all evals, including all their samples.
    pub fn listing(&self) -> Listing {
        Listing { study: String::new(), evals: self.catalog.list_all() }
    }
}

#[async_trait]
impl Executor for LocalExecutor {
    async fn run_job(&self, Job { id, work, timeout, meter, .. }: Job) -> Result<RunResult, JobError> {
        let (catalog, (sender, response)) = (self.catalog.clone(), oneshot::channel());
        let progress = trial::AttemptProgress::default();
        let partial_progress = progress.clone();
        let _cancel_guard = workers::spawn_worker(async move {
            // The receiver is dropped after a timeout, so a send error is expected.
            let _ = sender.send(trial::run_attempt(&catalog, id, work, meter, None, progress).await);
        });
        let response = match timeout {
            Some(limit) => tokio::time::timeout(limit, response)
                .await
                .map_err(|_| JobError::TimedOut(limit, Box::new(partial_progress.abandon())))?,
            None => response.await,
        };
        let result = response
            .map_err(|_| JobError::Crashed("its thread panicked outside the subject and the scorers".to_owned()))?;
        Ok(result.map_err(RpcError::from)?)
    }
}
