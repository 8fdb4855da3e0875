//! Tests of `CliSubject` with real subprocesses.

use std::path::Path;
use std::time::{Duration, Instant};

use mira::scorer::{contains, not, not_contains, regex};
use mira::{CliSubject, Part, RunCx, Sample, Subject, Target, Transcript, TranscriptSource};
use serde_json::{Value, json};

pub fn create_shell_subject(script: &str) -> CliSubject {
    CliSubject::new("sh").args(["-c", script, "sh"])
}

pub async fn run_subject(subject: CliSubject, sample: Sample) -> Transcript {
    subject.run(&sample, &RunCx::new(Target::sim())).await
}

async fn run_with_default_sample(subject: CliSubject) -> Transcript {
    run_subject(subject, Sample::new("s", "?")).await
}

async fn wait_until(description: &str, condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(30), "timed out waiting until {description}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[cfg(target_os = "linux")]
fn has_exited(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

#[tokio::test]
async fn subprocess_receives_files_variables_and_placeholders() {
    let script = r#"cat src/a.txt; ./go; echo "$MIRA_TARGET $MIRA_PROVIDER $MIRA_MODEL $MIRA_SEED $EFFORT $1 $2"; echo warm >&2"#;
    let subject = create_shell_subject(script).args(["{target.model}", "{x} {prompt}"]).env("EFFORT", "{param.effort}");
    let sample = Sample::turns("s", ["one", "two"]).file("src/a.txt", "seeded ").file("go", "#!/bin/sh\necho ran");
    let mut cx = RunCx::new(Target::new("label", "acme", "m1"));
    cx.trial.seed = Some(7);
    cx.params.insert("effort".into(), "high".into());
    let transcript = subject.run(&sample, &cx).await;
    assert_eq!(transcript.final_response, "seeded ran\nlabel acme m1 7 high m1 {x} one\ntwo");
    assert_eq!((transcript.stderr.as_str(), transcript.error), ("warm\n", None));
}

#[tokio::test]
async fn read_only_work_directory_is_removed() {
    let script = r#"test "$1" = "$(pwd -P)" && mkdir -p a/b && touch a/b/c && chmod 500 a/b a && echo "$1""#;
    let directory = run_with_default_sample(create_shell_subject(script).arg("{workdir}")).await.final_response;
    assert!(directory.starts_with('/') && !Path::new(&directory).exists(), "{directory}");
}

#[tokio::test]
async fn prompt_is_passed_verbatim() {
    let prompt = "in {workdir}, {prompt} $(date) `x` \"q\" {param.none}";
    let by_argument =
        run_subject(create_shell_subject(r#"printf %s "$1""#).arg("{prompt}"), Sample::new("s", prompt)).await;
    let by_stdin = run_subject(CliSubject::new("cat").stdin_prompt(), Sample::new("s", prompt)).await;
    assert_eq!([by_argument.final_response, by_stdin.final_response], [prompt, prompt]);
}

#[tokio::test]
async fn a_large_prompt_never_deadlocks() {
    let sample = Sample::new("s", "x".repeat(1 << 20));
    assert_eq!(run_subject(create_shell_subject("echo 42").stdin_prompt(), sample.clone()).await.final_response, "42");
    assert_eq!(run_subject(CliSubject::new("cat").stdin_prompt(), sample.clone()).await.final_response.len(), 1 << 20);
    let rejected = run_subject(create_shell_subject("true").arg("{prompt}").arg("{prompt}"), sample).await;
    assert!(rejected.error.unwrap().contains("stdin_prompt"));
}

#[tokio::test]
async fn nonzero_exit_is_a_failure_regardless_of_stderr() {
    let transcript =
        run_with_default_sample(create_shell_subject("echo partial; echo 'HTTP 429 rate limit' >&2; exit 3")).await;
    assert_eq!(transcript.error.as_deref(), Some("`sh` exited with status 3: HTTP 429 rate limit"));
    assert_eq!((transcript.outage(), transcript.final_response.as_str()), (None, "partial"));
    assert!(run_with_default_sample(create_shell_subject("kill -9 $$")).await.error.unwrap().contains("SIGKILL"));
}

#[tokio::test]
async fn spawn_errors_report_their_cause() {
    let escaping = Sample::new("s", "?").file("../x", "");
    for (transcript, cause) in [
        (run_with_default_sample(CliSubject::new("./no-such-agent")).await, env!("CARGO_MANIFEST_DIR")),
        (run_with_default_sample(CliSubject::new("./Cargo.toml")).await, "make it executable"),
        (
            run_with_default_sample(create_shell_subject("true").arg("{param.efort}")).await,
            "{param.efort} names no axis",
        ),
        (run_subject(create_shell_subject("true"), escaping).await, "leaves the work directory"),
    ] {
        assert!(transcript.outage().is_none());
        assert!(transcript.error.as_ref().unwrap().contains(cause), "{:?}", transcript.error);
    }
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_background_process_neither_delays_nor_outlives_the_case() {
    let transcript = run_with_default_sample(create_shell_subject("sleep 600 & echo $!")).await;
    assert!(transcript.succeeded());
    wait_until("the background process ends", || has_exited(&transcript.final_response)).await;
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn dropping_the_run_kills_all_process_groups_and_removes_work_directory() {
    let process_info = tempfile::NamedTempFile::new().unwrap();
    let script = r#"sleep 600 & a=$!; setsid sh -c 'echo "$PWD $1 $2 $$" > "$0"; exec sleep 600' "$1" $$ $a & wait"#;
    let read = || std::fs::read_to_string(process_info.path()).unwrap();
    tokio::select! {
        ended = run_with_default_sample(create_shell_subject(script).arg(process_info.path().to_str().unwrap())) => panic!("{ended:?}"),
        () = wait_until("the program starts", || read().ends_with('\n')) => {}
    }
    let process_info = read();
    let (directory, pids) = process_info.split_once(' ').unwrap();
    assert!(!Path::new(directory).exists());
    wait_until("its processes end", || pids.split_whitespace().all(has_exited)).await;
}

#[tokio::test]
async fn oversized_output_retains_head_and_tail() {
    let transcript = run_with_default_sample(create_shell_subject(
        "echo first; head -c 100000000 /dev/zero; echo last; head -c 1000000 /dev/zero >&2",
    ))
    .await;
    let response = &transcript.final_response;
    assert!(response.starts_with("first") && response.ends_with("last") && response.len() <= 4 << 20);
    assert!(response.contains("cut here: 100000011 bytes in all"));
    assert!(transcript.stderr.contains("cut here") && transcript.stderr.len() <= 256 << 10);
    for (scorer, passes) in [(contains("last"), true), (not_contains("sorry"), false), (not(regex("sorry")), false)] {
        assert_eq!(scorer.score(&Sample::new("s", "?"), &transcript).await.pass, passes, "{}", scorer.name());
    }
}

#[tokio::test]
async fn captured_files_are_bounded_and_links_are_not_followed() {
    let outside = tempfile::tempdir().unwrap();
    std::fs::write(outside.path().join("private"), "private").unwrap();
    let script = r#"
        echo new > src/lib.rs; rm old; printf 'a\0b' > image; yes é | head -c 3000001 > log; mkfifo pipe
        ln -s "$1/private" link; ln -s "$1" linked; mkdir target .git; touch target/CACHEDIR.TAG .git/HEAD"#;
    let sample = Sample::new("s", "?").file("src/lib.rs", "old").file("old", "");
    let transcript =
        run_subject(create_shell_subject(script).arg(outside.path().to_str().unwrap()).capture_files(), sample).await;
    let files = &transcript.files;
    assert_eq!(files.keys().collect::<Vec<_>>(), ["image", "log", "src/lib.rs"]);
    assert_eq!([&files["src/lib.rs"], &files["image"]], ["new\n", "[binary, cut: 3 bytes in all]"]);
    assert!(files["log"].len() <= 1 << 20 && files["log"].contains("cut here: 3000001 bytes"));
    let omitted = transcript.metadata["files_left_out"].as_object().unwrap();
    assert_eq!(omitted.keys().collect::<Vec<_>>(), [".git", "link", "linked", "pipe", "target"]);
    assert!(outside.path().join("private").exists());
}

#[tokio::test]
async fn many_large_files_share_one_limit() {
    let transcript = run_with_default_sample(
        create_shell_subject("yes | head -c 1000000 > 0; for i in $(seq 20); do ln 0 $i; done").capture_files(),
    )
    .await;
    assert_eq!(transcript.files.len(), 21);
    assert!(transcript.files.values().map(String::len).sum::<usize>() < (16 << 20) + 1000);
}

#[tokio::test]
async fn subprocess_receives_attachments_and_returns_media() {
    let sample = Sample::new("s", "Describe it").image("image/png", "cat.png");
    let input_transcript =
        run_subject(create_shell_subject(r#"cat "$MIRA_CONVERSATION_PATH""#).capture_files(), sample).await;
    let messages: Value = serde_json::from_str(&input_transcript.final_response).unwrap();
    assert_eq!(messages[0]["content"][1]["source"]["uri"], "cat.png");
    assert!(input_transcript.files.is_empty());

    let picture = json!({"type": "image", "source": {"media_type": "image/png", "path": "out.png"}});
    let steps = json!([{"step_id": 1, "source": "agent", "message": [picture]}]);
    let atif = json!({"schema_version": "ATIF-v1.6", "agent": {"name": "a", "version": "1"}, "steps": steps});
    let writer = create_shell_subject(r#"cat > "$MIRA_TRAJECTORY_PATH"; echo drawn"#).stdin_prompt().capture_files();
    let sample = Sample::new("s", atif.to_string());
    let image_transcript =
        run_subject(writer.clone().transcript(TranscriptSource::AtifFile("out/t.json".into())), sample.clone()).await;
    assert_eq!(
        (image_transcript.output, image_transcript.files.len()),
        (vec![Part::image_uri("image/png", "out.png")], 0)
    );
    let printed = run_subject(writer, sample).await;
    assert!(printed.final_response == "drawn" && printed.trajectory.is_some());
}
