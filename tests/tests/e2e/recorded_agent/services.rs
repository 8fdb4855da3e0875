//! Recording HTTP services and closures.

use super::*;

#[test]
fn agent_replays_on_a_later_date_without_provider_service_or_credentials() {
    let mut project = OrderProject::new(30);
    project.directory.env("TEST_RUBRICS", "It is polite.").env("TEST_SNAPSHOT", "yes").env("INSTA_UPDATE", "always");
    project.run(&["--record"]).assert_exit_code(0);
    assert_eq!(project.count_requests(), (120, 60));
    assert!(!project.directory.path("tests/snapshots").exists());
    assert_eq!(project.service.requests()[0].headers["authorization"], format!("Bearer {SERVICE_LOGIN}"));
    let recordings = project.read_recordings().concat();
    for credential in [SERVICE_LOGIN, "issued-0123456789", "cookie-0123456789", "real-key"] {
        assert!(!recordings.contains(credential), "{credential}");
    }
    project.run(&["--replay"]).assert_exit_code(0);

    project.backdate_recordings();
    for name in ["TEST_URL", "TEST_API_KEY", "TEST_SERVICE_URL", "TEST_LOGIN"] {
        project.directory.env(name, "");
    }
    project.directory.env("INSTA_UPDATE", "no");
    project.run(&["--replay"]).assert_exit_code(0);
    assert_eq!(project.directory.read_latest_report()["summary"]["passed"], 30);
    assert_eq!(project.read_first_trial("result.json")["transcript"]["tool_calls"], json!(["get_order", "refund"]));
    assert_eq!(project.count_requests(), (120, 60));
}

#[test]
fn wrong_id_wrong_date_and_omitted_calls_fail_the_replay() {
    let mut project = OrderProject::create_recorded(1);
    project.backdate_recordings();
    let cases = [
        ("wrong_id", r#"+   "order": "[fresh UUID]""#),
        ("wrong_date", r#"+   "date": "2001-01-01","#),
        ("early_exit", "the subject did not make 1 call of the recording"),
    ];
    for (bug, cause) in cases {
        project.directory.env("TEST_BUG", bug);
        project.run(&["--replay", "--min-pass-rate", "0"]).assert_exit_code(1);
        let error = project.read_first_trial("result.json")["transcript"]["error"].as_str().unwrap().to_owned();
        assert!(error.contains(cause), "{error}");
        assert_eq!(
            error.lines().last(),
            Some("to record only what changed, run: cargo mira run --record=missing 'orders/r0@model'")
        );
    }
    assert_eq!(project.count_requests(), (3, 2));
}

#[test]
fn unreachable_service_is_an_outage_and_is_not_recorded() {
    let mut project = OrderProject::new(1);
    let service = MockProvider::start(|_| MockResponse::new(200, "text/plain", "partial").truncate_body());
    project.directory.env("TEST_SERVICE_URL", service.url());
    project.run(&["--record", "--max-retries", "0"]).assert_exit_code(5);
    assert_eq!(project.list_recordings(), [] as [PathBuf; 0]);
}

#[test]
fn closure_runs_only_when_it_is_not_replayed() {
    let mut project = OrderProject { fixture: "orders::closure", ..OrderProject::new(0) };
    project.run(&["--replay"]).assert_exit_code(5).assert_output_contains("`tool send_email` could have side effects");
    assert!(!project.directory.path("effects.txt").exists());

    project.run(&["--record"]).assert_exit_code(0);
    let recorded = project.read_first_trial("transcript.json");
    let expected_call = json!({"tool_call_id": "mira_tool_0", "function_name": "send_email", "arguments": {"to": "", "password": "[credential]"}});
    assert_eq!(recorded["trajectory"]["steps"][0]["tool_calls"], json!([expected_call]));
    assert!(!project.read_recordings().concat().contains("hunter2"));
    project.run(&["--replay"]).assert_exit_code(0);
    assert_eq!(project.read_first_trial("transcript.json")["trajectory"], recorded["trajectory"]);

    project.directory.env("TEST_RECIPIENT", "other");
    project.run(&["--replay"]).assert_exit_code(1);
    assert_eq!(project.directory.read("effects.txt"), "sent\n");
}

#[test]
fn recorded_chat_tools_do_not_run_in_a_replay() {
    let project = OrderProject { fixture: "orders::chat", ..OrderProject::new(1) };
    project.run(&["--record"]).assert_exit_code(0);
    std::fs::remove_file(project.directory.path("effects.txt")).unwrap();
    project.run(&["--replay"]).assert_exit_code(0);
    assert_eq!(project.read_first_trial("result.json")["transcript"]["tool_calls"], json!(["get_order", "refund"]));
    assert!(!project.directory.path("effects.txt").exists());
}

#[test]
fn gemini_file_upload_replays() {
    let provider = MockProvider::start(|request| match request.index {
        0 => MockResponse::new(200, "text/plain", "").header(
            "x-goog-upload-url",
            &format!("http://{}/upload/v1beta/files?upload_id=7", request.headers["host"]),
        ),
        _ => MockResponse::json(200, &json!({"file": {"uri": "files/7"}})).header("x-goog-upload-status", "final"),
    });
    let mut project = OrderProject { fixture: "orders::upload", ..OrderProject::new(0) };
    project.directory.env("TEST_URL", provider.url());
    project.run(&["--record"]).assert_exit_code(0);
    project.run(&["--replay"]).assert_exit_code(0);
    let paths: Vec<_> = provider.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["/upload/v1beta/files", "/upload/v1beta/files?upload_id=7"]);
}
