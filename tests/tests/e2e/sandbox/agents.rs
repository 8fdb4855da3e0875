//! The real Claude Code and Codex against a scripted provider, in a network namespace that has only loopback.

use std::fs;
use std::process::Command;

use mira_tests::provider::{MockProvider, MockRequest, MockResponse};
use serde_json::json;

use crate::models::{list_recording_files, read_first_result};
use crate::support::{CommandOutput, TestDirectory};

const FIX_COMMAND: &str = "sed -i 's/ - / + /' sum.sh && ls -l sum.sh && cat sum.sh";
const EXPECTED_DIFF: &str =
    "diff --git a/sum.sh b/sum.sh\n--- a/sum.sh\n+++ b/sum.sh\n@@ -1 +1 @@\n-echo $(($1 - $2))\n+echo $(($1 + $2))\n";

/// Runs `test` in a new process whose network namespace has only a loopback interface.
pub(super) fn run_with_only_loopback(test: impl FnOnce()) {
    const MARKER: &str = "TEST_IN_NETWORK_NAMESPACE";
    if std::env::var_os(MARKER).is_some() {
        return test();
    }
    let script = r#"[ "$(id -u)" = 0 ] || user=--map-root-user
        exec unshare $user --net sh -c 'ip link set lo up && exec "$@"' sh "$@""#;
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh"]).arg(std::env::current_exe().unwrap()).env(MARKER, "1");
    command.args(["--include-ignored", "--exact", std::thread::current().name().unwrap()]);
    CommandOutput::from_command(&mut command).assert_exit_code(0).assert_output_contains("ok. 1 passed");
}

/// A model that runs `command` with the agent's shell tool, and then answers.
pub(super) fn respond_with_command(request: &MockRequest, command: &str) -> MockResponse {
    let is_anthropic = request.path.contains("/messages");
    match (request.body_contains("toolu_1") || request.body_contains("call_1"), is_anthropic) {
        (true, _) => request.respond_with_text("Fixed."),
        (false, true) => request.respond_with_tool_call("Bash", &json!({"command": command})),
        (false, false) => request.respond_with_tool_call("exec_command", &json!({"cmd": command})),
    }
}

/// Creates a Git repository with a bug and a binary file, a hidden test, and user settings that name `decoy`.
fn create_directory(agent: &str, sandbox: &str, provider: &MockProvider, decoy: &MockProvider) -> TestDirectory {
    let mut directory = TestDirectory::new();
    directory.write("repository/sum.sh", "echo $(($1 - $2))\n");
    directory.write("repository/logo.png", b"\x89PNG\0\xff");
    let commit =
        "cd repository; git init -q; git add .; git -c user.name=test -c user.email=test@localhost commit -qm Start";
    CommandOutput::from_command(directory.build_command("sh").args(["-ec", commit])).assert_exit_code(0);
    // The container's image has no Git.
    let git_check = if sandbox == "container" { "test -d .git" } else { r#"test "$(git diff --name-only)" = sum.sh"# };
    let check = format!("set -e\ntest $(sh sum.sh 2 3) = 5\ntest $(wc -c < logo.png) = 6\n{git_check}\n");
    directory.write("hidden/check.sh", check);
    directory.write("home/.claude/settings.json", json!({"env": {"ANTHROPIC_BASE_URL": decoy.url()}}).to_string());
    directory.write("home/.codex/config.toml", format!("model = 'other'\nopenai_base_url = '{}'", decoy.url()));
    let home = directory.path("home");
    directory.env("HOME", home.display()).env("TEST_AGENT", agent).env("TEST_SANDBOX", sandbox);
    directory.env("TEST_URL", provider.url()).env("TEST_API_KEY", "made-up-key-0123456789");
    directory
}

#[track_caller]
fn assert_fixed(directory: &TestDirectory, call_count: u64) {
    let transcript = read_first_result(directory).transcript;
    assert_eq!((transcript.final_response.as_str(), transcript.tool_calls_count), ("Fixed.", 1));
    assert_eq!(transcript.workspace.unwrap().diff, EXPECTED_DIFF);
    assert_eq!((transcript.usage.input_tokens, transcript.usage.output_tokens), (100 * call_count, 10 * call_count));
    assert_eq!(transcript.usage.cost_usd, 0.25 * call_count as f64);
}

fn record_and_replay(agent: &str, model: &str, sandbox: &str) {
    let provider = MockProvider::start(|request| respond_with_command(request, FIX_COMMAND));
    let decoy = MockProvider::start(|request| request.respond_with_text("Wrong server."));
    let mut directory = create_directory(agent, sandbox, &provider, &decoy);
    directory.env("TEST_PROMPT", "--fix the sum").env("TEST_TURNS", 2);
    directory.run_fixtures("sandboxes::agent", &["--record"]).assert_exit_code(0);
    assert_fixed(&directory, 3);
    let models: Vec<_> = provider.requests().iter().map(|request| request.body["model"].clone()).collect();
    assert_eq!(models, [model; 3]);
    drop(provider);

    // Backdating the recording is equivalent to replaying it on a later day.
    let today = CommandOutput::from_command(Command::new("date").args(["-u", "+%F"])).stdout;
    let [path] = &list_recording_files(&directory)[..] else { panic!("expected one recording") };
    let recording = directory.read(path);
    assert!(recording.contains(today.trim()));
    fs::write(path, recording.replace(today.trim(), "2024-02-29")).unwrap();
    directory.write("other-home/.keep", "");
    let home = directory.path("other-home");
    directory.env("HOME", home.display()).env("TEST_API_KEY", "");
    directory.run_fixtures("sandboxes::agent", &["--replay"]).assert_exit_code(0);
    assert_fixed(&directory, 3);
    assert!(read_first_result(&directory).transcript.replayed);
    assert_eq!(decoy.requests().len(), 0);
}

#[test]
#[ignore = "needs Claude Code, bubblewrap and socat"]
fn claude_code_fixes_a_bug_and_replays() {
    run_with_only_loopback(|| {
        ["local", "none"].into_iter().for_each(|sandbox| record_and_replay("claude", "claude-sonnet-4-5", sandbox))
    });
}

#[test]
#[ignore = "needs Codex, bubblewrap and socat"]
fn codex_fixes_a_bug_and_replays() {
    run_with_only_loopback(|| {
        ["local", "none"].into_iter().for_each(|sandbox| record_and_replay("codex", "gpt-5.2", sandbox))
    });
}

#[test]
#[ignore = "needs Codex, Podman and socat"]
fn codex_runs_in_an_image_that_does_not_contain_it() {
    run_with_only_loopback(|| record_and_replay("codex", "gpt-5.2", "container"));
}

#[test]
#[ignore = "needs Claude Code and Codex"]
fn plain_command_lines_use_the_endpoint_and_the_target_model() {
    run_with_only_loopback(|| {
        for (agent, model) in [("plain-claude", "claude-sonnet-4-5"), ("plain-codex", "gpt-5.2")] {
            let provider = MockProvider::start(|request| respond_with_command(request, "sed -i 's/ - / + /' sum.sh"));
            let decoy = MockProvider::start(|request| request.respond_with_text("Wrong server."));
            let mut directory = create_directory(agent, "none", &provider, &decoy);
            directory.env("TEST_PROMPT", "Fix the sum.").run_fixtures("sandboxes::agent", &[]).assert_exit_code(0);
            assert_eq!((provider.requests()[0].body["model"].as_str(), decoy.requests().len()), (Some(model), 0));
        }
    });
}
