//! Evaluates a tool-using agent on a CSV dataset: checks the answer, the tool calls and the budget.

use example_agents::support;
use mira::scorer::{contains_expected, latency_within, scorer, tool_arg_matches, tool_calls_within, turns_within};
use mira::trajectory::Agent;
use mira::{Dataset, Eval, Score, Trajectory, Transcript, eval, subject_fn};

#[eval]
fn support_desk() -> std::io::Result<Eval> {
    Ok(Eval::new("support_desk")
        .dataset(Dataset::csv("tests/data/support.csv")?)
        .subject(subject_fn(|sample, _cx| async move {
            let messages = support::handle_request(&sample.prompt());
            match Trajectory::from_chat(Agent::new("support", "1.0"), &messages) {
                Ok(trajectory) => Transcript::from_trajectory(trajectory),
                Err(error) => Transcript::failed(error.to_string()),
            }
        }))
        .scorer(contains_expected())
        // `tools` is not a field of `Sample`, so that column is loaded as metadata.
        .scorer(scorer("listed_tools", |sample, transcript| {
            let (expected, found) = (&sample.metadata["tools"], transcript.tool_calls.join(" "));
            let reason = format!("expected {expected}, found {found:?}");
            if *expected == found { Score::pass("listed_tools", reason) } else { Score::fail("listed_tools", reason) }
        }))
        .scorer(tool_arg_matches("find_order", "/order", r"^#\d{4}$"))
        .scorer(tool_calls_within(2))
        .scorer(turns_within(3))
        .scorer(latency_within(30_000))
        .build())
}

mira_harness::main!();
