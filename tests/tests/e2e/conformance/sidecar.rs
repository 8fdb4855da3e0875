//! The features that the SDKs get from the sidecar behave as they do in Rust.

use std::fs;

use mira_tests::provider::{MockProvider, MockRequest, MockResponse};
use serde_json::json;

use super::Language;
use crate::models::read_results;
use crate::support::{CommandOutput, STUDY_BINARY, TestDirectory, get_repository_root};

const REAL_KEY: &str = "real-key-0123456789";

in_each_language!(
    records_and_replays_a_judged_chat,
    enforces_the_cost_cap,
    simulates_a_user,
    runs_a_program_without_credentials,
);
in_each_sdk!(
    keeps_concurrent_trials_of_an_unchanged_agent_apart,
    replays_tools_and_services_without_side_effects,
    fails_only_the_trials_that_block_or_exit,
    converts_chat_messages,
    waits_for_a_slow_dataset,
    treats_a_client_rate_limit_as_an_outage,
);

/// A project with one eval, whose protocol traffic is copied to `protocol.log`.
struct SidecarProject {
    directory: TestDirectory,
    study_command: String,
}

impl SidecarProject {
    fn new(language: Language, eval: &str, provider: &MockProvider) -> Self {
        let (mut directory, sdks) = (super::create_test_directory(""), get_repository_root().join("sdks"));
        let copy_study = |name| directory.write(name, fs::read(sdks.join("conformance").join(name)).unwrap());
        ["sidecar.py", "sidecar.mjs"].into_iter().for_each(copy_study);
        let study = match language {
            Language::Rust => format!("'{STUDY_BINARY}' sidecar::{eval}"),
            Language::TypeScript => format!("node sidecar.mjs {eval}"),
            Language::Python | Language::AsyncPython => format!("python3 sidecar.py {eval}"),
        };
        directory.write("logged.sh", format!("tee -a protocol.log | {study} | tee -a protocol.log"));
        directory.env("TYPESCRIPT_SDK", sdks.join("typescript").display()).env("ORDERS_URL", provider.url());
        directory.env("OPENAI_BASE_URL", provider.url()).env("OPENAI_API_KEY", REAL_KEY);
        Self { directory, study_command: if eval == "blocking" { study } else { "sh logged.sh".to_owned() } }
    }

    fn run(&self, flags: &[&str]) -> CommandOutput {
        self.directory.run_mira(&[&["run", "--study-cmd", &self.study_command], flags].concat())
    }

    /// Records the eval, and replays it without a key. Both runs must pass with `pass_count` trials.
    fn record_and_replay(&mut self, provider: &MockProvider, pass_count: usize) {
        self.run(&["--record"]).assert_exit_code(0);
        let request_count = provider.requests().len();
        self.directory.env("OPENAI_API_KEY", "");
        self.run(&["--replay"]).assert_exit_code(0);
        let summary = &self.directory.read_latest_report()["summary"];
        assert_eq!((&summary["passed"], &summary["spend_usd"]), (&json!(pass_count), &json!(null)));
        assert_eq!(provider.requests().len(), request_count);
        let protocol = self.directory.read("protocol.log");
        assert!(protocol.contains("initialize") && !protocol.contains(REAL_KEY), "{protocol}");
    }
}

fn respond_as_weather_model(request: &MockRequest) -> MockResponse {
    let prompt = request.body["messages"].as_array().map(|messages| messages[messages.len() - 1]["content"].clone());
    if request.path.contains("/orders/") {
        MockResponse::json(200, &json!({"status": "shipped"}))
    } else if request.body_contains("Ask twice") {
        request.respond_with_text("And tomorrow?")
    } else if request.body["model"] == "judge" {
        request.respond_with_text(r#"{"reason": "Polite.", "score": 1}"#)
    } else if request.body["tools"].is_array() && !request.body_contains("degrees outside") {
        request.respond_with_tool_call("temperature", &json!({}))
    } else {
        request.respond_with_text(&format!("{} It is -3.", prompt.unwrap_or_default()))
    }
}

fn records_and_replays_a_judged_chat(language: Language) {
    let provider = MockProvider::start(respond_as_weather_model);
    let mut project = SidecarProject::new(language, "chat", &provider);
    project.record_and_replay(&provider, 4);
    assert_eq!(provider.requests().len(), 4 * 3);
    assert!(provider.requests().iter().all(|request| request.headers["authorization"].ends_with(REAL_KEY)));
    assert_eq!(read_results(&project.directory)[0].transcript.tool_calls, ["temperature"]);
}

fn enforces_the_cost_cap(language: Language) {
    let provider = MockProvider::start(respond_as_weather_model);
    SidecarProject::new(language, "chat", &provider).run(&["--max-cost", "0.001", "-j", "4"]).assert_exit_code(5);
    assert_eq!(provider.requests().len(), 1);
}

fn simulates_a_user(language: Language) {
    let provider = MockProvider::start(respond_as_weather_model);
    SidecarProject::new(language, "user", &provider).record_and_replay(&provider, 1);
}

fn runs_a_program_without_credentials(language: Language) {
    let project = SidecarProject::new(language, "program", &MockProvider::start(respond_as_weather_model));
    project.run(&[]).assert_exit_code(0);
    let scores = read_results(&project.directory).remove(0).scores;
    assert_eq!(scores.iter().map(|score| score.pass).collect::<Vec<_>>(), [true; 3], "{scores:?}");
}

fn keeps_concurrent_trials_of_an_unchanged_agent_apart(language: Language) {
    let provider = MockProvider::start(respond_as_weather_model);
    let mut project = SidecarProject::new(language, "unchanged", &provider);
    project.record_and_replay(&provider, 4);
    for result in read_results(&project.directory) {
        let steps = result.transcript.trajectory.unwrap().steps;
        let messages: Vec<_> = steps.iter().map(|step| step.message.text()).collect();
        let prompt = format!("Weather in {}?", result.sample);
        assert_eq!(messages, [prompt.clone(), format!("{prompt:?} It is -3.")]);
    }
}

fn replays_tools_and_services_without_side_effects(language: Language) {
    let provider = MockProvider::start(respond_as_weather_model);
    let mut project = SidecarProject::new(language, "tools", &provider);
    project.record_and_replay(&provider, 1);
    assert_eq!((project.directory.read("side-effects.log").as_str(), provider.requests().len()), ("order\n", 1));
}

fn fails_only_the_trials_that_block_or_exit(language: Language) {
    let project = SidecarProject::new(language, "blocking", &MockProvider::start(respond_as_weather_model));
    project.run(&[]).assert_exit_code(1);
    let verdicts: Vec<_> =
        read_results(&project.directory).into_iter().map(|result| (result.sample, result.passed)).collect();
    assert_eq!(json!(verdicts), json!([["blocks", false], ["exits", false], ["waits", true]]));
}

fn converts_chat_messages(language: Language) {
    let project = SidecarProject::new(language, "messages", &MockProvider::start(respond_as_weather_model));
    project.run(&[]).assert_exit_code(0);
    assert_eq!(read_results(&project.directory)[0].transcript.tool_calls, ["temperature"]);
}

fn treats_a_client_rate_limit_as_an_outage(language: Language) {
    let provider = MockProvider::start(|_| MockResponse::json(429, &json!({"error": {"message": "Slow down."}})));
    let project = SidecarProject::new(language, "throttled", &provider);
    project.run(&["--max-retries", "0", "--no-adaptive"]).assert_exit_code(5);
    assert!(read_results(&project.directory)[0].is_outage());
}

fn waits_for_a_slow_dataset(language: Language) {
    let mut project = SidecarProject::new(language, "slow", &MockProvider::start(respond_as_weather_model));
    project.directory.env("MIRA_START_TIMEOUT", 6);
    project.run(&[]).assert_exit_code(0);
}
