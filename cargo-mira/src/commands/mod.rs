//! The subcommands, one per module.

pub mod calibrate;
pub mod compare;
pub mod completions;
pub mod diff;
pub mod doctor;
pub mod export;
pub mod history;
pub mod import;
pub mod init;
pub mod libtest;
pub mod list;
pub mod merge;
pub mod prune;
pub mod report;
pub mod run;
pub mod runs;
pub mod score;
pub mod show;
pub mod sidecar;
pub mod view;
pub mod watch;
