//! Recording a whole agent: a mock model, and a mock order service that returns fresh UUIDs and times.

mod commands;
mod mcp;
mod modes;
mod services;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use mira_tests::provider::{MockProvider, MockRequest, MockResponse};
use serde_json::{Value, json};

use crate::support::{CommandOutput, TestDirectory};

const SERVICE_LOGIN: &str = "login-0123456789abcdef";

struct OrderProject {
    directory: TestDirectory,
    provider: MockProvider,
    service: MockProvider,
    /// The path of the fixture eval.
    fixture: &'static str,
}

impl OrderProject {
    fn new(row_count: usize) -> Self {
        let (provider, service) = (MockProvider::start(respond_as_model), MockProvider::start(respond_as_service));
        let mut directory = TestDirectory::new();
        directory.env("TEST_URL", provider.url()).env("TEST_API_KEY", "real-key-0123456789").env("TZ", "UTC");
        directory.env("TEST_SERVICE_URL", service.url()).env("TEST_LOGIN", SERVICE_LOGIN);
        directory.write("prompt.txt", "You handle refunds.");
        let project = Self { directory, provider, service, fixture: "orders::agent" };
        project.write_dataset(row_count);
        project
    }

    fn create_recorded(row_count: usize) -> Self {
        let project = Self::new(row_count);
        project.run(&["--record"]).assert_exit_code(0);
        project
    }

    fn write_dataset(&self, row_count: usize) {
        let rows: String = (0..row_count).map(|row| format!("r{row},Refund order {}\n", 1000 + row)).collect();
        self.directory.write("orders.csv", format!("id,input\n{rows}"));
    }

    fn run(&self, args: &[&str]) -> CommandOutput {
        self.directory.run_fixtures(self.fixture, args)
    }

    /// Returns the numbers of requests that the provider and the service have received.
    fn count_requests(&self) -> (usize, usize) {
        (self.provider.requests().len(), self.service.requests().len())
    }

    fn list_recordings(&self) -> Vec<PathBuf> {
        mira_proxy::recording_files::list_study_recordings(&self.directory.path("tests/recordings/study"))
    }

    fn read_recordings(&self) -> Vec<String> {
        self.list_recordings().iter().map(|path| self.directory.read(path)).collect()
    }

    /// Edits the recordings as if they had been made 40 days ago.
    fn backdate_recordings(&self) {
        let [today, earlier] = [0, 40].map(|days| format_time(days)[..10].to_owned());
        for path in self.list_recordings() {
            self.directory.write(&path, self.directory.read(&path).replace(&today, &earlier));
        }
    }

    /// Reads the `file` of the latest run's first trial.
    fn read_first_trial(&self, file: &str) -> Value {
        let trials = std::fs::read_dir(self.directory.list_runs().last().unwrap().join("cases")).unwrap();
        self.directory.read_json(trials.map(|trial| trial.unwrap().path()).min().unwrap().join(file))
    }
}

fn format_time(days_ago: u64) -> String {
    humantime::format_rfc3339_nanos(SystemTime::now() - Duration::from_secs(days_ago * 86_400)).to_string()
}

/// Looks the order up, refunds it by its UUID, and then answers. As a judge, passes everything.
fn respond_as_model(request: &MockRequest) -> MockResponse {
    let messages = request.body["messages"].as_array().unwrap();
    let last_text = messages.last().unwrap()["content"].as_str().unwrap_or_default();
    if request.body["model"] == "judge" {
        request.respond_with_text(r#"{"reason": "Right.", "score": 1}"#)
    } else if messages.len() == 2 {
        let number: u64 = last_text.rsplit(' ').next().unwrap().parse().unwrap();
        request.respond_with_tool_call("get_order", &json!({"number": number}))
    } else if messages.len() == 4 {
        request.respond_with_tool_call(
            "refund",
            &json!({"order": serde_json::from_str::<Value>(last_text).unwrap()["order"]}),
        )
    } else {
        let is_apologetic = request.body_contains("Apologize") && request.body_contains("order 1001");
        request.respond_with_text(if is_apologetic { "Refunded, sorry." } else { "Refunded." })
    }
}

fn respond_as_service(request: &MockRequest) -> MockResponse {
    let (uuid, time) = (format!("{:08x}-1111-4111-9111-111111111111", fastrand::u32(..)), format_time(0));
    let body = match request.path.as_str() {
        "/refunds" => {
            format!(r#"{{ "receipt":"{uuid}", "amount": 10.50,  "key": {} }}"#, request.body["idempotency_key"])
        }
        _ => format!(r#"{{"time": "{time}", "order": "{uuid}", "access_token": "issued-0123456789"}}"#),
    };
    MockResponse::new(200, "application/json", body).header("set-cookie", "session=cookie-0123456789; Path=/")
}
