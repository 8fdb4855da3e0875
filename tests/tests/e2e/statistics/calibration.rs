//! `cargo mira calibrate`.

use std::collections::HashMap;

use mira::RunResult;
use mira_tests::provider::MockProvider;
use serde_json::{Value, json};

use super::{ROWS_FIXTURE, assert_rounded_fields};
use crate::support::{CommandOutput, TestDirectory, get_reference_path};

/// Runs one row for each of `ids` under a judge. `passes` gets the row's id and whether the rubric is `strict`.
fn run_judged_rows(
    ids: impl Iterator<Item = String>,
    passes: impl Fn(&str, bool) -> bool + Send + Sync + 'static,
) -> (TestDirectory, MockProvider) {
    let provider = MockProvider::start(move |request| {
        let body = request.body.to_string();
        let id = body.split("«").nth(1).unwrap().split("»").next().unwrap();
        let score = u8::from(passes(id, request.body_contains("It is strictly right.")));
        request.respond_with_text(&json!({"reason": "As recorded.", "score": score}).to_string())
    });
    let mut directory = TestDirectory::new();
    directory.write(
        "rows.jsonl",
        ids.map(|id| format!("{}\n", json!({"input": format!("«{id}»"), "id": id}))).collect::<String>(),
    );
    directory
        .env("JUDGE_URL", provider.url())
        .env("JUDGE_API_KEY", "made-up-key-0123456789")
        .env("RUBRIC", "It is right.");
    directory.run_fixtures(ROWS_FIXTURE, &["-q"]).assert_exit_code(0);
    (directory, provider)
}

/// Runs 40 rows, of which the even ones deserve to pass. Unless it is strict, the judge also passes 1, 11, 21 and 31.
fn run_lenient_judge() -> (TestDirectory, MockProvider) {
    run_judged_rows((0..40).map(|number| number.to_string()), |id, is_strict| {
        id.parse::<usize>().unwrap() % 2 == 0 || (!is_strict && id.ends_with('1'))
    })
}

fn calibrate(directory: &TestDirectory, labels: &str, args: &[&str]) -> CommandOutput {
    directory.run_mira(&[&["calibrate", "--labels", labels, "--scorer", "judge"], args].concat())
}

/// Writes labels for the rows 0 to 19, as the viewer exports them.
fn write_hashed_labels(directory: &TestDirectory) {
    let report = directory.read_latest_report();
    let run = mira::store::SavedRun::open(mira::store::RunDirectory::new(directory.list_runs().remove(0))).unwrap();
    assert_eq!(report["summary"]["scored"], 40);
    let to_line = |result: RunResult| {
        let (pass, hash) = (result.position.is_multiple_of(2), result.compute_transcript_hash());
        format!(
            "{}\n",
            json!({"case_key": result.case_key(), "trial": 0, "pass": pass, "transcript_hash": hash, "note": "a | b"})
        )
    };
    let results = run.outcome.rows[..20].iter().map(|row| run.read_full_result(row).unwrap());
    directory.write("labels.jsonl", results.map(to_line).collect::<String>());
}

#[test]
fn calibration_reports_agreement_disagreements_and_the_corrected_rate() {
    let (directory, _provider) = run_lenient_judge();
    write_hashed_labels(&directory);
    let report = calibrate(&directory, "labels.jsonl", &["--format", "json", "--min-kappa", "0.8"])
        .assert_exit_code(0)
        .parse_json();
    let matrix = json!({"true_passes": 10, "false_failures": 0, "false_passes": 2, "true_failures": 8});
    assert_eq!(report["confusion_matrix"], matrix);
    assert_rounded_fields(&report, &[("agreement", "0.900"), ("kappa", "0.800")]);
    assert_rounded_fields(&report["judge_pass_rate"], &[("value", "0.600")]);
    assert_rounded_fields(&report["corrected_pass_rate"], &[("value", "0.500")]);
    assert_eq!([0, 1].map(|index| &report["disagreements"][index]["key"]), ["rows/1@sim", "rows/11@sim"]);

    calibrate(&directory, "labels.jsonl", &["--min-kappa", "0.81"]).assert_exit_code(1);
    let markdown = calibrate(&directory, "labels.jsonl", &["--format", "md"]).stdout;
    assert!(markdown.ends_with("| a \\| b |\n"), "{markdown}");
    calibrate(&directory, "labels.jsonl", &["--format", "html"])
        .assert_output_contains(r#""title":"Disagreements (2)""#);
}

#[test]
fn rescoring_judges_only_the_labelled_transcripts() {
    let (mut directory, provider) = run_lenient_judge();
    write_hashed_labels(&directory);
    directory.env("RUBRIC", "It is strictly right.");
    let report =
        calibrate(&directory, "labels.jsonl", &["--rescore", "--format", "json"]).assert_exit_code(0).parse_json();
    assert_rounded_fields(&report, &[("kappa", "1.000")]);
    assert_rounded_fields(&report["previous"], &[("kappa", "0.800")]);
    assert_eq!(provider.requests().len(), 40 + 20);
}

#[test]
fn labels_of_changed_transcripts_are_excluded_and_counted() {
    let (mut directory, _provider) = run_lenient_judge();
    write_hashed_labels(&directory);
    directory.env("SUFFIX", " changed").run_fixtures(ROWS_FIXTURE, &["-q"]).assert_exit_code(0);
    calibrate(&directory, "labels.jsonl", &[])
        .assert_exit_code(5)
        .assert_output_contains("20 of a transcript that has changed");

    let unhashed = [("rows/30@sim", true), ("rows/31@sim#0", false), ("rows/99@sim", true)];
    let unhashed = unhashed.map(|(key, pass)| format!("{}\n", json!({"case_key": key, "pass": pass})));
    directory.write("labels.jsonl", directory.read("labels.jsonl") + &unhashed.concat());
    let report = calibrate(&directory, "labels.jsonl", &["--format", "json"]).assert_exit_code(0).parse_json();
    assert_eq!(report["labels"], json!({"used": 2, "changed": 20, "unmatched": 1, "not_judged": 0}));
    assert_eq!((&report["corrected_pass_rate"], &report["not_corrected"]), (&Value::Null, &json!("too_few_labels")));
}

#[test]
fn spreadsheet_labels_are_read_and_invalid_ones_rejected() {
    let (directory, _provider) = run_lenient_judge();
    directory.write(
        "labels.csv",
        "\u{feff}Review\r\nCase key;Pass;Note;Trial\r\nrows/0@sim;TRUE;;0.0\r\nrows/1@sim; no ;7;\r\nrows/2@sim;;;\r\n",
    );
    let report = calibrate(&directory, "labels.csv", &["--format", "json"]).assert_exit_code(0).parse_json();
    assert_eq!((&report["labels"]["used"], &report["disagreements"][0]["note"]), (&json!(2), &json!("7")));
    directory.write("labels.json", r#"[{"case_key": "rows/0@sim", "pass": true}]"#);
    let report = calibrate(&directory, "labels.json", &["--format", "json"]).assert_exit_code(0).parse_json();
    assert_eq!(report["labels"]["used"], 1);

    for (text, message) in [
        ("case_key,pass\nrows/0@sim,maybe\n", "labels.csv, line 2: `pass` is \"maybe\""),
        ("case_key,pass\nrows/0@sim,1\nrows/0@sim,0\n", "labelled both as a pass and as a failure"),
        ("case_key,pass\n", "has no labels"),
        ("case_key,verdict\nrows/0@sim,1\n", "missing field `pass`"),
    ] {
        directory.write("labels.csv", text);
        calibrate(&directory, "labels.csv", &[]).assert_exit_code(2).assert_output_contains(message);
    }
}

#[test]
#[ignore = "needs the reference data"]
fn reference_llmbar_figures_are_reproduced() {
    let subsets = [
        ("natural", "0.8977"),
        ("neighbor", "0.5474"),
        ("gptinst", "0.6961"),
        ("gptout", "0.4955"),
        ("manual", "0.5217"),
    ];
    let (mut labels, mut choices) = (Vec::new(), HashMap::new());
    for (subset, _) in subsets {
        let text = std::fs::read_to_string(get_reference_path(&format!("llmbar/{subset}.gpt-4.json"))).unwrap();
        for (index, pair) in serde_json::from_str::<Vec<Value>>(&text).unwrap().iter().enumerate() {
            let result = pair["results"].as_array().unwrap().last().unwrap();
            choices.insert(format!("{subset}-{index}"), result["swap = False"]["winner"] == "1");
            labels.push(format!("rows/{subset}-{index}@sim,{}\n", pair["label"] == 1));
        }
    }
    let ids: Vec<_> = choices.keys().cloned().collect();
    let (directory, _provider) = run_judged_rows(ids.into_iter(), move |id, _| choices[id]);
    let calibrate_subset = |prefix: &str| {
        let rows = labels.iter().filter(|row| row.starts_with(&format!("rows/{prefix}")));
        directory.write("labels.csv", format!("case_key,pass\n{}", rows.cloned().collect::<String>()));
        calibrate(&directory, "labels.csv", &["--format", "json"]).assert_exit_code(0).parse_json()
    };
    for (subset, kappa) in subsets {
        assert_rounded_fields(&calibrate_subset(subset), &[("kappa", kappa)]);
    }
    let report = calibrate_subset("");
    let matrix = json!({"true_passes": 175, "false_failures": 31, "false_passes": 41, "true_failures": 172});
    assert_eq!(report["confusion_matrix"], matrix);
    let expected =
        [("agreement", "0.8282"), ("kappa", "0.6565"), ("precision", "0.8102"), ("recall", "0.8495"), ("f1", "0.8294")];
    assert_rounded_fields(&report, &expected);
}
