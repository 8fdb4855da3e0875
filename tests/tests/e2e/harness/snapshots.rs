//! Transcript snapshots: creation, review and mismatches.

use std::fs;
use std::path::PathBuf;

use super::{HarnessPackage, SECRET, list_entries};
use crate::project::CargoProject;
use crate::support::TestDirectory;

fn list_snapshot_files(directory: &TestDirectory, extension: &str) -> Vec<PathBuf> {
    let mut files = list_entries(&directory.path("tests/snapshots"));
    files.retain(|file| file.extension().unwrap() == extension);
    files
}

/// Accepts all pending snapshots and returns the text of the first, without its header.
fn accept_snapshots(harness: &HarnessPackage) -> String {
    let pending = list_snapshot_files(harness, "new");
    let text = harness.read(&pending[0]);
    pending.iter().for_each(|file| fs::rename(file, file.with_extension("")).unwrap());
    text.split_once("\n---\n").unwrap().1.to_owned()
}

#[test]
fn snapshot_renders_conversation_and_mismatch_fails_any_gate() {
    let mut harness = HarnessPackage::new();
    harness
        .run_tests(&["snapshots::whole"])
        .assert_exit_code(101)
        .assert_output_contains("there is no snapshot")
        .assert_output_contains("cargo insta review")
        .assert_output_excludes("Snapshot Summary")
        .assert_output_excludes(SECRET);
    let expected = r#"user: Book a trip
call book
  log: "{temporary}/log"
  note:
    | a
    | b
  to: "Paris"
result: [order] for [masked:MY_API_KEY]
agent: Booked.
"#;
    assert_eq!(accept_snapshots(&harness), expected);
    harness.run_tests(&["snapshots::whole"]).assert_exit_code(0);
    harness.env("CITY", "Rome");
    harness
        .run_tests(&["snapshots::whole"])
        .assert_exit_code(101)
        .assert_output_contains("no gate tolerates")
        .assert_output_contains("-  to: \"Paris\"")
        .assert_output_contains("+  to: \"Rome\"");
    harness.env("CITY", "Paris");
    harness.run_tests(&["snapshots::whole"]).assert_exit_code(0);
    assert!(list_snapshot_files(&harness, "new").is_empty());
}

#[test]
fn snapshot_shows_changed_files_and_redacts_work_directory() {
    let harness = HarnessPackage::new();
    harness.run_tests(&["snapshots::files"]).assert_exit_code(101);
    let expected = "user: Tidy up\nagent: {workdir}\nadded added: new\nchanged edited:\n  | @@ -1 +1,2 @@\n  |  one\n  | +two\nremoved gone\n";
    assert_eq!(accept_snapshots(&harness), expected);
    harness.run_tests(&["snapshots::files"]).assert_exit_code(0);
}

#[test]
fn tool_call_snapshot_ignores_text_and_compares_every_trial() {
    let mut harness = HarnessPackage::new();
    harness.run_tests(&["snapshots::calls", "--test-threads=1"]).assert_exit_code(101);
    list_snapshot_files(&harness, "new")[..2].iter().for_each(|later_trial| fs::remove_file(later_trial).unwrap());
    assert!(accept_snapshots(&harness).starts_with("call book\n"));
    harness.env("WORDS", "All done!");
    harness.run_tests(&["snapshots::calls"]).assert_exit_code(0);
    harness.env("THIRD", "Oslo");
    harness
        .run_tests(&["snapshots::calls"])
        .assert_exit_code(101)
        .assert_output_contains("trial #2")
        .assert_output_contains("-  to: \"Paris\"")
        .assert_output_contains("+  to: \"Oslo\"");
    accept_snapshots(&harness);
    harness.run_tests(&["snapshots::calls"]).assert_exit_code(0);
    assert_eq!(list_snapshot_files(&harness, "snap").len(), 2);
}

#[test]
fn instas_settings_decide_what_is_written_and_never_pass_a_mismatch() {
    let mut harness = HarnessPackage::new();
    harness.env("CI", true).env("INSTA_FORCE_PASS", 1);
    harness.run_tests(&["snapshots::whole"]).assert_exit_code(101).assert_output_contains("+call book");
    assert!(!harness.path("tests/snapshots").exists());
    harness.env("INSTA_UPDATE", "always");
    harness.run_tests(&["snapshots::whole"]).assert_exit_code(0);
    assert_eq!(list_snapshot_files(&harness, "snap").len(), 1);
}

#[test]
fn a_bad_redaction_is_an_error_at_load() {
    HarnessPackage::new()
        .run_tests(&["snapshots::bad_pattern"])
        .assert_exit_code(101)
        .assert_output_contains("cannot run")
        .assert_output_contains("unclosed group");
}

const EVALS: &str = r#"
use mira::{Eval, Recorder, Target, eval, serde_json::json, subject_fn};

#[eval]
fn trips() -> Eval {
    let ids = ["x".repeat(300), "Abc".into(), "abc".into(), "../a b/#1\n".into()];
    ids.into_iter().fold(Eval::new("trips"), |eval, id| eval.sample(id, "Book a trip"))
        .target(Target::sim().available(std::env::var("AWAY").is_err()))
        .trials(2)
        .subject(subject_fn(|_, cx| async move {
            let recorder = Recorder::new("agent", "1");
            recorder.tool("book", json!({"to": std::env::var("CITY").unwrap(), "seat": cx.trial.index}), "done");
            recorder.transcript()
        }))
        .scorer(mira_harness::snapshot())
        .build()
}

mira_harness::main!();
"#;

#[test]
#[ignore = "needs cargo-insta and cargo-nextest"]
fn snapshot_workflow_works_under_every_runner() {
    let mut project = CargoProject::with_package("with-snapshots", EVALS);
    let runners: [fn(&CargoProject) -> crate::support::CommandOutput; 4] = [
        |project| project.run_cargo(&["test"]),
        |project| project.run_cargo(&["nextest", "run", "--no-fail-fast"]),
        |project| project.run_cargo(&["insta", "test"]),
        |project| project.run_mira(&["run"]),
    ];
    for run in runners {
        let _ = fs::remove_dir_all(project.path("tests/snapshots"));
        project.env("CI", false).env("CITY", "Paris");
        assert_ne!(
            run(&project)
                .assert_output_contains("there is no snapshot")
                .assert_output_excludes("Snapshot Summary")
                .exit_code,
            Some(0)
        );
        assert_eq!(list_snapshot_files(&project, "new").len(), 8);
        project.run_cargo(&["insta", "accept"]).assert_exit_code(0);
        for ci in [true, false] {
            project.env("CI", ci).env("CITY", "Paris");
            run(&project).assert_exit_code(0);
            project.env("CITY", "Rome");
            assert_ne!(
                run(&project)
                    .assert_output_contains("-  to: \"Paris\"")
                    .assert_output_contains("+  to: \"Rome\"")
                    .exit_code,
                Some(0)
            );
            assert_eq!(list_snapshot_files(&project, "new").len(), if ci { 0 } else { 8 });
        }
    }

    project.run_cargo(&["insta", "test", "--accept"]).assert_exit_code(0);
    project.run_cargo(&["test"]).assert_exit_code(0).assert_output_contains("4 passed");
    project.env("AWAY", 1);
    project.write("tests/snapshots/evals__stale.snap", project.read(&list_snapshot_files(&project, "snap")[0]));
    project
        .run_cargo(&["insta", "test", "--unreferenced=delete"])
        .assert_exit_code(0)
        .assert_output_contains("4 ignored");
    assert_eq!(list_snapshot_files(&project, "snap").len(), 8);
}
