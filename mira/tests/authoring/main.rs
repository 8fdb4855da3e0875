//! Integration tests of the public authoring API.

mod answer_forms;
mod answers;
mod atif;
mod combinators;
#[cfg(unix)]
mod conversations;
mod evidence;
#[cfg(unix)]
mod file_scorers;
mod json_datasets;
mod metrics;
mod numbers;
#[cfg(unix)]
mod programs;
mod sample_checks;
mod scorer_invariants;
mod scorer_vectors;
mod support;
mod table_datasets;
mod tool_calls;
mod trajectories;
#[cfg(unix)]
mod transcript_sources;
#[cfg(unix)]
mod workspaces;
