//! An order agent whose tools are an HTTP service, a closure or an MCP server. `TEST_*` variables configure it.

use std::error::Error;
use std::time::SystemTime;

use mira::scorer::{contains, tools_used_exactly};
use mira::{CliSubject, Dataset, Eval, EvalBuilder, LlmJudge, RunCx, Sample, Target, Transcript, eval, subject_fn};
use serde_json::{Value, json};

use crate::get_env_var;

type AgentResult<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn create_target(model: &str) -> Target {
    Target::cloud("openai", model, "TEST_API_KEY").base_url(get_env_var("TEST_URL")).price(2000.0, 5000.0)
}

fn create_base_eval(name: &str) -> EvalBuilder {
    let label = Some(get_env_var("TEST_LABEL")).filter(|label| !label.is_empty()).unwrap_or_else(|| "model".to_owned());
    Eval::new(name).dataset(Dataset::csv("orders.csv").unwrap()).target(create_target("small").label(label))
}

/// Calls the service at `TEST_SERVICE_URL`. `TEST_RUBRICS` adds a judge for each `;`-separated rubric.
#[eval]
fn agent() -> Eval {
    let subject = subject_fn(|sample, cx| async move {
        run_agent(&sample, &cx).await.map_or_else(|error| Transcript::failed(error.to_string()), Transcript::response)
    });
    let eval = create_base_eval("orders").add_service("orders", get_env_var("TEST_SERVICE_URL")).subject(subject);
    let eval = eval.scorer(tools_used_exactly(["get_order", "refund"])).scorer(contains("Refunded"));
    let rubrics = get_env_var("TEST_RUBRICS");
    let judges = rubrics.split_terminator(';').map(|rubric| LlmJudge::new(create_target("judge")).scorer(rubric));
    let snapshot =
        (!get_env_var("TEST_SNAPSHOT").is_empty()).then(|| mira_harness::Snapshot::new().replay_only().scorer());
    judges.chain(snapshot).fold(eval, EvalBuilder::scorer).build()
}

fn generate_uuid() -> String {
    let [high, low] = [fastrand::u32(..), fastrand::u32(..)];
    format!("{high:08x}-0000-4000-8000-0000{low:08x}")
}

/// Runs a tool loop with today's date in the prompt. `TEST_BUG` selects a deviation.
async fn run_agent(sample: &Sample, cx: &RunCx) -> AgentResult<String> {
    let (endpoint, service_url, bug) = (cx.endpoint(), cx.service_url("orders"), get_env_var("TEST_BUG"));
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let today = humantime::format_rfc3339(SystemTime::now()).to_string()[..10].to_owned();
    let system = format!("Today is {today}.\n{}", std::fs::read_to_string("prompt.txt")?);
    let mut messages =
        vec![json!({"role": "system", "content": system}), json!({"role": "user", "content": sample.prompt()})];
    loop {
        let request = client.post(format!("{}/chat/completions", endpoint.url)).bearer_auth(&endpoint.key);
        let response = request.json(&json!({"model": cx.target.model, "messages": messages})).send().await?;
        let message = response.error_for_status()?.json::<Value>().await?["choices"][0]["message"].take();
        let Some(call) = message["tool_calls"].get(0) else {
            return Ok(message["content"].as_str().unwrap_or_default().to_owned());
        };
        let arguments: Value = serde_json::from_str(call["function"]["arguments"].as_str().unwrap_or_default())?;
        let is_refund = call["function"]["name"] == "refund";
        let request = if is_refund {
            let order = if bug == "wrong_id" { generate_uuid().into() } else { arguments["order"].clone() };
            let date = if bug == "wrong_date" { "2001-01-01" } else { &today };
            let body = json!({"order": order, "date": date, "idempotency_key": generate_uuid()});
            client.post(format!("{service_url}/refunds")).json(&body)
        } else {
            client.get(format!("{service_url}/orders/{}?api_key={}", arguments["number"], get_env_var("TEST_LOGIN")))
        };
        let mut result = request.bearer_auth(get_env_var("TEST_LOGIN")).send().await?.text().await?;
        match bug.as_str() {
            "early_exit" if is_refund => return Ok("Refunded".to_owned()),
            "last_step" if is_refund => result += " Be brief.",
            _ => {}
        }
        messages.extend([message.clone(), json!({"role": "tool", "tool_call_id": call["id"], "content": result})]);
    }
}

/// Calls no model. Each run of the closure appends a line to `effects.txt`.
#[eval]
fn closure() -> Eval {
    let subject = subject_fn(|_, cx| async move {
        let run = || async {
            let effects = std::fs::read_to_string("effects.txt").unwrap_or_default();
            std::fs::write("effects.txt", effects + "sent\n").unwrap();
            Ok::<_, String>(generate_uuid())
        };
        let arguments = json!({"to": get_env_var("TEST_RECIPIENT"), "password": "hunter2"});
        let receipt = cx.record_tool("send_email", arguments, run).await;
        Transcript::response(format!("{:?}", receipt.ok()))
    });
    Eval::new("closure").sample("s0", "Send it").subject(subject).scorer(tools_used_exactly(["send_email"])).build()
}

/// A `Chat` whose tools return fresh UUIDs. Each run of a tool overwrites `effects.txt`.
#[eval]
fn chat() -> Eval {
    let run_tool = |_: Value| {
        std::fs::write("effects.txt", "called").unwrap();
        json!({"order": generate_uuid()})
    };
    let chat = mira::Chat::new().system("You handle refunds.").record_tools();
    let chat = ["get_order", "refund"].into_iter().fold(chat, |chat, name| chat.tool(name, "", json!({}), run_tool));
    create_base_eval("chat").subject(chat).scorer(tools_used_exactly(["get_order", "refund"])).build()
}

/// A program that uses the official MCP client, over HTTP if `TEST_SERVICE_URL` is set and otherwise over stdio.
#[eval]
fn mcp() -> Eval {
    let (agents, url) = (concat!(env!("CARGO_MANIFEST_DIR"), "/agents"), get_env_var("TEST_SERVICE_URL"));
    let eval = match url.as_str() {
        "" => create_base_eval("mcp").add_stdio_service("orders", ["python", &format!("{agents}/mcp_server.py")]),
        _ => create_base_eval("mcp").add_service("orders", url),
    };
    let subject = CliSubject::new("python").args([&format!("{agents}/mcp_agent.py"), "{prompt}"]);
    let subject = subject.args([get_env_var("TEST_MCP_MODE"), get_env_var("TEST_BUG")]);
    eval.subject(subject).scorer(tools_used_exactly(["get_order", "refund"])).scorer(contains("Refunded")).build()
}

/// Uploads a file with Gemini's resumable protocol, and responds with the upload's status and result.
#[eval]
fn upload() -> Eval {
    let subject = subject_fn(|_, cx| async move {
        let (endpoint, client) =
            (cx.endpoint(), reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap());
        let start = client.post(format!("{}/upload/v1beta/files", endpoint.url)).header("x-goog-api-key", endpoint.key);
        let started = start.header("x-goog-upload-command", "start").send().await.unwrap();
        let upload = client.post(started.headers()["x-goog-upload-url"].to_str().unwrap()).body(vec![0xff, 0]);
        let uploaded = upload.header("x-goog-upload-command", "upload, finalize").send().await.unwrap();
        let status = uploaded.headers()["x-goog-upload-status"].clone();
        Transcript::response(format!("{} {}", status.to_str().unwrap(), uploaded.text().await.unwrap()))
    });
    let target = Target::cloud("gemini", "small", "TEST_API_KEY").base_url(get_env_var("TEST_URL"));
    Eval::new("upload").sample("s0", "").target(target).subject(subject).scorer(contains("final {")).build()
}
