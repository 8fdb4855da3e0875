//! Evals whose values reach or exceed the limits of the protocol and the storage format.

use mira::scorer::{cost_within, not_contains, scorer};
use mira::trajectory::{Agent, Step, StepMetrics, StepSource, ToolCall};
use mira::{
    CliSubject, Eval, EvalBuilder, Part, Sample, Score, Target, Trajectory, Transcript, Usage, eval, subject_fn,
};
use serde_json::{Value, json};

use crate::verdicts::create_echo_eval;

fn build_nested_array(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, _| Value::Array(vec![inner]))
}

/// Returns an eval with one sample per id, whose subject calls `answer` with the id.
fn create_eval(name: &str, ids: &[&str], answer: fn(&str) -> Transcript) -> EvalBuilder {
    let samples: Vec<_> = ids.iter().map(|id| Sample::new(*id, "?")).collect();
    let subject = subject_fn(move |sample, _| async move { answer(&sample.id) });
    Eval::new(name).dataset(samples).subject(subject).scorer(not_contains("sorry"))
}

fn build_single_step_trajectory(step: Step) -> Trajectory {
    Trajectory::new(Agent::new("agent", "1")).with_steps([step])
}

#[eval]
fn deep_transcripts() -> Eval {
    let ids = [
        "arguments-114",
        "arguments-115",
        "metadata-118",
        "metadata-126",
        "output-1000",
        "subagents-50",
        "subagents-64",
    ];
    let answer = |id: &str| {
        let (location, depth) = id.split_once('-').unwrap();
        let (depth, step) = (depth.parse().unwrap(), Step::new(1, StepSource::Agent, "yes"));
        let mut transcript = Transcript { usage: Usage { cost_usd: 1.0, ..Usage::default() }, ..Transcript::default() };
        match location {
            "arguments" => {
                let tool_calls = vec![ToolCall::new("c", "tool", build_nested_array(depth))];
                transcript.trajectory = Some(build_single_step_trajectory(step.with_tool_calls(tool_calls)));
            }
            "metadata" => transcript.metadata = [("deep".to_owned(), build_nested_array(depth))].into(),
            "output" => transcript.output = vec![Part::json(build_nested_array(depth))],
            _ => {
                let parent = |child, _| {
                    let mut trajectory = build_single_step_trajectory(step.clone());
                    trajectory.subagent_trajectories.push(child);
                    trajectory
                };
                transcript.trajectory = Some((0..depth).fold(build_single_step_trajectory(step.clone()), parent));
            }
        }
        transcript
    };
    create_eval("deep_transcripts", &ids, answer).allow_errors().build()
}

mod deep_listings {
    use super::*;

    #[eval]
    fn at_the_limit() -> Eval {
        let sample = Sample::new("s", "yes")
            .expected(build_nested_array(100))
            .meta("m", build_nested_array(100))
            .attach(Part::json(build_nested_array(100)));
        create_echo_eval("at_the_limit")
            .add_sample(sample)
            .target(Target::sim().meta("m", build_nested_array(100)))
            .meta("m", build_nested_array(100))
            .build()
    }

    #[eval]
    fn expected() -> Eval {
        create_echo_eval("expected").add_sample(Sample::new("s", "yes").expected(build_nested_array(101))).build()
    }

    #[eval]
    fn target() -> Eval {
        create_echo_eval("target").sample("s", "yes").target(Target::sim().meta("m", build_nested_array(200))).build()
    }

    #[eval]
    fn metadata() -> Eval {
        create_echo_eval("metadata").sample("s", "yes").meta("m", build_nested_array(200)).build()
    }
}

#[eval]
fn oversized() -> Eval {
    // JSON escapes each U+0001 as six bytes.
    let answer = |id: &str| Transcript {
        usage: Usage { cost_usd: 1.0, ..Usage::default() },
        ..Transcript::response("\u{1}".repeat(if id == "large" { 22 << 20 } else { 1 }))
    };
    create_eval("oversized", &["large", "small"], answer).allow_errors().build()
}

#[eval]
fn odd_costs() -> Eval {
    let answer = |id: &str| {
        let value: f64 = id.parse().unwrap();
        let mut metrics = StepMetrics::default();
        (metrics.cost_usd, metrics.logprobs) = (Some(value), Some(vec![value]));
        let mut step = Step::new(1, StepSource::Agent, "yes");
        step.metrics = Some(metrics);
        Transcript::from_trajectory(build_single_step_trajectory(step)).with_metric("figure", value)
    };
    let judge = scorer("judge", |sample, _| Score { cost_usd: sample.id.parse().unwrap(), ..Score::pass("judge", "") });
    let ids = ["NaN", "inf", "-inf", "-5", "1e308", "1.1e308", "0.5"];
    create_eval("odd_costs", &ids, answer).scorer(cost_within(1.0)).scorer(judge).build()
}

/// Evals that use API keys that are not in the study's environment at startup.
mod late_keys {
    use super::*;

    #[eval]
    fn loaded() -> Eval {
        let answer = |_: &str| {
            dotenvy::from_filename("keys.env").unwrap();
            Transcript::response(format!("sorry {}", std::env::var("LOADED_API_KEY").unwrap()))
        };
        create_eval("loaded", &["s"], answer).build()
    }

    #[eval]
    fn printed() -> Eval {
        let answer = |_: &str| {
            dotenvy::dotenv().unwrap();
            println!("calling with {}", std::env::var("PRINTED_API_KEY").unwrap());
            Transcript::response("42")
        };
        create_eval("printed", &["s"], answer).build()
    }

    #[eval]
    fn given() -> Eval {
        let subject = CliSubject::new("sh").args(["-c", "echo $GIVEN_TOKEN"]).env("GIVEN_TOKEN", "sk-given-0123456789");
        create_echo_eval("given").sample("s", "?").subject(subject).build()
    }
}
