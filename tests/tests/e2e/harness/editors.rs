//! Editor integration: runnables, the commands that editors run, and the JSON events that they parse.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::{HarnessPackage, parse_events, parse_test_results};
use crate::project::{CargoProject, build_eval_source, build_evals_file};

#[test]
fn rust_analyzers_explorer_gets_an_event_for_each_function() {
    let harness = HarnessPackage::new();
    let get_final_event = |path: &str| {
        let events =
            parse_events(&harness.run_tests(&[path, "-Z", "unstable-options", "--format=json", "--nocapture"]));
        let [started, ended] =
            <[_; 2]>::try_from(Vec::from_iter(events.into_iter().filter(|event| event["name"] == path))).unwrap();
        assert_eq!(started["event"], "started");
        ended
    };
    assert_eq!(get_final_event("greet")["event"], "ok");
    assert_eq!(get_final_event("broken::missing")["event"], "failed");
    let failed = get_final_event("match");
    assert_eq!(failed["event"], "failed");
    assert!(failed["stdout"].as_str().unwrap().starts_with("---- match::sum@sim ----\n"), "{failed}");
}

#[test]
fn rustrover_command_line_emits_events_per_case() {
    let arguments = ["gates::trials", "--format=json", "--exact", "-Z", "unstable-options", "--show-output"];
    let events = parse_events(&HarnessPackage::new().run_tests(&arguments).assert_exit_code(101));
    let get_events =
        |name: &str| Vec::from_iter(events.iter().filter(|event| event["name"] == name).map(|event| &event["event"]));
    assert_eq!(get_events("gates::trials::mostly@sim"), ["started", "ok"]);
    assert_eq!(get_events("gates::trials::seldom@sim"), ["started", "failed"]);
    assert_eq!(events.len(), 6);
}

#[test]
#[ignore = "needs rust-analyzer"]
fn rust_analyzer_offers_run_test_and_its_command_runs_that_eval_alone() {
    let inner = format!(
        "mod support {{ {} {} }}",
        build_eval_source("refund", "\"42\""),
        build_eval_source("refund_twice", "\"0\"")
    );
    let project = CargoProject::with_package("in-an-editor", &(inner + &build_evals_file("greet", "\"0\"")));
    project.run_cargo(&["test", "--no-run"]).assert_exit_code(0).assert_output_excludes("warning");

    let mut client = LspClient::start(&project);
    let document = json!({"textDocument": {"uri": format!("file://{}", project.path("tests/evals.rs").display())}});
    let runnables = client.send_request("experimental/runnables", document);
    let tests = runnables
        .as_array()
        .unwrap()
        .iter()
        .filter(|runnable| runnable["label"].as_str().unwrap().starts_with("test "));
    let tests: Vec<_> = tests.collect();
    let labels: Vec<_> = tests.iter().map(|runnable| &runnable["label"]).collect();
    assert_eq!(labels, ["test support::refund", "test support::refund_twice", "test greet"]);

    let line = project.read("tests/evals.rs").lines().position(|line| line.starts_with("fn refund()")).unwrap();
    assert_eq!(tests[0]["location"]["targetSelectionRange"]["start"]["line"], line);
    let get_arguments =
        |field: &str| Vec::from_iter(tests[0]["args"][field].as_array().unwrap().iter().filter_map(Value::as_str));
    let output = project
        .run_cargo(&[get_arguments("cargoArgs"), vec!["--"], get_arguments("executableArgs")].concat())
        .assert_exit_code(0);
    assert_eq!(Vec::from_iter(parse_test_results(&output)), [("support::refund::hi@sim", "ok")]);
}

/// A minimal Language Server Protocol client.
struct LspClient {
    server: Child,
    messages: BufReader<ChildStdout>,
}

impl LspClient {
    /// Starts the server, and waits until it has loaded the project.
    fn start(project: &CargoProject) -> Self {
        let mut command = project.build_command("rust-analyzer");
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut client = Self { messages: BufReader::new(server.stdout.take().unwrap()), server };
        // Reuse the existing build to locate the proc macros, which avoids checking all dependencies again.
        let build = ["cargo", "test", "--no-run", "--quiet", "--message-format=json"];
        let options = json!({
            "checkOnSave": false,
            "cachePriming": {"enable": false},
            "cargo": {"buildScripts": {"overrideCommand": build}},
        });
        let initialize_params = json!({
            "rootUri": format!("file://{}", project.path("").display()),
            "capabilities": {"experimental": {"serverStatusNotification": true}},
            "initializationOptions": options,
        });
        client.send_request("initialize", initialize_params);
        client.send_message(json!({"method": "initialized", "params": {}}));
        while client.receive_message()["params"]["quiescent"] != true {}
        client
    }

    fn send_request(&mut self, method: &str, params: Value) -> Value {
        const CONTENT_MODIFIED: i32 = -32801;
        self.send_message(json!({"id": method, "method": method, "params": params}));
        let response =
            std::iter::repeat_with(|| self.receive_message()).find(|message| message["id"] == method).unwrap();
        if response["error"]["code"] == CONTENT_MODIFIED {
            return self.send_request(method, params);
        }
        response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
    }

    fn send_message(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        write!(self.server.stdin.as_ref().unwrap(), "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    }

    fn receive_message(&mut self) -> Value {
        let headers = (&mut self.messages).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let lengths: Vec<u64> =
            headers.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).collect();
        serde_json::from_reader((&mut self.messages).take(*lengths.first().expect("the server is alive"))).unwrap()
    }
}

impl Drop for LspClient {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
