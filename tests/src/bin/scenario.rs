//! One eval, described by the JSON in `$SCENARIO`, for each of the three hosts.
//!
//! With the argument `--runner` it runs in a `Runner` and prints the outcome. Otherwise it is a test target.

use std::process::ExitCode;

use mira::engine::Options;
use mira::scorer::{contains, scorer};
use mira::{Eval, LlmJudge, Runner, Sample, Score, Target, Transcript, eval, subject_fn};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Scenario {
    /// For each sample, the behavior of each trial: `pass`, `fail`, `judge_outage` or `outage`.
    samples: Vec<Vec<String>>,
    must_pass_count: usize,
    min_pass_rate: Option<f64>,
    min_passing_trials: Option<usize>,
    is_paid: bool,
    has_keyless_judge: bool,
}

#[eval]
fn scenario() -> Eval {
    let scenario: Scenario = serde_json::from_str(&std::env::var("SCENARIO").unwrap()).unwrap();
    let judge = scorer("judge", |_, transcript: &Transcript| match transcript.final_response.as_str() {
        "pass, judge_outage" => Score::outage("judge", "HTTP 500"),
        _ => Score::pass("judge", "correct"),
    });
    let mut eval = Eval::new("scenario").trials(scenario.samples[0].len()).scorer(contains("pass")).scorer(judge);
    eval = eval.subject(subject_fn(|sample, cx| async move {
        match sample.input[cx.trial.index].as_str() {
            // An authentication error is not retried, so the outage takes no time.
            "outage" => Transcript::infra_error("401 Unauthorized"),
            "judge_outage" => Transcript::response("pass, judge_outage"),
            behavior => Transcript::response(behavior),
        }
    }));
    for (index, trials) in scenario.samples.into_iter().enumerate() {
        let sample = Sample::turns(format!("s{index}"), trials);
        eval = eval.add_sample(if index < scenario.must_pass_count { sample.tag("must-pass") } else { sample });
    }
    if scenario.is_paid {
        eval = eval.target(Target::cloud("cloud", "model", "SCENARIO_API_KEY"));
    }
    if scenario.has_keyless_judge {
        eval = eval.scorer(LlmJudge::new(Target::cloud("openai", "judge", "UNSET_API_KEY")).scorer("It is correct."));
    }
    if let Some(rate) = scenario.min_pass_rate {
        eval = eval.min_pass_rate(rate);
    }
    if let Some(count) = scenario.min_passing_trials {
        eval = eval.min_passing_trials(count);
    }
    eval.build()
}

mod test_target {
    mira_harness::main!();

    pub fn run_main() -> std::process::ExitCode {
        main()
    }
}

fn main() -> ExitCode {
    if std::env::args().nth(1).is_none_or(|argument| argument != "--runner") {
        return test_target::run_main();
    }
    let options = Options { max_concurrent: 1, ..Options::default() };
    let runner = Runner::new().extend(mira::registered_evals()).options(options);
    let report = tokio::runtime::Runtime::new().unwrap().block_on(runner.run());
    let problems = report.outcome.collect_problems();
    println!("{}", json!({"summary": report.outcome.summary, "problems": problems, "cases": report.outcomes}));
    report.outcome.exit_status().into()
}
