//! Evals that spend money, configured by `TEST_*` variables. A call of the mock provider costs $0.10.

use std::sync::LazyLock;

use mira::scorer::{cost_within, succeeded};
use mira::{Chat, CliSubject, Eval, EvalBuilder, LlmJudge, RunCx, Sample, Target, Transcript, Usage, eval, subject_fn};
use serde_json::{Value, json};

use crate::get_env_var;

fn parse_setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    get_env_var(&format!("TEST_{name}")).parse().ok()
}

fn create_target(model: &str) -> Target {
    let target = Target::new(model, "openai", model).base_url(get_env_var("TEST_URL"));
    if get_env_var("TEST_PRICE") == "none" { target } else { target.price(1000.0, 0.0) }
}

fn create_base_eval(name: &str) -> EvalBuilder {
    let samples =
        (0..parse_setting("SAMPLES").unwrap_or(1)).map(|index| Sample::new(format!("s{index}"), format!("s{index}")));
    let builder =
        Eval::new(name).dataset(samples.collect::<Vec<_>>()).target(create_target("model")).scorer(succeeded());
    parse_setting("EVAL_MAX_CALLS").into_iter().fold(builder, EvalBuilder::max_trial_calls)
}

#[eval]
fn agent() -> Eval {
    create_base_eval("agent").subject(subject_fn(run_conversation)).build()
}

/// Adds the target `missing`, whose model the provider does not serve.
#[eval]
fn two_models() -> Eval {
    create_base_eval("two_models").target(create_target("missing")).subject(subject_fn(run_conversation)).build()
}

#[eval]
fn judged() -> Eval {
    let judge = LlmJudge::new(create_target("judge")).scorer("It is right.");
    create_base_eval("judged").subject(subject_fn(run_conversation)).scorer(judge).build()
}

#[eval]
fn chat() -> Eval {
    let chat = Chat::new().tool("next", "Continues", json!({"type": "object"}), |_: Value| "done");
    create_base_eval("chat").subject(chat).max_turns(100).build()
}

/// Calls the model forever, and ignores every error.
#[eval]
fn runaway() -> Eval {
    let subject = subject_fn(|sample, cx| async move {
        loop {
            let _ = call_model(&cx, &[json!({"role": "user", "content": sample.prompt()})]).await;
        }
    });
    create_base_eval("runaway").subject(subject).allow_errors().build()
}

/// Reports 40 million tokens and no cost, without using the endpoint.
#[eval]
fn reported() -> Eval {
    let subject = subject_fn(|_, _| async {
        Transcript { usage: Usage { input_tokens: 40_000_000, ..Usage::default() }, ..Transcript::response("42") }
    });
    create_base_eval("reported").subject(subject).scorer(cost_within(1000.0)).build()
}

#[eval]
fn programs() -> Eval {
    let samples: Vec<_> = (0..300).map(|index| Sample::new(format!("s{index}"), "")).collect();
    Eval::new("programs").dataset(samples).subject(CliSubject::new("sleep").args(["0.1"])).scorer(succeeded()).build()
}

/// Makes `TEST_TURNS` calls, each of which repeats the conversation so far.
async fn run_conversation(sample: Sample, cx: RunCx) -> Transcript {
    let mut messages = Vec::new();
    for _ in 0..parse_setting("TURNS").unwrap_or(1) {
        messages.push(json!({"role": "user", "content": sample.prompt()}));
        match call_model(&cx, &messages).await {
            Ok(mut reply) => messages.push(reply["choices"][0]["message"].take()),
            Err(error) => return Transcript::failed(error.to_string()),
        }
    }
    Transcript::response(messages[messages.len() - 1]["content"].as_str().unwrap_or_default())
}

async fn call_model(cx: &RunCx, messages: &[Value]) -> reqwest::Result<Value> {
    static CLIENT: LazyLock<reqwest::Client> =
        LazyLock::new(|| reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap());
    let url = format!("{}/chat/completions", cx.endpoint().url);
    let request = CLIENT.post(url).header("x-study-pid", std::process::id());
    request
        .json(&json!({"model": cx.target.model, "messages": messages}))
        .send()
        .await?
        .error_for_status()?
        .json()
        .await
}
