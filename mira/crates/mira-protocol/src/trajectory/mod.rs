//! Trajectories in the Agent Trajectory Interchange Format (ATIF): every step that an agent took.
//!
//! Reads any `ATIF-v1.x` document, preserving unknown fields, converts `ATIF-v2.x` documents, and writes v1.8.

mod chat;
mod continuation;
mod document;
mod media;
mod projection;
mod recorder;
mod step;
mod stop_reason;
mod v2;

#[doc(hidden)]
pub use chat::parse_content as chat_content;
pub use document::{ATIF_VERSION, Agent, FinalMetrics, Trajectory, TrajectoryError};
pub(crate) use projection::NAME_ONLY_KEY;
pub use projection::ToolInvocation;
pub use recorder::Recorder;
pub use step::{
    ContentPart, ImageSource, Observation, ObservationResult, Step, StepContent, StepMetrics, StepSource,
    SubagentTrajectoryRef, ToolCall,
};
pub use stop_reason::StopReason;
#[doc(hidden)]
pub use stop_reason::count_incomplete_replies;
