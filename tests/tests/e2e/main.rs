//! End-to-end tests of the built binaries, with one module per feature.

mod configuration;
mod conformance;
#[cfg(unix)]
mod credentials;
mod doc_links;
#[cfg(unix)]
mod export;
mod formats;
mod gsm8k;
mod harness;
mod history;
mod hosts;
mod init;
mod limits;
mod models;
mod original;
mod output_snapshots;
#[cfg(target_os = "linux")]
mod programs;
mod project;
mod recorded_agent;
mod rules;
#[cfg(unix)]
#[cfg(target_os = "linux")]
mod sandbox;
mod saved;
mod schema;
mod sdk_docs;
mod selection;
mod show;
mod spend;
mod statistics;
#[cfg(unix)]
mod stored;
#[cfg(unix)]
mod stored_commands;
mod study_flags;
mod supervision;
mod support;
#[cfg(unix)]
mod test_runners;
mod test_targets;
#[cfg(unix)]
mod third_party_studies;
#[cfg(unix)]
mod traces;
mod verdicts;
mod viewer;
