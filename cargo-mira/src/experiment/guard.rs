//! Preconditions that are checked after a treatment's study starts and before it incurs any cost.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mira::Exit;
use mira::engine::{StopReason, listen_for_interrupt};
use mira::rules::Problem;

use crate::error::{CommandError, Result};

#[derive(Debug, thiserror::Error)]
enum GuardError {
    #[error("cannot install the signal handler: {0}; check the limits on threads and open files")]
    SignalHandler(std::io::Error),
    #[error("the plan is for the study `{expected}`, and `{actual}` started; change its `study` or its `launcher`")]
    WrongStudy { expected: String, actual: String },
}

impl CommandError for GuardError {
    fn exit_code(&self) -> Exit {
        if matches!(self, Self::SignalHandler(_)) { Exit::Broken } else { Exit::Usage }
    }
}

#[derive(Clone, Debug, Default)]
pub struct TreatmentGuard {
    study: Option<String>,
    interrupted: Arc<AtomicBool>,
}

impl TreatmentGuard {
    /// Installs a Ctrl-C listener. A run listens only while its study is running, which excludes the next build.
    pub fn new(study: Option<&str>) -> Result<Self> {
        let guard = Self { study: study.map(str::to_owned), ..Self::default() };
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(GuardError::SignalHandler)?;
        let signal = runtime.block_on(async { listen_for_interrupt() }).map_err(GuardError::SignalHandler)?;
        let flag = guard.interrupted.clone();
        std::thread::spawn(move || {
            runtime.block_on(signal);
            flag.store(true, Ordering::Relaxed);
        });
        Ok(guard)
    }

    pub fn check_not_interrupted(&self) -> Result<()> {
        if self.interrupted.load(Ordering::Relaxed) {
            Err(Problem::from(StopReason::Interrupted).into())
        } else {
            Ok(())
        }
    }

    /// Returns an error if the experiment was interrupted, or if `study` is not the name that the plan specifies.
    pub fn check_study(&self, study: &str) -> Result<()> {
        self.check_not_interrupted()?;
        self.study.as_ref().filter(|expected| *expected != study).map_or(Ok(()), |expected| {
            Err(GuardError::WrongStudy { expected: expected.clone(), actual: study.to_owned() }.into())
        })
    }
}
