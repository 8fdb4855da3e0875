//! Loading JSONL, JSON and CSV datasets, including BOMs, CRLF line endings and alternative delimiters.

use serde_json::{Value, json};

use super::session::{StudySession, assert_contains_all, assert_json_contains, build_case_params};
use super::{Language, create_test_directory};

in_each_language!(
    dataset_format_variants_parse_identically,
    dataset_error_reports_file_and_line,
    generated_ids_are_stable,
    utf16_is_read_and_other_encodings_are_named,
    spaces_separate_tags_or_are_an_error
);

fn load_dataset(language: Language, name: &str, content: impl AsRef<[u8]>) -> (StudySession, Value) {
    let directory = create_test_directory(name);
    directory.write(name, content);
    let mut study = StudySession::start(language, &directory, "loaded");
    let eval = study.get_first_eval();
    (study, eval)
}

fn dataset_format_variants_parse_identically(language: Language) {
    let jsonl = "\u{feff}{\"id\": 7, \"input\": \"a, \\\"b\\\"\\nc\", \"expected\": \"42\", \"tags\": [\"x\"], \"topic\": \"t\"}\r\n\r\n\
                 {\"id\": \"two\", \"input\": [\"d\"]}";
    let array = jsonl.replace('\u{feff}', "\u{feff}[\r\n").replace("\r\n\r\n", ",\r\n") + "]";
    for (name, content) in [
        ("rows.jsonl", jsonl),
        ("rows.json", &array),
        ("rows.csv", "id,input,expected,tags,topic\n7,\"a, \"\"b\"\"\nc\",42,x,t\ntwo,d,,,\n"),
        (
            "rows.csv",
            "\u{feff} ID ; Input ;Expected;tags;topic\r\n\r\n7;\"a, \"\"b\"\"\r\nc\";42;x;t\r\n;;;;\r\ntwo;d;;;",
        ),
        (
            "rows.csv",
            "Questions, first draft\n\nid\tinput\texpected\ttags\ttopic\n7\t\"a, \"\"b\"\"\nc\"\t42\tx\tt\ntwo\td\t\t\t\n",
        ),
    ] {
        let (mut study, eval) = load_dataset(language, name, content);
        let samples = json!([{"id": "7", "tags": ["x"], "metadata": {"topic": "t"}}, {"id": "two", "tags": []}]);
        assert_json_contains(&eval, json!({"error": null, "samples": samples}));
        assert_json_contains(
            &study.call("run", build_case_params("loaded", 7)),
            json!({"input": ["a, \"b\"\nc"], "expected": "42"}),
        );
        assert_eq!(study.call("run", build_case_params("loaded", "two")).get("expected"), None);
    }
}

fn dataset_error_reports_file_and_line(language: Language) {
    for (name, content, parts) in [
        ("a.jsonl", "{\"id\": 1, \"input\": \"a\"}\n\n{\"id\": \"1\", \"input\": \"b\"}", ["line 3", "line 1"]),
        ("a.jsonl", "{\"input\": \"a\"}\n{\"input\": \"b\", \"expectd\": 1}", ["line 2", "expectd"]),
        ("a.jsonl", "{\"input\": \"a\"}\n{\"input\": ", ["line 2", "JSON"]),
        ("a.json", "[{\"input\": [\"],\", \"a\"]},\n\n{\"input\": \"b\", \"expectd\": 1}]", ["line 3", "expectd"]),
        ("a.json", "[{\"input\": \"a\"}\n{\"input\": \"b\"}]", ["line 2", "JSON"]),
        ("a.json", "{\"input\": \"a\"}", ["line 1", "array"]),
        ("a.csv", "question,answer\na,b\n", ["question", "answer"]),
        ("a.csv", "input,expected,topic\n\"a\nb\",c,d\ne,f\n", ["line 4", "topic"]),
        ("a.csv", "input,expected\na,b\nc,\"d\ne,f\n", ["line 3", "quote"]),
    ] {
        assert_contains_all(&load_dataset(language, name, content).1["error"], &[name, parts[0], parts[1]]);
    }
    assert_contains_all(
        &StudySession::start(language, &create_test_directory("absent.csv"), "loaded").get_first_eval()["error"],
        &["absent.csv"],
    );
}

fn utf16_is_read_and_other_encodings_are_named(language: Language) {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<_> = "\u{feff}id\tinput\r\ncafé\ta\r\n".encode_utf16().flat_map(to_bytes).collect();
        assert_json_contains(&load_dataset(language, "a.csv", bytes).1, json!({"samples": [{"id": "café"}]}));
    }
    for (content, cause) in [
        (&b"input\ncaf\xe9\n"[..], "the text is not UTF-8"),
        (b"PK\x03\x04\x14\x00\xff", "the file is an Excel workbook"),
        (b"PAR1\x15\x04\xff", "the file is a Parquet file"),
    ] {
        assert_contains_all(
            &load_dataset(language, "a.csv", content).1["error"],
            &[cause, "export it as", "CSV UTF-8"],
        );
    }
}

fn spaces_separate_tags_or_are_an_error(language: Language) {
    let eval = load_dataset(language, "a.csv", "input,tags\na,must-pass smoke\nb,Must pass\nc,\"long task,\"\n").1;
    let tags: Vec<_> = eval["samples"].as_array().unwrap().iter().map(|sample| &sample["tags"]).collect();
    assert_eq!(json!(tags), json!([["must-pass", "smoke"], ["Must pass"], ["long task"]]));
    let eval = load_dataset(language, "a.csv", "input,tags\na,slow smoke\n").1;
    assert_contains_all(&eval["error"], &["line 2", "could be one tag or several"]);
}

fn generated_ids_are_stable(language: Language) {
    let samples = |content| load_dataset(language, "rows.csv", content).1["samples"].take();
    let (before, after) = (samples("input,expected\na,1\nb,2\n"), samples("input,expected\nb,2\nb,2\na,3\n"));
    assert_eq!(before[1], after[0]);
    assert_ne!(after[0]["id"], after[1]["id"]);
    assert_ne!(before[0]["fingerprint"], after[2]["fingerprint"]);
}
