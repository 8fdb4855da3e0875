//! Tests of the scorers that inspect the files captured from a subprocess.

use mira::scorer::*;
use mira::{CliSubject, RunCx, Sample, Subject, Target, Transcript};

use crate::support::{assert_contains_all, score_transcript};

fn run_script(script: &str) -> Transcript {
    let subject = CliSubject::new("sh").args(["-c", script]).capture_files();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(subject.run(&Sample::new("s", "?").file("given.txt", "seed"), &RunCx::new(Target::sim())))
}

fn create_shell_scorer(script: &str) -> Box<dyn Scorer> {
    command_succeeds("sh", ["-c", script])
}

#[test]
fn command_scores_captured_files_in_temporary_directory() {
    let transcript = run_script("mkdir src; echo 42 > src/answer");
    assert!(
        score_transcript(&*create_shell_scorer("grep -q 42 src/answer && grep -q seed given.txt"), &transcript).pass
    );

    let score = score_transcript(&*create_shell_scorer("echo wrong answer >&2; pwd; exit 3"), &transcript);
    assert!(score.failed() && !score.unchecked);
    assert_contains_all(&score.reason, &["status 3", "wrong answer"]);
    let directory = std::path::Path::new(score.reason.lines().last().unwrap());
    assert!(directory.is_absolute() && !directory.exists(), "{directory:?}");
}

#[test]
fn cargo_test_runs_on_the_files_of_each_case() {
    let passes = |sum: &str| {
        let manifest = "[package]\nname = \"sums\"\nedition = \"2021\"\n[lib]\ndoctest = false\n[workspace]";
        let code = format!("#[test] fn adds() {{ assert_eq!(2 + 2, {sum}); }}");
        let files = [("Cargo.toml".into(), manifest.into()), ("src/lib.rs".into(), code)].into();
        score_transcript(
            &*command_succeeds(env!("CARGO"), ["test", "--offline"]),
            &Transcript { files, ..Transcript::default() },
        )
    };
    assert!(passes("4").pass);
    assert_contains_all(passes("5").reason, &["status 101", "adds", "right: 5"]);
}

#[test]
fn command_scorer_reports_missing_files_or_executable() {
    assert_contains_all(
        score_transcript(&*not(create_shell_scorer("false")), &Transcript::response("done")).reason,
        &["capture_files"],
    );
    let score = score_transcript(&*command_succeeds("./no-such-checker", ["-v"]), &run_script("true"));
    assert!(score.outage && score.reason.contains("no-such-checker"), "{score:?}");
}

#[test]
fn no_file_is_written_outside_work_directory() {
    let outside = tempfile::tempdir().unwrap();
    let target = outside.path().join("escaped");
    let sibling = format!("../{}/escaped", outside.path().file_name().unwrap().display());
    for path in [target.display().to_string(), sibling] {
        let transcript = Transcript { files: [(path, "x".to_owned())].into(), ..Transcript::default() };
        assert!(score_transcript(&*create_shell_scorer("true"), &transcript).failed() && !target.exists());
    }
}

#[test]
fn absence_checks_fail_on_partially_captured_files() {
    let transcript =
        run_script("(seq 200000; echo key; seq 200000; echo end) > log; head -c 9 /dev/zero > blob; mkdir .git");
    let graded = |scorer: Box<dyn Scorer>| score_transcript(&*scorer, &transcript);
    assert!(graded(file_contains("log", "end")).pass && graded(file_exists("blob")).pass);
    for unknown in [
        file_contains("log", "key"),
        file_contains("log", "cut"),
        file_contains("blob", "binary"),
        file_exists(".git/HEAD"),
    ] {
        let score = graded(not(unknown));
        assert!(score.failed() && score.reason.contains("captured"), "{score:?}");
    }
    assert_contains_all(graded(create_shell_scorer("test -e log")).reason, &["without", "blob, log"]);
}
