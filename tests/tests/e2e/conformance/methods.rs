//! Calls every protocol method directly on a study.

use serde_json::{Value, json};

use super::session::{StudySession, assert_contains_all, assert_json_contains, build_case_params, merge_objects};
use super::{Language, create_test_directory};

in_each_language! {
    lists_its_matrix_and_gates,
    paginates_samples,
    limits_page_size_in_bytes,
    runs_executes_and_scores,
    rejects_invalid_methods_params_and_versions,
    reports_eval_load_errors,
    cancels_a_request_in_flight,
    completes_pending_requests_on_stdin_eof,
    concurrency_is_not_limited_by_a_thread_pool,
    reports_errors_and_outages,
    handles_nan_and_masks_secrets,
    subject_output_does_not_corrupt_protocol,
}
in_each_sdk!(fails_only_the_case_of_a_bad_transcript);

fn lists_its_matrix_and_gates(language: Language) {
    let mut study = StudySession::start(language, &create_test_directory(""), "greet");
    assert_json_contains(&study.initialize_result, json!({"protocol_version": "1.1", "evals": 1}));
    for capability in ["axes", "events", "execute", "score", "trials", "cancel", "paginate", "trajectory", "full_run"] {
        assert!(
            study.initialize_result["capabilities"].as_array().unwrap().contains(&json!(capability)),
            "{capability}"
        );
    }
    let eval = study.get_first_eval();
    let expected = json!({
        "name": "greet",
        "samples": [{"id": "hi", "tags": ["smoke"], "metadata": {"level": 1}}],
        "scorers": ["contains(\"42\")"],
        "targets": [
            {"label": "sim", "provider": "sim", "available": true},
            {"label": "acme/large", "provider": "acme", "model": "large", "available": false},
        ],
        "axes": [{"name": "tone", "values": ["plain", "formal"]}],
        "max_turns": 12, "trials": 2, "seed": 7, "timeout_ms": 60_000, "min_pass_rate": 0.5, "min_passing_trials": 1,
    });
    assert_json_contains(&eval, expected);
    assert_contains_all(&eval["targets"][1]["skip_reason"], &["ACME_API_KEY"]);
    assert_contains_all(&eval["origin"]["file"], &["conformance"]);
}

fn paginates_samples(language: Language) {
    let mut study = StudySession::start(language, &create_test_directory("2500"), "many");
    let (mut page, mut ids) = (study.get_first_eval(), Vec::new());
    assert!(page["next_cursor"].is_string());
    loop {
        ids.extend(page["samples"].as_array().unwrap().iter().map(|sample| sample["id"].clone()));
        let Some(cursor) = page["next_cursor"].as_str() else { break };
        page = study.call("list_samples", json!({"eval": "many", "cursor": cursor}));
    }
    assert_eq!(ids, (0..2500).map(|id| json!(id.to_string())).collect::<Vec<_>>());
    assert_eq!(study.call_expecting_error("list_samples", json!({"eval": "many", "cursor": "x"}))["code"], -32602);
}

/// Each sample's metadata takes 6 MiB as JSON.
fn limits_page_size_in_bytes(language: Language) {
    let mut study = StudySession::start(language, &create_test_directory(""), "documents");
    assert_eq!(study.get_first_eval()["next_cursor"], "3");
    let last = study.call("list_samples", json!({"eval": "documents", "cursor": "3"}));
    assert_eq!((&last["samples"][0]["id"], &last["next_cursor"]), (&json!("3"), &Value::Null));
}

fn runs_executes_and_scores(language: Language) {
    let mut study = StudySession::start(language, &create_test_directory(""), "greet");
    let trial = merge_objects(
        build_case_params("greet", "hi"),
        json!({"params": {"tone": "formal"}, "trial": 1, "trials": 2, "seed": 8}),
    );
    let summary = json!({"final_response": "42 hello sim formal 1/2 8", "usage": {"output_tokens": 8}});
    let full_transcript = merge_objects(summary.clone(), json!({"files": {"out.txt": "kept"}}));

    let result = study.call("run", trial.clone());
    let verdict = json!({"passed": true, "aggregate": 1, "input": ["hello"], "transcript": summary});
    assert_json_contains(&result, merge_objects(trial.clone(), verdict));
    assert_eq!(result.get("expected"), Some(&Value::Null));
    assert_json_contains(&result["transcript"]["files"]["out.txt"], Value::Null);
    let log = study.notifications.iter().find(|notification| notification["method"] == "log").unwrap();
    assert_json_contains(&log["params"], json!({"request_id": 2, "message": "greeting"}));

    assert_json_contains(
        &study.call("run", merge_objects(trial.clone(), json!({"full": true})))["transcript"],
        full_transcript.clone(),
    );
    assert_json_contains(
        &study.call("execute", trial.clone()),
        merge_objects(trial.clone(), json!({"transcript": full_transcript})),
    );
    let scored = study.call("score", merge_objects(trial.clone(), json!({"transcript": {"final_response": "41"}})));
    assert_json_contains(&scored, json!({"passed": false, "scores": [{"scorer": "contains(\"42\")", "pass": false}]}));
    assert_contains_all(&scored["scores"][0]["reason"], &["42", "41"]);
    for method in ["run", "execute"] {
        let unavailable = merge_objects(trial.clone(), json!({"target": "acme/large"}));
        assert_json_contains(&study.call(method, unavailable), json!({"skipped": true, "passed": false}));
    }
}

fn rejects_invalid_methods_params_and_versions(language: Language) {
    let mut study = StudySession::start(language, &create_test_directory("ok"), "acts");
    assert_eq!(study.call_expecting_error("dance", Value::Null)["code"], -32601);
    for params in
        [build_case_params("acts", "absent"), build_case_params("absent", "0-ok"), json!({"eval": 3}), Value::Null]
    {
        assert_eq!(study.call_expecting_error("run", params)["code"], -32602);
    }
    assert_eq!(study.call("run", build_case_params("acts", "0-ok"))["passed"], true);
    assert_contains_all(
        &study.call_expecting_error("initialize", json!({"protocol_version": "2.0"}))["message"],
        &["2.0", "1.1"],
    );
}

fn reports_eval_load_errors(language: Language) {
    for path in ["../x", "/tmp/x"] {
        let mut study = StudySession::start(
            language,
            &create_test_directory(path),
            "no_scorers same_ids file_outside twice projected",
        );
        let listing = study.call("list", Value::Null);
        let error =
            |name| &listing["evals"].as_array().unwrap().iter().find(|eval| eval["name"] == name).unwrap()["error"];
        assert_contains_all(error("no_scorers"), &["no scorers"]);
        assert_contains_all(error("same_ids"), &["1 and 2", "one"]);
        assert_contains_all(error("file_outside"), &[path]);
        assert_contains_all(error("twice"), &["two evals", "conformance"]);
        assert!(error("projected").is_null());
        assert_contains_all(
            &study.call_expecting_error("run", build_case_params("no_scorers", "load"))["message"],
            &["no scorers"],
        );
    }
}

fn cancels_a_request_in_flight(language: Language) {
    let mut study = StudySession::start(language, &create_test_directory("ok"), "stuck_judge acts");
    let id = study.send_request("run", build_case_params("stuck_judge", "one"));
    study.wait_for_start(id);
    assert_eq!(study.call("cancel", json!({"id": id}))["cancelled"], true);
    assert_json_contains(&study.wait_for_response(id)["error"], json!({"code": -32800, "message": "cancelled"}));
    assert_eq!(study.call("cancel", json!({"id": id}))["cancelled"], false);
    assert_eq!(study.call("run", build_case_params("acts", "0-ok"))["passed"], true);
}

fn completes_pending_requests_on_stdin_eof(language: Language) {
    let mut study = StudySession::start(language, &create_test_directory("wait"), "acts stuck_judge");
    study.send_request("run", build_case_params("stuck_judge", "one"));
    let id = study.send_request("run", build_case_params("acts", "0-wait"));
    assert!(study.close().success());
    let result = &study.wait_for_response(id)["result"];
    assert!(
        result["passed"] == true && result["transcript"]["timing"]["duration_ms"].as_u64() >= Some(190),
        "{result}"
    );
}

fn concurrency_is_not_limited_by_a_thread_pool(language: Language) {
    let mut study = StudySession::start(language, &create_test_directory(&["meet"; 150].join(" ")), "acts");
    let ids: Vec<_> =
        (0..150).map(|number| study.send_request("run", build_case_params("acts", format!("{number}-meet")))).collect();
    assert!(ids.into_iter().all(|id| study.wait_for_response(id)["result"]["passed"] == true));
}

fn reports_errors_and_outages(language: Language) {
    let mut study = StudySession::start(language, &create_test_directory("raise outage"), "acts tolerant");
    let raised = study.call("run", build_case_params("acts", "0-raise"));
    assert_json_contains(&raised, json!({"passed": false, "scores": [{"pass": true}]}));
    assert_contains_all(&raised["transcript"]["error"], &["parse error at line 429", "conformance"]);
    assert_ne!(raised["transcript"]["error_kind"], "infra");
    assert_json_contains(
        &study.call("run", build_case_params("tolerant", "0-raise")),
        json!({"passed": true, "allow_errors": true}),
    );
    let outage = json!({"passed": false, "scores": [], "transcript": {"error": "HTTP 503", "error_kind": "infra"}});
    assert_json_contains(&study.call("run", build_case_params("tolerant", "1-outage")), outage);
}

fn handles_nan_and_masks_secrets(language: Language) {
    let mut study = StudySession::start(
        language,
        create_test_directory("nan secret").env("MY_TOKEN", "a \"quoted\" $& secret"),
        "acts",
    );
    let transcript = json!({"cost_unknown": true, "metrics": {"a": null, "b": 1}, "metadata": {"c": null}});
    assert_json_contains(
        &study.call("run", build_case_params("acts", "0-nan")),
        json!({"passed": true, "transcript": transcript}),
    );
    assert_eq!(
        study.call("run", build_case_params("acts", "1-secret"))["transcript"]["final_response"],
        "42 [masked:MY_TOKEN]"
    );
}

fn subject_output_does_not_corrupt_protocol(language: Language) {
    let directory = create_test_directory("print print");
    let mut study = StudySession::start(language, &directory, "acts");
    for sample in ["0-print", "1-print"] {
        assert_json_contains(
            &study.call("run", build_case_params("acts", sample)),
            json!({"passed": true, "transcript": {"error": null}}),
        );
    }
}

fn fails_only_the_case_of_a_bad_transcript(language: Language) {
    let mut study = StudySession::start(language, &create_test_directory("malformed nothing surrogate"), "tolerant");
    for (sample, expected_error) in [("0-malformed", "transcript.usage"), ("1-nothing", "returns text")] {
        let result = study.call("run", build_case_params("tolerant", sample));
        assert_json_contains(&result, json!({"passed": false, "allow_errors": false}));
        assert_contains_all(&result["transcript"]["error"], &[expected_error]);
    }
    assert_eq!(
        study.call("run", build_case_params("tolerant", "2-surrogate"))["transcript"]["final_response"],
        "42 \u{fffd}"
    );
}

#[test]
#[ignore = "needs Python"]
fn async_python_overlaps_cases_and_reports_errors() {
    concurrency_is_not_limited_by_a_thread_pool(Language::AsyncPython);
    reports_errors_and_outages(Language::AsyncPython);
}
