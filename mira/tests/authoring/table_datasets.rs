//! Tests of CSV and TSV datasets, including handwritten files and spreadsheet exports.

use std::collections::BTreeMap;

use mira::{Dataset, Sample};
use proptest::collection::vec;
use proptest::prelude::*;
use serde::Deserialize;

use crate::support::{assert_contains_all, create_seeded_config, load_from_temp_file};

const CANONICAL_CSV: &str =
    "id,input,expected,topic\na,\"Say \"\"hi\"\",\ntwice; please\",hi hi,talk\nb,2 + 2?,,sums\n";

fn parse_csv(text: &str) -> Vec<Sample> {
    load_from_temp_file(text, Dataset::csv).unwrap_or_else(|error| panic!("{text:?}: {error}"))
}

#[test]
fn csv_dialects_parse_to_the_same_samples() {
    let expected_samples = [
        Sample::new("a", "Say \"hi\",\ntwice; please").expected("hi hi").meta("topic", "talk"),
        Sample::new("b", "2 + 2?").meta("topic", "sums"),
    ];
    let separated = |delimiter: &str| CANONICAL_CSV.replace(',', delimiter).replace(&format!("{delimiter}\n"), ",\n");
    for text in [
        CANONICAL_CSV.to_owned(),
        separated(";"),
        separated("\t"),
        separated("|"),
        format!("\u{feff}{}", CANONICAL_CSV.replace('\n', "\r\n")),
        CANONICAL_CSV.replace('\n', "\r"),
        CANONICAL_CSV.replace("\nb", "\n\n,,,\n , ,\nb") + ",,,\n\n",
        CANONICAL_CSV.replace("id,input,expected,topic", " ID, Input ,EXPECTED ,topic "),
        CANONICAL_CSV.replace("\nb", "\nid,input,expected,topic\nb"),
        format!("Tasks, as of May\n\n{CANONICAL_CSV}"),
        format!("Tasks;;;\n;;;\n{}", separated(";")),
        format!("sep=;\n{}", separated(";")),
        CANONICAL_CSV.replace("topic", "topic,,").replace("talk", "talk,,").replace("sums", "sums,,"),
        CANONICAL_CSV.replace("id,", ",id,").replace("\na,", "\n0,a,").replace("\nb,", "\n1,b,"),
    ] {
        assert_eq!(parse_csv(&text), expected_samples, "{text:?}");
    }
    assert!(parse_csv("").is_empty() && parse_csv(",,\n").is_empty() && parse_csv("id,input\n").is_empty());
}

#[test]
fn cell_whitespace_is_trimmed_only_if_header_is_padded() {
    assert_eq!(parse_csv("id,input\n a,  indented\n"), [Sample::new("a", "  indented")]);
    assert_eq!(parse_csv("id, input\na, spaced \n"), [Sample::new("a", "spaced")]);
}

#[test]
fn cells_can_contain_tags_and_json() {
    let text = "id\tinput\ttags\tfiles\tmetadata\n007\t[1]\ta, b\t{\"f\": \"x\"}\t{\"n\": 1}\nb\tx\t[\"c,d\"]\t\t\n";
    let samples =
        [Sample::new("007", "[1]").tag("a").tag("b").file("f", "x").meta("n", 1), Sample::new("b", "x").tag("c,d")];
    assert_eq!(parse_csv(text), samples);
}

#[test]
fn table_inside_a_cell_is_not_detected_as_header() {
    let prompt = "Fill in:\n| id | input | expected |\n| 1 | 2 | |";
    assert_eq!(parse_csv(&format!("id,input\na,\"{prompt}\"\n")), [Sample::new("a", prompt)]);
}

#[test]
fn single_column_table_is_parsed() {
    let jsonl_samples = Dataset::from_jsonl_str(r#"{"input": "Hello, world"}"#).unwrap().samples;
    assert_eq!(load_from_temp_file("input\nHello, world\n", Dataset::tsv).unwrap(), jsonl_samples);
    assert_eq!(parse_csv("input\n\"Hello, world\""), jsonl_samples);
}

#[test]
fn ambiguous_input_is_rejected_with_line_number() {
    for (text, expected_parts) in [
        ("id,question\n1,x\n", &["line 1", "no `input`", r#""id", "question""#][..]),
        ("question;answer\nx;y\n", &["line 1", r#""question", "answer""#]),
        ("Title\n\ninput,expectd\nx,y\n", &["line 3", "expectd", "`expected`"]),
        ("question,kind\nx,output\ny,input\nz,output\n", &["line 1", r#""question", "kind""#]),
        ("input,Input\nx,y\n", &["line 1", "twice"]),
        ("id,input,expected\na,\"x\ny\",1\n\nb,short\n", &["line 5", "3 cells", r#"has 2 ("b", "short")"#]),
        ("input,expected\nHello, world,\n", &["line 2", "put quotes around"]),
        ("input\nHello, world\n", &["line 2", "put quotes around"]),
        ("id,input\na,\"never closed\nb,swallowed\n", &["line 2", "quotes of cell 2"]),
        ("id,input\na,\"never closed\nb,\"swallowed\"\n", &["line 2", "quotes of cell 2"]),
        ("id\tinput\na\t\"Hi\" he said\n", &["line 2", "quotes of cell 2"]),
        ("id, input\na, \"x\"\n", &["line 2", "quotes of cell 2"]),
        ("input,\nx,stray\n", &["line 2", "column 2", "stray"]),
        ("id,input\na,x\nTotal,\n", &["line 3", "input is empty"]),
        ("id,input\r\na,x\r\n\r\na,y\r\n", &["line 4", "also on line 2"]),
        ("input,files\nx,main.rs\n", &["line 2", "`files` must be JSON"]),
    ] {
        assert_contains_all(load_from_temp_file(text, Dataset::csv).unwrap_err(), expected_parts);
    }
}

#[derive(Deserialize)]
struct Problem {
    question: String,
    right_answer: u32,
    note: Option<String>,
}

fn parse_problems(text: &str) -> std::io::Result<Vec<Sample>> {
    let sample = |row: Problem| Sample::new(&row.question, row.note.unwrap_or_default()).expected(row.right_answer);
    load_from_temp_file(text, |path| Dataset::csv_with(path, sample))
}

#[test]
fn columns_map_to_fields_of_custom_type() {
    let samples = parse_problems("Quiz;;;\n\nQuestion;Other;Right Answer; NOTE\nsix;x;6;easy\nten;y;10;\n").unwrap();
    assert_eq!(samples, [Sample::new("six", "easy").expected(6), Sample::new("ten", "").expected(10)]);
    assert_contains_all(
        parse_problems("question,right_answer\nx,six\n").unwrap_err(),
        &["line 2", r#""right_answer" contains "six""#],
    );
    assert_contains_all(
        parse_problems("question,answer\nx,6\n").unwrap_err(),
        &["`right_answer`", r#""question", "answer""#],
    );
}

#[test]
fn a_row_can_be_a_map() {
    let sample = |row: BTreeMap<String, String>| Sample::new(&row["Key"], &row["Text"]);
    let samples = load_from_temp_file("Title\t\nKey\tText\na\tx, y\n", |path| Dataset::tsv_with(path, sample));
    assert_eq!(samples.unwrap(), [Sample::new("a", "x, y")]);
}

proptest! {
    #![proptest_config(create_seeded_config(128))]

    #[test]
    fn cells_round_trip(
        rows in vec(("[ ,;\t|\"\né]{0,5}x[ ,;\t|\"\né]{0,5}", "(id|input|é[ ,;\t|\"\n]{0,5})?"), 0..5),
        separator in prop::sample::select(vec![b',', b';', b'\t', b'|']),
        quote_all: bool,
    ) {
        let style = if quote_all { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
        let mut writer = csv::WriterBuilder::new().delimiter(separator).quote_style(style).from_writer(Vec::new());
        writer.write_record(["input", "id", "expected"]).unwrap();
        let mut samples = Vec::new();
        for (id, (input, expected)) in rows.into_iter().enumerate() {
            writer.write_record([&input, &id.to_string(), &expected]).unwrap();
            let expected = (!expected.is_empty()).then(|| expected.into());
            samples.push(Sample { expected, ..Sample::new(id.to_string(), input) });
        }
        prop_assert_eq!(load_from_temp_file(writer.into_inner().unwrap(), Dataset::csv).unwrap(), samples);
    }

    #[test]
    fn any_text_is_parsed_or_rejected_with_line_number(text in "(input|id|tags|[,;\t\"\n\r é\u{feff}]){0,24}") {
        if let Err(error) = load_from_temp_file(text, Dataset::csv) {
            assert_contains_all(error, &["rows, line "]);
        }
    }
}
