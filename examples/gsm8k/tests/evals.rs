//! Grades four systems' recorded solutions to the 1,319 test questions of GSM8K.
//!
//! The data is `example_model_solutions.jsonl` of OpenAI's grade-school-math repository (MIT). Put it
//! in a directory named `gsm8k`, and set `MIRA_REFERENCE_DATA` to that directory's parent.

use std::collections::HashMap;
use std::path::Path;

use mira::scorer::matches_number;
use mira::{Dataset, Eval, Sample, Target, Transcript, eval, subject_fn};
use serde::Deserialize;

const SYSTEMS: [&str; 4] = ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"];

#[derive(Deserialize)]
struct Row {
    question: String,
    ground_truth: String,
    #[serde(flatten)]
    by_system: HashMap<String, Recorded>,
}

#[derive(Deserialize)]
struct Recorded {
    solution: String,
}

#[eval]
fn gsm8k() -> std::io::Result<Eval> {
    let mut targets = SYSTEMS.map(|system| Target::new(system, "recorded", system).free());
    let mut solutions = HashMap::new();
    let dataset = match std::env::var_os("MIRA_REFERENCE_DATA") {
        Some(directory) => {
            Dataset::jsonl_with(Path::new(&directory).join("gsm8k/example_model_solutions.jsonl"), |row: Row| {
                let id = (solutions.len() + 1).to_string();
                solutions.insert(id.clone(), row.by_system);
                let answer = row.ground_truth.rsplit("A: ").next().unwrap_or_default();
                Sample::new(id, row.question).expected(answer)
            })?
        }
        None => {
            targets =
                targets.map(|target| target.skipped("set MIRA_REFERENCE_DATA to the directory that holds gsm8k/"));
            vec![Sample::new("all", "").expected("0")].into()
        }
    };
    let recorded = subject_fn(move |sample, cx| {
        std::future::ready(Transcript::response(&solutions[&sample.id][&cx.target.model].solution))
    });
    Ok(Eval::new("gsm8k")
        .describe("Grade-school maths: is the last number of the solution right?")
        .dataset(dataset)
        .targets(targets)
        .subject(recorded)
        .scorer(matches_number())
        .min_pass_rate(0.2)
        .build())
}

mira_harness::main!();
