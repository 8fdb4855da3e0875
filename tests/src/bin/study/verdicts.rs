//! Evals that cover the edge cases of verdicts.

use std::sync::atomic::{AtomicUsize, Ordering};

use mira::scorer::{contains, not_contains, regex, scorer, succeeded};
use mira::{CliSubject, Dataset, Eval, EvalBuilder, Sample, Score, Target, Transcript, eval, subject_fn};

/// Returns an eval whose subject echoes the prompt, and which passes if the response contains `yes`.
pub fn create_echo_eval(name: &str) -> EvalBuilder {
    Eval::new(name)
        .subject(subject_fn(|sample, _| async move { Transcript::response(sample.prompt()) }))
        .scorer(contains("yes"))
}

/// Returns a dataset of `passing_count` passing samples followed by `failing_count` failing ones.
pub fn create_dataset(passing_count: usize, failing_count: usize) -> Dataset {
    (0..passing_count + failing_count)
        .map(|index| Sample::new(format!("s{index}"), if index < passing_count { "yes" } else { "no" }))
        .collect()
}

#[eval]
fn passing() -> Eval {
    create_echo_eval("passing").describe("Always right").dataset(create_dataset(2, 0)).build()
}

#[eval]
fn mixed() -> Eval {
    create_echo_eval("mixed").dataset(create_dataset(3, 1)).build()
}

#[eval]
fn matrix() -> Eval {
    let subject = subject_fn(|sample, cx| async move {
        Transcript::response(format!("yes {} {} {:?} {:?}", sample.id, cx.target.model, cx.param("effort"), cx.seed()))
    });
    Eval::new("matrix")
        .add_sample(Sample::new("geo/france", "?").tag("smoke").meta("topic", "geo"))
        .add_sample(Sample::new("geo/spain", "?").meta("topic", "geo"))
        .add_sample(Sample::new("sum", "?").tag("smoke"))
        .targets([Target::sim(), Target::new("local/small", "local", "small").meta("size", 7), Target::openai("big")])
        .axis("effort", ["low", "high"])
        .seed(10)
        .subject(subject)
        .scorer(contains("yes"))
        .build()
}

#[eval]
fn gated() -> Eval {
    create_echo_eval("gated").dataset(create_dataset(7, 3)).min_pass_rate(0.7).build()
}

#[eval]
fn must_pass() -> Eval {
    create_echo_eval("must_pass")
        .dataset(create_dataset(9, 0))
        .add_sample(Sample::new("vital", "no").tag("Must pass"))
        .min_pass_rate(0.5)
        .build()
}

#[eval]
fn two_of_three() -> Eval {
    let subject =
        subject_fn(|_, cx| async move { Transcript::response(if cx.trial.index == 1 { "no" } else { "yes" }) });
    create_echo_eval("two_of_three")
        .subject(subject)
        .dataset(create_dataset(1, 0))
        .trials(3)
        .min_passing_trials(2)
        .build()
}

#[eval]
fn outage() -> Eval {
    create_echo_eval("outage")
        .subject(subject_fn(|_, _| async { Transcript::infra_error("HTTP 503") }))
        .dataset(create_dataset(2, 0))
        .build()
}

#[eval]
fn recovers() -> Eval {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let subject = subject_fn(|_, _| async {
        let first = CALLS.fetch_add(1, Ordering::SeqCst) == 0;
        let mut transcript = if first { Transcript::infra_error("HTTP 503") } else { Transcript::response("yes") };
        transcript.usage.cost_usd = 0.25;
        transcript
    });
    create_echo_eval("recovers").subject(subject).dataset(create_dataset(1, 0)).build()
}

#[eval]
fn own_error() -> Eval {
    let subject = subject_fn(|_, _| async { Transcript::failed("parse error at line 429: rate limit") });
    create_echo_eval("own_error").subject(subject).dataset(create_dataset(1, 0)).build()
}

fn create_exiting_eval(name: &str) -> EvalBuilder {
    let subject = CliSubject::new("sh").args(["-c", "echo oh dear >&2; exit 3"]);
    Eval::new(name).sample("s", "?").subject(subject).scorer(not_contains("sorry"))
}

#[eval]
fn exits() -> Eval {
    create_exiting_eval("exits").build()
}

#[eval]
fn exit_allowed() -> Eval {
    create_exiting_eval("exit_allowed").allow_errors().build()
}

#[eval]
fn judge_down() -> Eval {
    let judge = scorer("judge", |sample, _| match sample.id.as_str() {
        "s0" | "s1" => Score::pass("judge", "fine"),
        _ => Score::outage("judge", "HTTP 500"),
    });
    create_echo_eval("judge_down").dataset(create_dataset(10, 0)).scorer(succeeded()).scorer(judge).build()
}

#[eval]
fn bad_scorers() -> Eval {
    create_echo_eval("bad_scorers")
        .dataset(create_dataset(1, 0))
        .scorer(scorer("nan", |_, _| Score::graded("nan", f64::NAN, 0.5, "")))
        .scorer(scorer("boom", |_, _| panic!("no luck")))
        .build()
}

#[eval]
fn no_samples() -> Eval {
    create_echo_eval("no_samples").build()
}

mod broken {
    use super::*;

    #[eval]
    fn missing_dataset() -> std::io::Result<Eval> {
        Ok(create_echo_eval("missing").dataset(Dataset::jsonl("nowhere.jsonl")?).build())
    }

    #[eval]
    fn panics() -> Eval {
        panic!("not today")
    }

    #[eval]
    fn no_scorers() -> Eval {
        Eval::new("no_scorers").sample("s", "?").subject(CliSubject::new("true")).build()
    }

    #[eval]
    fn bad_regex() -> Eval {
        create_echo_eval("bad_regex").sample("s", "?").scorer(regex("(")).build()
    }

    #[eval]
    fn equal_ids() -> Eval {
        create_echo_eval("equal_ids").sample("a", "?").sample("b", "?").sample("a", "?").build()
    }

    #[eval]
    fn equal_targets() -> Eval {
        create_echo_eval("equal_targets").sample("s", "?").targets([Target::sim(), Target::sim()]).build()
    }

    #[eval]
    fn equal_values() -> Eval {
        create_echo_eval("equal_values").sample("s", "?").axis("effort", ["low", "low"]).build()
    }

    #[eval]
    fn file_outside() -> Eval {
        create_echo_eval("file_outside").add_sample(Sample::new("s", "?").file("../x", "")).build()
    }

    #[eval]
    fn twin_one() -> Eval {
        create_echo_eval("twin").sample("s", "yes").build()
    }

    #[eval]
    fn twin_two() -> Eval {
        create_echo_eval("twin").sample("s", "yes").build()
    }
}
