//! Runs the protocol's scorer test vectors, which every implementation must pass.

use std::collections::BTreeSet;

use mira::scorer::*;
use mira::{Sample, Transcript};
use serde_json::Value;

use crate::support::{get_reference_path, score_sample};

fn build_scorer(spec: &Value) -> Box<dyn Scorer> {
    let text = |field: &str| spec[field].as_str().unwrap();
    let integer = |field: &str| spec[field].as_u64().unwrap();
    let float = |field: &str| spec[field].as_f64().unwrap();
    let list = |field: &str| spec[field].as_array().unwrap().iter();
    match text("kind") {
        "succeeded" => succeeded(),
        "non_empty" => non_empty(),
        "contains" => contains(text("needle")),
        "not_contains" => not_contains(text("needle")),
        "equals" => equals(text("expected")),
        "regex" => regex(text("pattern")),
        "matches_expected" => matches_expected(),
        "json_valid" => json_valid(),
        "json_field_equals" => json_field_equals(text("key"), text("value")),
        "produced_modality" => produced_modality(text("modality")),
        "tool_called" => tool_called(text("tool")),
        "tool_not_called" => tool_not_called(text("tool")),
        "tool_calls_within" => tool_calls_within(integer("max") as usize),
        "tools_used_exactly" => tools_used_exactly(list("tools").map(|tool| tool.as_str().unwrap())),
        "tool_called_before" => tool_called_before(text("first"), text("second")),
        "tool_called_with" => tool_called_with(text("tool"), text("pointer"), spec["expected"].clone()),
        "tool_arg_matches" => tool_arg_matches(text("tool"), text("pointer"), text("pattern")),
        "observation_contains" => observation_contains(text("tool"), text("needle")),
        "steps_within" => steps_within(integer("max") as usize),
        "tokens_within" => tokens_within(integer("max")),
        "output_tokens_within" => output_tokens_within(integer("max")),
        "cost_within" => cost_within(float("max_usd")),
        "turns_within" => turns_within(integer("max") as usize),
        "latency_within" => latency_within(integer("max_ms")),
        "ttft_within" => ttft_within(integer("max_ms")),
        "metric_within" => metric_within(text("name"), float("max")),
        "metric_at_least" => metric_at_least(text("name"), float("min")),
        "file_exists" => file_exists(text("path")),
        "file_contains" => file_contains(text("path"), text("needle")),
        "all_of" => all_of(text("name"), list("of").map(build_scorer).collect()),
        "any_of" => any_of(text("name"), list("of").map(build_scorer).collect()),
        "not" => not(build_scorer(&spec["of"])),
        other => panic!("no scorer of the kind {other}"),
    }
}

#[test]
#[ignore = "needs MIRA_REFERENCE_DATA"]
fn reference_scorer_vectors_all_pass() {
    let file: Value =
        serde_json::from_slice(&std::fs::read(get_reference_path("protocol/scorers.json")).unwrap()).unwrap();
    let vectors = file["cases"].as_array().unwrap();
    for vector in vectors {
        let transcript = file["transcripts"][vector["transcript"].as_str().unwrap()].clone();
        let transcript: Transcript = serde_json::from_value(transcript).unwrap();
        let sample = Sample { expected: vector["sample"].get("expected").cloned(), ..Sample::new("s", "?") };
        let scorer = build_scorer(&vector["scorer"]);
        scorer.check().unwrap();
        let (score, expected) = (score_sample(&*scorer, &sample, &transcript), &vector["expect"]);
        assert!(expected["pass"] == score.pass && expected["na"] == score.na, "{vector}: {score:?}");
        assert!((score.value - expected["value"].as_f64().unwrap()).abs() < 1e-9, "{vector}: {score:?}");
    }
    let kinds: BTreeSet<_> = vectors.iter().map(|vector| vector["scorer"]["kind"].as_str()).collect();
    assert_eq!((vectors.len(), kinds.len()), (77, 32));
}
