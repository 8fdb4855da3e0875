//! Operating system facilities that the runner, the proxy and subjects share.

pub mod disk;
pub mod ledger;
pub mod process;
pub mod sandbox;
pub mod throttle;
pub mod tree;
