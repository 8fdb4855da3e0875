//! Evaluates a coding agent by running tests against the code that it writes.

use std::time::Duration;

use mira::scorer::{command_succeeds, cost_within, scorer, tool_called_before};
use mira::{CliSubject, Eval, Sample, Score, TranscriptSource, eval};

const MANIFEST: &str = "[package]\nname = \"task\"\nedition = \"2024\"\n\n[workspace]\n";
const TEST: &str = "tests/check.rs";

fn create_task(id: &str, code: &str, check: &str) -> Sample {
    Sample::new(id, format!("The test of `{id}` fails. Fix the code."))
        .file("Cargo.toml", MANIFEST)
        .file("src/lib.rs", code)
        .file(TEST, format!("#[test]\nfn it_works() {{\n    {check}\n}}\n"))
}

#[eval]
fn fix_bugs() -> Eval {
    // For Claude Code, run `claude -p {prompt} --output-format stream-json --verbose` with `TranscriptSource::ClaudeCode`.
    let agent = CliSubject::new("bin/coding-agent").arg("{prompt}").transcript(TranscriptSource::EventsStdout);
    Eval::new("fix_bugs")
        .add_sample(create_task(
            "total",
            "pub fn total(n: u32) -> u32 { (1..n).sum() }",
            "assert_eq!(task::total(4), 10);",
        ))
        .add_sample(create_task(
            "largest",
            "pub fn largest(all: &[u32]) -> Option<&u32> { all.iter().min() }",
            "assert_eq!(task::largest(&[2, 9, 4]), Some(&9));",
        ))
        .subject(agent.capture_files())
        .scorer(command_succeeds("cargo", ["test", "--quiet", "--offline", "--test", "check"]))
        .scorer(scorer("test_untouched", |sample, transcript| {
            if transcript.files.get(TEST) == sample.files.get(TEST) {
                Score::pass("test_untouched", "the test is as it was")
            } else {
                Score::fail("test_untouched", format!("the agent changed {TEST}"))
            }
        }))
        .scorer(tool_called_before("read", "write"))
        .scorer(cost_within(0.05))
        .timeout(Duration::from_secs(300))
        .build()
}

mira_harness::main!();
