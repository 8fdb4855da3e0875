//! `cargo mira import`, `ImportedSubject`, and `export` as a dataset and as OTLP.
//!
//! The files in `tests/traces` were written by real agent frameworks; `capture.py` there has the provider's replies.

use mira::{Sample, Transcript};
use serde_json::{Value, json};

use crate::support::{CommandOutput, TestDirectory, get_repository_root};

fn get_trace_path(name: &str) -> String {
    get_repository_root().join(format!("tests/traces/{name}.json")).display().to_string()
}

fn parse_samples(dataset: &str) -> Vec<(Sample, Transcript)> {
    let samples = dataset.lines().map(|line| serde_json::from_str::<Sample>(line).unwrap());
    samples.map(|sample| (sample.clone(), sample.parse_imported_transcript().unwrap().unwrap())).collect()
}

fn import_files(directory: &TestDirectory, files: &[&str]) -> Vec<(Sample, Transcript)> {
    parse_samples(&directory.run_mira(&[&["import", "--out", "-"], files].concat()).assert_exit_code(0).stdout)
}

/// Returns each step's source, text, tool calls with their results, and token counts.
fn summarize_steps(transcript: &Transcript) -> Value {
    let summarize_step = |step: &mira::trajectory::Step| {
        let calls = step.tool_invocations();
        let calls =
            calls.iter().map(|call| json!([call.name, call.arguments, call.result.map(|result| result.text())]));
        let usage = step.metrics.as_ref().map(|metrics| [metrics.prompt_tokens, metrics.completion_tokens]);
        json!([step.source, step.message.text(), calls.collect::<Value>(), usage])
    };
    transcript.trajectory.as_ref().unwrap().steps.iter().map(summarize_step).collect()
}

/// Returns an OTLP document with one span of the trace `ab…`. `ids` contains its id and its parent's; 0 is no parent.
fn build_span_document(ids: [u64; 2], time_ms: [u64; 2], attributes: Value, error: Option<&str>) -> Value {
    let convert =
        |(key, value): (&String, &Value)| json!({"key": key, "value": {"stringValue": mira::metadata_display(value)}});
    let span = json!({
        "traceId": "ab".repeat(16),
        "spanId": format!("{:016x}", ids[0]),
        "parentSpanId": if ids[1] == 0 { String::new() } else { format!("{:016x}", ids[1]) },
        "name": "span",
        "startTimeUnixNano": (time_ms[0] * 1_000_000).to_string(),
        "endTimeUnixNano": (time_ms[1] * 1_000_000).to_string(),
        "attributes": attributes.as_object().unwrap().iter().map(convert).collect::<Value>(),
        "status": error.map_or(json!({}), |message| json!({"code": 2, "message": message})),
    });
    json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
}

fn build_chat_attributes(input: &[&Value], output: &Value) -> Value {
    json!({
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": input,
        "gen_ai.output.messages": [output],
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 1,
    })
}

#[test]
fn traces_of_real_frameworks_have_what_the_provider_saw() {
    let directory = TestDirectory::new();
    let calls =
        json!([["temperature", {"city": "Oslo"}, "-3 degrees"], ["temperature", {"city": "Rome"}, "14 degrees"]]);
    let expected = json!([
        ["system", "Answer briefly.", [], null],
        ["user", "Is Oslo colder than Rome?", [], null],
        ["agent", "", calls, [31, 9]],
        ["agent", "Yes, by 17 degrees.", [], [58, 7]],
    ]);
    // OpenInference does not report the cached tokens of Chat Completions.
    for (name, cached_tokens) in
        [("pydantic-ai", 16), ("rig", 16), ("openai-agents-responses", 16), ("openai-agents-chat", 0)]
    {
        let [(sample, transcript)] = &import_files(&directory, &[&get_trace_path(name)])[..] else { panic!("{name}") };
        assert_eq!(summarize_steps(transcript), expected, "{name}");
        assert_eq!(sample.input, ["Is Oslo colder than Rome?"]);
        let usage = transcript.usage;
        assert_eq!(
            [usage.input_tokens, usage.output_tokens, usage.cache_read_tokens],
            [89, 16, cached_tokens],
            "{name}"
        );
        assert_eq!((&*transcript.final_response, transcript.unobserved.cost), ("Yes, by 17 degrees.", true));
        assert!(transcript.incomplete_replies.is_empty() && transcript.error.is_none(), "{name}");
    }
}

#[test]
fn trace_without_content_is_skipped_with_the_setting_to_turn_on() {
    let (directory, path) = (TestDirectory::new(), get_trace_path("pydantic-ai-no-content"));
    let output = directory.run_mira(&["import", &path, "--out", "a.jsonl"]).assert_exit_code(2);
    assert!(
        output.stderr.starts_with("skipped 1 trace without message content. Turn it on: `InstrumentationSettings(")
    );
    assert!(!directory.path("a.jsonl").exists());
    let output = directory.run_mira(&["import", &path, &get_trace_path("pydantic-ai"), "--out", "a.jsonl"]);
    assert_eq!(output.assert_exit_code(0).stderr.lines().nth(1), Some("imported 1 sample to a.jsonl"));
}

#[test]
fn spans_are_reassembled_across_files_wrappers_retries_and_subagents() {
    let build_text = |role: &str, text: &str| json!({"role": role, "parts": [{"type": "text", "content": text}]});
    let (question, subtask) = (build_text("user", "Refund it"), build_text("user", "Look it up"));
    let call =
        json!({"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "ask", "arguments": {}}]});
    let main_call = build_chat_attributes(&[&question], &call);
    let failed_call = json!({"gen_ai.operation.name": "chat", "gen_ai.input.messages": [question]});
    let tool =
        json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "c", "gen_ai.tool.call.result": "none"});
    let documents = [
        build_span_document([6, 5], [6, 7], build_chat_attributes(&[&subtask], &build_text("assistant", "none")), None),
        build_span_document([5, 1], [5, 8], tool, None),
        build_span_document([4, 3], [3, 4], main_call.clone(), None),
        build_span_document([3, 1], [3, 4], main_call, None),
        build_span_document([2, 1], [1, 2], failed_call, Some("429")),
        build_span_document([1, 0], [0, 9], json!({"gen_ai.usage.input_tokens": 20}), Some("too many turns")),
    ];
    let directory = TestDirectory::new();
    directory.write("a.jsonl", documents[..4].iter().map(|document| format!("{document}\r\n")).collect::<String>());
    directory.write("b.json", format!("\u{feff}{:#}{:#}{:#}", documents[0], documents[4], documents[5]));
    let [(sample, transcript)] = &import_files(&directory, &["a.jsonl", "b.json"])[..] else {
        panic!("expected one sample")
    };
    let expected = json!([["user", "Refund it", [], null], ["agent", "", [["ask", {}, "none"]], [10, 1]]]);
    assert_eq!(summarize_steps(transcript), expected);
    assert_eq!(transcript.trajectory.as_ref().unwrap().subagent_trajectories.len(), 1);
    assert_eq!((transcript.usage.total_tokens(), transcript.timing.duration_ms), (22, 9));
    assert_eq!((transcript.error.as_deref(), &sample.tags[..]), (Some("too many turns"), &["error".to_owned()][..]));
}

#[test]
fn invalid_input_and_an_existing_dataset_are_refused() {
    let directory = TestDirectory::new();
    let mut truncated = build_chat_attributes(&[], &json!({}));
    truncated["gen_ai.input.messages"] = r#"[{"role": "user", "par"#.into();
    for (content, message) in [
        ("{\"resourceSpans\": [".to_owned(), "EOF while parsing"),
        ("[1]".to_owned(), "expected OTLP JSON or ATIF"),
        ("{\"resourceLogs\": []}".to_owned(), "it has no `resourceSpans`"),
        (build_span_document([1, 1], [0, 1], json!({}), None).to_string(), "1 trace with no model call"),
        (build_span_document([1, 0], [0, 1], truncated, None).to_string(), "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"),
    ] {
        directory.write("in.json", content);
        directory
            .run_mira(&["import", "in.json", "--out", "a.jsonl"])
            .assert_exit_code(2)
            .assert_output_contains(message);
    }
    directory.write("a.jsonl", "edited");
    let output =
        directory.run_mira(&["import", &get_trace_path("pydantic-ai"), "--out", "a.jsonl"]).assert_exit_code(2);
    assert_eq!(output.stderr, "error: --out: a.jsonl exists; name a new file, or append with `--out - >> FILE`\n");
    assert_eq!(directory.read("a.jsonl"), "edited");
}

#[test]
fn imported_failure_fails_as_a_test_and_costs_nothing() {
    let mut directory = TestDirectory::new();
    directory
        .run_mira(&["import", &get_trace_path("pydantic-ai"), "--out", "data/production.jsonl"])
        .assert_exit_code(0);
    let id = parse_samples(&directory.read("data/production.jsonl")).remove(0).0.id;
    let mut harness = directory.env("DATASET", "data/production.jsonl").build_command(env!("CARGO_BIN_EXE_harness"));
    CommandOutput::from_command(
        harness.env("IMPORTED", "1").env("CARGO_TARGET_DIR", directory.path("target")).arg("large::"),
    )
    .assert_exit_code(101)
    .assert_output_contains(&id)
    .assert_output_contains("0 passed; 1 failed");

    directory.run_fixtures("exported::imported", &[]).assert_exit_code(1);
    let report = directory.read_latest_report();
    let result = &report["cases"][0];
    assert_eq!([&result["scores"][0]["pass"], &result["scores"][1]["pass"]], [true, false]);
    assert_eq!([&result["metadata"], &report["summary"]["spend_usd"]], [&Value::Null; 2]);
}

#[test]
fn failed_cases_are_exported_as_rows_that_keep_their_transcripts() {
    let directory = TestDirectory::new();
    directory.run_fixtures("reports::booking reports::coding", &[]).assert_exit_code(1);
    let export_rows = |filter| {
        parse_samples(
            &directory
                .run_mira(&["export", "latest", filter, "--failed", "--format", "dataset"])
                .assert_exit_code(0)
                .stdout,
        )
    };
    let rows = export_rows("task-3@");
    assert_eq!(
        Vec::from_iter(rows.iter().map(|(sample, _)| &sample.id)),
        ["booking/task-3@terse", "booking/task-3@chatty"]
    );
    assert_eq!(
        (&*rows[0].0.input[0], &*rows[0].1.final_response),
        ("I need a flight in May.", "Booked. Your code is ZF3T1.")
    );

    let (sample, _) = export_rows("coding/").remove(0);
    let files =
        json!({"README": "untouched\n", "old.txt": "stale\n", "src/sum.py": "def add(a, b):\n    return a - b\n"});
    assert_eq!((&*sample.id, json!(sample.files), sample.attachments.len()), ("fix", files, 1));
    directory.run_mira(&["export", "latest", "task-1@", "--failed", "--format", "dataset"]).assert_exit_code(4);
}

#[test]
fn exported_traces_have_scores_and_import_again() {
    let directory = TestDirectory::new();
    directory.run_fixtures("reports::delegating", &["--trials", "1"]).assert_exit_code(1);
    directory.run_mira(&["export", "--format", "otlp", "--out", "out/traces.jsonl"]).assert_exit_code(0);
    let root = &directory.read_json("out/traces.jsonl")["resourceSpans"][0]["scopeSpans"][0]["spans"][0];
    let event = &root["events"][0];
    assert_eq!([&root["name"], &event["name"]], ["delegating/count@sim", "gen_ai.evaluation.result"]);
    let label = json!({"key": "gen_ai.evaluation.score.label", "value": {"stringValue": "fail"}});
    assert!(event["attributes"].as_array().unwrap().contains(&label), "{event}");

    directory.write("trajectory.json", directory.run_mira(&["export", "--out", "-"]).assert_exit_code(0).stdout);
    let expected = json!([
        ["user", "Count the files", [], null],
        ["agent", "", [["delegate", {"task": "count them"}, "twenty"]], [120, 25]],
    ]);
    let samples = import_files(&directory, &["out/traces.jsonl", "trajectory.json"]);
    assert_eq!(samples.len(), 2);
    for (_, transcript) in samples {
        assert_eq!(summarize_steps(&transcript).as_array().unwrap()[..2], expected.as_array().unwrap()[..]);
        assert_eq!(transcript.final_response, "There are 20.");
        assert_eq!(transcript.trajectory.unwrap().subagent_trajectories.len(), 1);
    }
}
