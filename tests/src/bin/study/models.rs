//! Evals that call a model. `TEST_*` variables select the model, and its URL is always the test's mock provider.

use std::error::Error;

use async_openai::config::OpenAIConfig;
use async_openai::types::chat::{ChatCompletionMessageToolCalls, CreateChatCompletionRequest};
use mira::scorer::{contains, not, succeeded};
use mira::{
    Chat, CliSubject, Eval, EvalBuilder, Include, LlmJudge, RunCx, Sample, Target, Transcript, eval, subject_fn,
};
use serde_json::{Value, json};

fn get_setting(name: &str) -> Option<String> {
    std::env::var(format!("TEST_{name}")).ok().filter(|value| !value.is_empty())
}

fn get_setting_or(name: &str, default: &str) -> String {
    get_setting(name).unwrap_or_else(|| default.to_owned())
}

/// Returns the configured target. At the mock provider's 100 input and 10 output tokens, a call costs $0.25.
fn create_target() -> Target {
    let target = Target::cloud(get_setting_or("PROVIDER", "openai"), get_setting_or("MODEL", "small"), "TEST_API_KEY");
    let target = target.label("model").base_url(get_setting_or("URL", "no provider"));
    match get_setting("PRICE").as_deref() {
        Some("free") => target.free(),
        Some(_) => target,
        None => target.price(2000.0, 5000.0),
    }
}

fn create_base_eval(name: &str) -> EvalBuilder {
    let prompt = get_setting_or("PROMPT", "How cold is Oslo?");
    let count = get_setting_or("SAMPLES", "1").parse().unwrap();
    let samples = (0..count)
        .map(|number: usize| Sample::new(format!("s{number}"), &prompt).expected("-3").meta("unit", "Celsius"));
    Eval::new(name).dataset(samples.collect::<Vec<_>>()).scorer(succeeded())
}

fn create_weather_chat() -> Chat {
    #[derive(serde::Deserialize)]
    struct TemperatureArguments {
        city: String,
    }
    let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}});
    let chat = Chat::new().system(get_setting_or("SYSTEM", "Answer in {unit}.")).template("Q: {input}");
    let chat = chat.tool("temperature", "In a city", schema, |arguments: TemperatureArguments| {
        format!("-3 degrees in {}", arguments.city)
    });
    let chat = if get_setting("STREAM").is_some() { chat.streamed() } else { chat };
    if get_setting("RESPONSES").is_some() { chat.responses_api() } else { chat }
}

#[eval]
fn chat() -> Eval {
    create_base_eval("chat").subject(create_weather_chat()).target(create_target()).build()
}

#[eval]
fn tolerant() -> Eval {
    create_base_eval("tolerant")
        .subject(create_weather_chat())
        .target(create_target())
        .allow_errors()
        .min_pass_rate(0.0)
        .build()
}

#[eval]
fn budgeted() -> Eval {
    create_base_eval("budgeted")
        .subject(create_weather_chat())
        .target(create_target())
        .scorer(mira::scorer::cost_within(0.3))
        .build()
}

#[eval]
fn conversation() -> Eval {
    let user = LlmJudge::new(create_target().with_model("user")).user("You wonder about {unit}.");
    create_base_eval("conversation").subject(create_weather_chat()).simulated_user(user).target(create_target()).build()
}

/// Returns an eval on the `sim` target whose subject echoes the prompt.
fn create_echo_eval(name: &str) -> EvalBuilder {
    create_base_eval(name).subject(subject_fn(|sample, _| async move { Transcript::response(sample.prompt()) }))
}

#[eval]
fn judged() -> Eval {
    let judge = LlmJudge::new(create_target()).include(Include::Response);
    create_echo_eval("judged").scorer(judge.criteria(get_setting_or("CRITERIA", "It is right.").split(';'))).build()
}

#[eval]
fn negated() -> Eval {
    create_echo_eval("negated").scorer(not(LlmJudge::new(create_target()).scorer("It is rude."))).build()
}

#[eval]
fn judged_chat() -> Eval {
    let judge = LlmJudge::new(create_target().with_model("judge")).scorer("It used the tool.");
    create_base_eval("judged_chat").subject(create_weather_chat()).target(create_target()).scorer(judge).build()
}

/// The subject never requests the endpoint, like one that calls its provider directly.
#[eval]
fn bypassing() -> Eval {
    let model = LlmJudge::new(create_target());
    let eval =
        create_echo_eval("bypassing").target(create_target()).simulated_user(model.user("You chat.")).max_turns(2);
    eval.scorer(model.scorer("It is right.")).build()
}

/// Uses the built-in targets, which read their base URLs from the study's environment.
#[eval]
fn stock() -> Result<Eval, std::env::VarError> {
    for variable in ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"] {
        std::env::var(variable)?;
    }
    let judges = [LlmJudge::openai_completions, LlmJudge::openai_responses, LlmJudge::claude, LlmJudge::gemini];
    let judges =
        judges.map(|judge: fn(&'static str) -> LlmJudge| judge("judge").include(Include::Full).scorer("It is a cat."));
    let sample = Sample::new("cat", "What is this?").image("image/png", "cat.png");
    let eval = Eval::new("stock").add_sample(sample).subject(Chat::new());
    let eval = eval.targets([Target::openai("small"), Target::anthropic("small"), Target::gemini("small")]);
    Ok(judges.into_iter().fold(eval, EvalBuilder::scorer).build())
}

/// Posts each `[path, body]` of `TEST_CALLS`, ignoring errors, and returns the concatenated response bodies.
/// If `TEST_CALLS_BY_SAMPLE` is set, it is the path of a dataset that contains each sample's calls.
#[eval]
fn raw() -> Eval {
    let subject = subject_fn(|sample, cx| async move { Transcript::response(post_requests(&sample, &cx).await) });
    let builder = match get_setting("CALLS_BY_SAMPLE") {
        Some(file) => Eval::new("raw").dataset(mira::Dataset::jsonl(file).unwrap()).scorer(succeeded()),
        None => Eval::new("raw").sample("s0", get_setting_or("CALLS", "[]")).scorer(succeeded()),
    };
    let builder = get_setting("MASK").iter().fold(builder, |builder, pattern| builder.mask_requests(pattern));
    builder.subject(subject).target(create_target()).build()
}

async fn post_requests(sample: &Sample, cx: &RunCx) -> String {
    let (endpoint, work_directory) = (cx.endpoint(), tempfile::tempdir().unwrap());
    endpoint.mask_folder(work_directory.path());
    let workdir = work_directory.path().to_str().unwrap();
    let calls = sample.prompt().replace("{workdir}", workdir).replace("{secret}", &get_setting_or("SECRET", ""));
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let mut response_bodies = String::new();
    for (path, body) in serde_json::from_str::<Vec<(String, Value)>>(&calls).unwrap() {
        let request = client.post(format!("{}{path}", endpoint.url)).bearer_auth(get_setting_or("SENT", &endpoint.key));
        let Ok(mut response) = request.json(&body).send().await else { continue };
        while let Ok(Some(chunk)) = response.chunk().await {
            response_bodies += &String::from_utf8_lossy(&chunk);
            get_setting("PROGRESS").iter().for_each(|file| std::fs::write(file, &response_bodies).unwrap());
        }
    }
    response_bodies.replace(workdir, "{workdir}")
}

#[eval]
fn rust_client() -> Eval {
    let subject = subject_fn(|sample, cx| async move {
        run_weather_agent(&sample, &cx)
            .await
            .map_or_else(|error| Transcript::failed(error.to_string()), Transcript::response)
    });
    create_base_eval("rust_client").subject(subject).target(create_target()).scorer(contains("-3")).build()
}

async fn run_weather_agent(sample: &Sample, cx: &RunCx) -> Result<String, Box<dyn Error + Send + Sync>> {
    let endpoint = cx.endpoint();
    let client =
        async_openai::Client::with_config(OpenAIConfig::new().with_api_base(endpoint.url).with_api_key(endpoint.key));
    let mut messages = vec![json!({"role": "user", "content": sample.prompt()})];
    loop {
        let tools = json!([{"type": "function", "function": {"name": "temperature"}}]);
        let request: CreateChatCompletionRequest =
            serde_json::from_value(json!({"model": cx.target.model, "messages": messages, "tools": tools}))?;
        let message = client.chat().create(request).await?.choices.remove(0).message;
        let Some(ChatCompletionMessageToolCalls::Function(call)) = message.tool_calls.iter().flatten().next() else {
            return Ok(message.content.unwrap_or_default());
        };
        messages.extend([
            json!(message),
            json!({"role": "tool", "tool_call_id": call.id, "content": "-3 degrees in Oslo"}),
        ]);
    }
}

#[eval]
fn python_client() -> Eval {
    let agent = concat!(env!("CARGO_MANIFEST_DIR"), "/agents/weather.py");
    let subject = CliSubject::new("python").args([agent, &create_target().provider, "{target.model}", "{prompt}"]);
    create_base_eval("python_client").subject(subject).target(create_target()).scorer(contains("-3")).build()
}

/// Fails if the subprocess's environment contains the real API key. Otherwise prints its base URL and key.
#[eval]
fn shell() -> Eval {
    let subject =
        CliSubject::new("sh").args(["-c", r#"! env | grep -q real-key && echo "$OPENAI_BASE_URL $OPENAI_API_KEY""#]);
    create_base_eval("shell").subject(subject).target(create_target()).build()
}
