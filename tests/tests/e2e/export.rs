//! `cargo mira export`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{CommandOutput, TestDirectory, get_reference_path};

const EVALS: &str = "exported::shapes exported::conversation";

fn export_documents(directory: &TestDirectory, filter: &str) -> Vec<Value> {
    let output =
        directory.run_mira(&["export", "latest", filter, "--format", "atif", "--out", "-"]).assert_exit_code(0);
    output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn export_and_validate(directory: &TestDirectory) -> CommandOutput {
    directory.run_mira(&["export", "--format", "atif", "--out", "atif"]).assert_exit_code(0);
    CommandOutput::from_command(directory.build_command("atif").args(["validate", "--strict", "atif"]))
}

#[test]
fn each_trial_that_ran_is_one_document() {
    let directory = TestDirectory::new();
    directory.run_fixtures(EVALS, &[]).assert_exit_code(1);
    directory.run_mira(&["export", "--format", "atif"]).assert_exit_code(0).assert_output_contains("exported 8 trials");
    assert_eq!(fs::read_dir(directory.list_runs()[0].join("atif")).unwrap().count(), 8);
    assert!(export_documents(&directory, "@").iter().all(|document| document["schema_version"] == "ATIF-v1.8"));

    let flat = &export_documents(&directory, "shapes/flat")[0];
    let steps: Vec<_> =
        flat["steps"].as_array().unwrap().iter().map(|step| [&step["source"], &step["message"]]).collect();
    assert_eq!(json!(steps), json!([["user", "Go."], ["agent", ""], ["agent", "42"]]));
    assert_eq!(flat["steps"][1]["tool_calls"][0]["function_name"], "search");
    assert_eq!(flat["final_metrics"]["total_prompt_tokens"], 7);
    let failed = &export_documents(&directory, "failed")[0]["extra"]["mira"];
    assert_eq!(
        [&failed["key"], &failed["passed"], &failed["error"]],
        [&json!("shapes/../failed@sim"), &json!(false), &json!("no answer")]
    );

    directory
        .run_mira(&["export", "latest", "@absent"])
        .assert_exit_code(4)
        .assert_output_contains("matches `@absent`");
    directory.run_mira(&["export", "no-such-run"]).assert_exit_code(2);
    directory.write("taken", "");
    directory.run_mira(&["export", "--out", "taken"]).assert_exit_code(3).assert_output_contains("taken");
}

#[test]
#[ignore = "needs the atif validator"]
fn the_validator_accepts_every_shape() {
    let directory = TestDirectory::new();
    directory.run_fixtures(EVALS, &[]).assert_exit_code(1);
    assert_eq!(export_and_validate(&directory).assert_exit_code(0).combine_streams().matches("OK: ").count(), 8);
}

#[test]
#[ignore = "needs the reference data and the atif validator"]
fn reference_exports_of_valid_inputs_are_valid() {
    let root = get_reference_path("");
    let list_entries = |data_directory: &_| fs::read_dir(data_directory).unwrap().map(|entry| entry.unwrap().path());
    let data_directories =
        list_entries(&root.join("atif")).chain(list_entries(&root.join("agents"))).chain([root.join("tau-bench")]);
    let files = data_directories
        .flat_map(|data_directory| fs::read_dir(data_directory).unwrap())
        .map(|entry| entry.unwrap().path());
    let files =
        files.map(|file| file.strip_prefix(&root).unwrap().display().to_string()).filter(|file| file.contains(".json"));
    let mut directory = TestDirectory::new();
    directory.env("FILES", files.collect::<Vec<_>>().join("\n")).env("DATA", root.display());
    directory.run_fixtures("exported::files", &[]).assert_exit_code(0);

    let validator_output = export_and_validate(&directory).combine_streams();
    let (accepted, rejected): (Vec<_>, Vec<_>) = validator_output.lines().partition(|line| line.starts_with("OK: "));
    assert_eq!(accepted.len(), 14, "{validator_output}");
    assert!(
        rejected.iter().all(|line| line.contains("daydream") && line.contains("subagent-ref")),
        "{validator_output}"
    );
}
