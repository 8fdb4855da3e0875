//! The requests that `Chat` sends to each provider and model, and the credentials on them.

use super::replies::create_chat_directory;
use super::*;

/// Runs `providers::chat` with the environment `variables`, and returns its only request.
fn capture_request(provider_name: &str, variables: &[(&str, &str)], sample: Value) -> MockRequest {
    let provider = MockProvider::start(|request| request.respond_with_text(ANSWER));
    let mut directory = create_chat_directory(&provider, provider_name, &[]);
    directory.write("samples.jsonl", sample.to_string());
    for (name, value) in variables {
        directory.env(name, value);
    }
    directory.run_fixtures("providers::chat", &["--seed", "7"]).assert_exit_code(0);
    let [request] = provider.requests().try_into().unwrap();
    request
}

fn capture_model_request(provider_name: &str, model: &str, options: &Value) -> MockRequest {
    let variables = [("TEST_MODEL", model), ("TEST_OPTIONS", &options.to_string())];
    capture_request(provider_name, &variables, json!({"id": "a", "input": "Hi"}))
}

#[test]
fn tools_use_the_responses_api_where_chat_completions_rejects_them() {
    let cases = [
        ("openai", "gpt-5-mini", json!({}), "/chat/completions"),
        ("openai", "gpt-6-luna", json!({}), "/responses"),
        ("openai", "gpt-6-luna", json!({"reasoning_effort": "none"}), "/chat/completions"),
        ("azure", "gpt-5.6-terra", json!({}), "/openai/v1/responses"),
        ("groq", "gpt-6-luna", json!({}), "/chat/completions"),
    ];
    for (provider_name, model, options, expected_path) in cases {
        assert_eq!(capture_model_request(provider_name, model, &options).path, expected_path, "{model} {options}");
    }
}

#[test]
fn options_are_translated_and_tools_are_added() {
    let options = json!({"reasoning_effort": "low", "tools": [{"type": "web_search"}]});
    let body = capture_model_request("openai", "gpt-6.1-sol", &options).body;
    assert_eq!((&body["reasoning"], &body["reasoning_effort"]), (&json!({"effort": "low"}), &Value::Null));
    assert_eq!((&body["tools"][0]["name"], &body["tools"][1]), (&json!("lookup"), &json!({"type": "web_search"})));
}

#[test]
fn token_limit_and_seed_have_each_server_s_names() {
    let cases = [
        ("azure", "small", vec!["max_completion_tokens", "seed"]),
        ("google", "gemini-3.8-flash", vec!["max_tokens"]),
        ("mistral", "small", vec!["max_tokens", "random_seed"]),
        ("groq", "small", vec!["max_tokens", "seed"]),
    ];
    for (provider_name, model, expected) in cases {
        let body = capture_model_request(provider_name, model, &json!({})).body;
        let fields = body.as_object().unwrap().keys().filter(|name| name.contains("max_") || name.contains("seed"));
        assert_eq!(fields.collect::<Vec<_>>(), expected, "{provider_name}");
    }
}

#[test]
fn text_attachment_is_sent_as_text() {
    let attachment = mira::Part::file_data("a.csv", "text/csv", "YSxi");
    for provider_name in ["anthropic", "openai"] {
        let request =
            capture_request(provider_name, &[], json!({"id": "a", "input": "Hi", "attachments": [attachment]}));
        let expected = json!({"type": "text", "text": "<attachment name=\"a.csv\">\na,b\n</attachment>"});
        assert_eq!(request.body["messages"][0]["content"][1], expected);
    }
}

#[test]
fn each_key_variable_is_sent_in_its_header() {
    let cases = [
        ("anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "authorization", "Bearer other-key-0123"),
        ("gemini", "GEMINI_API_KEY", "GOOGLE_API_KEY", "x-goog-api-key", "other-key-0123"),
        ("azure", "TEST_API_KEY", "AZURE_OPENAI_API_KEY", "api-key", "other-key-0123"),
        ("azure", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "authorization", "Bearer other-key-0123"),
    ];
    for (provider_name, unset_variable, variable, header, value) in cases {
        let variables = [(unset_variable, ""), (variable, "other-key-0123")];
        let request = capture_request(provider_name, &variables, json!({"id": "a", "input": "Hi"}));
        let headers = request.headers.iter().filter(|(_, value)| value.contains("key-0123"));
        assert_eq!(headers.map(|(name, value)| (&**name, &**value)).collect::<Vec<_>>(), [(header, value)]);
    }
}
