//! Rust version of the conformance evals in `sdks/conformance`. The variable `CONFORMANCE` is their input.

use std::io::{self, Write};
use std::process::Command;
use std::sync::{Arc, Barrier};
use std::time::Duration;
use std::{fs, thread};

use mira::scorer::*;
use mira::{
    Dataset, Eval, EvalBuilder, Sample, Score, Scorer, Target, Trajectory, Transcript, blocking_subject_fn, eval,
};
use serde_json::Value;

fn get_input() -> String {
    std::env::var("CONFORMANCE").unwrap_or_default()
}

fn create_constant_eval(name: &str) -> EvalBuilder {
    Eval::new(name).subject(blocking_subject_fn(|_, _| Transcript::response("42")))
}

fn create_single_sample_eval(name: &str) -> EvalBuilder {
    create_constant_eval(name).sample("one", "").scorer(contains("42"))
}

#[eval]
fn greet() -> Eval {
    Eval::new("greet")
        .add_sample(Sample::new("hi", "hello").expected(Value::Null).tag("smoke").meta("level", 1))
        .targets([Target::sim(), Target::cloud("acme", "large", "ACME_API_KEY")])
        .axis("tone", ["plain", "formal"])
        .trials(2)
        .seed(7)
        .timeout(Duration::from_secs(60))
        .min_pass_rate(0.5)
        .min_passing_trials(1)
        .subject(blocking_subject_fn(|sample, cx| {
            cx.log("greeting");
            let (label, tone, trial) = (&cx.target.label, &cx.params["tone"], cx.trial);
            let (prompt, seed) = (sample.prompt(), trial.seed.unwrap_or(0));
            let mut transcript =
                Transcript::response(format!("42 {prompt} {label} {tone} {}/{} {seed}", trial.index, trial.count));
            transcript.usage.output_tokens = 8;
            transcript.files.insert("out.txt".into(), "kept".into());
            transcript
        }))
        .scorer(contains("42"))
        .build()
}

#[eval]
fn documents() -> Eval {
    let samples = (0..4).map(|id| Sample::new(id.to_string(), "").meta("text", "\u{1}".repeat(1 << 20)));
    create_constant_eval("documents").dataset(Dataset::from_iter(samples)).scorer(contains("42")).build()
}

#[eval]
fn many() -> Eval {
    let samples = (0..get_input().parse().unwrap_or(0)).map(|id: usize| Sample::new(id.to_string(), ""));
    create_constant_eval("many").dataset(Dataset::from_iter(samples)).scorer(contains("42")).build()
}

fn perform_action(name: &str, barrier: &Barrier) -> Transcript {
    match name {
        "print" => {
            print!("x");
            io::stdout().flush().unwrap();
            assert!(Command::new("sh").args(["-c", "printf z; cat"]).status().unwrap().success());
            assert_eq!(io::read_to_string(io::stdin()).unwrap(), "");
        }
        "raise" => panic!("parse error at line 429"),
        "exit" => std::process::exit(0),
        "hang" => thread::sleep(Duration::from_secs(600)),
        "block" => thread::sleep(Duration::from_secs(1)),
        "wait" => thread::sleep(Duration::from_millis(200)),
        "meet" => drop(barrier.wait()),
        "outage" => return Transcript::infra_error("HTTP 503"),
        "secret" => return Transcript::response(format!("42 {}", std::env::var("MY_TOKEN").unwrap())),
        "nan" => {
            let mut transcript = Transcript::response("42").with_metric("a", f64::NAN).with_metric("b", 1.0);
            transcript.usage.cost_usd = f64::NAN;
            transcript.metadata.insert("c".into(), f64::NAN.into());
            return transcript;
        }
        _ => {}
    }
    Transcript::response("42")
}

fn create_action_eval(name: &str) -> EvalBuilder {
    let input = get_input();
    let actions =
        input.split(' ').enumerate().map(|(number, action)| Sample::new(format!("{number}-{action}"), action));
    let barrier = Arc::new(Barrier::new(actions.clone().count()));
    Eval::new(name)
        .dataset(Dataset::from_iter(actions))
        .subject(blocking_subject_fn(move |sample, _| perform_action(&sample.input[0], &barrier)))
        .scorer(not_contains("sorry"))
}

#[eval]
fn acts() -> Eval {
    create_action_eval("acts").build()
}

#[eval]
fn tolerant() -> Eval {
    create_action_eval("tolerant").allow_errors().build()
}

#[eval]
fn stuck_judge() -> Eval {
    create_constant_eval("stuck_judge")
        .sample("one", "")
        .scorer(async_scorer("judge", |_, _| std::future::pending()))
        .build()
}

fn build_scorer(spec: &Value) -> Box<dyn Scorer> {
    let text = |index: usize| spec["arguments"][index].as_str().unwrap();
    let label = || spec["name"].as_str().unwrap();
    let members = || spec["of"].as_array().unwrap().iter().map(build_scorer).collect();
    match spec["kind"].as_str().unwrap() {
        "extract_json" => extract_json(build_scorer(&spec["of"])),
        "own_calls_only" => own_calls_only(build_scorer(&spec["of"])),
        "all_of" => all_of(label(), members()),
        "any_of" => any_of(label(), members()),
        "not" => not(build_scorer(&spec["of"])),
        "nan" => scorer("nan", |_, _| Score::graded("nan", f64::NAN, 1.0, "")),
        "raises" => scorer("raises", |_, _| panic!("no luck")),
        "half" => scorer("half", |_, _| Score::graded("half", 0.5, 0.4, "")),
        "na" => scorer("na", |_, _| Score::na("na", "not here")),
        "outage" => scorer("outage", |_, _| Score::outage("outage", "HTTP 500")),
        // These are built directly, so that an invalid parameter is the eval's load error.
        "regex" => regex(text(0)),
        "tool_called_with" => tool_called_with(text(0), text(1), spec["arguments"][2].clone()),
        name => {
            let arguments = spec["arguments"].as_array().unwrap().clone();
            ScorerSpec { name: name.to_owned(), arguments }.build_scorer().unwrap()
        }
    }
}

#[eval]
fn scored() -> io::Result<Eval> {
    let plan: Value = serde_json::from_slice(&fs::read(get_input())?)?;
    let samples = plan["samples"].as_array().unwrap().iter().enumerate();
    let samples = samples
        .map(|(id, fields)| Sample { expected: fields.get("expected").cloned(), ..Sample::new(id.to_string(), "") });
    let scorers = plan["scorers"].as_array().unwrap().iter().map(build_scorer);
    Ok(scorers.fold(create_constant_eval("scored").dataset(Dataset::from_iter(samples)), EvalBuilder::scorer).build())
}

#[eval]
fn projected() -> Eval {
    let read = |_, _| match Trajectory::from_json(&fs::read_to_string(get_input()).unwrap()) {
        Ok(trajectory) => Transcript::from_trajectory(trajectory),
        Err(error) => Transcript::failed(error.to_string()),
    };
    create_single_sample_eval("projected").subject(blocking_subject_fn(read)).build()
}

#[eval]
fn loaded() -> io::Result<Eval> {
    let dataset = if get_input().ends_with(".csv") {
        Dataset::csv(get_input())
    } else if get_input().ends_with(".json") {
        Dataset::json(get_input())
    } else {
        Dataset::jsonl(get_input())
    };
    Ok(create_constant_eval("loaded").dataset(dataset?).scorer(contains("42")).build())
}

#[eval]
fn no_scorers() -> Eval {
    create_constant_eval("no_scorers").sample("one", "").build()
}

#[eval]
fn same_ids() -> Eval {
    create_single_sample_eval("same_ids").sample("one", "").build()
}

#[eval]
fn file_outside() -> Eval {
    create_single_sample_eval("file_outside").add_sample(Sample::new("two", "").file(get_input(), "")).build()
}

mod twice {
    use super::{Eval, create_single_sample_eval, eval};

    #[eval]
    fn first() -> Eval {
        create_single_sample_eval("twice").build()
    }

    #[eval]
    fn second() -> Eval {
        create_single_sample_eval("twice").build()
    }
}

#[eval]
fn noisy() -> Eval {
    print!("loading");
    create_single_sample_eval("noisy").build()
}
