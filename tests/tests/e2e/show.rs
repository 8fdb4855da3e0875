//! `cargo mira show`.

use serde_json::json;

use crate::project::{CargoProject, build_evals_file};
use crate::support::TestDirectory;

#[test]
fn show_prints_every_step_of_every_trial() {
    let directory = TestDirectory::new();
    directory
        .run_fixtures("reports::delegating", &[])
        .assert_exit_code(1)
        .assert_output_contains("next: cargo mira show ");
    let stdout = directory.run_mira(&["show", "count"]).assert_exit_code(0).stdout;
    let mut rest = stdout.as_str();
    let expected_sequence = [
        "[FAIL] delegating/count@sim#0",
        "── input ──\n  Count the files",
        "── expected ──\n  21",
        "2. agent  120 in / 25 out",
        "thinking: A helper can look.",
        "→ delegate\n      task: count them",
        "subagent explorer",
        "I skipped the hidden ones.",
        "← result\n      twenty",
        "There are 20.",
        "✗ matches_number",
        "[FAIL] delegating/count@sim#1",
        "0 of 2 trials passed",
    ];
    for text in expected_sequence {
        rest = rest.split_once(text).unwrap_or_else(|| panic!("{text:?} does not follow in:\n{stdout}")).1;
    }
    directory
        .run_mira(&["show", "latest", "delegating/count@sim#1"])
        .assert_exit_code(0)
        .assert_output_contains("@sim#1")
        .assert_output_excludes("@sim#0");
}

#[cfg(unix)]
#[test]
fn files_are_diffed_against_sample_files() {
    let directory = TestDirectory::new();
    directory.run_fixtures("reports::coding", &[]).assert_exit_code(1);
    directory
        .run_mira(&["show", "fix"])
        .assert_output_contains("src/sum.py (changed)")
        .assert_output_contains("-    return a - b\n    +    return a * b")
        .assert_output_contains("new.txt (written)\n    fresh")
        .assert_output_contains("old.txt (deleted)")
        .assert_output_contains("README (unchanged)")
        .assert_output_contains("── attachments ──\n  [image/png")
        .assert_output_contains("── stderr ──\n  careful");
}

#[test]
fn key_or_unique_substring_selects_a_case() {
    let directory = TestDirectory::new();
    directory.run_fixtures("verdicts::matrix", &[]).assert_exit_code(0);
    let show = |query| directory.run_mira(&["show", query]);
    show("matrix/geo/spain@local/small[effort=low]")
        .assert_exit_code(0)
        .assert_output_contains("yes geo/spain small Some(\"low\")");
    show("spain@sim[effort=h").assert_exit_code(0).assert_output_contains("[PASS] matrix/geo/spain@sim[effort=high]");
    show("sum@openai/big[effort=low]")
        .assert_exit_code(0)
        .assert_output_contains("[SKIP]")
        .assert_output_contains("OPENAI_API_KEY");
    show("sum@sim")
        .assert_exit_code(2)
        .assert_output_contains("matrix/sum@sim[effort=low]")
        .assert_output_contains("matrix/sum@sim[effort=high]");
    for axis in ["effort", "effort=low", "=low]"] {
        show(axis).assert_exit_code(2).assert_output_contains("several cases");
    }
    show("geo/frnace")
        .assert_exit_code(4)
        .assert_output_contains("did you mean")
        .assert_output_contains("matrix/geo/france@sim[effort=low]");
}

/// Writes a run directly, with another tool's directory naming and no eval list.
#[test]
fn exact_key_takes_precedence_in_run_from_another_tool() {
    let directory = TestDirectory::new();
    directory.write("results/old/meta.json", json!({"format": 1, "run_id": "old"}).to_string());
    for target in ["sim", "simple"] {
        let transcript = json!({"final_response": format!("from {target}.")});
        let result = json!({"eval": "greet", "sample": "b/x", "target": target, "transcript": transcript});
        directory.write(format!("results/old/cases/greet_2fb_2fx_40{target}/result.json"), result.to_string());
    }
    directory
        .run_mira(&["show", "greet/b/x@sim"])
        .assert_exit_code(0)
        .assert_output_contains("from sim.")
        .assert_output_excludes("simple");
    directory.run_mira(&["show", "old", "x@simp"]).assert_exit_code(0).assert_output_contains("from simple.");
}

#[test]
fn only_candidate_directories_are_read() {
    let mut directory = TestDirectory::new();
    directory.env("PASSING", 12).run_fixtures("reports::bulk", &[]).assert_exit_code(0);
    for case_directory in
        std::fs::read_dir(directory.list_runs()[0].join("cases")).unwrap().map(|entry| entry.unwrap().path())
    {
        if !case_directory.to_string_lossy().contains("-s1-") {
            directory.write(case_directory.join("result.json"), "not JSON");
        }
    }
    for query in ["bulk/s1@sim", "s1@"] {
        directory.run_mira(&["show", query]).assert_exit_code(0).assert_output_contains("[PASS] bulk/s1@sim");
    }
}

#[test]
fn hostile_text_and_secrets_do_not_reach_the_terminal() {
    let mut directory = TestDirectory::new();
    directory.env("MY_API_KEY", "sk-0123456789abcdef").run_fixtures("reports::hostile", &[]).assert_exit_code(1);
    let key = directory.read_latest_report()["cases"][0].clone();
    let key = serde_json::from_value::<mira::RunResult>(key).unwrap().key();
    // An argument cannot contain NUL, and the text after it is truncated from the directory name.
    let part = format!("{}/</script>", key.split_once("/</script>").unwrap().0.rsplit('\0').next().unwrap());
    directory
        .run_mira(&["show", &part])
        .assert_exit_code(0)
        .assert_output_contains(r"\u{1b}[31m\u{0}")
        .assert_output_excludes("\u{1b}")
        .assert_output_excludes("\0");
    directory
        .run_mira(&["show", "/secret@"])
        .assert_exit_code(0)
        .assert_output_contains("[masked:MY_API_KEY]")
        .assert_output_excludes("sk-0123");
}

#[test]
fn show_finds_run_saved_by_cargo_test() {
    let project = CargoProject::with_package("shown-from-tests", &build_evals_file("shown", "\"41\""));
    let tested = project.run_cargo(&["test", "--test", "evals"]).combine_streams();
    let command = tested.split_once("cargo mira show ").unwrap_or_else(|| panic!("{tested}")).1;
    let args: Vec<_> = command.lines().next().unwrap().split(' ').map(|arg| arg.trim_matches(['\'', '`'])).collect();
    project
        .run_mira(&[&["show"], &args[..]].concat())
        .assert_exit_code(0)
        .assert_output_contains("[FAIL] shown/")
        .assert_output_contains("── response ──\n  41");
}
