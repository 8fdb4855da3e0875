//! A matrix: each question runs with two rankers and two passage counts, with a gate on each ranker's pass rate.

use example_agents::search;
use mira::scorer::{contains_expected, metric_within};
use mira::{Eval, Sample, Target, Transcript, eval, subject_fn};

#[eval]
fn handbook() -> Eval {
    // With real models, the targets would be `Target::anthropic(…)`, `Target::openai(…)` and so on.
    let rankers = ["words", "stems"].map(|ranker| Target::new(ranker, "local", ranker).free());
    Eval::new("handbook")
        .add_sample(Sample::new("shipping", "When is shipping free?").expected("50 euros").tag("must-pass"))
        .add_sample(Sample::new("returns", "How long are returns accepted?").expected("30 days"))
        .add_sample(Sample::new("refund", "When do I get my refund?").expected("5 days"))
        .add_sample(Sample::new("support", "When does support answer?").expected("9 to 17"))
        .targets(rankers)
        .axis("passages", [1, 2])
        .subject(subject_fn(|sample, cx| async move {
            let count = cx.param("passages").and_then(|count| count.parse().ok()).expect("the axis holds numbers");
            let answer = search::find_passages(&sample.prompt(), &cx.target.model, count).join(" ");
            let words = answer.split(' ').count();
            Transcript::response(answer).with_metric("words", words as f64)
        }))
        .scorer(contains_expected())
        .scorer(metric_within("words", 20.0))
        .min_pass_rate(0.75)
        .build()
}

mira_harness::main!();
