//! Runs that tests save under the target directory.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use super::{HARNESS_BINARY, HarnessPackage, extract_run_id, list_entries};
use crate::support::{CommandOutput, HOST_BINARY};

#[test]
fn the_command_in_each_failure_shows_that_case() {
    let harness = HarnessPackage::new();
    let failed = harness.run_tests(&["odd", "gates::trials", "--skip", "@b@c"]).assert_exit_code(101);
    let commands: Vec<_> = failed.stdout.lines().filter_map(|line| line.split_once("cargo mira ")).collect();
    assert_eq!(commands.len(), 13);
    for (_, arguments) in commands {
        let command_line = format!("'{HOST_BINARY}' {arguments}");
        CommandOutput::from_command(harness.build_command("bash").args(["-c", &command_line]))
            .assert_exit_code(0)
            .assert_output_contains("FAIL")
            .assert_output_contains("41");
    }
}

#[test]
fn runs_are_saved_in_configured_target_directory() {
    let harness = HarnessPackage::new();
    harness.write(".cargo/config.toml", "[build]\ntarget-dir = \"elsewhere\"\n");
    let run = |program, args: &[&str]| {
        CommandOutput::from_command(harness.build_command(program).args(args).env_remove("CARGO_TARGET_DIR"))
    };
    let id = extract_run_id(&run(HARNESS_BINARY, &["match"]).assert_exit_code(101));
    assert!(harness.path("elsewhere/mira/runs").join(&id).is_dir());
    run(HOST_BINARY, &["report", &id]).assert_output_contains("1 passed / 2 scored");
}

#[test]
fn the_processes_of_a_nextest_run_save_one_run_in_the_datasets_order() {
    let harness = HarnessPackage::new();
    let names =
        ["match::sum@sim", "gates::holds::@sim", "match::fine@sim", "match::sum@sim", "broken::empty::cannot-run"];
    std::thread::scope(|scope| names[..3].iter().for_each(|name| drop(scope.spawn(|| harness.run_as_nextest(name)))));
    names[3..].iter().for_each(|name| drop(harness.run_as_nextest(name)));
    assert_eq!(harness.list_test_runs().len(), 1);
    let report = harness.run_mira(&["report", "--format", "json"]).parse_json();
    let samples: Vec<_> = report["cases"].as_array().unwrap().iter().map(|case| &case["sample"]).collect();
    assert_eq!(samples, ["fine", "sum", "a", "b", "miss"]);
    harness
        .run_mira(&["report"])
        .assert_output_contains("3 passed / 5 scored")
        .assert_output_contains("it has no samples")
        .assert_output_excludes("not complete");

    let killed = &list_entries(&harness.list_test_runs()[0].join("cases"))[0];
    fs::remove_file(killed.join("result.json")).unwrap();
    harness.run_mira(&["report"]).assert_output_contains("1 trial of 5 gave no result");
}

#[test]
fn a_run_that_cannot_be_saved_stops_and_fails() {
    let mut harness = HarnessPackage::new();
    let rows = (0..500).map(|row| format!("{{\"id\": \"row{row}\", \"input\": \"42\"}}\n"));
    harness.write("rows.jsonl", r#"{"id": "spoils", "input": "42"}"#.to_owned() + "\n" + &rows.collect::<String>());
    harness.env("DATASET", "rows.jsonl");
    harness
        .run_tests(&["large", "--skip", "first", "--test-threads=1"])
        .assert_exit_code(101)
        .assert_output_contains("cannot write")
        .assert_output_contains(" 0 passed");
    assert!(harness.count_calls() < 100, "{}", harness.count_calls());
}

#[test]
fn old_runs_are_pruned_and_recent_ones_kept() {
    let harness = HarnessPackage::new();
    let get_run_directory = |number: u64| harness.path(format!("target/mira/runs/old-{number}"));
    (0..22).for_each(|number| fs::create_dir_all(get_run_directory(number)).unwrap());
    harness.run_tests(&["greet_more"]).assert_exit_code(0);
    assert_eq!(harness.list_test_runs().len(), 23);
    for number in 0..22 {
        File::open(get_run_directory(number))
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(3_600 + number))
            .unwrap();
    }
    (0..2).for_each(|_| drop(harness.run_tests(&["greet_more"]).assert_exit_code(0)));
    assert_eq!(harness.list_test_runs().len(), 20);
    assert!(get_run_directory(16).exists() && !get_run_directory(17).exists());
}

#[test]
fn large_run_is_pruned_incrementally() {
    let harness = HarnessPackage::new();
    let runs = harness.path("target/mira/runs");
    harness.run_tests(&["greet_more"]).assert_exit_code(0);
    let replay_meta = harness.read(harness.list_test_runs()[0].join("meta.json"));
    (0..20).for_each(|number| fs::create_dir_all(runs.join(format!("recent-{number}"))).unwrap());
    (0..60).for_each(|number| fs::create_dir_all(runs.join(format!("large/cases/{number}"))).unwrap());
    fs::write(runs.join("large/meta.json"), replay_meta).unwrap();
    File::open(runs.join("large/cases")).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3_600)).unwrap();

    harness.run_tests(&["greet_more"]).assert_exit_code(0);
    let pending_deletion = runs.join("large.deleting");
    assert!(
        pending_deletion.join("cases").read_dir().unwrap().count() > 0 && !pending_deletion.join("meta.json").exists()
    );
    (0..2).for_each(|_| drop(harness.run_tests(&["greet_more"]).assert_exit_code(0)));
    assert!(!pending_deletion.exists() && !runs.join("large").exists());
}

#[test]
fn live_runs_are_never_pruned() {
    let mut harness = HarnessPackage::new();
    harness.env("MIRA_LIVE", 1);
    harness.run_tests(&["greet_more"]).assert_exit_code(0);
    let live_run = harness.list_test_runs().remove(0);
    File::open(live_run.join("cases")).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3_600)).unwrap();
    (0..20).for_each(|number| fs::create_dir(harness.path(format!("target/mira/runs/recent-{number}"))).unwrap());
    harness.run_tests(&["greet_more"]).assert_exit_code(0);
    assert_eq!(list_entries(&live_run.join("cases")).len(), 2);
}
