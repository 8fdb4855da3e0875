//! Drives a study with `mira::Host`, as a dashboard or a prompt optimizer would.
//!
//! `example-embed PROGRAM [ARGS…]` hosts that study. With no arguments it hosts a copy of itself.

use std::error::Error;

use mira::host::HostOptions;
use mira::rules::{Listing, Plan, Selection};
use mira::scorer::matches_expected;
use mira::{Eval, Host, Launch, Sample, Study, Transcript, eval, subject_fn};

#[eval]
fn shout() -> Eval {
    Eval::new("shout")
        .add_sample(Sample::new("plain", "hello").expected("HELLO"))
        .add_sample(Sample::new("sharp-s", "straße").expected("STRASSE"))
        .subject(subject_fn(|sample, _| async move { Transcript::response(sample.prompt().to_ascii_uppercase()) }))
        .scorer(matches_expected())
        .build()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args_os().skip(1);
    let launch = match args.next() {
        Some(flag) if flag == "--serve" => return Ok(Study::registered().serve().await?),
        Some(program) => Launch::new(program, args),
        None => Launch::new(std::env::current_exe()?, ["--serve"]),
    };

    let host = Host::start(&launch, &HostOptions::default()).await?;
    let listing = Listing { study: host.info().study.clone(), evals: host.list().await? };
    let plan = Plan::new(vec![listing], &Selection::default());
    for slot in plan.slots() {
        let result = host.run(&plan.id(slot)).await?;
        println!("{} {} {}", result.verdict().label(), plan.id(slot).key(), result.causes().join("; "));
    }
    Ok(host.close().await?)
}
