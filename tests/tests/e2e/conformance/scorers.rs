//! Checks scorers and trajectory projection against the same test vectors in every language.

use serde_json::{Value, json};

use super::session::{
    StudySession, assert_contains_all, assert_json_contains, build_case_params, merge_objects, read_json,
};
use super::{Language, create_test_directory};
use crate::support::{get_reference_path, get_repository_root};

in_each_language! {
    #[ignore = "needs the reference data"] reference_scorer_vectors_match,
    #[ignore = "needs the reference data"] reference_projections_match,
    edge_case_vectors_match,
    invalid_scorer_is_a_load_error,
    missing_expected_field_is_a_load_error,
    trial_passes_only_with_passing_score_and_no_failure_or_outage,
}
in_each_sdk!(scorer_names_match_rust);

/// Converts the named scorer parameters in `spec` to the positional arguments that the studies take.
fn convert_to_positional(spec: &Value) -> Value {
    const PARAMETER_ORDER: &str = "tool tools first second path key name pointer needle pattern expected value modality \
                         max max_usd max_ms min";
    match &spec["of"] {
        Value::Array(members) => {
            merge_objects(spec.clone(), json!({"of": members.iter().map(convert_to_positional).collect::<Value>()}))
        }
        Value::Object(_) => merge_objects(spec.clone(), json!({"of": convert_to_positional(&spec["of"])})),
        _ => {
            let arguments: Vec<_> = PARAMETER_ORDER.split_whitespace().filter_map(|name| spec.get(name)).collect();
            json!({"kind": spec["kind"], "arguments": arguments})
        }
    }
}

/// Starts a study of one eval with `scorers` and `samples`. Returns the session and the eval's listing.
fn start_scoring_study(language: Language, scorers: &[&Value], samples: &[Value]) -> (StudySession, Value) {
    let directory = create_test_directory("plan.json");
    let scorers: Vec<_> = scorers.iter().copied().map(convert_to_positional).collect();
    directory.write("plan.json", json!({"scorers": scorers, "samples": samples}).to_string());
    let mut study = StudySession::start(language, &directory, "scored");
    let eval = study.get_first_eval();
    (study, eval)
}

fn check_vectors(language: Language, vectors: &Value) -> Value {
    let cases = vectors["cases"].as_array().unwrap();
    let scorers: Vec<_> = cases.iter().map(|vector| &vector["scorer"]).collect();
    let samples: Vec<_> = cases.iter().map(|vector| vector.get("sample").cloned().unwrap_or(json!({}))).collect();
    let (mut study, mut eval) = start_scoring_study(language, &scorers, &samples);
    for (index, vector) in cases.iter().enumerate() {
        let transcript = &vectors["transcripts"][vector["transcript"].as_str().unwrap()];
        let result =
            study.call("score", merge_objects(build_case_params("scored", index), json!({"transcript": transcript})));
        let named = |score: &Value| merge_objects(score.clone(), json!({"vector": vector["name"]}));
        assert_json_contains(&named(&result["scores"][index]), named(&vector["expect"]));
    }
    eval["scorers"].take()
}

fn reference_scorer_vectors_match(language: Language) {
    check_vectors(language, &read_json(get_reference_path("protocol/scorers.json")));
}

fn read_edge_vectors() -> Value {
    read_json(get_repository_root().join("sdks/conformance/vectors.json"))
}

fn edge_case_vectors_match(language: Language) {
    check_vectors(language, &read_edge_vectors());
}

fn scorer_names_match_rust(language: Language) {
    let vectors = read_edge_vectors();
    let scorers: Vec<_> = vectors["cases"].as_array().unwrap().iter().map(|vector| &vector["scorer"]).collect();
    let names = |language| {
        start_scoring_study(language, &scorers, &[json!({"expected": 1})]).1["scorers"].as_array().unwrap().clone()
    };
    assert_eq!(names(language).len(), scorers.len());
    names(language).iter().zip(names(Language::Rust)).for_each(|(sdk_name, rust)| assert_eq!(*sdk_name, rust));
}

fn invalid_scorer_is_a_load_error(language: Language) {
    for (scorer, name) in [
        (json!({"kind": "not", "of": {"kind": "regex", "pattern": "("}}), "regex"),
        (json!({"kind": "tool_called_with", "tool": "a", "pointer": "path", "expected": 1}), "tool_called_with"),
        (json!({"kind": "all_of", "name": "none", "of": []}), "all_of"),
    ] {
        assert_contains_all(
            &start_scoring_study(language, &[&scorer], &[json!({})]).1["error"],
            &[name, "cannot work"],
        );
    }
}

fn missing_expected_field_is_a_load_error(language: Language) {
    let scorer = json!({"kind": "not", "of": {"kind": "matches_expected"}});
    let eval = start_scoring_study(language, &[&scorer], &[json!({})]).1;
    assert_contains_all(&eval["error"], &["no sample has an `expected` field (the fields are \"input\")"]);
}

fn trial_passes_only_with_passing_score_and_no_failure_or_outage(language: Language) {
    for (kinds, passed, aggregate) in [
        (["half", "succeeded", "na"], true, 0.75),
        (["na", "na", "na"], false, 0.0),
        (["succeeded", "outage", "na"], false, 1.0),
        (["nan", "raises", "succeeded"], false, 1.0 / 3.0),
    ] {
        let scorers = kinds.map(|kind| json!({"kind": kind}));
        let result = start_scoring_study(language, &scorers.each_ref(), &[json!({})])
            .0
            .call("run", build_case_params("scored", 0));
        let scores = kinds.map(|kind| json!({"scorer": kind}));
        let transcript = json!({"final_response": "42"});
        assert_json_contains(
            &result,
            json!({"passed": passed, "aggregate": aggregate, "scores": scores, "transcript": transcript}),
        );
    }
}

fn reference_projections_match(language: Language) {
    let directory = create_test_directory("trajectory.json");
    let mut study = StudySession::start(language, &directory, "projected");
    for vector in read_json(get_reference_path("protocol/trajectory.json"))["cases"].as_array().unwrap() {
        directory.write("trajectory.json", vector["trajectory"].to_string());
        let transcript = &study.call("execute", build_case_params("projected", "one"))["transcript"];
        if vector["rejects"] == true {
            assert_contains_all(&transcript["error"], &["ATIF-v2.0"]);
        } else {
            assert_json_contains(
                transcript,
                merge_objects(vector["projection"].clone(), json!({"trajectory": vector["trajectory"]})),
            );
        }
    }
}
