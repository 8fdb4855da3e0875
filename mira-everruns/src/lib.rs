//! [Everruns](https://docs.rs/everruns) agents as subjects of Mira evals.
//!
//! ```
//! use everruns::Model;
//! use mira::{Eval, scorer::contains};
//! use mira_everruns::RuntimeSubject;
//!
//! let eval = Eval::new("greet")
//!     .sample("hi", "What is six times seven?")
//!     .subject(RuntimeSubject::new(|agent, _sample, _cx| {
//!         Ok(agent.instructions("Be brief.").model(Model::simulated("42")))
//!     }))
//!     .scorer(contains("42"))
//!     .build();
//! ```

mod events;
mod subject;

pub use subject::{RuntimeSubject, SetupError};
