//! Masking of credentials by name, by shape and in command lines.

use std::fs;

use mira_tests::provider::MockProvider;
use serde_json::{Value, json};

use crate::support::{CommandOutput, TestDirectory, build_study_command, get_repository_root};

/// Returns a directory with the shared vectors' environment and `inputs.json`, and the expected outputs.
fn prepare_vectors() -> (TestDirectory, Value) {
    let vectors = fs::read_to_string(get_repository_root().join("sdks/conformance/secrets.json")).unwrap();
    let (vectors, mut directory): (Value, _) = (serde_json::from_str(&vectors).unwrap(), TestDirectory::new());
    for (name, value) in vectors["environment"].as_object().unwrap() {
        directory.env(name, value.as_str().unwrap());
    }
    let get_column =
        |index: usize| vectors["cases"].as_array().unwrap().iter().map(|case| case[index].clone()).collect();
    let inputs: Value = get_column(0);
    directory.write("inputs.json", inputs.to_string());
    (directory, get_column(1))
}

#[test]
fn rust_masks_the_shared_vectors() {
    let (directory, expected) = prepare_vectors();
    let row = json!({"id": "a", "input": "yes", "metadata": {"texts": directory.read_json("inputs.json")}});
    directory.write("rows.jsonl", row.to_string());
    directory.run_fixtures("saved::from_file", &[]).assert_exit_code(0);
    assert_eq!(directory.read_latest_report()["cases"][0]["metadata"]["texts"], expected);
}

#[test]
#[ignore = "needs Python"]
fn python_masks_the_shared_vectors() {
    let (mut directory, expected) = prepare_vectors();
    directory.env("PYTHONPATH", get_repository_root().join("sdks/python/src").display());
    let program = "import json, mira._secrets as s; print(s.SecretMasker().to_json(json.load(open('inputs.json'))))";
    assert_eq!(
        CommandOutput::from_command(directory.build_command("python3").args(["-c", program])).parse_json(),
        expected
    );
}

#[test]
#[ignore = "needs Node and the built SDK"]
fn typescript_masks_the_shared_vectors() {
    let (directory, expected) = prepare_vectors();
    let program = "new (require(process.argv[1]).SecretMasker)().toJson(require('./inputs.json'))";
    let module = get_repository_root().join("sdks/typescript/dist/secrets.js");
    let output = CommandOutput::from_command(directory.build_command("node").args(["--print", program]).arg(module));
    assert_eq!(output.parse_json(), expected);
}

#[test]
fn url_with_password_is_masked_whole_and_in_part() {
    let mut directory = TestDirectory::new();
    directory.env("DATABASE_URL", "postgres://app:correct-horse-7@db/app");
    directory
        .write("rows.jsonl", r#"{"id": "a", "input": "yes postgres://app:correct-horse-7@db/app correct-horse-7"}"#);
    directory.run_fixtures("saved::from_file", &[]).assert_exit_code(0);
    let input = directory.read_latest_report()["cases"][0]["input"][0].to_string();
    assert!(input.starts_with("\"yes [masked:DATABASE_URL] [masked:password-"), "{input}");
}

#[test]
fn leak_check_still_fails_when_the_masked_transcript_is_scored_again() {
    let mut directory = TestDirectory::new();
    directory.env("MY_API_KEY", "sk-made-up-0123456789abcdef");
    directory.run_fixtures("hazards::key_in_response", &[]).assert_exit_code(1);
    for _ in 0..2 {
        directory
            .run_mira(&["score", "latest"])
            .assert_exit_code(1)
            .assert_output_contains("before secrets were masked");
    }
}

#[test]
fn leak_check_fails_on_a_masked_transcript_that_it_has_never_scored() {
    let mut directory = TestDirectory::new();
    directory.env("MY_API_KEY", "sk-made-up-0123456789abcdef");
    directory.run_fixtures("hazards::key_in_response", &["--execute-only", "--artifacts", "kept"]).assert_exit_code(0);
    directory
        .run_mira(&["score", "--artifacts", "kept"])
        .assert_exit_code(1)
        .assert_output_contains("the response has a masked secret that might match");
}

#[test]
fn study_command_is_saved_and_logged_without_its_credentials() {
    let mut directory = TestDirectory::new();
    let study = build_study_command("saved::other");
    let command = format!("env OPENAI_API_KEY=hunter2 {study} --api-key hunter3");
    let output = directory.env("MIRA_LOG", "debug").run_mira(&["run", "--study-cmd", &command]).assert_exit_code(0);
    output.assert_output_contains("starting the study").assert_output_excludes("hunter");
    CommandOutput::from_command(directory.build_command("grep").args(["-r", "hunter", "results"])).assert_exit_code(1);
    assert_eq!(
        directory.read_json(directory.list_runs()[0].join("meta.json"))["studies"]["study_cmd"],
        format!("env OPENAI_API_KEY=[masked:OPENAI_API_KEY] {study} --api-key [masked:api-key]")
    );
    directory
        .run_mira(&["score"])
        .assert_exit_code(2)
        .assert_output_contains("restore the secret and pass --study-cmd");
    directory.run_mira(&["run", "--resume", "latest", "--study-cmd", &command]).assert_exit_code(0);
}

#[test]
fn recording_omits_a_key_in_the_prompt_and_replays() {
    const KEY: &str = "ghp_0123456789abcdefghij";
    let provider = MockProvider::start(|request| request.respond_with_text(&format!("-3, says {KEY}")));
    let mut directory = TestDirectory::new();
    directory.env("TEST_URL", provider.url()).env("TEST_API_KEY", "set").env("TEST_PROMPT", format!("Use {KEY}"));
    directory.run_fixtures("models::chat", &["--record"]).assert_exit_code(0);
    let recorded = directory.read_latest_report()["cases"][0]["transcript"]["final_response"].clone();
    directory.run_fixtures("models::chat", &["--replay"]).assert_exit_code(0);
    assert_eq!(directory.read_latest_report()["cases"][0]["transcript"]["final_response"], recorded);
    assert_eq!(provider.requests().len(), 1);
    CommandOutput::from_command(directory.build_command("grep").args(["-r", KEY, "."])).assert_exit_code(1);
}
