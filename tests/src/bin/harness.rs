//! Fixture evals for `mira_harness::main!`. The subject echoes the prompt, unless the sample id selects a behavior.

use std::time::Duration;

use mira::scorer::contains;
use mira::{Eval, EvalBuilder, Recorder, RunCx, Sample, Target, Transcript, eval, subject_fn};
use mira_harness::{Snapshot, snapshot};
use serde_json::json;

fn create_echo_eval(name: &str, samples: &[(&str, &str)]) -> EvalBuilder {
    let eval = Eval::new(name).subject(subject_fn(run_subject)).scorer(contains("42"));
    samples.iter().fold(eval, |eval, (id, prompt)| eval.sample(*id, *prompt))
}

async fn run_subject(sample: Sample, cx: RunCx) -> Transcript {
    if let Ok(calls_directory) = std::env::var("CALLS") {
        std::fs::write(format!("{calls_directory}/{}", mira::file_name(cx.id())), "").expect("the directory exists");
    }
    match sample.id.as_str() {
        "exits" => std::process::exit(0),
        "aborts" => std::process::abort(),
        "blocks" => std::thread::sleep(Duration::MAX),
        "naps" => tokio::time::sleep(Duration::from_millis(100)).await,
        "prints" => println!("the key is {}", std::env::var("MY_API_KEY").unwrap_or_default()),
        "spoils" => {
            let run = std::fs::read_dir("target/mira/runs")
                .expect("the runs directory exists")
                .flatten()
                .next()
                .expect("a run directory exists");
            std::fs::write(run.path().join("cases"), "not a directory").expect("no result is saved yet");
        }
        id if id.starts_with("down") => return Transcript::infra_error("401 Unauthorized"),
        _ => {}
    }
    let answers: Vec<_> = sample.input[0].split('|').collect();
    Transcript::response(answers[cx.trial.index % answers.len()])
}

#[eval]
fn greet() -> Eval {
    print!("building greet");
    create_echo_eval("hello", &[("hi", "42"), ("naps", "42")]).build()
}

#[eval]
fn greet_more() -> Eval {
    create_echo_eval("more", &[("hi", "42")]).axis("lang", ["en", "fr"]).build()
}

#[eval]
fn r#match() -> Eval {
    create_echo_eval("wrong", &[("fine", "42")]).add_sample(Sample::new("sum", "It is 41").expected("42")).build()
}

#[eval]
fn chatty() -> Eval {
    create_echo_eval("chatty", &[("prints", &std::env::var("ANSWER").unwrap_or("42".to_owned()))]).build()
}

#[eval]
fn paid() -> Eval {
    let targets = [Target::new("paid", "acme", "m"), Target::new("local", "ollama", "m").free(), Target::openai("m")];
    create_echo_eval("paid", &[("hi", "42")]).targets(targets).build()
}

mod judged {
    use mira::scorer::{advisory, all_of};

    use super::*;

    fn create_judge() -> Box<dyn mira::Scorer> {
        mira::LlmJudge::claude("m").scorer("It is polite.")
    }

    #[eval]
    fn alone() -> Eval {
        let eval = Eval::new("alone").sample("hi", "42").subject(subject_fn(run_subject));
        eval.scorer(all_of("judges", vec![create_judge()])).scorer(advisory(contains("42"))).build()
    }

    #[eval]
    fn beside() -> Eval {
        create_echo_eval("beside", &[("hi", "42")]).scorer(create_judge()).build()
    }
}

#[eval]
fn odd() -> Eval {
    let (long, secret) = ("x".repeat(200_000), std::env::var("MY_API_KEY").unwrap_or("no key".to_owned()));
    let ids = ["a\nb", "a\\nb", "-x", "p::q", "Abc", "abc", "it's", "", "a", "a@b", "\u{1b}[31m", "x: test", &secret];
    let samples = ids.map(|id| (id, "41"));
    create_echo_eval("odd", &samples)
        .sample(long, "42")
        .targets(["c", "b@c"].map(|label| Target::sim().label(label)))
        .build()
}

mod gates {
    use super::*;

    #[eval]
    fn holds() -> Eval {
        let targets = [Target::sim(), Target::new("paid", "acme", "m")];
        create_echo_eval("holds", &[("a", "42"), ("b", "42"), ("miss", "41")])
            .targets(targets)
            .min_pass_rate(0.6)
            .build()
    }

    #[eval]
    fn short() -> Eval {
        create_echo_eval("short", &[("a", "42"), ("one", "41"), ("two", "40")]).min_pass_rate(0.6).build()
    }

    #[eval]
    fn vital() -> Eval {
        let vital = Sample::new("vital", "41").tag(mira::MUST_PASS);
        create_echo_eval("vital", &[("a", "42"), ("b", "42")]).add_sample(vital).min_pass_rate(0.5).build()
    }

    #[eval]
    fn trials() -> Eval {
        create_echo_eval("trials", &[("mostly", "42|41|42"), ("seldom", "42|41|40")])
            .trials(3)
            .min_passing_trials(2)
            .build()
    }
}

mod outages {
    use super::*;

    #[eval]
    fn few() -> Eval {
        create_echo_eval("few", &[("a", "42"), ("b", "42"), ("down", "42")]).build()
    }

    #[eval]
    fn most() -> Eval {
        create_echo_eval("most", &[("a", "42"), ("down1", "42"), ("down2", "42")]).build()
    }

    #[eval]
    fn vital() -> Eval {
        create_echo_eval("unheard", &[("a", "42"), ("b", "42")])
            .add_sample(Sample::new("down", "42").tag(mira::MUST_PASS))
            .build()
    }
}

mod broken {
    use super::*;

    #[eval]
    fn missing() -> std::io::Result<Eval> {
        Ok(create_echo_eval("missing", &[]).dataset(mira::Dataset::jsonl("no-such.jsonl")?).build())
    }

    #[eval]
    fn empty() -> Eval {
        create_echo_eval("empty", &[]).build()
    }

    #[eval]
    fn unreachable() -> Eval {
        create_echo_eval("unreachable", &[("a", "42")]).min_passing_trials(2).build()
    }

    #[eval]
    fn first() -> Eval {
        create_echo_eval("twin", &[("a", "42")]).build()
    }

    #[eval]
    fn second() -> Eval {
        create_echo_eval("twin", &[("a", "42")]).build()
    }
}

#[eval]
fn hostile() -> Eval {
    create_echo_eval("hostile", &[("exits", "42"), ("aborts", "42"), ("blocks", "42"), ("fine", "42")])
        .timeout(Duration::from_secs(3))
        .build()
}

#[eval]
fn stuck() -> Eval {
    let sleeping_subject = mira::CliSubject::new("sh").args(["-c", "echo $$ > \"$CALLS/pid\"; exec sleep 600"]);
    create_echo_eval("stuck", &[("a", "42")]).subject(sleeping_subject).build()
}

#[eval]
fn large() -> Eval {
    let file = std::env::var("DATASET").map(|path| mira::Dataset::jsonl(path).expect("DATASET is valid JSONL"));
    if std::env::var_os("IMPORTED").is_some() {
        return create_echo_eval("large", &[]).dataset(file.unwrap_or_default()).subject(mira::ImportedSubject).build();
    }
    if let Ok(url) = std::env::var("PROVIDER_URL") {
        let target = Target::new("paid", "openai", "model").base_url(url).price(1000.0, 0.0);
        let eval = create_echo_eval("large", &[]).dataset(file.unwrap_or_default());
        return eval.target(target).subject(mira::Chat::new()).build();
    }
    create_echo_eval("large", &[("first", "42")]).dataset(file.unwrap_or_default()).build()
}

mod snapshots {
    use super::*;

    fn create_agent_eval(name: &str) -> EvalBuilder {
        Eval::new(name).sample("trip", "Book a trip").subject(subject_fn(|_, cx| async move {
            let variable = |name: &str, default: &str| std::env::var(name).unwrap_or(default.to_owned());
            let (recorder, scratch) =
                (Recorder::new("agent", "1"), tempfile::tempdir().expect("the temporary directory is created"));
            let city = if cx.trial.index == 2 { variable("THIRD", "Paris") } else { variable("CITY", "Paris") };
            let arguments = json!({"to": city, "note": "a\nb", "log": scratch.path().join("log")});
            recorder.tool(
                "book",
                arguments,
                format!("order-{} for {}", std::process::id(), variable("MY_API_KEY", "")),
            );
            recorder.agent(variable("WORDS", "Booked."));
            recorder.transcript()
        }))
    }

    #[eval]
    fn whole() -> Eval {
        let scorer = Snapshot::new().redact(r"order-\d+", "[order]").scorer();
        create_agent_eval("whole").scorer(scorer).min_pass_rate(0.0).build()
    }

    #[eval]
    fn calls() -> Eval {
        create_agent_eval("calls")
            .scorer(Snapshot::new().tool_calls_only().scorer())
            .trials(3)
            .min_passing_trials(1)
            .build()
    }

    #[eval]
    fn files() -> Eval {
        let script = "pwd; echo new > added; echo two >> edited; rm gone";
        Eval::new("files")
            .add_sample(Sample::new("edit", "Tidy up").file("edited", "one\n").file("gone", "x").file("same", "x"))
            .subject(mira::CliSubject::new("sh").args(["-c", script]).capture_files())
            .scorer(snapshot())
            .build()
    }

    #[eval]
    fn bad_pattern() -> Eval {
        create_agent_eval("bad_pattern").scorer(Snapshot::new().redact("(", "").scorer()).build()
    }
}

/// Writes its own environment and that of a child process to files.
#[eval]
fn environment() -> Eval {
    let _ = (dotenvy::from_path(".env"), dotenvy::from_path("other.env"));
    let subject = subject_fn(|_, _| async {
        let variables: std::collections::BTreeMap<_, _> = std::env::vars().collect();
        std::fs::write("environment.json", json!(variables).to_string()).expect("the directory is writable");
        let child = std::process::Command::new("env").output().expect("`env` is installed");
        std::fs::write("child-environment.txt", child.stdout).expect("the directory is writable");
        Transcript::response("42")
    });
    let targets = [Target::cloud("acme", "m", "ACME_LOGIN"), Target::cloud("local", "m", "LOCAL_API_KEY").free()];
    create_echo_eval("environment", &[("a", "42")]).subject(subject).targets(targets).build()
}

mira_harness::main!();
