//! The JSONL, CSV, JUnit and Markdown reports, read back with real parsers.

use std::collections::HashMap;

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::Value;

use crate::support::TestDirectory;

const SECRET: &str = "sk-0123456789abcdef";

/// Creates a test directory with one saved run of `fixtures`.
fn create_saved_run(fixtures: &str, args: &[&str], exit_code: i32) -> TestDirectory {
    let mut directory = TestDirectory::new();
    directory.env("MY_API_KEY", SECRET).run_fixtures(fixtures, args).assert_exit_code(exit_code);
    directory
}

fn render_report(directory: &TestDirectory, format: &str) -> String {
    directory.run_mira(&["report", "--format", format]).assert_exit_code(0).stdout
}

fn parse_csv_rows(text: &str) -> Vec<HashMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

/// Returns each test case's name, status and message. Asserts that each suite's counts match its descendants.
fn parse_junit_cases(text: &str) -> Vec<[String; 3]> {
    let document = roxmltree::Document::parse(text).unwrap_or_else(|error| panic!("{error}:\n{text}"));
    for suite in document.descendants().filter(|node| node.tag_name().name().starts_with("testsuite")) {
        for (total, tag) in
            [("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")]
        {
            let actual_count = suite.descendants().filter(|node| node.has_tag_name(tag)).count();
            assert_eq!(suite.attribute(total), Some(actual_count.to_string().as_str()), "{total} in:\n{text}");
        }
    }
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase")).map(|case| {
        let status = case.first_element_child();
        let (tag, message) = status.map_or(("pass", ""), |it| (it.tag_name().name(), it.attribute("message").unwrap()));
        [case.attribute("name").unwrap(), tag, message].map(str::to_owned)
    });
    cases.collect()
}

#[track_caller]
fn assert_case(cases: &[[String; 3]], name: &str, status: &str, message: &str) {
    let is_match = |case: &[String; 3]| case[0] == name && case[1] == status && case[2].contains(message);
    assert!(cases.iter().any(is_match), "no {status} of {name} with {message:?} in {cases:#?}");
}

#[test]
fn every_format_reports_failure_timeout_and_outage_causes() {
    let directory = create_saved_run("reports::every_verdict", &["--max-retries", "0"], 1);
    for format in ["json", "jsonl", "csv", "junit", "md"] {
        let report = render_report(&directory, format);
        for cause in ["yes", "the provider is down", "the agent gave up", "timed out", "OPENAI_API_KEY"] {
            assert!(report.contains(cause), "{format} lacks {cause:?}:\n{report}");
        }
    }

    let lines: Vec<Value> =
        render_report(&directory, "jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(Value::from(lines), directory.read_latest_report()["cases"]);

    let cases = parse_junit_cases(&render_report(&directory, "junit"));
    assert_eq!(cases.len(), 10);
    assert_case(&cases, "good@sim", "pass", "");
    assert_case(&cases, "bad@sim", "failure", "contains(\"yes\")");
    assert_case(&cases, "slow@sim", "failure", "timed out");
    assert_case(&cases, "outage@sim", "skipped", "n/a: the provider is down");
    assert_case(&cases, "good@openai/big", "skipped", "OPENAI_API_KEY");
}

#[test]
fn csv_has_a_row_for_each_score() {
    let mut directory = TestDirectory::new();
    let text = directory
        .env("PASSING", 1)
        .env("FAILING", 1)
        .run_fixtures("reports::bulk", &["--format", "csv"])
        .assert_exit_code(1)
        .stdout;
    let header = "eval,sample,target,params,trial,trials,seed,skipped,passed,aggregate,scorer,score_value,score_pass,\
        score_na,score_reason,iterations,tool_calls,input_tokens,output_tokens,cache_read_tokens,reasoning_tokens,\
        total_tokens,cost_usd,duration_ms,time_to_first_token_ms,error,error_kind,final_response,input,expected";
    assert_eq!(text.lines().next(), Some(header));
    let rows = parse_csv_rows(&text);
    let cells = ["sample", "passed", "aggregate", "scorer", "score_pass", "final_response"];
    assert_eq!(rows.len(), 4);
    assert_eq!(cells.map(|cell| &rows[2][cell]), ["s1", "false", "0.5", "contains(\"yes\")", "false", "no"]);
    assert_eq!(["input", "expected", "error_kind"].map(|cell| &rows[2][cell]), ["no", "", ""]);

    let rows = parse_csv_rows(&directory.run_fixtures("reports::delegating", &["--format", "csv"]).stdout);
    assert_eq!(["input", "expected"].map(|cell| &rows[0][cell]), ["Count the files", "21"]);
    let flags = ["@sim", "--max-retries", "0", "--format", "csv"];
    let rows = parse_csv_rows(&directory.run_fixtures("reports::every_verdict", &flags).stdout);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["error_kind"])), ["", "", "infra", "subject", "subject"]);
}

#[test]
fn junit_fails_exactly_when_the_run_fails() {
    let cases = |fixtures, args: &[&str], exit_code| {
        parse_junit_cases(&render_report(&create_saved_run(fixtures, args, exit_code), "junit"))
    };

    let gate_passed = cases("verdicts::gated", &[], 0);
    assert!(
        gate_passed.len() == 10 && gate_passed.iter().all(|case| case[1] == "pass" || case[1] == "skipped"),
        "{gate_passed:#?}"
    );
    assert_case(&gate_passed, "s9@sim", "skipped", "failed, within the gate: contains");

    let gate_failed = cases("verdicts::gated", &["--min-pass-rate", "0.9"], 1);
    assert_case(&gate_failed, "s9@sim", "failure", "contains");
    assert_case(&gate_failed, "gated@sim", "failure", "the gate needs 90.0%");

    let outage_cases = cases("reports::every_verdict", &["outage@sim", "--max-retries", "0"], 5);
    assert_case(&outage_cases, "outage@sim", "skipped", "the provider is down");
    assert_case(&outage_cases, "every@sim", "error", "ended in an outage");

    let unloaded = cases("verdicts::gated reports::unreadable", &[], 2);
    assert!(unloaded.iter().any(|case| case[1] == "error" && case[2].contains("absent.jsonl")), "{unloaded:#?}");

    assert_case(&cases("reports::delegating", &[], 1), "count@sim", "failure", "#0: matches_number");
}

#[test]
fn junit_follows_the_baseline() {
    let mut directory = TestDirectory::new();
    directory.env("PASSING", 2).env("FAILING", 1).run_fixtures("reports::bulk", &[]).assert_exit_code(1);
    let flags = ["--baseline", "latest", "--format", "junit"];
    assert_case(
        &parse_junit_cases(&directory.run_fixtures("reports::bulk", &flags).assert_exit_code(0).stdout),
        "s2@sim",
        "skipped",
        "failed",
    );
    let cases = parse_junit_cases(
        &directory.env("FAILING", 2).run_fixtures("reports::bulk", &flags).assert_exit_code(1).stdout,
    );
    assert_case(&cases, "s3@sim", "failure", "contains");
    assert_case(&cases, "--baseline", "failure", "bulk/s3@sim");
}

#[test]
fn score_and_merge_write_reports_too() {
    let directory = create_saved_run("verdicts::mixed", &[], 1);
    assert_eq!(
        parse_junit_cases(&directory.run_mira(&["score", "--format", "junit"]).assert_exit_code(1).stdout).len(),
        4
    );
    for partition in ["1/2", "2/2"] {
        directory.run_fixtures("verdicts::mixed", &["--partition", partition]);
    }
    let runs = directory.list_runs();
    let [first, second] = [2, 3].map(|index| runs[index].to_str().unwrap());
    assert_eq!(
        parse_csv_rows(&directory.run_mira(&["merge", first, second, "--format", "csv"]).assert_exit_code(1).stdout)
            .len(),
        4
    );
    assert!(directory.list_runs().iter().all(|run| run.join("report.html").is_file()));
}

#[test]
fn large_run_is_complete_in_junit_and_truncated_in_markdown() {
    let mut directory = TestDirectory::new();
    directory
        .env("PASSING", 12)
        .env("FAILING", 4_500)
        .run_fixtures("reports::bulk", &["-q", "--out", "a.xml"])
        .assert_exit_code(1);
    assert_eq!(parse_junit_cases(&directory.read("a.xml")).len(), 4_512);
    let comment = render_report(&directory, "md");
    assert!((50_000..=65_536).contains(&comment.chars().count()), "{}", comment.len());
    let individual_count = comment.matches("- `bulk/s").count();
    let group = "### Failed (4500)\n\n- **2000 cases with the same cause:** `bulk/s12@sim`, `bulk/s13@sim`, \
        `bulk/s14@sim`, …\n  ```\n  contains(\"yes\")";
    assert!(comment.contains(group), "{comment}");
    assert!(comment.contains(&format!("and {} more", 2_500 - individual_count)));
}

#[test]
fn user_text_is_escaped_and_secrets_are_masked() {
    let directory = create_saved_run("reports::hostile", &[], 1);
    for format in ["json", "jsonl", "csv", "junit", "md"] {
        let report = render_report(&directory, format);
        assert!(!report.contains(['\u{1b}', '\0']) && !report.contains(SECRET), "{format}:\n{report}");
        assert!(report.contains("[masked:MY_API_KEY]"), "{format}");
    }

    let cases = parse_junit_cases(&render_report(&directory, "junit"));
    assert_eq!(cases.len(), 4);
    assert!(cases[0][0].starts_with(r#"</script><img src=x onerror=alert(1)>"]]>|`a```\u{1b}[31m\u{0}"#), "{cases:?}");

    let rows = parse_csv_rows(&render_report(&directory, "csv"));
    assert!(rows[0]["final_response"].starts_with("</script><img src=x onerror=alert(1)>\"]]>|"));
    assert_eq!(
        ["sample", "final_response", "score_reason"].map(|it| &rows[1][it]),
        ["'=formula", "'=SUM(1)", "'=SUM(1)"]
    );
    assert_eq!(rows[2]["final_response"], "-5");

    assert_no_injected_markup(&render_report(&directory, "md"), 8);
    assert_no_injected_markup(
        &directory.run_mira(&["compare", "latest", "latest", "--format", "md"]).assert_exit_code(0).stdout,
        9,
    );
}

/// Asserts that `markdown` has no HTML, link or injected heading, and that the first table cell contains the
/// hostile name intact.
fn assert_no_injected_markup(markdown: &str, columns: usize) {
    let events: Vec<_> = Parser::new_ext(markdown, Options::ENABLE_TABLES).collect();
    for event in &events {
        let is_injected = match event {
            Event::Start(Tag::Heading { level, .. }) => *level as usize == 1,
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Image { .. }) => true,
            _ => false,
        };
        assert!(!is_injected, "{event:?} in:\n{markdown}");
    }
    let row = &events[events.iter().position(|event| *event == Event::Start(Tag::TableRow)).unwrap()..];
    assert!(matches!(&row[2], Event::Code(name) if name.contains("\"]]>|`a```")), "{:?}", row[2]);
    let cells = row.iter().take_while(|event| **event != Event::End(Tag::TableRow.to_end()));
    assert_eq!(cells.filter(|event| matches!(event, Event::Text(_) | Event::Code(_))).count(), columns);
}

#[test]
fn format_is_inferred_from_output_extension() {
    let directory = create_saved_run("verdicts::passing", &[], 0);
    for (file, start) in [("a.csv", "eval,"), ("new/a.XML", "<?xml"), ("a.md", "## Mira: passed"), ("a", "{\n")] {
        directory.run_mira(&["report", "--out", file]).assert_exit_code(0).assert_output_contains("2 passed");
        assert!(directory.read(file).starts_with(start), "{file}");
    }
    directory.run_mira(&["report", "--out", "b.md", "--format", "csv"]).assert_exit_code(0);
    assert!(directory.read("b.md").starts_with("eval,"));
}

#[test]
fn unknown_output_extension_is_rejected_before_the_run() {
    let directory = TestDirectory::new();
    let output = directory.run_fixtures("verdicts::passing", &["--out", "x.txt"]).assert_exit_code(2);
    assert_eq!(
        output.stderr.lines().next(),
        Some(
            "error: cannot infer a report format from --out x.txt; add --format (such as `--format json`), or use the \
             extension .json, .jsonl, .csv, .xml, .md or .html"
        )
    );
    assert!(directory.list_runs().is_empty());
    directory.run_fixtures("verdicts::passing", &["--out", "x.txt", "--format", "md"]).assert_exit_code(0);
    assert!(directory.read("x.txt").starts_with("## Mira: passed"));
}

#[test]
fn group_by_accepts_tags_and_rejects_an_unknown_key() {
    let directory = create_saved_run("verdicts::matrix", &["--group-by", "tag"], 0);
    let groups = &directory.read_latest_report()["groups"]["tag"];
    assert_eq!(["smoke", "(unset)"].map(|group| groups[group]["passed"].as_u64()), [Some(8), Some(4)]);
    for command in [&["report"][..], &["compare", "effort=low", "effort=high"], &["score"]] {
        let output = directory.run_mira(&[command, &["--group-by", "topik"]].concat()).assert_exit_code(2);
        let keys = output.stderr.trim_end().rsplit_once("one of: ").map(|(_, keys)| keys);
        assert_eq!(keys, Some("effort, eval, size, tag, target, topic"), "{}", output.stderr);
    }
}

#[test]
fn cause_shared_by_many_cases_is_reported_once() {
    let directory = create_saved_run("reports::stale_recordings", &[], 1);
    let cause = "a call is not in the recording recordings/stale-s0-sim-HASH.json\n- Be brief.\n+ Be thorough.\n  \
        question s0\nrecord it again with: cargo mira run --record 'stale/'";
    let key_hash =
        mira::file_name(&serde_json::from_value(directory.read_latest_report()["cases"][0].clone()).unwrap());
    let cause = cause.replace("stale-s0-sim-HASH", &key_hash);

    let terminal = directory.run_mira(&["report"]).assert_exit_code(0).stdout;
    let expected = format!(
        "  [FAIL] stale/s2@sim\n         … and 26 more; these 29 trials have the same cause:\n         ! {}\n",
        cause.replace('\n', "\n           ")
    );
    assert!(terminal.contains(&expected) && terminal.contains("[FAIL] stale/s29@sim"), "{terminal}");
    assert_eq!([terminal.matches("Be thorough.").count(), terminal.matches("Be rude.").count()], [1, 1]);

    let comment = render_report(&directory, "md");
    assert!(comment.contains("### Failed (30)\n\n- **29 cases with the same cause:** `stale/s0@sim`"), "{comment}");
    assert_eq!(comment.matches(&cause.replace('\n', "\n  ")).count(), 1, "{comment}");
    assert_eq!([comment.matches("Be thorough.").count(), comment.matches("Be rude.").count()], [1, 1]);
}

#[test]
fn unwritable_output_path_is_rejected_before_the_run() {
    let directory = TestDirectory::new();
    directory.write("directory/file", "");
    directory
        .run_fixtures("verdicts::passing", &["--out", "directory"])
        .assert_exit_code(2)
        .assert_output_contains("it is a directory");
    directory
        .run_fixtures("verdicts::passing", &["--out", "directory/file/a.xml"])
        .assert_exit_code(2)
        .assert_output_contains("cannot be written");
    assert!(directory.list_runs().is_empty());
}
