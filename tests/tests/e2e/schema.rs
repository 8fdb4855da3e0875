//! Generates `schema/protocol.json` from the Rust types, and fails when the committed one differs.

use mira::protocol::*;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::support::get_repository_root;

fn generate_schema() -> Value {
    let mut generator = SchemaSettings::draft2020_12().into_generator();
    macro_rules! of {
        ($type:ty) => {
            generator.subschema_for::<$type>()
        };
    }
    let methods = json!({
        "initialize": {"params": of!(InitializeParams), "result": of!(InitializeResult)},
        "list": {"result": of!(ListResult)},
        "list_samples": {"params": of!(ListSamplesParams), "result": of!(ListSamplesResult)},
        "run": {"params": of!(RunParams), "result": of!(RunResult)},
        "execute": {"params": of!(RunParams), "result": of!(ExecuteResult)},
        "score": {"params": of!(ScoreParams), "result": of!(RunResult)},
        "compare": {"params": of!(CompareParams), "result": of!(RunResult)},
        "cancel": {"params": of!(CancelParams), "result": of!(CancelResult)},
        "event": {"params": of!(EventParams)},
        "log": {"params": of!(LogParams)},
    });
    let (id, method) = (of!(u64), of!(String));
    let line = |title: &str, required: &[&str], properties: Value| json!({"title": title, "type": "object", "required": required, "properties": properties});
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Mira protocol",
        "description": "One line between a host and a study. `x-methods` gives the parameters and result of each method.",
        "anyOf": [
            line("Request", &["id", "method"], json!({"id": id, "method": method, "params": true})),
            line("Result", &["id", "result"], json!({"id": id, "result": true})),
            line("Error", &["id", "error"], json!({"id": id, "error": of!(RpcError)})),
            line("Notification", &["method"], json!({"method": method, "params": true})),
        ],
        "x-version": VERSION,
        "x-methods": methods,
        "$defs": generator.take_definitions(true),
    })
}

#[test]
fn committed_schema_matches_rust_types() {
    let path = get_repository_root().join("schema/protocol.json");
    let mut schema = generate_schema();
    schema.sort_all_objects();
    if std::env::var_os("MIRA_UPDATE_SCHEMA").is_some() {
        std::fs::write(&path, format!("{schema:#}\n")).unwrap();
    }
    let committed: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    assert!(committed == schema, "{} is stale; run scripts/generate", path.display());
}
