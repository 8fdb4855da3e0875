//! Per-sample rubrics, groundedness, embedding similarity and the classification report.

use mira::Verdict;

use super::*;

const PASSING_REPLY: &str = r#"{"reason": "Right.", "score": 1}"#;

pub(super) fn write_rows(directory: &TestDirectory, rows: impl IntoIterator<Item = Value>) {
    directory.write("rows.jsonl", rows.into_iter().map(|row| format!("{row}\n")).collect::<String>());
}

/// Returns the JSON that a Chat Completions `request` asks the judge to grade.
pub(super) fn read_judge_input(request: &MockRequest) -> Value {
    let content = &request.body["messages"][1]["content"];
    serde_json::from_str(content.as_str().or(content[0]["text"].as_str()).unwrap()).unwrap()
}

#[test]
fn rubric_is_filled_from_the_row_and_keeps_literal_braces() {
    let provider = MockProvider::start(|request| request.respond_with_text(PASSING_REPLY));
    let mut directory = create_directory_for_provider(&provider);
    write_rows(&directory, [json!({"input": "Hi", "sim": "Hello", "Rubric": "It greets {input}."})]);
    directory.env("TEST_RUBRIC", r#"{rubric} Not {"a": 1}, `{name}` or \boxed{rubric2}."#);
    directory.run_fixtures("scoring::rubric", &[]).assert_exit_code(0);
    let system_prompt = provider.requests()[0].body["messages"][0]["content"].to_string();
    let criterion = system_prompt.split(r"\n").nth(3).unwrap();
    assert_eq!(criterion, r#"It greets {input}. Not {\"a\": 1}, `{name}` or \\boxed{rubric2}."#);

    directory
        .env("TEST_RUBRIC", "{criteria}")
        .run_fixtures("scoring::rubric", &[])
        .assert_output_contains("rows.jsonl, line 1");
    assert_eq!(provider.requests().len(), 1);
}

#[test]
fn paid_subject_is_not_started_without_the_judge_key_and_resumes_with_it() {
    let provider =
        MockProvider::start(|request| request.respond_with_text(if request.index == 0 { "Hi" } else { PASSING_REPLY }));
    let mut directory = create_directory_for_provider(&provider);
    directory.run_fixtures("scoring::paid_subject", &["--min-pass-rate", "0.9"]).assert_exit_code(5);
    directory
        .run_fixtures("scoring::paid_subject", &[])
        .assert_exit_code(0)
        .assert_output_contains("set JUDGE_API_KEY");
    assert_eq!((read_first_result(&directory).verdict(), provider.requests().len()), (Verdict::Skip, 0));

    directory.env("JUDGE_API_KEY", REAL_KEY).run_mira(&["run", "--resume", "latest"]).assert_exit_code(0);
    assert_eq!((read_first_result(&directory).verdict(), provider.requests().len()), (Verdict::Pass, 2));
}

#[test]
fn groundedness_is_the_fraction_of_supported_claims() {
    let provider = MockProvider::start(|request| {
        let input = read_judge_input(request);
        let claims = input["response"].as_str().unwrap().split_inclusive('.').filter(|claim| claim.ends_with('.'));
        let is_supported = |claim: &str| input["sources"][0].as_str().unwrap().contains(claim.trim());
        let claims: Value =
            claims.map(|claim| json!({"claim": claim.trim(), "supported": is_supported(claim)})).collect();
        request.respond_with_text(&json!({"claims": claims}).to_string())
    });
    let directory = create_directory_for_provider(&provider);
    let rows = [
        ("It is red.", "It is red."),
        ("It is red. It is free.", "It is red."),
        ("Hello", "It is red."),
        ("It is red.", ""),
    ];
    write_rows(
        &directory,
        rows.iter()
            .zip(0..)
            .map(|((response, context), id)| json!({"id": id, "input": "?", "sim": response, "context": context})),
    );
    directory.run_fixtures("scoring::grounded", &[]).assert_exit_code(1);
    let results = read_results(&directory);
    let outcomes: Vec<_> = results.iter().map(|result| (result.verdict(), result.scores[0].value)).collect();
    assert_eq!(outcomes, [(Verdict::Pass, 1.0), (Verdict::Fail, 0.5), (Verdict::Na, 0.0), (Verdict::Fail, 0.0)]);
    assert_eq!(results[1].scores[0].reason, "1 of 2 claims are supported\nnot supported: It is free.");
    assert_eq!(provider.requests().len(), 3);
}

#[test]
fn embedding_similarity_is_recorded_and_replayed() {
    let openai = json!({
        "data": [{"index": 1, "embedding": [4, 3]}, {"index": 0, "embedding": [1, 0]}],
        "model": "judge",
        "usage": {"prompt_tokens": 100, "total_tokens": 100},
    });
    let gemini = json!({"embeddings": [{"values": [1, 0]}, {"values": [4, 3]}]});
    for (name, path, body) in
        [("openai", "/embeddings", openai), ("gemini", "/v1beta/models/judge:batchEmbedContents", gemini)]
    {
        let provider = MockProvider::start(move |_| MockResponse::json(200, &body));
        let mut directory = create_directory_for_provider(&provider);
        write_rows(&directory, [json!({"input": "?", "sim": "a kitten", "expected": "a cat"})]);
        directory.env("TEST_PROVIDER", name).run_fixtures("scoring::similar", &["--record"]).assert_exit_code(0);
        if name == "openai" {
            assert_eq!(read_first_result(&directory).judge_cost_usd(), 0.2);
        }
        directory.env("TEST_API_KEY", "").run_fixtures("scoring::similar", &["--replay"]).assert_exit_code(0);
        assert_eq!(read_first_result(&directory).scores[0].value, 0.8);
        assert_eq!(provider.requests().iter().map(|request| &request.path).collect::<Vec<_>>(), [path]);
    }
}

#[test]
fn classification_figures_are_reported_and_gated() {
    let directory = TestDirectory::new();
    let rows = [("bug", "bug"), ("bug", "Label: bug"), ("bug", "billing"), ("billing", "billing"), ("billing", "?")];
    write_rows(
        &directory,
        rows.map(|(expected, response)| json!({"input": "?", "sim": response, "expected": expected})),
    );
    let run = |rule| {
        directory.run_fixtures("scoring::classified", &["--min-pass-rate", "0", "--gate", rule, "--out", "report.json"])
    };
    run("recall(bug) >= 0.7").assert_exit_code(1);
    let output = run("precision(bug) >= 1").assert_exit_code(0);
    let lines = output.stdout.lines().skip_while(|line| !line.starts_with("── classification"));
    let lines: Vec<_> = lines.take(5).map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        lines,
        [
            "── classification in classified@sim ──",
            "Accuracy 60.0%, macro F1 0.650, on 5 trials.",
            "class precision recall F1 trials predicted as",
            "billing 0.500 0.500 0.500 2 billing 1, no class 1",
            "bug 1.000 0.667 0.800 3 bug 2, billing 1",
        ]
    );
    let report = directory.read_json("report.json");
    assert_eq!(
        report["classification"][0]["classes"]["billing"],
        json!({"precision": 0.5, "recall": 0.5, "f1": 0.5, "support": 2, "predictions": {"billing": 1}, "unclassified": 1})
    );
}
