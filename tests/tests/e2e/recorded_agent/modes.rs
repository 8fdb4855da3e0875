//! `--record=missing`, `--replay=tools`, and the failures of recording and replaying.

use super::*;

fn read_spend(project: &OrderProject) -> Value {
    project.directory.read_latest_report()["summary"]["spend_usd"].clone()
}

#[test]
fn new_row_pays_for_one_trial_and_changes_no_other_file() {
    let project = OrderProject::create_recorded(3);
    project.backdate_recordings();
    let old_recordings = project.read_recordings();
    project.write_dataset(4);
    project.run(&["--record=missing"]).assert_exit_code(0).assert_output_contains("\n3 trials: replayed completely");
    assert_eq!((project.count_requests(), read_spend(&project)), ((12, 8), json!(0.75)));
    assert_eq!(project.read_recordings()[..3], old_recordings);
    project.run(&["--replay"]).assert_exit_code(0);
}

#[test]
fn changed_last_step_pays_for_that_step() {
    let mut project = OrderProject::create_recorded(1);
    project.backdate_recordings();
    project.directory.env("TEST_BUG", "last_step");
    project.run(&["--replay"]).assert_exit_code(1);
    project.run(&["--record=missing"]).assert_exit_code(0);
    assert_eq!((project.count_requests(), read_spend(&project)), ((4, 2), json!(0.25)));
    assert_eq!(project.read_first_trial("result.json")["transcript"]["usage"]["cost_usd"], 0.75);
    project.run(&["--replay"]).assert_exit_code(0);
}

#[test]
fn new_or_reworded_judge_is_a_miss_and_is_recorded_alone() {
    let mut project = OrderProject::create_recorded(2);
    for (rubrics, provider_count) in [("It is polite.;It is short.", 10), ("It is kind.;It is short.", 12)] {
        project.directory.env("TEST_RUBRICS", rubrics);
        project.run(&["--replay"]).assert_exit_code(1).assert_output_contains("to record only the scorers' new calls");
        assert_eq!(project.directory.read_latest_report()["summary"]["failed"], 2);
        project.run(&["--record=missing"]).assert_exit_code(0);
        project.run(&["--replay"]).assert_exit_code(0);
        assert_eq!(project.count_requests(), (provider_count, 4));
    }
}

#[test]
fn live_model_runs_on_recorded_tools() {
    let mut project = OrderProject::create_recorded(1);
    let recordings = project.read_recordings();
    project.directory.write("prompt.txt", "Another prompt.");
    project.run(&["--replay=tools"]).assert_exit_code(0);
    assert_eq!((project.count_requests(), read_spend(&project)), ((6, 2), json!(0.75)));
    project.directory.env("TEST_BUG", "wrong_id");
    project.run(&["--replay=tools"]).assert_exit_code(1);
    assert_eq!((project.count_requests().1, project.read_recordings()), (2, recordings));
}

#[test]
fn recordings_of_only_former_targets_fail_the_replay() {
    let mut project = OrderProject::create_recorded(1);
    project.directory.env("TEST_LABEL", "newer");
    project.run(&["--replay"]).assert_exit_code(2).assert_output_contains("targets that it no longer has (model)");
    let study = crate::support::build_study_command(project.fixture);
    project.directory.run_mira(&["doctor", "--fix", "--study-cmd", &study]).assert_exit_code(0);
    assert_eq!(project.list_recordings().len(), 1);
    project.directory.run_mira(&["doctor", "--remove-unused", "--study-cmd", &study]).assert_exit_code(0);
    assert_eq!(project.list_recordings().len(), 0);
}

#[test]
fn unwritable_directory_is_refused_before_any_call() {
    let project = OrderProject::new(2);
    project.directory.write("tests/recordings", "a file, in which even root cannot create another");
    project.run(&["--record"]).assert_exit_code(2).assert_output_contains("recordings cannot be written to");
    assert_eq!(project.count_requests(), (0, 0));
}

#[test]
fn recording_stops_at_the_first_failed_write() {
    let project = OrderProject::create_recorded(3);
    let first = project.list_recordings().remove(0);
    std::fs::remove_file(&first).and_then(|()| std::fs::create_dir(&first)).unwrap();
    project.run(&["--record", "-j", "1"]).assert_exit_code(1).assert_output_excludes("commit them");
    assert_eq!(project.count_requests(), (9 + 3, 6 + 2));
}

#[test]
fn recording_without_calls_says_that_the_subject_bypassed_the_endpoint() {
    let project = OrderProject { fixture: "models::raw", ..OrderProject::new(0) };
    project.run(&["--record"]).assert_output_contains("bypassed the endpoint").assert_output_excludes("commit them");
}

#[test]
fn known_failure_is_tolerated_until_it_passes() {
    let mut project = OrderProject::new(0);
    project.directory.write("orders.csv", "id,input,tags\nr0,Refund order 1000,known-failure\nr1,Refund order 1001,\n");
    project.run(&["--record", "--min-pass-rate", "0"]).assert_exit_code(1).assert_output_contains("remove the tag");

    let provider = MockProvider::start(|request| match request.body_contains("order 1000") {
        true => request.respond_with_text("No."),
        false => respond_as_model(request),
    });
    project.directory.env("TEST_URL", provider.url());
    project.run(&["--record", "--strict"]).assert_exit_code(0).assert_output_contains("known failure");
    project.directory.write("prompt.txt", "A miss is not the known failure.");
    project.run(&["--replay", "r0"]).assert_exit_code(1);
}
