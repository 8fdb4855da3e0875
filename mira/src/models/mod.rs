//! Connects trials to the proxy, and builds the chat subject, judges and simulated users on its client.

mod chat;
mod embedding;
mod endpoint;
mod grading;
mod groundedness;
mod judge;
mod model_scorer;
mod pairwise;
mod rubric;
pub(crate) mod spec;
mod template;
mod tools;
mod user;

pub use chat::Chat;
pub use embedding::embedding_similarity;
pub use endpoint::Endpoint;
pub use judge::{Include, LlmJudge};
pub(crate) use pairwise::PairwiseJudge;
pub use tools::ToolError;
pub use user::SimulatedUser;
