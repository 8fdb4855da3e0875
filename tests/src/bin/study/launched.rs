//! A minimal eval for tests that only check that a study starts.

use mira::scorer::contains;
use mira::{Eval, Transcript, eval, subject_fn};

#[eval]
fn launched() -> Eval {
    Eval::new("launched")
        .sample("hi", "What is six times seven?")
        .subject(subject_fn(|_, _| async { Transcript::response("42") }))
        .scorer(contains("42"))
        .build()
}
