//! Measures `cargo mira watch`: the time from saving a prompt file to the verdict of 30 recorded cases.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use mira_tests::provider::MockProvider;

use crate::builds::{BuildCache, Library, format_models_dependency, write_package};
use crate::measure::{Benchmark, Measurement};
use crate::scratch;

const STUDY_SOURCE: &str = r#"
#[mira::eval]
fn watched() -> std::io::Result<mira::Eval> {
    let samples = (0..30).map(|n| mira::Sample::new(format!("s{n}"), "Six times seven?"));
    let url = std::env::var("PROVIDER").unwrap_or_default();
    Ok(mira::Eval::new("watched")
        .dataset(samples.collect::<Vec<_>>())
        .target(mira::Target::new("model", "openai", "model").base_url(url).price(1.0, 1.0))
        .subject(mira::Chat::new().system(std::fs::read_to_string("prompt.txt")?))
        .scorer(mira::scorer::contains("42"))
        .build())
}

mira_harness::main!();
"#;
const PROMPT: &str = "You are good at sums.";

pub fn benchmark_watch(builds: &BuildCache) -> Vec<Benchmark> {
    let (host, package) = (builds.build_host(), scratch::get_base_directory().join("watch"));
    write_package(&package, Library::Ours, &format_models_dependency(), STUDY_SOURCE);
    builds.build(&package, &["test", "--no-run", "--test", "evals"]);
    let measure = move |dir: &Path| {
        let save_prompt = || fs::write(package.join("prompt.txt"), PROMPT).expect("the package is writable");
        let create_command = |argument| {
            let mut command = Command::new(&host);
            command.arg(argument).current_dir(&package).env_remove("CARGO_TARGET_DIR");
            command
        };
        save_prompt();
        let provider = MockProvider::start(|request| request.respond_with_text("42"));
        let mut record = create_command("--record");
        Measurement::measure_command(record.arg("--no-save").env("PROVIDER", provider.url()), dir, "30 passed");

        let mut watch =
            create_command("watch").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("it is built");
        let mut verdicts = BufReader::new(watch.stdout.take().expect("it is piped")).lines().map_while(Result::ok);
        let mut notes = BufReader::new(watch.stderr.take().expect("it is piped")).lines().map_while(Result::ok);
        let mut wait_for_verdict = || assert!(verdicts.any(|line| line.starts_with("30 passed")));
        wait_for_verdict();
        assert!(notes.any(|line| line.starts_with("watching")));
        let measurement = Measurement::measure_closure(|| {
            save_prompt();
            wait_for_verdict();
        });
        watch.kill().and_then(|()| watch.wait()).expect("it is a child process");
        measurement
    };
    vec![Benchmark::new("`watch`: from saving a prompt file to 30 verdicts").with_candidate("ours", measure)]
}
