//! Snapshots of the commands' main outputs. Review a change with `cargo insta review`.

use regex::Regex;

use crate::support::{CommandOutput, TestDirectory, build_study_command};

/// Returns the exit code and both streams, without run ids, durations and line numbers.
fn format_output(output: &CommandOutput) -> String {
    let text = format!("exit code: {:?}\n--- stdout\n{}--- stderr\n{}", output.exit_code, output.stdout, output.stderr);
    let redactions = [
        (r"\d{8}T\d{6}Z-[0-9a-f]{4}", "[run id]"),
        (r"finished in [\d.]+s", "finished in [duration]"),
        (r"\.rs:\d+", ".rs:[line]"),
    ];
    redactions.iter().fold(text, |text, (pattern, replacement)| {
        Regex::new(pattern).unwrap().replace_all(&text, *replacement).into_owned()
    })
}

#[test]
fn command_outputs() {
    let (directory, study) = (TestDirectory::new(), build_study_command("saved::from_file saved::keyed"));
    directory
        .write("rows.jsonl", "{\"id\": \"a\", \"input\": \"yes\"}\n{\"id\": \"b\", \"input\": \"yes, if mended\"}\n");
    let run = |args: &[&str]| format_output(&directory.run_mira(args));
    insta::assert_snapshot!("list", run(&["list", "--study-cmd", &study]));
    insta::assert_snapshot!("passing_run", run(&["run", "--study-cmd", &study]));
    directory.write("broken", "");
    insta::assert_snapshot!("failing_run", run(&["run", "--study-cmd", &study]));
    insta::assert_snapshot!("show", run(&["show", "rows/b@sim"]));
    insta::assert_snapshot!("runs", run(&["runs"]));
    insta::assert_snapshot!(
        "compare",
        run(&["compare", directory.list_runs()[0].file_name().unwrap().to_str().unwrap(), "latest"])
    );
}

#[test]
fn harness_output() {
    let mut directory = TestDirectory::new();
    let target = directory.path("target");
    let mut harness = directory.env("CARGO_TARGET_DIR", target.display()).build_command(env!("CARGO_BIN_EXE_harness"));
    insta::assert_snapshot!(
        "harness",
        format_output(&CommandOutput::from_command(harness.args(["match", "paid", "--test-threads=1"])))
    );
}
