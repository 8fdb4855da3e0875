//! Tests of JSONL and JSON datasets, and of the id and field rules common to all formats.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use mira::{Dataset, DatasetError, Part, Sample};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{assert_contains_all, create_seeded_config, load_from_temp_file};

fn parse_rows(rows: &[&str]) -> Vec<Sample> {
    Dataset::from_jsonl_str(&rows.join("\n")).unwrap().samples
}

fn parse_ids(rows: &[&str]) -> Vec<String> {
    parse_rows(rows).into_iter().map(|sample| sample.id).collect()
}

#[test]
fn bom_crlf_and_blank_lines_are_ignored() {
    let clean = [Sample::new("a", "one"), Sample::new("b", "two")];
    let (a, b) = (r#"{"id": "a", "input": ["one"]}"#, r#"{"ID": "b", "Input": "two", "tags": null}"#);
    for text in [format!("\u{feff}{a}\r\n \r\n{b}\r\n\r\n"), format!("{a}\r{b}"), format!("\n{a}\n\u{feff}{b}")] {
        assert_eq!(load_from_temp_file(&text, Dataset::jsonl).unwrap(), clean, "{text:?}");
    }
    assert_eq!(load_from_temp_file(format!("\u{feff}[\r\n{a},\r\n\r\n{b}]\r\n"), Dataset::json).unwrap(), clean);
    assert!(load_from_temp_file("\n", Dataset::jsonl).unwrap().is_empty());
}

#[test]
fn numbers_are_ids_and_null_is_an_expected_answer() {
    let samples = parse_rows(&[r#"{"id": 7, "input": "a", "expected": null}"#, r#"{"id": 8.0, "input": 12}"#]);
    assert_eq!(samples, [Sample::new("7", "a").expected(Value::Null), Sample::new("8", "12")]);
}

#[test]
fn other_fields_become_metadata() {
    let row = r#"{"id": "a", "input": "x", "expected": 1, "expected2": 2, "uid": 3, "miles": 4, "metadata": {"k": 5}}"#;
    let metadata = json!({"expected2": 2, "uid": 3, "miles": 4, "k": 5});
    assert_eq!(json!(parse_rows(&[row])[0].metadata), metadata);
}

#[test]
fn lone_surrogates_and_nan_are_repaired() {
    let row = r#"{"id": "a", "input": "cut \ud83d", "score": NaN}"#;
    let repaired = [Sample::new("a", "cut \u{fffd}").meta("score", Value::Null)];
    assert_eq!(parse_rows(&[row]), repaired);
    assert_eq!(load_from_temp_file(format!("[{row}]"), Dataset::json).unwrap(), repaired);
}

#[test]
fn generated_ids_depend_only_on_row_content() {
    let (a, b, c) = (r#"{"input": "x", "expected": 1}"#, r#"{"input": "x", "expected": 2}"#, r#"{"input": "y"}"#);
    let (before, after) = (parse_ids(&[a, b]), parse_ids(&[c, b, r#"{ "expected": 1, "input": ["x"], "id": null }"#]));
    assert_eq!(before, [after[2].clone(), after[1].clone()]);
    assert_ne!(before[0], before[1]);
    // Saved runs and recordings are keyed by generated ids, so these must never change.
    assert_eq!(after[0], "row-11edec4fd1ca");
}

#[test]
fn identical_rows_get_unique_ids() {
    let row = r#"{"input": "x"}"#;
    let first = parse_ids(&[row]).remove(0);
    let taken = json!({"id": format!("{first}-2"), "input": "other"}).to_string();
    assert_eq!(parse_ids(&[row, row, &taken]), [first.clone(), format!("{first}-3"), format!("{first}-2")]);
    assert_eq!(BTreeSet::from_iter(parse_ids(&[row; 20_000])).len(), 20_000);
}

#[test]
fn invalid_row_error_includes_file_line_and_cause() {
    let deep = |depth| format!(r#"{{"input": "x", "expected": {}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    assert_eq!(parse_rows(&[&deep(100)]).len(), 1);
    for (row, expected_parts) in [
        (r#"{"id": "7", "input": "y"}"#, &["\"7\" is also on line 1"][..]),
        (r#"{"input": "x", "expectd": 1}"#, &["\"expectd\"", "`expected`", r#""input", "expectd""#]),
        (r#"{"input": "x", "tag": "must-pass"}"#, &["`tags`"]),
        (r#"{"inptu": "x"}"#, &["`input`", "misspelling"]),
        (r#"{"question": "x", "answer": 1}"#, &["no `input`", r#""question", "answer""#, "_with"]),
        ("{}", &["no `input`"]),
        (r#"{"input": "x", "Input": "y"}"#, &["`input` occurs twice"]),
        (r#"{"input": null}"#, &["input is empty"]),
        (r#"{"input": [{"role": "user"}]}"#, &["`input` must be text", "role"]),
        (r#"{"input": "x", "files": ["a"]}"#, &["`files`", "expected a map"]),
        (r#"{"input": "x", "k": 1, "metadata": {"k": 2}}"#, &["\"k\" has two values"]),
        (r#"{"input": "x",}"#, &["not valid JSON at column 15"]),
        ("\"text\"", &["an object with an `input`"]),
        (&deep(101), &["more than 100 deep"]),
        (&deep(100_000), &["more than 100 deep"]),
    ] {
        let first = r#"{"id": 7, "input": "x"}"#;
        for result in [
            load_from_temp_file(format!("{first}\r\n\r\n{row}\r\n"), Dataset::jsonl),
            load_from_temp_file(format!("[{first},\n\n{row}]"), Dataset::json),
        ] {
            let error = result.unwrap_err();
            assert_contains_all(&error, &["rows, line 3: "]);
            assert_contains_all(&error, expected_parts);
        }
    }
}

#[test]
fn wrong_format_or_encoding_is_reported() {
    assert_contains_all(
        load_from_temp_file("[\n{\"input\": \"x\"}\n]", Dataset::jsonl).unwrap_err(),
        &["`Dataset::json`"],
    );
    assert_contains_all(
        load_from_temp_file("{\"input\": \"x\"}\n{}", Dataset::json).unwrap_err(),
        &["`Dataset::jsonl`"],
    );
    assert_contains_all(
        load_from_temp_file(b"\n{\"input\": \"caf\xe9\"}", Dataset::jsonl).unwrap_err(),
        &["line 2", "UTF-8"],
    );
}

#[test]
fn missing_file_error_includes_absolute_path() {
    let error = Dataset::jsonl("data/absent.jsonl").unwrap_err();
    let absolute_path = std::env::current_dir().unwrap().join("data").join("absent.jsonl");
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert_contains_all(&error, &[absolute_path.to_str().unwrap()]);
    let typed = error.downcast::<DatasetError>().unwrap();
    assert_eq!((typed.path(), typed.line()), (Some(&*absolute_path), None));
}

#[cfg(unix)]
#[test]
fn oversized_file_is_rejected_before_reading() {
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len(3 << 30).unwrap();
    assert_contains_all(Dataset::json(sparse.path()).unwrap_err(), &["2 GiB"]);
}

#[test]
fn rows_deserialize_into_custom_type() {
    #[derive(Deserialize)]
    struct Problem {
        question: String,
        answer: u32,
    }
    let sample = |row: Problem| Sample::new("", row.question).expected(row.answer);
    let row = r#"{"question": "6 × 7?", "answer": 42}"#;
    let native = parse_rows(&[r#"{"input": "6 × 7?", "expected": 42}"#]);
    assert_eq!(load_from_temp_file(row, |path| Dataset::jsonl_with(path, sample)).unwrap(), native);
    assert_eq!(load_from_temp_file(format!("[{row}]"), |path| Dataset::json_with(path, sample)).unwrap(), native);
    let error =
        load_from_temp_file(format!("{row}\n{{\"question\": \"?\"}}"), |path| Dataset::jsonl_with(path, sample));
    assert_contains_all(error.unwrap_err(), &["line 2", "missing field `answer`"]);
}

fn any_samples() -> impl Strategy<Value = Vec<Sample>> {
    let text = || "(?s).{0,12}";
    let value = || prop_oneof![Just(Value::Null), any::<f64>().prop_map(Value::from), text().prop_map(Value::from)];
    let named = (btree_map(text(), text(), 0..2), btree_map(text(), value(), 0..3));
    let fields =
        (vec(text(), 1..3), vec(text().prop_map(Part::text), 0..2), prop::option::of(value()), vec(text(), 0..2));
    btree_map("(?s).{1,12}", (fields, named), 0..5).prop_map(|rows| {
        let rows = rows.into_iter();
        rows.map(|(id, ((input, attachments, expected, tags), (files, metadata)))| Sample {
            workspace: Default::default(),
            id,
            input,
            attachments,
            expected,
            files,
            tags,
            metadata,
        })
        .collect()
    })
}

proptest! {
    #![proptest_config(create_seeded_config(64))]

    #[test]
    fn samples_round_trip(samples in any_samples()) {
        let jsonl: String = samples.iter().map(|sample| json!(sample).to_string() + "\n").collect();
        prop_assert_eq!(&Dataset::from_jsonl_str(&jsonl).unwrap().samples, &samples);
        prop_assert_eq!(load_from_temp_file(serde_json::to_vec_pretty(&samples).unwrap(), Dataset::json).unwrap(), samples);
    }
}

#[test]
fn large_integers_preserve_all_digits() {
    let row = |digits: &str| format!(r#"{{"id": {digits}, "input": "?", "expected": -{digits}}}"#);
    let (long, next) = ("265252859812191058636308480000000", "265252859812191058636308480000001");
    let samples = Dataset::from_jsonl_str(&[row(long), row(next)].join("\n")).unwrap().samples;
    assert_eq!((samples[1].id.as_str(), samples[1].expected_str()), (next, Some(&*format!("-{next}"))));
}
