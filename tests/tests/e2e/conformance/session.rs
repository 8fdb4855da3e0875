//! A minimal host that validates every message against our schema and, if the reference data is available, against
//! the version 1.1 schema.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::Duration;

use jsonschema::Validator;
use serde_json::{Value, json};

use super::Language;
use crate::support::{TestDirectory, get_reference_path, get_repository_root};

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);

static SCHEMAS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let original = std::env::var_os("MIRA_REFERENCE_DATA").map(|_| get_reference_path("protocol/schema.json"));
    [get_repository_root().join("schema/protocol.json")].into_iter().chain(original).map(read_json).collect()
});

pub fn read_json(path: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Validates `value` against `reference`, which is a `$ref`, or `#` for a whole message.
fn validate_against_schemas(reference: &str, value: &Value) {
    static VALIDATORS: LazyLock<Mutex<HashMap<String, Vec<Validator>>>> = LazyLock::new(Mutex::default);
    let compile = |schema: &Value| match reference {
        "#" => jsonschema::validator_for(schema).unwrap(),
        _ => jsonschema::validator_for(&json!({"$ref": reference, "$defs": schema["$defs"]})).unwrap(),
    };
    let errors: Vec<_> = {
        let mut validators = VALIDATORS.lock().unwrap();
        let validators = validators.entry(reference.into()).or_insert_with(|| SCHEMAS.iter().map(compile).collect());
        validators.iter().flat_map(|validator| validator.iter_errors(value)).map(|error| error.to_string()).collect()
    };
    assert!(errors.is_empty(), "not a valid {reference}: {errors:?} in {value}");
}

fn validate_method_payload(method: &str, part: &str, value: &Value) {
    validate_against_schemas(SCHEMAS[0]["x-methods"][method][part]["$ref"].as_str().unwrap(), value);
}

pub struct StudySession {
    child: Child,
    lines: Receiver<String>,
    /// The method of each request, indexed by request id.
    methods: Vec<String>,
    responses: HashMap<usize, Value>,
    pub notifications: Vec<Value>,
    pub initialize_result: Value,
}

impl StudySession {
    pub fn start(language: Language, directory: &TestDirectory, evals: &str) -> Self {
        let command_line = language.build_command_line(evals);
        let mut command = directory.build_command(&command_line[0]);
        let mut child = command.args(&command_line[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
        let (methods, responses) = (vec![String::new()], HashMap::new());
        let mut session =
            Self { child, lines, methods, responses, notifications: Vec::new(), initialize_result: Value::Null };
        session.initialize_result =
            session.call("initialize", json!({"protocol_version": "1.9", "from_the_future": true}));
        session
    }

    pub fn send_request(&mut self, method: &str, params: Value) -> usize {
        let id = self.methods.len();
        self.methods.push(method.to_owned());
        let line = format!("{}\n", json!({"id": id, "method": method, "params": params}));
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
        id
    }

    /// Waits for the response to request `id` and returns the whole message.
    pub fn wait_for_response(&mut self, id: usize) -> Value {
        while !self.responses.contains_key(&id) {
            self.read_message();
        }
        self.responses[&id].clone()
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send_request(method, params);
        let response = self.wait_for_response(id);
        response.get("result").unwrap_or_else(|| panic!("{method} failed: {response}")).clone()
    }

    #[track_caller]
    pub fn call_expecting_error(&mut self, method: &str, params: Value) -> Value {
        let id = self.send_request(method, params);
        let response = self.wait_for_response(id);
        response.get("error").unwrap_or_else(|| panic!("{method} succeeded: {response}")).clone()
    }

    pub fn get_first_eval(&mut self) -> Value {
        self.call("list", Value::Null)["evals"][0].take()
    }

    pub fn wait_for_start(&mut self, id: usize) {
        let is_start = |notification: &Value| {
            notification["params"]["kind"] == "started" && notification["params"]["request_id"] == id
        };
        while !self.notifications.iter().any(is_start) {
            self.read_message();
        }
    }

    /// Closes the study's stdin and waits for it to exit.
    pub fn close(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }

    fn read_message(&mut self) {
        let line = self.lines.recv_timeout(RESPONSE_TIMEOUT).expect("the study should respond before the timeout");
        if line.is_empty() {
            return;
        }
        let message: Value = serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error}: {line}"));
        validate_against_schemas("#", &message);
        if let Some(method) = message["method"].as_str() {
            validate_method_payload(method, "params", &message["params"]);
            return self.notifications.push(message);
        }
        let id = message["id"].as_u64().unwrap() as usize;
        if let Some(result) = message.get("result") {
            validate_method_payload(&self.methods[id], "result", result);
        }
        assert!(self.responses.insert(id, message).is_none(), "request {id} was answered twice");
    }
}

impl Drop for StudySession {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Builds the request parameters that identify a case on the `sim` target.
pub fn build_case_params(eval: &str, sample: impl ToString) -> Value {
    json!({"eval": eval, "sample": sample.to_string(), "target": "sim"})
}

pub fn merge_objects(mut object: Value, overrides: Value) -> Value {
    object.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    object
}

/// Asserts that `actual` contains all of `expected`. A missing field matches its default, and `1` matches `1.0`.
#[track_caller]
pub fn assert_json_contains(actual: &Value, expected: Value) {
    fn contains_json(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (_, Value::Object(fields)) => fields.iter().all(|(name, field)| contains_json(&actual[name], field)),
            (Value::Array(actual), Value::Array(expected)) => {
                actual.len() == expected.len()
                    && actual.iter().zip(expected).all(|(actual, expected)| contains_json(actual, expected))
            }
            (Value::Number(a), Value::Number(b)) => (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-9,
            (Value::Null, _) => [json!(null), json!(false), json!(0), json!(""), json!([])].contains(expected),
            _ => actual == expected,
        }
    }
    assert!(contains_json(actual, &expected), "expected {expected}\n  actual {actual}");
}

#[track_caller]
pub fn assert_contains_all(text: &Value, parts: &[&str]) {
    let contains_part = |part: &&str| text.as_str().is_some_and(|text| text.contains(part));
    assert!(parts.iter().all(contains_part), "{parts:?} are not all in {text}");
}
