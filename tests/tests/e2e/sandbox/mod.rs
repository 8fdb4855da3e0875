//! Sandboxes, coding agents and Harbor tasks. The tests use only files and loopback servers that they create.

mod agents;
mod harbor;
mod isolation;
