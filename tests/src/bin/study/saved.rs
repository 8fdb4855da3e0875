//! Evals for saved runs. They log each call to `calls.log`. Marker files in the current directory control them.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use mira::scorer::{contains, file_exists, scorer};
use mira::{Dataset, Eval, EvalBuilder, RunCx, Sample, Score, Target, Transcript, eval, subject_fn};

fn marker_exists(file: &str) -> bool {
    Path::new(file).exists()
}

async fn run_subject(sample: Sample, cx: RunCx) -> Transcript {
    let mut log = File::options().create(true).append(true).open("calls.log").unwrap();
    log.write_all(format!("{}\n", sample.id.escape_default()).as_bytes()).unwrap();
    let prompt = sample.prompt();
    while prompt.contains("wait") && marker_exists("hold") {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let mut transcript = match prompt.as_str() {
        "crash" => std::process::exit(9),
        "yes, if up" if marker_exists("down") => Transcript::infra_error("HTTP 503"),
        "yes, if mended" if marker_exists("broken") => Transcript::response("no"),
        "yes, but first" if marker_exists("broken") && cx.trial.index == 0 => Transcript::response("no"),
        "yes, at length" => Transcript::response("yes ".repeat(50_000)),
        _ => Transcript::response(prompt),
    };
    transcript.files.insert("notes.txt".to_owned(), sample.id);
    (transcript.usage.output_tokens, transcript.usage.cost_usd) = (3, 0.25);
    transcript.with_duration_ms(7)
}

/// Returns an eval that passes if the response contains `$WANT` (default `yes`).
fn create_logging_eval(name: &str) -> EvalBuilder {
    let expected = std::env::var("WANT").unwrap_or_else(|_| "yes".to_owned());
    Eval::new(name).subject(subject_fn(run_subject)).scorer(contains(expected)).scorer(file_exists("notes.txt"))
}

/// The function name differs from the eval name, so the eval name is unknown when loading fails.
#[eval]
fn from_file() -> io::Result<Eval> {
    Ok(create_logging_eval("rows").dataset(Dataset::jsonl("rows.jsonl")?).build())
}

#[eval]
fn other() -> Eval {
    create_logging_eval("other").sample("o", "yes").build()
}

#[eval]
fn keyed() -> io::Result<Eval> {
    let target =
        Target::cloud("cloud", "m", "CLOUD_API_KEY").with_model(if marker_exists("upgraded") { "m2" } else { "m" });
    Ok(create_logging_eval("keyed").dataset(Dataset::jsonl("rows.jsonl")?).target(target).build())
}

#[eval]
fn judged() -> Eval {
    let judge = scorer("judge", |_, _| match marker_exists("down") {
        true => Score::outage("judge", "HTTP 500"),
        false => Score { cost_usd: 0.125, ..Score::pass("judge", "fine") },
    });
    create_logging_eval("judged").sample("j", "yes").scorer(judge).build()
}
