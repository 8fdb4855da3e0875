//! The data types that all Mira crates share, and the messages of the study protocol.
//!
//! Eval authors use these types through the `mira` library.

mod atif_export;
pub mod chat_message;
pub mod classification;
pub mod command_name;
pub mod content;
pub mod failure;
mod fields;
pub mod imported;
pub mod json;
pub mod key;
pub mod limits;
pub mod listing;
mod metadata;
pub mod numbers;
pub mod pairwise;
pub mod pricing;
pub mod recording_status;
pub mod result;
pub mod rpc;
pub mod sample;
pub mod score;
pub mod secrets;
pub mod settings;
pub mod size;
pub mod sync;
pub mod target;
pub mod text;
pub mod trajectory;
pub mod transcript;
mod transcript_hash;
mod transcript_steps;
mod usage;
pub mod verdict;
pub mod workspace;

pub use content::{Message, Part, Role, Source};
pub use failure::FailureCode;
pub use fields::{is_default, null_as_default, present};
pub use metadata::{Metadata, Params, collect_map, metadata_display};
pub use result::{RunResult, TrialId};
pub use sample::{KNOWN_FAILURE, MUST_PASS, Sample};
pub use score::Score;
pub use settings::{Mode, Settings};
pub use target::{Price, Target};
pub use trajectory::{Recorder, ToolInvocation, Trajectory};
pub use transcript::{Document, ErrorKind, Timing, Transcript, Unobserved};
pub use usage::Usage;
