//! An eval of `Chat` on a target with no price of its own, configured by `TEST_*` variables.

use mira::scorer::succeeded;
use mira::{Chat, Dataset, Eval, Target, eval};
use serde_json::{Value, json};

use crate::get_env_var;

/// Runs the samples in `samples.jsonl`. `TEST_OPTIONS` is a JSON object of request options.
#[eval]
fn chat() -> Eval {
    let model = get_env_var("TEST_MODEL");
    let target = match get_env_var("TEST_PROVIDER").as_str() {
        "anthropic" => Target::anthropic(model),
        "azure" => Target::azure(model),
        "gemini" => Target::gemini(model),
        "openai" => Target::openai(model),
        other => Target::cloud(other, model, "TEST_API_KEY"),
    };
    let chat = Chat::new().max_tokens(50).tool("lookup", "Finds a fact", json!({"type": "object"}), |_: Value| "found");
    let chat = if get_env_var("TEST_RESPONSES").is_empty() { chat } else { chat.responses_api() };
    let options: mira::Metadata = serde_json::from_str(&get_env_var("TEST_OPTIONS")).unwrap_or_default();
    let chat = options.into_iter().fold(chat, |chat, (name, value)| chat.option(name, value));
    let eval = Eval::new("chat").dataset(Dataset::jsonl("samples.jsonl").unwrap()).subject(chat).scorer(succeeded());
    let eval = if get_env_var("TEST_ALLOW_ERRORS").is_empty() { eval } else { eval.allow_errors() };
    eval.target(target.label("model").base_url(get_env_var("TEST_URL"))).build()
}
