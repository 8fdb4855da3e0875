//! Subjects, which are the systems under evaluation.

#[cfg(feature = "models")]
mod agent;
mod cli;
mod closure;
mod conversation;
mod imported;
mod merge;
mod program_run;
mod source;
mod template;

use async_trait::async_trait;

#[cfg(feature = "models")]
pub use agent::{ClaudeCode, Codex};
pub use cli::CliSubject;
pub use closure::{blocking_subject_fn, subject_fn};
pub(crate) use conversation::{ClosureResponder, ConversationSubject};
pub use conversation::{Reply, Responder};
pub use imported::ImportedSubject;
pub use source::TranscriptSource;
pub(crate) use template::Placeholders;

use crate::workspace::WorkspaceOptions;
use crate::{RunCx, Sample, Target, Transcript};

/// The reason that a subject cannot run.
pub type SubjectError = Box<dyn std::error::Error + Send + Sync>;

/// A system under evaluation, which produces a transcript from a sample.
///
/// Trials may call the same subject concurrently. To create a subject from a closure, use [`subject_fn`].
#[async_trait]
pub trait Subject: Send + Sync {
    /// Runs one trial of `sample`, or one turn of the trial if the eval has a responder.
    async fn run(&self, sample: &Sample, cx: &RunCx) -> Transcript;

    /// Checks that the subject can run on `target`. Called for each available target when the eval is loaded, before
    /// any model call.
    fn validate(&self, _target: &Target) -> Result<(), SubjectError> {
        Ok(())
    }

    /// Returns the sandbox in which checks on this subject's saved transcripts must run.
    #[doc(hidden)]
    fn get_workspace_options(&self) -> Option<WorkspaceOptions> {
        None
    }
}
