//! A command stored in a run starts only if the user ran it in this project, or the project declares it.

use serde_json::json;

use crate::support::{TestDirectory, build_study_command};

const COMMANDS: [&[&str]; 3] = [&["score"], &["run", "--resume", "latest"], &["run", "--failed", "latest"]];

/// Returns a project whose saved run has `value` as the `field` of its `meta.json`.
fn create_project_with_edited_run(field: &str, value: serde_json::Value) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.run_fixtures("saved::other", &[]).assert_exit_code(0);
    let path = directory.list_runs()[0].join("meta.json");
    let mut meta = directory.read_json(&path);
    meta[field] = value;
    directory.write(path, meta.to_string());
    directory
}

#[test]
fn unknown_stored_study_is_not_started() {
    for (studies, flag) in [
        (json!({"dir": ".", "study_cmd": "touch started"}), "pass --study-cmd 'touch started'"),
        (json!({"study_cmd": "touch started"}), "pass --study-cmd 'touch started'"),
        (json!({"dir": ".", "study": "results/study.py"}), "pass --study results/study.py"),
        (json!({"dir": ".", "manifest_path": "results/Cargo.toml"}), "pass --manifest-path results/Cargo.toml"),
        (json!({"dir": "./results"}), "(it ran in ./results)"),
    ] {
        let directory = create_project_with_edited_run("studies", studies);
        for command in COMMANDS {
            directory.run_mira(command).assert_exit_code(2).assert_output_contains(flag);
        }
        assert!(!directory.path("started").exists());
    }
}

#[test]
fn own_or_declared_command_is_started() {
    let mut directory = TestDirectory::new();
    directory.run_fixtures("saved::other", &[]).assert_exit_code(0);
    directory.run_mira(&["score"]).assert_exit_code(0);
    let other_user = directory.path("other-user");
    directory.env("XDG_STATE_HOME", other_user.display()).run_mira(&["score"]).assert_exit_code(2);
    directory.write("mira.toml", format!("[launchers.own]\ncmd = {:?}\n", build_study_command("saved::other")));
    directory.run_mira(&["score"]).assert_exit_code(0);
}

#[test]
fn unknown_stored_variable_is_not_set() {
    let mut directory = create_project_with_edited_run("env", json!({"NODE_OPTIONS": "--require ./results/x.js"}));
    for command in COMMANDS {
        directory.run_mira(command).assert_exit_code(2).assert_output_contains("the run sets NODE_OPTIONS");
    }
    directory.env("NODE_OPTIONS", "--require ./results/x.js").run_mira(&["score"]).assert_exit_code(0);
}
