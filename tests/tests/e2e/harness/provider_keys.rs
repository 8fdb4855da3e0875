//! Without `MIRA_LIVE=1`, no process has the key of a paid provider.

use super::{HARNESS_BINARY, HarnessPackage};

/// The key of the free target. It has every character that is special in a `.env` file.
const LOCAL_KEY: &str = r#"a "local" \ $HOME 'key' #1"#;
const PAID_VARIABLES: [&str; 6] =
    ["OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "UNUSUAL_NAME", "ACME_LOGIN", "GROQ_API_KEY", "GEMINI_API_KEY"];

fn create_package_with_keys() -> HarnessPackage {
    let mut harness = HarnessPackage::new();
    harness
        .env("OPENAI_API_KEY", "paid-key-1")
        .env("ANTHROPIC_AUTH_TOKEN", "paid-key-2")
        .env("ACME_LOGIN", "paid-key-3");
    harness.env("UNUSUAL_NAME", "sk-paid-key-0123456789abcdef").env("LOCAL_API_KEY", LOCAL_KEY).env("DB_PASS", "kept");
    harness.write(".env", "GROQ_API_KEY=paid-key-4\n");
    harness.write("other.env", "GEMINI_API_KEY=paid-key-5\n");
    harness
}

/// Returns the variables in which the subject and its child process had a real paid key.
fn list_real_keys(harness: &HarnessPackage) -> Vec<&'static str> {
    let variables = harness.read_json("environment.json");
    assert_eq!((&variables["LOCAL_API_KEY"], &variables["DB_PASS"]), (&LOCAL_KEY.into(), &"kept".into()));
    let mut names = PAID_VARIABLES.to_vec();
    names.retain(|name| variables[name].as_str().unwrap().contains("paid-key"));
    assert_eq!(harness.read("child-environment.txt").matches("paid-key").count(), names.len());
    names
}

#[test]
fn tests_have_no_paid_key_in_a_child_process_or_in_process() {
    for flags in [&["environment"][..], &["environment", "--force-run-in-process"]] {
        let harness = create_package_with_keys();
        harness.run_tests(flags).assert_exit_code(0).assert_output_contains("1 passed; 0 failed; 1 ignored");
        assert_eq!(list_real_keys(&harness), [""; 0], "{flags:?}");
    }
}

#[test]
fn replay_and_dry_run_have_no_paid_key() {
    for flag in ["--replay", "--dry-run"] {
        let harness = create_package_with_keys();
        let study = format!("'{HARNESS_BINARY}' {} environment", mira::protocol::STUDY_FLAG);
        harness.run_mira(&["run", flag, "--targets", "local/m", "--study-cmd", &study]).assert_exit_code(0);
        assert_eq!(list_real_keys(&harness), [""; 0], "{flag}");
    }
}

#[test]
fn keys_are_passed_on_request() {
    let mut harness = create_package_with_keys();
    harness.env("MIRA_PASS_ENV", "GROQ_API_KEY, OPENAI_API_KEY");
    harness.run_tests(&["environment"]).assert_exit_code(0);
    assert_eq!(list_real_keys(&harness), ["OPENAI_API_KEY", "GROQ_API_KEY"]);
    harness.env("MIRA_LIVE", 1);
    harness.run_tests(&["environment"]).assert_exit_code(0);
    assert_eq!(list_real_keys(&harness), PAID_VARIABLES);
}
