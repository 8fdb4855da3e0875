//! The Rust counterparts of the evals in `sdks/conformance/sidecar.py`, which SDKs run through the sidecar.

use mira::scorer::{all_of, command_succeeds, equals, matches_number, scorer};
use mira::{Chat, CliSubject, Eval, LlmJudge, Sample, Score, Target, Transcript, eval, subject_fn};
use serde_json::{Value, json};

fn create_target(model: &str) -> Target {
    Target::openai(model).price(1000.0, 1000.0)
}

fn create_city_samples() -> [Sample; 4] {
    ["Oslo", "Rome", "Lima", "Baku"].map(|city| Sample::new(city, format!("Weather in {city}?")).expected("-3"))
}

#[eval]
fn chat() -> Eval {
    let brief = scorer("brief", |_, transcript: &Transcript| {
        Score::graded("brief", f64::from(transcript.final_response.len() < 80), 1.0, "")
    });
    let get_temperature = |_: Value| "-3 degrees outside";
    let chat = Chat::new().system("Be brief.");
    Eval::new("chat")
        .subject(chat.tool("temperature", "Returns the temperature.", json!({"type": "object"}), get_temperature))
        .dataset(Vec::from(create_city_samples()))
        .target(create_target("small"))
        .scorer(matches_number())
        .scorer(all_of("both", vec![brief, LlmJudge::new(create_target("judge")).scorer("It is polite.")]))
        .build()
}

#[eval]
fn user() -> Eval {
    Eval::new("user")
        .subject(subject_fn(|_, cx| async move { Transcript::response(cx.conversation.len().to_string()) }))
        .dataset(create_city_samples()[..1].to_vec())
        .simulated_user(LlmJudge::new(create_target("judge")).user("Ask twice."))
        .max_turns(2)
        .scorer(equals("3"))
        .build()
}

#[eval]
fn program() -> Eval {
    let sample = Sample::new("task", "Write it.").add_check_command("grep -v real-key answer");
    Eval::new("program")
        .subject(CliSubject::new("sh").args(["-c", r#"echo "${OPENAI_API_KEY:-no key}" > answer; echo done"#]))
        .add_sample(sample.meta("assert", "contains: done"))
        .scorer(command_succeeds("test", ["-s", "answer"]))
        .build()
}
