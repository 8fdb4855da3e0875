//! `cargo mira compare --pairwise`.

use super::scoring::{read_judge_input, write_rows};
use super::*;
use crate::support::get_reference_path;

fn respond_with_winner(request: &MockRequest, winner: &str) -> MockResponse {
    request.respond_with_text(&json!({"reason": "It is better.", "winner": winner}).to_string())
}

/// Starts a judge that prefers the longer response, or the first one if their lengths are equal.
fn start_length_judge() -> MockProvider {
    MockProvider::start(|request| {
        let input = read_judge_input(request);
        let [first, second] = ["output_1", "output_2"].map(|name| input[name]["response"].as_str().unwrap().len());
        respond_with_winner(request, if first >= second { "output_1" } else { "output_2" })
    })
}

/// Saves a run in which B wins once, loses 7 times, and has one inconsistent and one identical pair.
fn create_compared_run(provider: &MockProvider) -> TestDirectory {
    let directory = create_directory_for_provider(provider);
    let pairs = [("a", "bb"), ("a", "b"), ("a", "a")].into_iter().chain([("aa", "b"); 7]);
    write_rows(
        &directory,
        pairs.zip(0..).map(|((a, b), id)| json!({"id": id, "input": id, "output_1": a, "output_2": b})),
    );
    directory.run_fixtures("scoring::compared", &[]).assert_exit_code(0);
    assert!(provider.requests().is_empty());
    directory
}

#[track_caller]
fn compare_pairwise(directory: &TestDirectory, args: &[&str], exit_code: i32) -> Value {
    let command = ["compare", "output_1", "output_2", "--pairwise", "--out", "pairwise.json"];
    directory.run_mira(&[&command, args].concat()).assert_exit_code(exit_code);
    directory.read_json("pairwise.json")
}

fn get_counts(report: &Value) -> [u64; 4] {
    ["wins", "ties", "losses", "orders_agree"].map(|name| report["overall"][name].as_u64().unwrap())
}

#[test]
fn both_orders_are_asked_and_no_verdict_is_paid_for_twice() {
    let provider = start_length_judge();
    let directory = create_compared_run(&provider);
    let stopped = compare_pairwise(&directory, &["--max-cost", "1", "-j", "1"], 5);
    assert_eq!((&stopped["spend_usd"], provider.requests().len()), (&json!(1.0), 4));

    let report = compare_pairwise(&directory, &[], 0);
    assert_eq!((get_counts(&report), provider.requests().len()), ([1, 2, 7, 9], 18));
    assert_eq!(report["spend_usd"], 3.5);
    assert!((report["overall"]["p_value"].as_f64().unwrap() - 18.0 / 256.0).abs() < 1e-12);
    assert!((report["overall"]["win_rate"].as_f64().unwrap() - 0.2).abs() < 1e-12);
    assert_eq!(report["pairs"][1]["choices"], json!(["a", "b"]));
    assert_eq!(compare_pairwise(&directory, &[], 0)["reused"], 10);
    assert_eq!(provider.requests().len(), 18);
}

#[test]
fn verdicts_are_recorded_and_replay_without_a_key() {
    let provider = start_length_judge();
    let mut directory = create_compared_run(&provider);
    assert_eq!(compare_pairwise(&directory, &["--replay"], 5)["unjudged"], 9);
    let recorded = compare_pairwise(&directory, &["--record"], 0);
    directory.env("TEST_API_KEY", "");
    let replayed = compare_pairwise(&directory, &["--replay"], 0);
    assert_eq!((&replayed["pairs"], &replayed["spend_usd"]), (&recorded["pairs"], &json!(0.0)));
    assert_eq!(provider.requests().len(), 18);
    directory.run_fixtures("scoring::compared", &["--replay"]).assert_exit_code(0);
}

#[test]
fn worse_side_fails_the_gate_and_invalid_replies_are_inconclusive() {
    let provider = MockProvider::start(|request| request.respond_with_text("The first, I think."));
    let mut directory = create_compared_run(&provider);
    assert_eq!(compare_pairwise(&directory, &["--fail-if-worse"], 5)["unjudged"], 9);

    let provider = start_length_judge();
    write_rows(&directory, (0..6).map(|id| json!({"input": id, "output_1": "aa", "output_2": "b"})));
    directory.env("TEST_URL", provider.url()).run_fixtures("scoring::compared", &[]).assert_exit_code(0);
    assert_eq!(compare_pairwise(&directory, &["--fail-if-worse"], 1)["overall"]["finding"], "worse");
}

#[test]
fn eval_without_a_pairwise_judge_is_a_usage_error() {
    let directory = TestDirectory::new();
    write_rows(&directory, [json!({"input": "?", "sim": "bug", "expected": "bug"})]);
    directory.run_fixtures("scoring::classified", &[]).assert_exit_code(0);
    directory
        .run_mira(&["compare", "latest", "--pairwise"])
        .assert_exit_code(2)
        .assert_output_contains(".pairwise_judge(");
}

/// The mock judge returns the choices of GPT-4 that LLMBar recorded for each order.
#[test]
#[ignore = "needs the reference data"]
fn reference_llmbar_choices_reproduce_the_published_counts() {
    for (name, pair_count, losses, wins, right_counts) in [
        ("natural", 100, 40, 55, [95, 96]),
        ("neighbor", 134, 67, 58, [104, 107]),
        ("gptinst", 92, 46, 41, [78, 81]),
        ("gptout", 47, 26, 18, [35, 38]),
        ("manual", 46, 17, 21, [35, 39]),
    ] {
        let file = fs::read(get_reference_path(&format!("llmbar/{name}.gpt-4.json"))).unwrap();
        let pairs: Vec<Value> = serde_json::from_slice(&file).unwrap();
        let recorded_pairs = pairs.clone();
        let provider = MockProvider::start(move |request| {
            let input = read_judge_input(request);
            let pair = &recorded_pairs[input["expected"].as_u64().unwrap() as usize];
            let is_swapped = input["output_1"]["response"] != pair["output_1"];
            let result = pair["results"].as_array().unwrap().last().unwrap();
            let winner = &result[if is_swapped { "swap = True" } else { "swap = False" }]["winner"];
            respond_with_winner(request, if (winner == "1") != is_swapped { "output_1" } else { "output_2" })
        });
        let directory = create_directory_for_provider(&provider);
        let to_row = |(index, pair): (usize, &Value)| json!({"id": index, "expected": index, "input": pair["input"], "output_1": pair["output_1"], "output_2": pair["output_2"]});
        write_rows(&directory, pairs.iter().enumerate().map(to_row));
        directory.run_fixtures("scoring::compared", &[]).assert_exit_code(0);
        let report = compare_pairwise(&directory, &[], 0);
        assert_eq!(get_counts(&report), [wins, pair_count - wins - losses, losses, wins + losses], "{name}");
        let count_right = |order: usize| {
            let judged = report["pairs"].as_array().unwrap().iter().zip(&pairs);
            judged.filter(|(judged, pair)| (judged["choices"][order] == "a") == (pair["label"] == 1)).count()
        };
        assert_eq!([0, 1].map(count_right), right_counts, "{name}");
    }
}
