//! `cargo test` replays the model and the order service from `tests/recordings/`.

use example_orders::{AgentConfig, answer_question};
use mira::scorer::{contains_expected, tool_called};
use mira::{Dataset, Eval, Target, Transcript, eval, subject_fn};

#[eval]
fn orders() -> std::io::Result<Eval> {
    // A replay contacts neither server, so the URL may be empty.
    let backend_url = std::env::var("BACKEND_URL").unwrap_or_default();
    Ok(Eval::new("orders")
        .dataset(Dataset::csv("tests/orders.csv")?)
        .target(Target::new("scripted", "openai", "scripted").base_url(&backend_url).free())
        .add_service("orders", backend_url)
        .subject(subject_fn(|sample, cx| async move {
            let endpoint = cx.endpoint();
            let config = AgentConfig {
                model_url: endpoint.url,
                api_key: endpoint.key,
                model: cx.target.model.clone(),
                orders_url: cx.service_url("orders"),
            };
            match answer_question(config, &sample.prompt()).await {
                Ok(answer) => Transcript::response(answer),
                Err(error) => Transcript::failed(error.to_string()),
            }
        }))
        .scorer(tool_called("get_order"))
        .scorer(contains_expected())
        .build())
}

mira_harness::main!();
