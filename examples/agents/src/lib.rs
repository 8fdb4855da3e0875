//! Rule-based substitutes for agents that would call a model. They do not depend on Mira.

pub mod booking;
pub mod search;
pub mod support;
