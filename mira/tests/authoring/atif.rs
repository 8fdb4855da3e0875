//! Tests of ATIF v2 documents, and of v1 documents that continue in other files.

use mira::trajectory::{StopReason, TrajectoryError};
use mira::{CliSubject, Sample, Trajectory, Transcript, TranscriptSource};
use serde_json::{Value, json};

use crate::programs::run_subject;
use crate::support::get_reference_path;

fn format_document(document_type: &str, records: impl IntoIterator<Item = Value>) -> String {
    let meta = json!({"type": "meta", "meta": {"schema_version": "ATIF-v2.0", "document_type": document_type}});
    [meta].into_iter().chain(records).map(|record| format!("{record}\r\n")).collect()
}

/// Summarizes what scorers read from `trajectory` and its subagents.
fn summarize_trajectory(trajectory: &Trajectory) -> Value {
    let steps = trajectory.steps.iter().map(|step| {
        let calls =
            step.tool_invocations().into_iter().map(|it| json!([it.name, it.arguments, it.result.map(|it| it.text())]));
        json!([step.source, step.message.text(), step.reasoning_content, calls.collect::<Value>()])
    });
    let (usage, subagents) = (trajectory.usage(), trajectory.subagent_trajectories.iter().map(summarize_trajectory));
    json!({"steps": steps.collect::<Value>(), "tokens": [usage.input_tokens, usage.output_tokens], "subagents": subagents.collect::<Value>()})
}

/// Builds an event stream with fragments, a duplicate, a late result, late metrics and a subagent.
fn build_event_document() -> String {
    let build_text = |text: &str| json!({"step": {"source": "agent", "content": [{"text": text}]}});
    let events = [
        ("root", "1", json!({"trajectory": {"agent": {"name": "a"}}})),
        ("root", "2", json!({"step": {"source": "user", "content": [{"text": "Count."}]}})),
        ("root", "3", json!({"step": {"source": "agent", "content": [{"reasoning": {"text": "Hm"}}]}})),
        ("root", "4", build_text("Let me ")),
        ("root", "4", build_text("Let me ")),
        ("root", "5", build_text("ask.")),
        ("root", "6", json!({"action": {"action_id": "c1", "name": "Task", "arguments": {"n": 1}}})),
        (
            "child",
            "1",
            json!({"trajectory": {"agent": {"name": "b"}, "parent_trajectory_id": "root", "parent_reason": "subagent", "parent_action_id": "c1"}}),
        ),
        ("child", "2", json!({"action": {"action_id": "c1", "name": "ls"}})),
        ("root", "7", json!({"action": {"action_id": "c1", "output": [{"text": "21"}]}})),
        ("root", "8", json!({"step": {"source": "agent", "metrics": {"input_tokens": 10, "output_tokens": 5}}})),
        ("root", "9", build_text("There are 2")),
        ("root", "10", json!({"step": {"source": "agent", "stop_reason": "max_tokens"}})),
    ];
    let records = events.map(|(trajectory_id, event_id, mut event)| {
        (event["event_id"], event["timestamp"]) = (event_id.into(), "2026-01-01T00:00:00Z".into());
        json!({"type": "event", "trajectory_id": trajectory_id, "event": event})
    });
    format_document("events", records)
}

#[test]
fn v2_events_are_consolidated_into_steps() {
    let trajectory = Trajectory::from_json(&format!("\u{feff}{}", build_event_document())).unwrap();
    let expected = json!({
        "steps": [
            ["user", "Count.", null, []],
            ["agent", "Let me ask.", "Hm", [["Task", {"n": 1}, "21"]]],
            ["agent", "There are 2", null, []],
        ],
        "tokens": [10, 5],
        "subagents": [{"steps": [["agent", "", null, [["ls", {}, null]]]], "tokens": [0, 0], "subagents": []}],
    });
    assert_eq!(summarize_trajectory(&trajectory), expected);
    assert_eq!(trajectory.steps[1].results()[0].subagent_trajectory_ref[0].trajectory_id.as_deref(), Some("child"));
    assert_eq!(trajectory.steps[2].stop_reason(), Some(StopReason::MaxTokens));
}

#[test]
fn invalid_v2_document_names_the_cause() {
    let build_header = |id: &str, parent: Option<&str>| json!({"type": "trajectory", "trajectory_id": id, "trajectory": {"parent_trajectory_id": parent}});
    let read = |records: Vec<Value>| Trajectory::from_json(&format_document("trajectories", records)).unwrap_err();
    assert!(matches!(read(vec![]), TrajectoryError::RootCount(0)));
    assert!(matches!(read(vec![build_header("a", None), build_header("b", None)]), TrajectoryError::RootCount(2)));
    assert!(matches!(read(vec![build_header("a", Some("a"))]), TrajectoryError::Lineage(_)));
    assert!(matches!(read(vec![json!({"type": "step"})]), TrajectoryError::Record { line: 2, .. }));
    let future = format_document("events", []).replace("v2.0", "v3.0");
    assert!(matches!(Trajectory::from_json(&future), Err(TrajectoryError::Version(_))));
}

#[test]
fn v2_document_with_any_field_replaced_does_not_panic() {
    let records: Vec<Value> = build_event_document().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let fields = [
        "",
        "/event",
        "/event/step",
        "/event/action",
        "/event/trajectory",
        "/event/step/content",
        "/event/step/source",
    ];
    let mut readable_count = 0;
    for (index, field) in (1..records.len()).flat_map(|index| fields.map(|field| (index, field))) {
        for replacement in [json!(null), json!(1), json!([1]), json!({"actions": 1, "content": 1, "source": "agent"})] {
            let mut records = records.clone();
            records[index].pointer_mut(field).into_iter().for_each(|value| *value = replacement.clone());
            readable_count += usize::from(Trajectory::from_json(&format_document("events", records)).is_ok());
        }
    }
    assert!(readable_count > 0);
}

fn run_atif_command(arguments: &[&str], input: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let output = std::process::Command::new("atif").args(arguments).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs the reference data and the atif command"]
fn reference_implementation_agrees_on_v2_documents() {
    let summarize = |json: &str| summarize_trajectory(&Trajectory::from_json(json).unwrap());
    let events = build_event_document();
    assert_eq!(summarize(&run_atif_command(&["consolidate"], &events)), summarize(&events));
    for name in [
        "inspect_scout/openhands_hello-world.trajectory",
        "conformance/multimodal-v1.6",
        "conformance/embedded-subagent-v1.7",
    ] {
        let original = std::fs::read_to_string(get_reference_path(&format!("atif/{name}.json"))).unwrap();
        assert_eq!(summarize(&run_atif_command(&["migrate", "--to", "v2"], &original)), summarize(&original), "{name}");
    }
}

async fn read_continued_files(reference: &str, second_total: u64) -> Transcript {
    let build_document = |steps: Value, total: u64, reference: Option<&str>| {
        json!({
            "schema_version": "ATIF-v1.7", "agent": {"name": "a", "version": "1"}, "steps": steps,
            "final_metrics": {"total_prompt_tokens": total}, "continued_trajectory_ref": reference,
        })
    };
    let build_step = |tool: &str, is_copied: bool| {
        json!({
            "step_id": 1, "source": "agent", "message": tool, "is_copied_context": is_copied, "metrics": {"prompt_tokens": 10},
            "tool_calls": [{"tool_call_id": "1", "function_name": tool}],
        })
    };
    let first = build_document(json!([build_step("ls", false)]), 10, Some(reference));
    let second = build_document(json!([build_step("ls", true), build_step("rm", false)]), second_total, None);
    let sample = Sample::new("s", "").file("logs/1.json", first.to_string()).file("logs/2.json", second.to_string());
    run_subject(CliSubject::new("true").transcript(TranscriptSource::AtifFile("logs/1.json".into())), sample).await
}

#[tokio::test]
async fn continuation_is_appended_with_cumulative_or_separate_totals() {
    for second_total in [10, 20] {
        let transcript = read_continued_files("2.json", second_total).await;
        assert_eq!((transcript.error, transcript.usage.input_tokens), (None, 20));
        assert_eq!((transcript.tool_calls, transcript.final_response), (vec!["ls".into(), "rm".into()], "rm".into()));
    }
    for reference in ["missing.json", "../logs/2.json", "1.json"] {
        let error = read_continued_files(reference, 10).await.error.unwrap();
        assert!(error.contains(&format!("cannot read the continued_trajectory_ref {reference:?}")), "{error}");
    }
}
