//! Recording model calls and replaying them at no cost.

use super::*;
use crate::project::{CargoProject, build_evals_file};
use crate::support::build_study_command;

fn echo_prompt(request: &MockRequest) -> MockResponse {
    request.respond_with_text(request.body["messages"][0]["content"].as_str().unwrap())
}

fn get_model_messages(result: &RunResult) -> Vec<String> {
    let steps = result.transcript.trajectory.iter().flat_map(|trajectory| &trajectory.steps);
    steps.filter(|step| step.metrics.is_some()).map(|step| step.message.text().into_owned()).collect()
}

#[test]
fn record_prints_commit_hint_and_replay_is_labeled() {
    let provider = MockProvider::start(echo_prompt);
    let directory = create_directory_for_provider(&provider);
    directory
        .run_fixtures("models::chat", &["--record"])
        .assert_exit_code(0)
        .assert_output_contains("tests/recordings/; commit them");
    directory.run_mira(&["runs"]).assert_output_excludes("replayed");
    directory.run_fixtures("models::chat", &["--replay"]).assert_exit_code(0).assert_output_excludes("commit them");
    directory.run_mira(&["runs"]).assert_output_contains("replayed");
}

#[test]
fn each_trial_replays_its_own_response() {
    let provider = MockProvider::start(|request| request.respond_with_text(["red", "green", "blue"][request.index]));
    let directory = create_directory_for_provider(&provider);
    let answers = |args: &[&str]| {
        directory.run_fixtures("models::chat", args).assert_exit_code(0);
        read_results(&directory).into_iter().map(|result| result.transcript.final_response).collect::<Vec<_>>()
    };
    let live = answers(&["--record", "--trials", "3"]);
    assert_eq!(answers(&["--replay", "--trials", "3"]), live);
    assert_eq!(answers(&["--replay"]), live[..1]);
    assert_eq!(provider.requests().len(), 3);
}

#[test]
fn calls_replay_in_any_order_and_duplicates_in_sequence() {
    let provider = MockProvider::start(|request| request.respond_with_text(&format!("answer{}", request.index)));
    let mut directory = create_directory_for_provider(&provider);
    let [a, b] = ["a", "b"].map(build_chat_call);
    directory.env("TEST_CALLS", json!([a, b, a])).run_fixtures("models::raw", &["--record"]).assert_exit_code(0);
    directory.env("TEST_CALLS", json!([b, a, a])).run_fixtures("models::raw", &["--replay"]).assert_exit_code(0);
    let response = read_first_result(&directory).transcript.final_response;
    assert_eq!(response.split("answer").skip(1).map(|rest| &rest[..1]).collect::<String>(), "102");
    directory
        .env("TEST_CALLS", json!([b, b]))
        .run_fixtures("models::raw", &["--replay"])
        .assert_exit_code(1)
        .assert_output_contains("more often");
    assert_eq!(provider.requests().len(), 3);
}

#[test]
fn replay_miss_fails_any_gate_without_calling_provider() {
    let provider = MockProvider::start(respond_with_weather);
    let mut directory = create_directory_for_provider(&provider);
    directory.run_fixtures("models::tolerant", &["--record"]).assert_exit_code(0);
    directory
        .env("TEST_MODEL", "large")
        .run_fixtures("models::tolerant", &["--replay"])
        .assert_exit_code(1)
        .assert_output_contains(r#""model": "large""#);
    directory.env("TEST_MODEL", "").env("TEST_SAMPLES", 2);
    directory
        .run_fixtures("models::tolerant", &["--replay"])
        .assert_exit_code(1)
        .assert_output_contains("cargo mira run --record=missing 'tolerant/s1@model'");
    assert!(read_results(&directory)[0].passed);
    assert_eq!(provider.requests().len(), 2);
}

#[test]
fn without_a_recording_only_a_free_target_runs() {
    let provider = MockProvider::start(respond_with_weather);
    let mut directory = create_directory_for_provider(&provider);
    directory
        .run_fixtures("models::chat", &["--replay"])
        .assert_exit_code(5)
        .assert_output_contains("has no recording");
    assert!(provider.requests().is_empty());
    directory.env("TEST_PRICE", "free").run_fixtures("models::chat", &["--replay"]).assert_exit_code(0);
    assert_eq!(provider.requests().len(), 2);
}

#[test]
fn a_recorded_judge_or_user_does_not_let_a_paid_subject_run() {
    let provider = MockProvider::start(|request| {
        request.respond_with_text(if request.body_contains("You chat.") { "Go on" } else { r#"{"score": 1}"# })
    });
    let directory = create_directory_for_provider(&provider);
    directory.run_fixtures("models::bypassing", &["--record"]).assert_exit_code(0);
    directory
        .run_fixtures("models::bypassing", &["--replay"])
        .assert_exit_code(5)
        .assert_output_contains("no call of the subject");
}

#[test]
fn a_secret_is_not_recorded_and_need_not_be_set_to_replay() {
    let provider = MockProvider::start(echo_prompt);
    let mut directory = create_directory_for_provider(&provider);
    let secret = "hunter2-hunter2-hunter2";
    directory.env(
        "TEST_CALLS",
        json!([build_chat_call("Use {secret} now"), enable_streaming(build_chat_call("Use {secret} again"))]),
    );
    directory.env("TEST_SECRET", secret).run_fixtures("models::raw", &["--record"]).assert_exit_code(0);
    let recording = read_recordings(&directory);
    assert!(recording.contains("Use [masked:TEST_SECRET] again"));
    assert!(!recording.contains("r2-") && !recording.contains(REAL_KEY) && !recording.contains("mira-"), "{recording}");
    for value in [secret, "", "another"] {
        directory.env("TEST_SECRET", value).run_fixtures("models::raw", &["--replay"]).assert_exit_code(0);
    }
    directory.env("TEST_SECRET", "two words").run_fixtures("models::raw", &["--replay"]).assert_exit_code(1);
}

#[test]
fn replay_substitutes_work_directory_split_across_chunks() {
    let provider = MockProvider::start(echo_prompt);
    let mut directory = create_directory_for_provider(&provider);
    directory
        .env("TEST_CALLS", json!([enable_streaming(build_chat_call("Write {workdir}/a.txt"))]))
        .run_fixtures("models::raw", &["--record"])
        .assert_exit_code(0);
    let live = get_model_messages(&read_first_result(&directory));
    assert!(read_recordings(&directory).contains("Write [workdir]/a.txt"));
    directory.run_fixtures("models::raw", &["--replay"]).assert_exit_code(0);
    let replayed = read_first_result(&directory);
    assert!(replayed.transcript.final_response.contains("Write {workdir}/a.txt"));
    assert_ne!(get_model_messages(&replayed), live);
}

#[test]
fn mask_pattern_applies_when_added_before_or_after_recording() {
    let provider = MockProvider::start(|request| request.respond_with_text(ANSWER));
    for mask_when_recorded in [r"\d+:\d+", ""] {
        let mut directory = create_directory_for_provider(&provider);
        directory.env("TEST_MASK", mask_when_recorded).env("TEST_CALLS", json!([build_chat_call("It is 10:15")]));
        directory.run_fixtures("models::raw", &["--record"]).assert_exit_code(0);
        directory.env("TEST_MASK", r"\d+:\d+").env("TEST_CALLS", json!([build_chat_call("It is 9:40")]));
        directory.run_fixtures("models::raw", &["--replay"]).assert_exit_code(0);
    }
    create_directory_for_provider(&provider)
        .env("TEST_MASK", "(")
        .run_fixtures("models::raw", &[])
        .assert_exit_code(2)
        .assert_output_contains("mask_requests");
}

#[test]
fn response_field_order_is_preserved() {
    let body = r#"{"content":[{"type":"tool_use","id":"t","name":"f","input":{"z":1.5,"a":2}}]}"#;
    let provider = MockProvider::start(move |_| MockResponse::new(200, "application/json", body));
    let mut directory = create_directory_for_provider(&provider);
    directory.env("TEST_PROVIDER", "anthropic").env("TEST_CALLS", json!([["/v1/messages", {}]]));
    directory.run_fixtures("models::raw", &["--record"]).assert_exit_code(0);
    directory.run_fixtures("models::raw", &["--replay"]).assert_exit_code(0);
    assert_eq!(read_first_result(&directory).transcript.final_response.replace([' ', '\n'], ""), body);
}

#[test]
fn recording_accepts_bom_and_crlf_and_reports_corruption() {
    let provider = MockProvider::start(respond_with_weather);
    let mut directory = create_directory_for_provider(&provider);
    directory.env("TEST_STREAM", "yes").run_fixtures("models::chat", &["--record"]).assert_exit_code(0);
    let (file, text) = (list_recording_files(&directory).remove(0), read_recordings(&directory));
    let reformatted = format!("\u{feff}{:#}", directory.read_json(&file)).replace('\n', "\r\n");
    directory.write(&file, reformatted);
    directory.run_fixtures("models::chat", &["--replay"]).assert_exit_code(0);
    let corruptions = [
        (format!("<<<<<<< HEAD\n{text}"), "is corrupt"),
        (text.replace(r#""call": 0"#, r#""call": 7"#), "is corrupt"),
        (text.replace(r#""format": 2"#, r#""format": 3"#), "has format 3"),
    ];
    for (corrupted, cause) in corruptions {
        directory.write(&file, corrupted);
        directory.run_fixtures("models::chat", &["--replay"]).assert_exit_code(1).assert_output_contains(cause);
    }
    assert_eq!(provider.requests().len(), 2);
}

#[test]
fn subject_error_preserves_the_recording() {
    let provider = MockProvider::start(respond_with_weather);
    let mut directory = create_directory_for_provider(&provider);
    directory.run_fixtures("models::chat", &["--record"]).assert_exit_code(0);
    let original_recording = read_recordings(&directory);
    directory.env("TEST_SYSTEM", "{missing}").run_fixtures("models::chat", &["--record"]).assert_exit_code(1);
    assert_eq!(read_recordings(&directory), original_recording);
}

#[test]
fn agent_session_id_is_not_recorded_or_compared() {
    let provider = MockProvider::start(|request| request.respond_with_text(ANSWER));
    let mut directory = create_directory_for_provider(&provider);
    for (mode, session) in [("--record", "session-1"), ("--replay", "session-2")] {
        let call =
            json!(["/responses", {"input": "Hi", "prompt_cache_key": session, "metadata": {"user_id": session}}]);
        directory.env("TEST_CALLS", json!([call])).run_fixtures("models::raw", &[mode]).assert_exit_code(0);
    }
    assert!(provider.requests()[0].body_contains("session-1") && !read_recordings(&directory).contains("session-1"));
}

#[test]
fn doctor_reports_unused_and_corrupt_recordings() {
    let provider = MockProvider::start(respond_with_weather);
    let mut directory = create_directory_for_provider(&provider);
    directory.env("TEST_SAMPLES", 2).run_fixtures("models::chat", &["--record", "--trials", "2"]).assert_exit_code(0);
    let doctor = |directory: &TestDirectory| {
        directory.run_mira(&["doctor", "--study-cmd", &build_study_command("models::chat")])
    };
    doctor(&directory)
        .assert_exit_code(0)
        .assert_output_contains("4 recordings")
        .assert_output_excludes("no case uses");
    doctor(directory.env("TEST_SAMPLES", 1))
        .assert_exit_code(0)
        .assert_output_contains("no case uses 2 recordings")
        .assert_output_contains("chat-s1-")
        .assert_output_excludes("chat-s0-");
    directory.write(&list_recording_files(&directory)[0], "{");
    doctor(&directory).assert_exit_code(2).assert_output_contains("is corrupt");
}

#[test]
fn doctor_finds_the_recordings_of_a_test_target_that_was_renamed() {
    let project = CargoProject::with_package("recordings-left-behind", &build_evals_file("greet", "\"42\""));
    let recording = json!({"format": 1, "trial": {"eval": "gone", "sample": "a", "target": "sim"}}).to_string();
    project.write("tests/recordings/evals/gone/a.json", &recording);
    project.write("tests/recordings/old_name/gone/a.json", &recording);
    let output = project.run_mira(&["doctor"]).assert_exit_code(0).assert_output_contains("no case uses 1 recording");
    output.assert_output_contains("old_name is named after no target").assert_output_excludes("evals is named");
}
