//! Tests of parsing, recording and projecting trajectories.

use mira::trajectory::{Agent, StepSource, TrajectoryError};
use mira::{Recorder, Trajectory, Transcript, Usage};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{create_seeded_config, get_reference_path};

fn load_reference_json(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(get_reference_path(path)).unwrap()).unwrap()
}

fn from_chat(messages: &Value) -> Result<Trajectory, TrajectoryError> {
    Trajectory::from_chat(Agent::new("agent", "1"), messages.as_array().unwrap())
}

/// Formats each tool call as `name(arguments) -> result`.
fn format_tool_calls(trajectory: &Trajectory) -> Vec<String> {
    let describe = |call: &mira::ToolInvocation| {
        format!("{}({}) -> {}", call.name, call.arguments.unwrap(), call.result.map_or("none".into(), |it| it.text()))
    };
    trajectory.tool_invocations().iter().map(describe).collect()
}

/// Removes null and empty fields, which are equivalent to absent ones, and converts numbers to `f64`.
fn normalize_json(value: Value) -> Value {
    let is_empty = |field: &Value| field.is_null() || *field == json!([]) || *field == json!({});
    match value {
        Value::Array(items) => items.into_iter().map(normalize_json).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(k, v)| (k, normalize_json(v))).filter(|(_, v)| !is_empty(v)).collect()
        }
        Value::Number(number) => number.as_f64().into(),
        other => other,
    }
}

#[test]
fn a_recorder_joins_results_to_their_calls_in_any_order() {
    let recorder = Recorder::new("agent", "1");
    recorder.user("Compare them");
    recorder.agent("Looking");
    recorder.usage(Usage { input_tokens: 10, cost_usd: 0.5, ..Usage::default() });
    let (first, second) = (recorder.tool_call("get", json!(1)), recorder.clone().tool_call("get", json!(2)));
    recorder.tool_result(second, "two");
    recorder.tool_result(first, "one");
    recorder.tool("diff", json!({}), "differ");
    recorder.agent("They differ");
    recorder.usage(Usage { input_tokens: 5, reasoning_tokens: 3, ..Usage::default() });

    assert_eq!(format_tool_calls(&recorder.trajectory()), ["get(1) -> one", "get(2) -> two", "diff({}) -> differ"]);
    let transcript = recorder.transcript();
    assert_eq!((transcript.final_response.as_str(), transcript.iterations), ("They differ", 3));
    assert_eq!(transcript.usage, Usage { input_tokens: 15, reasoning_tokens: 3, cost_usd: 0.5, ..Usage::default() });
}

#[test]
fn chat_messages_preserve_media_malformed_arguments_and_reused_ids() {
    let call = |arguments| json!({"id": "x", "type": "function", "function": {"name": "f", "arguments": arguments}});
    let trajectory = from_chat(&json!([
        {"role": "developer", "content": "Be brief"},
        {"role": "user", "content": [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": "a.PNG?s=1"}}]},
        {"role": "assistant", "content": null, "tool_calls": [call("")]},
        {"role": "assistant", "tool_calls": [call("{\"a\":1}"), call("{oops")]},
        {"role": "tool", "tool_call_id": "x", "content": "first"},
        {"role": "tool", "tool_call_id": "x", "content": {"n": 2}},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "y", "name": "g", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "y", "content": "third"}]},
        {"role": "assistant", "function_call": {"name": "h", "arguments": "{}"}},
        {"role": "function", "name": "h", "content": "fourth"},
        {"role": "tool", "tool_call_id": "unasked", "content": "stray"},
    ]))
    .unwrap();
    let expected =
        ["f({}) -> none", r#"f({"a":1}) -> first"#, r#"f("{oops") -> {"n":2}"#, "g({}) -> third", "h({}) -> fourth"];
    assert_eq!(format_tool_calls(&trajectory), expected);
    assert_eq!(
        json!(trajectory.steps[1].message)[1]["source"],
        json!({"media_type": "image/png", "path": "a.PNG?s=1"})
    );
    assert_eq!((trajectory.steps.len(), &trajectory.steps[6].source), (7, &StepSource::System));

    let error = from_chat(&json!([{"role": "user", "content": ""}, {"content": "?"}])).unwrap_err();
    assert!(error.to_string().starts_with("chat message 2 needs a role"));
}

#[test]
fn unsupported_major_version_is_reported_for_any_structure() {
    for document in [
        r#"{"schema_version": "ATIF-v2.0", "agent": {"name": "a", "version": "1"}, "steps": []}"#,
        r#"{"steps": {"new": "shape"}, "schema_version": "ATIF-v2.0"}"#,
        "{\"schema_version\": \"ATIF-v2.0\", \"event\": 1}\n{\"event\": 2}",
        r#"{"schema_version": "ATIF-v10.1"}"#,
    ] {
        assert!(matches!(Trajectory::from_json(document), Err(TrajectoryError::Version(_))), "{document}");
    }
    let error = Trajectory::from_json(r#"{"schema_version": "ATIF-v1.2", "steps": []}"#).unwrap_err();
    assert!(error.to_string().contains("missing field `agent`"));
    assert!(Trajectory::from_json(&format!("{{\"extra\": {{\"a\": {}", "[".repeat(100_000))).is_err());
}

#[test]
#[ignore = "needs the reference data"]
fn reference_projections() {
    let cases = load_reference_json("protocol/trajectory.json")["cases"].take();
    assert_eq!(cases.as_array().unwrap().len(), 4);
    for case in cases.as_array().unwrap() {
        let read = Trajectory::from_json(&case["trajectory"].to_string());
        assert_eq!(read.is_err(), case["rejects"] == true);
        let Ok(trajectory) = read else { continue };
        assert_eq!(normalize_json(json!(trajectory)), normalize_json(case["trajectory"].clone()));
        let flat = Transcript { trajectory: None, ..Transcript::from_trajectory(trajectory) };
        assert_eq!(flat, serde_json::from_value(case["projection"].clone()).unwrap(), "{}", case["name"]);
    }
}

#[test]
#[ignore = "needs the reference data"]
fn reference_atif_files_parse_losslessly() {
    let terminus = "inspect_scout/terminus_2_hello-world-context-summarization-linear-history.trajectory";
    for (file, steps, calls, tokens) in [
        ("inspect_scout/openhands_hello-world.trajectory", 6, 2, (220, 80)),
        (terminus, 5, 0, (2252, 160)),
        (&format!("{terminus}.cont-1"), 8, 0, (7802, 1030)),
        ("daydream/daydream-review.trajectory", 17, 0, (2_420_534, 8099)),
        ("conformance/minimal-v1.0", 2, 1, (120, 25)),
        ("conformance/multimodal-v1.6", 2, 1, (500, 40)),
        ("conformance/embedded-subagent-v1.7", 2, 1, (0, 0)),
        ("conformance/audio-v1.8", 2, 0, (0, 0)),
    ] {
        let document = load_reference_json(&format!("atif/{file}.json"));
        let trajectory = Trajectory::from_json(&document.to_string()).unwrap();
        assert_eq!(normalize_json(json!(trajectory)), normalize_json(document), "{file}");
        assert_eq!(trajectory.steps.len(), steps, "{file}");
        let Transcript { tool_calls_count, usage, .. } = Transcript::from_trajectory(trajectory);
        assert_eq!((tool_calls_count, (usage.input_tokens, usage.output_tokens)), (calls, tokens), "{file}");
    }
}

#[test]
#[ignore = "needs the reference data"]
fn reference_tau_bench_calls_each_have_their_own_observation() {
    let (conversations, mut total) = (load_reference_json("tau-bench/gpt-4o-airline.json"), 0);
    for conversation in conversations.as_array().unwrap() {
        let trajectory = from_chat(&conversation["traj"]).unwrap();
        let actual: Vec<_> = trajectory.tool_invocations().iter().map(|call| json!([call.name, call.result])).collect();
        let answers = conversation["traj"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
        assert_eq!(actual, answers.map(|answer| json!([answer["name"], answer["content"]])).collect::<Vec<_>>());
        total += actual.len();
    }
    assert_eq!((conversations.as_array().unwrap().len(), total), (200, 1164));
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        ".{0,8}".prop_map(Value::from)
    ];
    leaf.prop_recursive(2, 6, 3, |inner| prop::collection::vec(inner, 0..3).prop_map(Value::from))
}

fn any_step() -> impl Strategy<Value = Value> {
    ("system|user|agent|critic", ".{0,12}", any::<bool>(), any::<u64>(), any_value()).prop_map(|(source, text, media, count, new)| {
        let audio = json!({"type": "audio", "source": {"media_type": "audio/wav", "path": text, "new": new}, "new": new});
        let content = if media { json!([{"type": "text", "text": text}, audio]) } else { json!(text) };
        let result = json!({"content": content, "subagent_trajectory_ref": [{"trajectory_id": "sub", "new": new}], "new": new});
        json!({
            "step_id": count, "source": source, "message": content, "extra": {"own": new}, "new": new,
            "tool_calls": [{"tool_call_id": text, "function_name": text, "arguments": {"a": new}, "new": new}],
            "observation": {"results": [result], "new": new},
            "metrics": {"prompt_tokens": count, "new": new},
        })
    })
}

proptest! {
    #![proptest_config(create_seeded_config(64))]

    #[test]
    fn any_v1_document_round_trips(minor in 0..12, steps in prop::collection::vec(any_step(), 0..4), new in any_value()) {
        let mut document = json!({
            "schema_version": format!("ATIF-v1.{minor}"), "agent": {"name": "a", "version": "1", "new": new},
            "steps": steps, "final_metrics": {"new": new}, "new": new,
        });
        document["subagent_trajectories"] = json!([document]);
        let transcript = Transcript::from_trajectory(Trajectory::from_json(&document.to_string()).unwrap());
        prop_assert_eq!(json!(transcript.trajectory), document);
    }
}
