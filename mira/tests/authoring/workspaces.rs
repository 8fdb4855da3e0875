//! Tests of directory fixtures, hidden files, sample commands and the saved diff.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, Instant};

use mira::scorer::{command_succeeds, file_contains, file_exists, not, succeeded};
use mira::{
    Eval, EvalBuilder, FileChange, Part, RunResult, Runner, Sample, SharedFixture, Transcript, TranscriptSource,
    subject_fn,
};
use mira_protocol::key::fingerprint;
use serde_json::json;
use tempfile::TempDir;

use crate::programs::{create_shell_subject, run_subject};
use crate::support::{score_sample, score_transcript};

const LOGO: &[u8] = b"\x89PNG\0\xff";

/// Creates `repository`, with a binary file, a script and a link, and `hidden`, with a test.
fn create_fixtures() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (name, content) in [
        ("repository/src/answer", &b"41\n"[..]),
        ("repository/logo.png", LOGO),
        ("repository/obsolete", b"old\n"),
        ("repository/build", b"echo built"),
        ("repository/.git/HEAD", b"main"),
        ("hidden/tests/check", b"grep -qx 42 src/answer"),
    ] {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    fs::set_permissions(root.path().join("repository/build"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("src/answer", root.path().join("repository/link")).unwrap();
    root
}

fn create_sample(root: &TempDir) -> Sample {
    Sample::new("s", "?").add_directory(root.path().join("repository")).add_hidden_files(root.path().join("hidden"))
}

fn create_eval(sample: Sample, script: &str) -> EvalBuilder {
    Eval::new("e").add_sample(sample).subject(create_shell_subject(script))
}

async fn run_eval(eval: EvalBuilder) -> RunResult {
    Runner::new().add(eval.build()).run().await.outcomes.remove(0)
}

fn list_reasons(result: &RunResult) -> Vec<(bool, &str)> {
    result.scores.iter().map(|score| (score.pass, score.reason.as_str())).collect()
}

#[tokio::test]
async fn checks_run_in_the_seeded_directory_with_the_hidden_files() {
    let root = create_fixtures();
    let sample =
        create_sample(&root).add_setup_command("echo $MIRA_SAMPLE_ID > id").add_check_command("sh tests/check");
    let script = "./build; cat link id .git/HEAD; echo; ls; echo 42 > src/answer";
    let compare_logo = command_succeeds("cmp", ["logo.png", root.path().join("repository/logo.png").to_str().unwrap()]);
    let result = run_eval(create_eval(sample.clone(), script).scorer(compare_logo)).await;
    assert_eq!(result.transcript.final_response, "built\n41\ns\nmain\nbuild\nid\nlink\nlogo.png\nobsolete\nsrc");
    let expected = [(true, "the command exited with status 0"), (true, "`sh tests/check` exited with status 0")];
    assert_eq!(list_reasons(&result), expected);

    let result = run_eval(create_eval(sample, "mkdir tests; echo true > tests/check")).await;
    assert_eq!(list_reasons(&result), [(false, "`sh tests/check` exited with status 1")]);
}

#[tokio::test]
async fn hidden_files_inside_a_fixture_are_withheld_and_restored() {
    let root = create_fixtures();
    let sample = Sample::new("s", "?").add_directory(root.path()).add_hidden_files(root.path().join("hidden/tests"));
    let result = run_eval(create_eval(sample.add_check_command("test -f hidden/tests/check"), "ls hidden")).await;
    assert_eq!((result.transcript.final_response.as_str(), result.scores[0].pass), ("", true));
}

#[tokio::test]
async fn hidden_files_inside_a_git_repository_are_a_load_error() {
    let root = create_fixtures();
    let sample = create_sample(&root).add_hidden_files(root.path().join("repository/build"));
    let report = Runner::new().add(create_eval(sample, "true").scorer(succeeded()).build()).run().await;
    assert_eq!((report.all_passed(), report.total()), (false, 0));
}

#[tokio::test]
async fn hidden_files_are_not_written_through_a_symbolic_link() {
    let (root, outside) = (create_fixtures(), tempfile::tempdir().unwrap());
    let script = format!("echo 42 > src/answer; ln -s '{}' tests", outside.path().display());
    let result = run_eval(create_eval(create_sample(&root).add_check_command("sh tests/check"), &script)).await;
    assert!(result.scores[0].pass);
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn saved_changes_rebuild_the_directory_for_a_later_check() {
    let root = create_fixtures();
    let sample = create_sample(&root);
    let script = r"echo 42 > src/answer; rm obsolete; printf 'a\0' > icon; chmod -x build; ln -s icon alias";
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let transcript = runtime.block_on(run_subject(create_shell_subject(script), sample.clone()));
    let transcript: Transcript = serde_json::from_value(json!(transcript)).unwrap();
    let changes = transcript.workspace.as_ref().unwrap();
    let expected_diff = "diff --git a/alias b/alias\nnew file mode 120000\n--- /dev/null\n+++ b/alias\n@@ -0,0 +1 @@\n+icon\n\
        \\ No newline at end of file\n\
        diff --git a/build b/build\nold mode 100755\nnew mode 100644\n\
        diff --git a/icon b/icon\nnew file mode 100644\nBinary files /dev/null and b/icon differ\n\
        diff --git a/obsolete b/obsolete\ndeleted file mode 100644\n--- a/obsolete\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n\
        diff --git a/src/answer b/src/answer\n--- a/src/answer\n+++ b/src/answer\n@@ -1 +1 @@\n-41\n+42\n";
    assert_eq!((changes.diff.as_str(), &changes.files["obsolete"]), (expected_diff, &FileChange::Deleted));

    let check = r"sh tests/check && test ! -e obsolete -a ! -x build -a -f logo.png && printf 'a\0' | cmp - alias";
    for scorer in [
        command_succeeds("sh", ["-c", check]),
        file_exists("logo.png"),
        file_exists("icon"),
        file_contains("src/answer", "42"),
        not(file_exists("obsolete")),
        not(file_exists("tests/check")),
    ] {
        let score = score_sample(&*scorer, &sample, &transcript);
        assert!(score.pass, "{score:?}");
    }

    let script = "head -c 2000000 /dev/zero > large; sleep 0.05; echo other > .git/HEAD";
    let transcript = runtime.block_on(run_subject(create_shell_subject(script), sample.clone()));
    let score = score_sample(&*not(command_succeeds("test", ["-e", "large"])), &sample, &transcript);
    assert!(score.failed(), "{score:?}");
    assert_eq!(transcript.workspace.unwrap().unsaved, ["large", ".git"]);
}

#[test]
fn files_written_in_a_sandbox_are_not_checked_outside_one() {
    let transcript = serde_json::from_value(json!({"workspace": {"sandboxed": true}})).unwrap();
    assert!(score_transcript(&*command_succeeds("true", [""; 0]), &transcript).unchecked);
}

#[tokio::test]
async fn teardown_follows_a_failed_setup_and_a_timeout() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let sample = Sample::new("s", "?").add_teardown_command(format!("echo ended >> '{}'", log.path().display()));
    let failing = sample.clone().add_setup_command("echo no database >&2; exit 3");
    let result = run_eval(create_eval(failing, "echo started").scorer(succeeded())).await;
    let expected = "the setup command `echo no database >&2; exit 3` exited with status 3: no database";
    assert_eq!((result.transcript.error.as_deref(), result.transcript.final_response.as_str()), (Some(expected), ""));
    assert_eq!(fs::read_to_string(log.path()).unwrap(), "ended\n");

    run_eval(create_eval(sample, "sleep 600").scorer(succeeded()).timeout(Duration::from_secs(2))).await;
    let started = Instant::now();
    while fs::read_to_string(log.path()).unwrap() != "ended\nended\n" {
        assert!(started.elapsed() < Duration::from_secs(60), "the teardown command did not run");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[test]
fn fingerprint_depends_on_fixture_content_and_not_on_its_location() {
    let compute = |sample| fingerprint(&create_eval(sample, "true").build().dataset.samples[0]);
    let (first, second) = (create_fixtures(), create_fixtures());
    assert_eq!(compute(create_sample(&first)), compute(create_sample(&second)));
    fs::write(second.path().join("hidden/tests/check"), "true").unwrap();
    assert_ne!(compute(create_sample(&first)), compute(create_sample(&second)));
    assert_eq!(serde_json::to_string(&Sample::new("s", "?")).unwrap(), r#"{"id":"s","input":["?"]}"#);
}

#[tokio::test]
async fn in_process_subject_gets_a_work_directory_and_shared_fixtures_without_latency() {
    static INDEX: SharedFixture<&str> = SharedFixture::new();
    const BUILD_TIME: Duration = Duration::from_secs(2);
    let root = create_fixtures();
    let subject = subject_fn(|sample, cx| async move {
        let build = async {
            tokio::time::sleep(BUILD_TIME).await;
            "42"
        };
        let (answer, directory) = (INDEX.get_or_init(&cx, build).await, cx.work_directory(&sample).await.unwrap());
        fs::write(directory.join("src/answer"), answer).unwrap();
        Transcript::response("done")
    });
    let eval = Eval::new("e").add_sample(create_sample(&root).add_check_command("sh tests/check")).subject(subject);
    for result in Runner::new().add(eval.trials(2).build()).run().await.outcomes {
        assert!(result.scores[0].pass);
        assert_eq!(result.transcript.files["src/answer"], "42");
        assert!(u128::from(result.transcript.timing.duration_ms) < BUILD_TIME.as_millis());
    }
}

#[tokio::test]
async fn sample_placeholders_are_expanded() {
    let subject =
        create_shell_subject(r#"echo "$@""#).args(["{sample.id}", "{metadata.level}", "{{prompt}}", "{{.Id}}"]);
    let transcript = run_subject(subject, Sample::new("s", "?").meta("level", 3)).await;
    assert_eq!(transcript.final_response, "s 3 {prompt} {{.Id}}");
}

#[tokio::test]
async fn transcript_names_the_data_that_a_program_could_not_report() {
    let list_unobserved = async |script: &str, source| {
        let unobserved =
            run_subject(create_shell_subject(script).transcript(source), Sample::new("s", "?")).await.unobserved;
        [unobserved.tool_calls, unobserved.tokens, unobserved.cost]
    };
    assert_eq!(list_unobserved("echo done", TranscriptSource::Stdout).await, [true; 3]);
    assert_eq!(list_unobserved(r#"echo '{"text": "a"}'"#, TranscriptSource::EventsStdout).await, [false, true, true]);
    assert_eq!(list_unobserved(r#"echo '{"input_tokens": 0}'"#, TranscriptSource::EventsStdout).await, [false; 3]);
}

#[tokio::test]
async fn running_totals_of_a_resumed_session_are_counted_once() {
    let script = r#"echo >> turns; echo '{"type": "thread.started", "thread_id": "t"}'
        echo '{"type": "turn.completed", "usage": {"input_tokens": '$(($(wc -l < turns) * 1000))'}}'"#;
    let subject = create_shell_subject(script).resume_with(["-c", script]).transcript(TranscriptSource::Codex);
    let eval = Eval::new("e").sample("s", "?").subject(subject).scorer(succeeded()).max_turns(4);
    let result = run_eval(eval.responder(|_| Some(vec![Part::text("more")]))).await;
    assert_eq!(result.transcript.usage.input_tokens, 4000);
}

#[tokio::test]
async fn claude_code_refusal_is_not_an_outage() {
    let result = json!({"type": "result", "is_error": true, "stop_reason": "refusal", "terminal_reason": "api_error", "result": "No."});
    let events = format!("{}\n{result}", json!({"type": "system", "subtype": "init"}));
    let subject = create_shell_subject("cat").stdin_prompt().transcript(TranscriptSource::ClaudeCode);
    let transcript = run_subject(subject, Sample::new("s", events)).await;
    assert_eq!((transcript.outage(), transcript.error.as_deref()), (None, Some("Claude Code: the model refused: No.")));
}
