//! Evals of sandboxed programs and coding agents, configured through `TEST_*` variables.

use mira::scorer::{CommandCheck, command_succeeds, succeeded};
use mira::{ClaudeCode, CliSubject, Codex, Eval, Part, Sample, Sandbox, SandboxConfig, Target, TranscriptSource, eval};

use crate::get_env_var;

fn get_sandbox() -> Option<SandboxConfig> {
    let config = SandboxConfig::new(match get_env_var("TEST_SANDBOX").as_str() {
        "local" => Sandbox::Local,
        "container" => Sandbox::Container("docker.io/library/bash:5".into()),
        _ => return None,
    });
    let grant = get_env_var("TEST_GRANT");
    Some(match grant.split_once('=') {
        Some(("read", path)) => config.allow_read(path),
        Some(("write", path)) => config.allow_write(path),
        Some(("port", port)) => config.allow_port(port.parse().unwrap()),
        Some(("memory", megabytes)) => config.max_memory_mb(megabytes.parse().unwrap()),
        _ => config,
    })
}

fn create_target(provider: &str, model: &str) -> Target {
    Target::cloud(provider, model, "TEST_API_KEY")
        .label("model")
        .base_url(get_env_var("TEST_URL"))
        .price(2000.0, 5000.0)
}

/// Runs `TEST_SCRIPT` and then `TEST_CHECK`, with the hidden files in `hidden`. Writes the study's id to `study.pid`.
#[eval]
fn script() -> Eval {
    std::fs::write("study.pid", std::process::id().to_string()).unwrap();
    let subject = CliSubject::new("sh").args(["-c", &get_env_var("TEST_SCRIPT")]).pass_env("PASSED_TOKEN");
    let subject = get_sandbox().into_iter().fold(subject, CliSubject::sandbox);
    let check = CommandCheck::new("sh", ["-c", &get_env_var("TEST_CHECK")]).pass_env("CHECK_TOKEN").build();
    let sample = Sample::new("s", "?").add_hidden_files("hidden");
    let eval = Eval::new("script").add_sample(sample).subject(subject).scorer(check);
    if get_env_var("TEST_URL").is_empty() { eval } else { eval.target(create_target("openai", "small")) }.build()
}

/// Has `TEST_AGENT` fix the bug in `repository`, in `TEST_TURNS` turns.
#[eval]
fn agent() -> Eval {
    let (claude, codex) = (create_target("anthropic", "claude-sonnet-4-5"), create_target("openai", "gpt-5.2"));
    let claude_args = ["-p", "{prompt}", "--output-format", "stream-json", "--verbose"];
    let (subject, target): (CliSubject, _) = match (get_env_var("TEST_AGENT").as_str(), get_sandbox()) {
        ("claude", Some(sandbox)) => (ClaudeCode::new().sandbox(sandbox).into(), claude),
        ("claude", None) => (ClaudeCode::new().without_sandbox().into(), claude),
        ("codex", Some(sandbox)) => (Codex::new().sandbox(sandbox).into(), codex),
        ("codex", None) => (Codex::new().without_sandbox().into(), codex),
        ("plain-claude", _) => {
            (CliSubject::new("claude").args(claude_args).transcript(TranscriptSource::ClaudeCode), claude)
        }
        _ => (CliSubject::new("codex").args(["exec", "--json", "{prompt}"]).transcript(TranscriptSource::Codex), codex),
    };
    let sample = Sample::new("s", get_env_var("TEST_PROMPT")).add_directory("repository").add_hidden_files("hidden");
    Eval::new("agent")
        .add_sample(sample)
        .target(target)
        .subject(subject)
        .responder(|_| Some(vec![Part::text("Are you done?")]))
        .max_turns(get_env_var("TEST_TURNS").parse().unwrap_or(1))
        .scorer(succeeded())
        .scorer(command_succeeds("sh", ["check.sh"]))
        .build()
}
