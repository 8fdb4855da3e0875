//! Benchmark study for the model endpoint. Each of `CASES` cases makes `CALLS` sequential calls to the provider at
//! the URL `PROVIDER`. The calls go through the endpoint unless `SUBJECT` is `direct`. The subjects `tools` and
//! `stream` are chat subjects, whose conversation the provider controls.

use std::sync::LazyLock;

use mira::scorer::{contains, succeeded};
use mira::serde_json::{self, Value, json};
use mira::{Chat, Eval, RunCx, Sample, Target, Transcript, eval, subject_fn};

#[eval]
fn bench() -> Eval {
    let samples =
        (0..get_setting("CASES").parse().unwrap()).map(|n: usize| Sample::new(format!("s{n}"), "Six times seven?"));
    let read_page = |arguments: Value| format!("line of page {:03}\n", arguments["page"].as_u64().unwrap()).repeat(600);
    let builder = match get_setting("SUBJECT").as_str() {
        "tools" => Eval::new("bench").subject(Chat::new().tool("read", "Reads a page", json!({}), read_page)),
        "stream" => Eval::new("bench").subject(Chat::new().streamed()),
        _ => Eval::new("bench").subject(subject_fn(run_conversation)),
    };
    builder
        .max_turns(200)
        .dataset(samples.collect::<Vec<_>>())
        .target(Target::new("model", "openai", "model").base_url(get_setting("PROVIDER")).price(1.0, 1.0))
        .scorer(succeeded())
        .scorer(contains("42"))
        .build()
}

fn get_setting(name: &str) -> String {
    std::env::var(name).unwrap()
}

async fn run_conversation(sample: Sample, cx: RunCx) -> Transcript {
    static CLIENT: LazyLock<reqwest::Client> =
        LazyLock::new(|| reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap());
    let endpoint = cx.endpoint();
    let url =
        if get_setting("SUBJECT") == "direct" { get_setting("PROVIDER") } else { endpoint.url } + "/chat/completions";
    let mut messages = vec![json!({"role": "system", "content": "You are good at sums. ".repeat(50)})];
    for _ in 0..get_setting("CALLS").parse::<usize>().unwrap() {
        messages.push(json!({"role": "user", "content": sample.prompt()}));
        let request = CLIENT.post(&url).body(json!({"model": "model", "messages": messages}).to_string());
        let body = request.send().await.unwrap().bytes().await.unwrap();
        messages.push(serde_json::from_slice::<Value>(&body).unwrap()["choices"][0]["message"].take());
    }
    Transcript::response(messages[messages.len() - 1]["content"].as_str().unwrap())
}

mira_harness::main!();
