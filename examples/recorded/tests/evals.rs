//! `cargo test` replays the model's responses from `tests/recordings/`.

use mira::scorer::{contains_expected, tokens_within, tool_called};
use mira::serde_json::json;
use mira::{Chat, Eval, Sample, Target, eval};
use serde::Deserialize;

/// A model this small calls a tool only if the system prompt contains an example.
const SYSTEM: &str = r#"Examples:
What is the temperature in Paris?
<tool_call>
{"name": "temperature", "arguments": {"city": "Paris"}}
</tool_call>"#;

#[derive(Deserialize)]
struct TemperatureArgs {
    city: String,
}

#[eval]
fn weather() -> Eval {
    // A replay needs no server, so it runs even where the target is unavailable.
    let url = std::env::var("LLAMA_URL").unwrap_or_default();
    let model = Target::new("smollm2", "llama.cpp", "SmolLM2-135M-Instruct").available(!url.is_empty()).base_url(url);
    let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    let chat = Chat::new()
        .system(SYSTEM)
        .tool("temperature", "The temperature in a city now", schema, |args: TemperatureArgs| {
            example_recorded::temperature(&args.city)
        })
        .temperature(0.0)
        .max_tokens(60)
        .option("stop", json!(["\n<tool_call>"]));
    Eval::new("weather")
        .add_sample(Sample::new("oslo", "What is the temperature in Oslo?").expected("-3 degrees"))
        .add_sample(Sample::new("cairo", "What is the temperature in Cairo?").expected("24 degrees"))
        .target(model.free())
        .subject(chat)
        .scorer(tool_called("temperature"))
        .scorer(contains_expected())
        .scorer(tokens_within(600))
        .build()
}

mira_harness::main!();
