//! Runs the driver from synchronous code, with a progress bar and Ctrl-C handling.

use mira::engine::{StopReason, listen_for_interrupt};
use mira::host::{HostOptions, StudyError};
use mira::protocol::{Mode, Settings};
use mira::rules::{Plan, Selection};
use mira::{Exit, Launch};
use mira_runner::driver::{Driver, FinishedRun, PreparedRun, RunConfig, RunEvent, StudySet};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use crate::cli::Verbosity;
use crate::commands::sidecar::{add_sdk_variables, fill_unset_client_keys};
use crate::console::ProgressDisplay;
use crate::error::{CommandError, Result};
use crate::project::Project;
use crate::studies::get_missing_sdk_hint;

#[derive(Debug, thiserror::Error)]
enum SessionError {
    #[error("cannot start the async runtime or its signal handler: {0}; check the limits on threads and open files")]
    Runtime(#[from] std::io::Error),
    #[error("{cause}{}", hint.as_ref().map(|hint| format!("\n{hint}")).unwrap_or_default())]
    Study { cause: StudyError, hint: Option<String> },
    #[error("the run: {0}")]
    Stopped(#[from] StopReason),
}

impl CommandError for SessionError {
    fn exit_code(&self) -> Exit {
        if let Self::Stopped(stop_reason) = self { stop_reason.exit_status() } else { Exit::Broken }
    }
}

/// The runtime that a [`StudySet`] was started on. It must outlive the studies.
pub struct HostSession {
    progress: ProgressDisplay,
    interrupt: watch::Receiver<bool>,
    runtime: Runtime,
}

impl HostSession {
    /// Starts the studies and lists their evals. Also installs the Ctrl-C and SIGTERM handlers.
    pub fn start(
        launches: &[Launch],
        project: &Project,
        settings: Settings,
        verbosity: Verbosity,
    ) -> Result<(Self, StudySet)> {
        // The worker thread communicates with the studies while this thread blocks on disk I/O.
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().map_err(SessionError::from)?;
        let progress = ProgressDisplay::new(verbosity);
        let sdk_launches = launches.iter().map(|launch| add_sdk_variables(launch.clone(), settings.mode)).collect();
        let options = HostOptions {
            settings: project.config.apply_prices(settings),
            events: verbosity.verbose,
            listener: progress.create_listener(),
        };
        let (interrupt_sender, mut interrupt) = watch::channel(false);
        let studies = runtime.block_on(async {
            let signal = listen_for_interrupt()?;
            tokio::spawn(async move {
                signal.await;
                interrupt_sender.send_replace(true);
            });
            tokio::select! {
                started = StudySet::start(sdk_launches, options) => started.map_err(|cause| {
                    let hint = get_missing_sdk_hint(&launches[cause.index]).map(|hint| hint.to_string());
                    SessionError::Study { cause, hint }
                }),
                _ = interrupt.wait_for(|interrupted| *interrupted) => Err(StopReason::Interrupted.into()),
            }
        })?;
        Ok((Self { progress, interrupt, runtime }, studies))
    }

    /// Runs the pending trials of `run`, and then shuts down the studies.
    pub fn run_trials(self, run: PreparedRun<'_>) -> FinishedRun {
        let Self { mut progress, mut interrupt, runtime } = self;
        progress.start(run.count_pending_trials());
        let interrupt = async { drop(interrupt.wait_for(|interrupted| *interrupted).await) };
        let finished = runtime.block_on(run.run(interrupt, |plan, event| {
            if let RunEvent::Progress(event) = event {
                progress.handle_event(plan, event);
            }
            Ok(())
        }));
        progress.finish();
        finished
    }
}

/// Starts the studies, and returns the plan that a live run of `selection` would have. No trial runs.
pub fn load_plan(launches: &[Launch], project: &Project, selection: &Selection, verbosity: Verbosity) -> Result<Plan> {
    Ok(load_named_plan(launches, project, selection, verbosity)?.0)
}

/// Like [`load_plan`], but also returns the comma-separated names that the studies report.
pub fn load_named_plan(
    launches: &[Launch],
    project: &Project,
    selection: &Selection,
    verbosity: Verbosity,
) -> Result<(Plan, String)> {
    let settings = Settings { mode: Mode::Live, ..Settings::default() };
    let launches: Vec<_> = launches.iter().cloned().map(fill_unset_client_keys).collect();
    let (session, studies) = HostSession::start(&launches, project, settings, verbosity)?;
    let (study_name, _) = studies.get_name_and_version();
    let mut driver = Driver::new(studies, RunConfig { selection: selection.clone(), ..RunConfig::default() });
    let plan = std::mem::take(&mut driver.plan);
    session.runtime.block_on(driver.close()).map_err(SessionError::from)?;
    Ok((plan, study_name))
}
