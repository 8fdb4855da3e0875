//! Reads from a request what determines its cost: the model, and whether the provider charges for it.

use std::sync::LazyLock;

use genai_prices::UsageKey;
use hyper::Method;
use regex::bytes::Regex;
use serde::Deserialize;

use crate::exchange::HttpRequest;
use crate::wire::{ProviderUsage, remove_query};

/// The path segments and Gemini actions that run no model and have no charge per request.
const FREE_OPERATIONS: [&str; 17] = [
    "count_tokens",
    "countTokens",
    "input_tokens",
    "tokenize",
    "detokenize",
    "moderations",
    "files",
    "upload",
    "uploads",
    "vector_stores",
    "conversations",
    "assistants",
    "cancel",
    "traces",
    "event_logging",
    "hello",
    "show",
];

/// Returns whether a provider may charge for `request`. An unknown POST is assumed to be charged.
pub(crate) fn is_billable(request: &HttpRequest) -> bool {
    let is_free_operation = || remove_query(&request.path).split(['/', ':']).any(|it| FREE_OPERATIONS.contains(&it));
    request.method == Method::POST && (request.api().is_some() || !is_free_operation())
}

/// Returns the model that `request` names in its path, its JSON body or its form data.
pub(crate) fn find_requested_model(request: &HttpRequest) -> Option<String> {
    #[derive(Deserialize)]
    struct Body {
        model: String,
    }
    static FORM_FIELD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"; name="model"\r\n\r\n([!-~]+)\r\n"#).expect("the pattern is valid"));

    let path_model = remove_query(&request.path).split_once("models/").and_then(|(_, rest)| rest.rsplit_once(':'));
    if let Some((model, _action)) = path_model {
        Some(model.to_owned())
    } else if request.content_type.starts_with("multipart/") {
        FORM_FIELD.captures(&request.body).map(|captures| String::from_utf8_lossy(&captures[1]).into_owned())
    } else {
        mira_protocol::json::from_str(str::from_utf8(&request.body).ok()?).ok().map(|body: Body| body.model)
    }
}

/// Returns the usage of a text-to-speech `request`, whose response is only audio.
pub(crate) fn measure_speech_input(request: &HttpRequest) -> Option<ProviderUsage> {
    let body = remove_query(&request.path).ends_with("/audio/speech").then(|| request.parse_json())??;
    let mut usage = ProviderUsage::default();
    usage.add_unit(UsageKey::INPUT_CHARACTERS, body["input"].as_str()?.chars().count() as f64);
    Some(usage)
}
