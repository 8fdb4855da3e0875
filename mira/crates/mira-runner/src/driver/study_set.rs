//! The started studies of a run, in child processes or in the current one.

use std::sync::Arc;

use crate::engine::{Executor, RemoteExecutor, StopReason};
use crate::host::{HostOptions, Launch, StudyError};
use crate::rules::Listing;

/// Started studies and their listings.
pub struct StudySet {
    pub(super) executor: Arc<dyn Executor>,
    pub(super) listings: Vec<Listing>,
    /// The same object as `executor`, if the studies are child processes.
    processes: Option<Arc<RemoteExecutor>>,
}

impl StudySet {
    /// Starts a process for each of `launches` and lists its evals.
    pub async fn start(launches: Vec<Launch>, options: HostOptions) -> Result<Self, StudyError> {
        let (executor, listings) = RemoteExecutor::start(launches, options).await?;
        let executor = Arc::new(executor);
        Ok(Self { executor: executor.clone(), listings, processes: Some(executor) })
    }

    /// Wraps an executor that runs the evals of `listing` in the current process, and has every capability.
    pub fn in_process(executor: Arc<dyn Executor>, listing: Listing) -> Self {
        Self { executor, listings: vec![listing], processes: None }
    }

    /// Returns the comma-separated names that the studies report, and the version if there is exactly one study.
    pub fn get_name_and_version(&self) -> (String, Option<String>) {
        let infos: Vec<_> = self.processes.iter().flat_map(|processes| processes.infos()).collect();
        let names: Vec<_> = infos.iter().map(|info| info.study.as_str()).collect();
        (names.join(", "), if let [only] = infos[..] { only.study_version.clone() } else { None })
    }

    pub(super) fn has_capability(&self, study_index: usize, capability: &str) -> bool {
        self.processes.as_ref().is_none_or(|processes| {
            let info = processes.infos().nth(study_index);
            info.is_some_and(|info| info.capabilities.iter().any(|name| name == capability))
        })
    }

    pub(super) async fn close(&self) -> Result<(), StopReason> {
        let Some(processes) = &self.processes else { return Ok(()) };
        processes.close().await.map_err(|error| StopReason::Fatal(error.to_string()))
    }
}
