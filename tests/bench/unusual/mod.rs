//! Evals with extreme input sizes. They are built only against our library.

use mira::scorer::*;
use mira::serde_json::json;
use mira::{Dataset, EvalBuilder, Recorder, Sample, Transcript, subject_fn};

pub fn configure_eval(eval: EvalBuilder, subject: &str) -> EvalBuilder {
    match subject {
        "axes" => ["a", "b", "c", "d"].into_iter().fold(eval.trials(10), |eval, axis| eval.axis(axis, 0..10)),
        "steps" => eval.subject(subject_fn(|_, _| async { build_many_step_transcript() })).scorer(tool_calls_match(
            Order::Any,
            (0..5_000).rev().map(|step| ExpectedCall::new("read").with_arguments(json!({"line": step}))),
        )),
        "answer" => eval.subject(subject_fn(|_, _| async { Transcript::response(generate_text(1, 200_000)) })),
        _ => eval,
    }
}

/// Returns a one-case eval for the scorer `name`. The response and the expected answer are different 1 MB JSON texts.
pub fn build_megabyte_eval(name: &str) -> mira::Eval {
    let text = |seed| json!({"answer": generate_text(seed, 1_000_000)}).to_string();
    let scorer = match name {
        "contains" => contains("absent"),
        "equals" => equals(text(2)),
        "regex" => regex(r"\b\w+ \d+ absent\b"),
        "matches_expected" => matches_expected(),
        "contains_expected" => contains_expected(),
        "matches_number" => matches_number(),
        "multiple_choice" => multiple_choice(),
        "token_f1" => token_f1(0.9),
        "edit_similarity" => edit_similarity(0.9),
        "json_subset" => json_subset_expected(),
        "extract" => extract(r"(\d+)\D*$", non_empty()),
        _ => succeeded(),
    };
    let expected = match name {
        "matches_number" => "42".to_owned(),
        "multiple_choice" => "B".to_owned(),
        _ => text(2),
    };
    let response = text(1);
    let subject = subject_fn(move |_, _| std::future::ready(Transcript::response(&response)));
    let dataset = Dataset::from(vec![Sample::new("s0", "?").expected(expected)]);
    mira::Eval::new("bench").dataset(dataset).subject(subject).scorer(scorer).build()
}

fn build_many_step_transcript() -> Transcript {
    let recorder = Recorder::new("bench", "1");
    for step in 0..5_000 {
        recorder.tool("read", json!({"line": step}), generate_text(step, 200));
    }
    recorder.agent("42");
    recorder.transcript()
}

fn generate_text(seed: u64, bytes: usize) -> String {
    const WORDS: [&str; 8] = ["the ", "agent ", "read ", "a ", "file, ", "and ", "found ", "17.\n"];
    let (mut state, mut text) = (seed, "42 ".to_owned());
    while text.len() < bytes {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        text += WORDS[(state >> 61) as usize];
    }
    text
}
